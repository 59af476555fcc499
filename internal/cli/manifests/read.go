// Package manifests reads objects from whatever kubectl create -f takes, snapshots among it. It gives
// all of them or an error.
package manifests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/internal/yamldoc"
)

// maxFile is above 100,000 objects of 5 kB.
const maxFile = 1 << 30

// Read returns every object of a file, or an error that says where it is damaged.
func Read(r io.Reader) ([]*objects.Shelved, error) { return readWhole(r, maxFile) }

// readWhole is for input of unknown size, which is refused before any is parsed if there is too much.
func readWhole(r io.Reader, limit int64) ([]*objects.Shelved, error) {
	data, err := yamldoc.Read(r, limit)
	if err != nil {
		return nil, err
	}
	return read(bytes.NewReader(data))
}

// ReadSnapshot returns the objects of a snapshot that the server has stored. An object that changed during
// its removal is in there twice, and the later copy counts.
func ReadSnapshot(ctx context.Context, store backup.Store, name string) ([]*objects.Shelved, error) {
	var all []*objects.Shelved
	index := map[model.ObjectRef]int{}
	err := store.Each(ctx, name, func(part io.Reader) error {
		found, err := Read(part)
		for _, object := range found {
			ref := objects.Ref(object)
			if i, seen := index[ref]; seen {
				all[i] = object
				continue
			}
			index[ref] = len(all)
			all = append(all, object)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", name, err)
	}
	return all, nil
}

// read splits the documents itself, because kubectl's decoder drops what follows the first of two that lack a separator.
func read(text io.Reader) (all []*objects.Shelved, err error) {
	var shelf objects.Shelf
	promised, hasHeader := 0, false
	splitter := yamldoc.Splitter{
		VisitLine: func(line []byte) error {
			count, isHeader, err := backup.Promised(line)
			promised += count
			hasHeader = hasHeader || isHeader
			return err
		},
		Visit: func(document yamldoc.Document) error {
			found, err := decode(document.JSON)
			if err != nil {
				return fmt.Errorf("the document that starts at line %d %w", document.Line, err)
			}
			for _, object := range found {
				all = append(all, shelf.Add(object))
			}
			return nil
		},
	}
	if err := splitter.Split(text); err != nil {
		return nil, err
	}
	if hasHeader && promised != len(all) {
		return nil, fmt.Errorf("its header promises %d objects, but it ends at line %d with %d; if you edited it, remove the header",
			promised, splitter.Lines, len(all))
	}
	return all, nil
}

// decode returns the object of a document, or the items of a List.
func decode(document []byte) ([]*objects.Packed, error) {
	// One that has a name is no List, although kubectl would take a custom resource with a field "items" for one.
	if object := (&objects.Object{}); utiljson.Unmarshal(document, &object.Object) == nil && object.GetName() != "" && object.GetKind() != "" {
		if err := validate(object); err != nil {
			return nil, err
		}
		packed, err := objects.Parse(document)
		return []*objects.Packed{packed}, err
	}
	infos, err := resource.NewLocalBuilder().Unstructured().Stream(bytes.NewReader(document), "it").Flatten().Do().Infos()
	if err != nil {
		// What follows would be the whole document, which may be a Secret.
		cause, _, _ := strings.Cut(err.Error(), " in '")
		return nil, fmt.Errorf("is not an object with apiVersion, kind and metadata: %s", text.Clip(cause, 300))
	}
	all := make([]*objects.Packed, len(infos))
	for i, info := range infos {
		object := info.Object.(*objects.Object)
		if err := validate(object); err != nil {
			return nil, err
		}
		if all[i], err = objects.Pack(object); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// validate checks the metadata, whose accessors read a mistyped part as missing.
func validate(object *objects.Object) error {
	metadata, _ := object.Object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		values, _ := metadata[field].(map[string]any)
		for key, value := range values {
			if _, isText := value.(string); !isText && value != nil {
				return fmt.Errorf("has %q among the %s of %s, whose value is not text; put it in quotes", key, field, object.GetName())
			}
		}
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(metadata, &metav1.ObjectMeta{}, true); err != nil {
		return fmt.Errorf("has bad metadata: %w", err)
	}
	if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName()+object.GetGenerateName() == "" {
		return errors.New("is not an object with apiVersion, kind and metadata.name")
	}
	return nil
}
