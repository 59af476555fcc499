package objects

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// List is the custom resources in one version and namespace, or in all for "". A list of a built-in kind would not
// say what its items are.
func (c Client) List(resource schema.GroupVersionResource, namespace string) kube.Source[*Packed] {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		body, err := c.Clients.GetJSON(ctx, resource, namespace, "", options)
		if err != nil {
			return nil, err
		}
		return parsePage(body)
	}
	return kube.NewListSource[*Packed](list).Paged(2000).FirstPage(500).Ahead()
}

// Get returns one object as the API server gives it, which may be a view.
func (c Client) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*Packed, error) {
	body, err := c.Clients.GetJSON(ctx, resource, namespace, name, metav1.ListOptions{})
	if err == nil {
		err = rawjson.ValidateObject(body)
	}
	if err != nil {
		return nil, err
	}
	return Parse(body)
}

// page is a part of a list.
type page struct {
	metav1.TypeMeta
	metav1.ListMeta
	Items []*Packed
}

func (p *page) DeepCopyObject() runtime.Object {
	return &page{ListMeta: *p.DeepCopy(), Items: slices.Clone(p.Items)}
}

// parsePage fails on whatever is not a whole list, since that would read as one without objects.
func parsePage(body []byte) (*page, error) {
	p := &page{}
	hasItems := false
	in := rawjson.Open(body)
	defer in.Close()
	addItem := func() error {
		raw, err := in.Value()
		if err != nil {
			return err
		}
		item, err := Parse(raw)
		p.Items = append(p.Items, item)
		return err
	}
	_, err := in.Object(func(name []byte) error {
		field := string(rawjson.Unquote(name))
		if field == "items" {
			hasItems = true
			return in.Array(addItem)
		}
		value, err := in.Value()
		if err == nil && field == "metadata" {
			err = json.Unmarshal(value, &p.ListMeta)
		}
		return err
	})
	if err == nil && !hasItems {
		err = errors.New("it has no items")
	}
	if err != nil {
		return nil, fmt.Errorf("the answer is not a list: %w", err)
	}
	return p, nil
}
