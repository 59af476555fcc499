package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// reconnect is how long a watch may be down before its cache counts as unobserved. The API server ends every watch
// after some minutes, and the next one starts a round trip later.
const reconnect = 5 * time.Second

// ErrWatchBroken is in the error of a cache that may be out of date.
var ErrWatchBroken = errors.New("lifeguard's watch is not connected")

// connection says whether a cache hears of changes.
type connection struct {
	mu sync.Mutex
	// downSince is zero while the watch runs. up is closed once it does.
	downSince time.Time
	up        chan struct{}
	failure   error
}

func newConnection() *connection {
	return &connection{downSince: time.Now(), up: make(chan struct{})}
}

func (c *connection) noteUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.downSince.IsZero() {
		close(c.up)
	}
	c.downSince, c.failure = time.Time{}, nil
}

// noteDown notes that the watch has ended, or why it could not start.
func (c *connection) noteDown(failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.downSince.IsZero() {
		c.downSince, c.up = time.Now(), make(chan struct{})
	}
	c.failure = failure
}

// Failure says why the cache does not hear of changes at this moment, or is nil if it does.
func (c *connection) Failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.downSince.IsZero():
		return nil
	case c.failure == nil:
		return ErrWatchBroken
	}
	return fmt.Errorf("%w: %w", ErrWatchBroken, c.failure)
}

// Await is Failure, after it has waited for a watch that may only be reconnecting.
func (c *connection) Await(ctx context.Context) error {
	c.mu.Lock()
	downSince, up := c.downSince, c.up
	c.mu.Unlock()
	if downSince.IsZero() {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, downSince.Add(reconnect))
	defer cancel()
	select {
	case <-up:
		return nil
	case <-ctx.Done():
		return c.Failure()
	}
}

// notedWatch tells a connection of its end. A reflector stops every watch that it is done with.
type notedWatch struct {
	watch.Interface
	connection *connection
}

func (w notedWatch) Stop() {
	w.connection.noteDown(nil)
	w.Interface.Stop()
}
