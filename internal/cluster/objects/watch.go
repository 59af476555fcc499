package objects

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// FromTheStart is the resourceVersion with which a watch first gives the objects that exist.
const FromTheStart = "0"

// EachWrite calls visit with each custom resource that is created or updated after a resourceVersion, until the API server
// or ctx ends the watch. It calls started once the API server has accepted the watch.
func (c Client) EachWrite(ctx context.Context, resource schema.GroupVersionResource, namespace, after string, started func(), visit func(*Packed)) error {
	stream, err := c.Clients.WatchJSON(ctx, resource, namespace, after)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	started()
	events := jsontext.NewDecoder(stream)
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object jsontext.Value  `json:"object"`
		}
		err := json.UnmarshalDecode(events, &event)
		switch {
		case errors.Is(err, io.EOF), ctx.Err() != nil:
			return nil
		case err != nil:
			return fmt.Errorf("reading a watch event: %w", err)
		case event.Type == watch.Error:
			var status metav1.Status
			return errors.Join(json.Unmarshal(event.Object, &status), apierrors.FromObject(&status))
		case event.Type == watch.Added, event.Type == watch.Modified:
			object, err := Parse(event.Object)
			if err != nil {
				return err
			}
			visit(object)
		}
	}
}
