// Package memcluster is a Kubernetes API in memory, behind a *rest.Config and without sockets. The server, the
// pipeline and the plugin run against it unchanged, also inside testing/synctest.
//
// It has admission policies, validating webhooks, garbage collection, and the deletion of Namespaces and CRDs.
// It has no RBAC, no schemas, no managed fields, no mutating or conversion webhooks, and runs no workloads.
package memcluster

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Cluster is one store, its controllers, and the API servers in front of it.
type Cluster struct {
	t     testing.TB
	store *store
	// first is the API server that Config and the controllers use. It does not lag.
	first *Server
	// stopped is closed when the test ends.
	stopped <-chan struct{}

	mu        sync.Mutex
	hooks     []*Hook
	services  map[types.NamespacedName]http.Handler
	authorize func(authorizationv1.SubjectAccessReviewSpec) bool
	log       []Exchange
	watches   map[*watchStream]bool
}

// New starts a cluster that has the Namespaces default and kube-system. It stops when the test ends.
func New(t testing.TB) *Cluster {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	c := &Cluster{
		t: t, store: newStore(), stopped: ctx.Done(),
		services:  map[types.NamespacedName]http.Handler{},
		watches:   map[*watchStream]bool{},
		authorize: func(authorizationv1.SubjectAccessReviewSpec) bool { return true },
	}
	c.first = c.NewServer("first", Lag{})
	c.ensureNamespace("default")
	c.ensureNamespace("kube-system")
	for _, k := range builtInKinds {
		c.registerAPIService(k.resource.GroupVersion())
	}

	var running sync.WaitGroup
	for _, pass := range c.controllers() {
		wake := c.store.newCleanupSignal()
		running.Go(func() { runController(ctx, wake, pass) })
	}
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return c
}

// Config connects a user to an API server that does not lag.
func (c *Cluster) Config(user string, groups ...string) *rest.Config {
	return c.first.Config(user, groups...)
}

// Route sends the calls of the webhooks that name a Service to a handler. A Service without a handler refuses
// connections. A handler drops its connection by panicking with http.ErrAbortHandler.
func (c *Cluster) Route(namespace, service string, handler http.Handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.services[types.NamespacedName{Namespace: namespace, Name: service}] = handler
}

// Authorize sets the answer to SubjectAccessReviews, which are all allowed until then. It refuses no request: a
// Hook does that.
func (c *Cluster) Authorize(allowed func(authorizationv1.SubjectAccessReviewSpec) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.authorize = allowed
}

// Intercept passes every request through a hook, until remove is called. The earliest hook is the outermost.
func (c *Cluster) Intercept(hook Hook) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hooks = append(slices.Clone(c.hooks), &hook)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hooks = slices.DeleteFunc(slices.Clone(c.hooks), func(other *Hook) bool { return other == &hook })
	}
}

// Requests returns every request so far with what its client got, in the order of the answers.
func (c *Cluster) Requests() []Exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.log)
}

// Changes returns every write to the store so far, in order.
func (c *Cluster) Changes() []Change {
	return c.store.changes()
}

// BreakWatches ends the open watches that match. To keep them broken, fail the next ones in a Hook.
func (c *Cluster) BreakWatches(matches func(Request) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for stream := range c.watches {
		if matches(stream.request) {
			stream.end()
		}
	}
}
