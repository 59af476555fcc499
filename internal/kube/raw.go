package kube

import (
	"context"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// GetJSON returns an object as the API server sends it, or a page of a list if name is "".
func (c *Clients) GetJSON(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, options metav1.ListOptions) ([]byte, error) {
	request := c.jsonRequest(resource, namespace, options)
	if name != "" {
		request = request.Name(name)
	}
	result := request.Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

// WatchJSON returns the events after a resourceVersion as the API server sends them. It makes one attempt.
func (c *Clients) WatchJSON(ctx context.Context, resource schema.GroupVersionResource, namespace, resourceVersion string) (io.ReadCloser, error) {
	return c.jsonRequest(resource, namespace, metav1.ListOptions{Watch: true, ResourceVersion: resourceVersion}).MaxRetries(0).Stream(ctx)
}

func (c *Clients) jsonRequest(resource schema.GroupVersionResource, namespace string, options metav1.ListOptions) *rest.Request {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return c.json.Get().AbsPath(root, resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).SetHeader("Accept", runtime.ContentTypeJSON)
}
