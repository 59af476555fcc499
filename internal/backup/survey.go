package backup

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// survey is what a list of a CRD's metadata shows.
type survey struct {
	Item
	resource schema.GroupVersionResource
	// since is the resourceVersion up to which earlier series have the objects of each need, and end is
	// for the new ones.
	since map[model.Need]string
	end   seriesEnd
	// unsaved counts the objects since then, by their need.
	unsaved map[model.Need]int
}

func newSurvey(item Item, removal string) *survey {
	return &survey{
		Item: item, since: map[model.Need]string{}, unsaved: map[model.Need]int{},
		end: seriesEnd{CRD: item.CRD.UID, Whole: item.Whole, Removal: removal},
	}
}

// isResumed reports whether an earlier series has some of the objects.
func (s *survey) isResumed() bool { return len(s.since) > 0 }

// follow notes what an earlier series has.
func (s *survey) follow(earlier *seriesEnd) {
	s.since[model.MustBeSaved] = earlier.Newest
	if !earlier.OnlyRequired {
		s.since[model.SavedIfItFits] = earlier.Newest
	}
}

// isNewer compares two resourceVersions of one resource. One that cannot be compared counts as newer.
func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}

// need is an object's, or none if an earlier series has it.
func (s *survey) need(object metav1.Object) model.Need {
	need := s.Need(object)
	if !isNewer(object.GetResourceVersion(), s.since[need]) {
		return model.NotSaved
	}
	return need
}

// note counts an object.
func (s *survey) note(object metav1.Object) {
	s.unsaved[s.need(object)]++
	if isNewer(object.GetResourceVersion(), s.end.Newest) {
		s.end.Newest = object.GetResourceVersion()
	}
}

// take lists the metadata, in a version in which all objects can be read. Where any version will do, it ends at the
// first object that must be saved: each then lists them all, and a list takes the API server most of the time.
func (s *survey) take(ctx context.Context, clients *kube.Clients) error {
	s.end.Newest = s.since[model.MustBeSaved]
	err := kube.InAnyVersion(s.CRD, func(resource schema.GroupVersionResource) error {
		s.resource = resource
		clear(s.unsaved)
		note := func(object *metav1.PartialObjectMetadata) { s.note(object) }
		enough := func() bool { return s.CRD.Webhook == nil && s.unsaved[model.MustBeSaved] > 0 }
		_, err := clients.MetadataOf(resource, metav1.NamespaceAll).Paged(2000).FirstPage(20).Until(ctx, note, enough)
		return err
	})
	if err != nil {
		return &ReadError{CRD: s.CRD.Name, Err: err}
	}
	return nil
}

// each hands over the originals of the objects that have some need, a batch at a time. For those that must be saved it
// takes the survey anew, from the same list.
func (s *survey) each(ctx context.Context, clients *kube.Clients, need model.Need, use func([]*objects.Packed) error) (count int, err error) {
	client := objects.Client{Clients: clients, CRD: s.CRD}
	wanted := func(object metav1.Object) bool {
		if need == model.MustBeSaved {
			s.note(object)
		}
		return s.need(object) == need
	}
	if need == model.MustBeSaved {
		clear(s.unsaved)
	}
	batch := NewBatch(use)
	var writeErr error
	readErr := client.Originals(ctx, s.resource, metav1.NamespaceAll, wanted, func(original *objects.Packed) error {
		count++
		writeErr = batch.Add(original)
		return writeErr
	})
	if readErr != nil && writeErr == nil {
		return 0, &ReadError{CRD: s.CRD.Name, Err: readErr}
	}
	return count, cmp.Or(writeErr, batch.Flush())
}

// ReadError is a failure to read the objects of a CRD. Its text names none of them.
type ReadError struct {
	CRD string
	Err error
}

func (e *ReadError) Error() string {
	if kube.IsConversionFailure(e.Err) {
		return "reading " + e.CRD + ": its conversion webhook fails"
	}
	if errors.Is(e.Err, objects.ErrOutOfReach) {
		return "reading " + e.CRD + ": of one object, " + objects.ErrOutOfReach.Error()
	}
	return "reading " + e.CRD + ": " + kube.PublicCause(e.Err)
}

func (e *ReadError) Unwrap() error { return e.Err }
