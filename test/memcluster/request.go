package memcluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Request is one call of the API.
type Request struct {
	// Server names the API server that got the request.
	Server string
	User   string
	Groups []string
	// Agent is the UserAgent of the client's configuration, which tells two clients of one user apart.
	Agent string
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is empty for discovery.
	Resource                     schema.GroupVersionResource
	Subresource, Namespace, Name string
	DryRun                       bool
	DeleteOptions                metav1.DeleteOptions
	URL                          *url.URL
	Body                         []byte
	// AdmitTwice, set by a Hook, has the write admitted a second time, as after a conflict in etcd.
	AdmitTwice bool

	contentType  string
	metadataOnly bool
}

// Response is the answer to a Request.
type Response struct {
	// Err is sent as a Status if it has one, as the errors of apimachinery do. Any other is a failed connection.
	Err      error
	Warnings []string
	// FailedCalls are the calls of webhooks that got no answer, also those that fail open.
	FailedCalls []error

	body   []byte
	stream io.ReadCloser
}

// Exchange is an entry in the log of requests.
type Exchange struct {
	Request
	Response
	Sent, Answered time.Time
}

// Serve carries out a request.
type Serve func(context.Context, Request) Response

// Hook stands between the clients and the API servers. It may wait, answer by itself, or drop what next answers.
type Hook func(ctx context.Context, request Request, next Serve) Response

// IsWrite reports whether the request is of a verb that changes something.
func (r Request) IsWrite() bool {
	return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch"
}

// String is, for example, "delete deployments shop/operator".
func (r Request) String() string {
	if r.Resource.Empty() {
		return r.Verb + " " + r.URL.Path
	}
	line := strings.TrimSpace(r.Verb + " " + path.Join(r.Resource.Resource, r.Subresource) + " " + path.Join(r.Namespace, r.Name))
	if r.DryRun {
		line += " (dry run)"
	}
	return line
}

func readRequest(sent *http.Request) (Request, error) {
	r := Request{
		Agent: sent.UserAgent(), URL: sent.URL, DryRun: sent.URL.Query().Has("dryRun"),
		contentType:  sent.Header.Get("Content-Type"),
		metadataOnly: strings.Contains(sent.Header.Get("Accept"), "as=PartialObjectMetadata"),
	}
	r.readPath()
	r.Verb = r.verbFor(sent.Method)
	if sent.Body == nil {
		return r, nil
	}
	defer func() { _ = sent.Body.Close() }()
	var err error
	if r.Body, err = io.ReadAll(sent.Body); err != nil {
		return r, fmt.Errorf("reading the body of %s: %w", r, err)
	}
	if sent.Method == http.MethodDelete && len(r.Body) > 0 {
		if err := decodeInto(r.Body, &r.DeleteOptions); err != nil {
			return r, apierrors.NewBadRequest(err.Error())
		}
		r.DryRun = r.DryRun || len(r.DeleteOptions.DryRun) > 0
	}
	return r, nil
}

// readPath leaves the resource empty for a path that names none.
func (r *Request) readPath() {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		r.Resource.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Resource.Group, r.Resource.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
}

func (r Request) verbFor(method string) string {
	isCollection := r.Name == "" && !r.Resource.Empty()
	switch {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodDelete && isCollection:
		return "deletecollection"
	case method == http.MethodGet && r.URL.Query().Get("watch") == "true":
		return "watch"
	case method == http.MethodGet && isCollection:
		return "list"
	}
	return strings.ToLower(method)
}
