package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GetJSON returns an object as the API server sends it, or a page of a list if name is "".
func (c *Clients) GetJSON(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, options metav1.ListOptions) ([]byte, error) {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	request := c.json.Get().AbsPath(root, resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	if name != "" {
		request = request.Name(name)
	}
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}
