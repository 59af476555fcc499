package memcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	authuser "k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
)

// Lag is how far an API server is behind the store. Its gets and lists are never behind.
type Lag struct {
	// Watch delays the events of its clients' watches.
	Watch time.Duration
	// Admission delays its knowledge of webhook configurations and admission policies.
	Admission time.Duration
	// PolicyRefresh is the period at which it picks up the admission policies that it knows, which in
	// kube-apiserver is one second. PolicyPhase shifts those moments.
	PolicyRefresh, PolicyPhase time.Duration
}

// Server is one API server.
type Server struct {
	cluster *Cluster
	name    string
	lag     Lag
}

// NewServer adds an API server in front of the same store.
func (c *Cluster) NewServer(name string, lag Lag) *Server {
	return &Server{cluster: c, name: name, lag: lag}
}

// Config connects a user to this API server. A ServiceAccount gets its usual groups.
func (s *Server) Config(user string, groups ...string) *rest.Config {
	return &rest.Config{Host: "http://memcluster.invalid", QPS: -1, Transport: transport{server: s, user: user, groups: groups}}
}

func groupsOf(user string, given []string) []string {
	groups := slices.Clone(given)
	if namespace, _, err := serviceaccount.SplitUsername(user); err == nil {
		groups = append(groups, serviceaccount.MakeGroupNames(namespace)...)
	}
	return append(groups, authuser.AllAuthenticated)
}

// transport is one user's connection to one API server.
type transport struct {
	server *Server
	user   string
	groups []string
}

func (t transport) RoundTrip(sent *http.Request) (*http.Response, error) {
	request, err := readRequest(sent)
	if err != nil {
		return Response{Err: err}.toHTTP(sent)
	}
	request.User, request.Groups = t.user, groupsOf(t.user, t.groups)
	if other := sent.Header.Get("Impersonate-User"); other != "" {
		request.User, request.Groups = other, groupsOf(other, sent.Header.Values("Impersonate-Group"))
	}
	return t.server.exchange(sent.Context(), request).toHTTP(sent)
}

// exchange sends a request through the hooks, and logs it.
func (s *Server) exchange(ctx context.Context, request Request) Response {
	c := s.cluster
	request.Server = s.name
	c.mu.Lock()
	hooks := c.hooks
	c.mu.Unlock()
	serve := Serve(s.serve)
	for _, hook := range slices.Backward(hooks) {
		next := serve
		serve = func(ctx context.Context, request Request) Response { return (*hook)(ctx, request, next) }
	}

	entry := Exchange{Request: request, Sent: time.Now()}
	response := serve(ctx, request)
	entry.Response = Response{Err: response.Err, Warnings: response.Warnings, FailedCalls: response.FailedCalls}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.Answered = time.Now()
	c.log = append(c.log, entry)
	return response
}

func (s *Server) serve(ctx context.Context, request Request) Response {
	if err := ctx.Err(); err != nil {
		return Response{Err: err}
	}
	if request.Resource.Empty() {
		return s.cluster.discover(request.URL.Path)
	}
	if strings.HasSuffix(request.Resource.Resource, "subjectaccessreviews") {
		return s.cluster.reviewAccess(request)
	}
	k, served := s.cluster.kindOf(request.Resource)
	if !served {
		return Response{Err: errNoSuchPath}
	}
	op := &operation{Request: request, server: s, store: s.cluster.store, kind: k}
	op.response.Err = op.run(ctx)
	return op.response
}

var errNoSuchPath = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
	Message: "the server could not find the requested resource",
}}

func jsonResponse(value any) Response {
	body, err := json.Marshal(value)
	return Response{body: body, Err: err}
}

func (r Response) toHTTP(sent *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Request: sent, Header: http.Header{"Content-Type": {"application/json"}}}
	for _, warning := range r.Warnings {
		if header, err := utilnet.NewWarningHeader(299, "-", warning); err == nil {
			response.Header.Add("Warning", header)
		}
	}
	var failure apierrors.APIStatus
	switch {
	case errors.As(r.Err, &failure):
		status := failure.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		response.StatusCode = int(status.Code)
		if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
			response.Header.Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
		}
		r.body = jsonResponse(status).body
	case r.Err != nil:
		return nil, r.Err
	case r.stream != nil:
		response.Body = r.stream
		return response, nil
	}
	response.Body = io.NopCloser(bytes.NewReader(r.body))
	return response, nil
}
