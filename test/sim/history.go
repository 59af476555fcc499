package sim

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// never is later than anything in a run.
var never = time.Date(3000, time.January, 1, 0, 0, 0, 0, time.UTC)

// life is when an object was created, began to be deleted, and was gone.
type life struct {
	ref
	uid                     types.UID
	created, deleting, gone time.Time
	// last is its last state.
	last *unstructured.Unstructured
}

// existsThroughout and existsDuring count an object that is being deleted.
func (l *life) existsThroughout(from, to time.Time) bool {
	return !l.created.After(from) && l.gone.After(to)
}

func (l *life) existsDuring(from, to time.Time) bool {
	return !l.created.After(to) && !l.gone.Before(from)
}

// history is the lives of all objects of a run, by resource.
type history map[string][]*life

func (w *world) readHistory() history {
	all := history{}
	byUID := map[types.UID]*life{}
	for _, change := range w.cluster.Changes() {
		if change.Old == nil {
			l := &life{ref: refOf(change.New), uid: change.New.GetUID(), created: change.Time, deleting: never, gone: never}
			byUID[l.uid] = l
			all[l.resource] = append(all[l.resource], l)
		}
		if change.New == nil {
			l := byUID[change.Old.GetUID()]
			l.gone, l.deleting = change.Time, earlier(l.deleting, change.Time)
			continue
		}
		l := byUID[change.New.GetUID()]
		l.last = change.New
		if change.New.GetDeletionTimestamp() != nil {
			l.deleting = earlier(l.deleting, change.Time)
		}
	}
	return all
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// of returns the lives of the objects that have had a name.
func (h history) of(r ref) []*life {
	return slices.DeleteFunc(slices.Clone(h[r.resource]), func(l *life) bool { return l.ref != r })
}

// isSaved reports whether a snapshot that existed at a time has an object.
func (h history) isSaved(t harness.T, object *life, at time.Time) bool {
	return slices.ContainsFunc(h["secrets"], func(secret *life) bool {
		_, isSnapshot := secret.last.GetLabels()[names.Snapshot]
		return isSnapshot && secret.existsThroughout(at, at) && bytes.Contains(contentOf(t, secret.last), []byte(object.uid))
	})
}

// contentOf returns the manifests in one part of a snapshot.
func contentOf(t harness.T, secret *unstructured.Unstructured) []byte {
	encoded, _, _ := unstructured.NestedString(secret.Object, "data", "snapshot.yaml.gz")
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader([]byte(encoded))))
	harness.Check(t, err)
	content, err := io.ReadAll(unzipped)
	harness.Check(t, err)
	return content
}
