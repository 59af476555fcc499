package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// run is one job at work.
type run struct {
	Job
	store Store
	// defined are the CRDs that this run has saved.
	defined sets.Set[string]

	mu     sync.Mutex
	result Result
}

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

func (r *run) progress() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result
}

func (r *run) report(change func(*Result)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.result)
}

// run saves all that must be, and then whatever else fits. A failure of the first takes back what it wrote.
func (r *run) run(ctx context.Context) {
	r.defined = sets.New[string]()
	surveys, failed, missed := r.surveyAll(ctx)
	var written []part
	for _, s := range surveys {
		if failed == nil {
			var parts []part
			parts, failed = r.saveAll(ctx, s, model.MustBeSaved)
			written = append(written, parts...)
		}
	}
	if failed != nil {
		slog.Warn("could not save objects before a removal", "reason", r.Reason, "error", errors.Join(failed, r.store.delete(ctx, written)))
		r.report(func(result *Result) { *result = Result{Failed: failed} })
		return
	}
	r.report(func(result *Result) { result.Failed, result.Missed = nil, ErrStillSaving })
	for _, s := range surveys {
		if parts, err := r.saveAll(ctx, s, model.SavedIfItFits); err != nil {
			missed = cmp.Or(missed, err)
			// A series without its end would only take room.
			_ = r.store.delete(ctx, slices.DeleteFunc(parts, func(p part) bool { return p.Series == "" }))
		}
	}
	r.report(func(result *Result) { result.Missed = missed })
}

// surveyAll finds out what is new, and settles which operation it belongs to.
func (r *run) surveyAll(ctx context.Context) (surveys []*survey, failed, missed error) {
	entries, listErr := r.store.Entries(ctx)
	r.Name = NewName(rand.Text())
	reason := r.Reason
	for _, item := range r.Items {
		s := newSurvey(item, reason)
		r.resume(entries, s)
		switch err := cmp.Or(listErr, s.take(ctx, r.store.Clients)); {
		case err == nil:
			surveys = append(surveys, s)
		case item.Required:
			failed = cmp.Or(failed, err)
		default:
			missed = cmp.Or(missed, err)
		}
	}
	return surveys, failed, missed
}

// resume goes on with a recent snapshot that has the objects of a survey, if there is one. All items go
// on with the same.
func (r *run) resume(entries []Entry, s *survey) {
	for _, entry := range slices.Backward(entries) {
		if resumed := r.progress().Name; time.Since(entry.lastWritten()) > reusedFor || resumed != "" && resumed != entry.Name {
			continue
		}
		for _, p := range entry.parts {
			if p.End != nil && p.End.covers(s.end) && entry.end(p.Series) != nil {
				s.follow(p.End)
			}
		}
		if s.isResumed() {
			r.Operation = entry.Operation
			r.report(func(result *Result) { result.Name, result.Objects = entry.Name, entry.Objects })
			return
		}
	}
}

func (e *seriesEnd) covers(other seriesEnd) bool {
	return e.CRD == other.CRD && (e.Whole || !other.Whole && e.Removal == other.Removal)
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

// take lists the metadata, in a version in which all objects can be read.
func (s *survey) take(ctx context.Context, clients *kube.Clients) error {
	s.end.Newest = s.since[model.MustBeSaved]
	err := kube.InAnyVersion(s.CRD, func(resource schema.GroupVersionResource) error {
		s.resource = resource
		clear(s.unsaved)
		return clients.MetadataOf(resource, metav1.NamespaceAll).Paged(2000).Each(ctx, func(object *metav1.PartialObjectMetadata) {
			s.unsaved[s.need(object)]++
			if isNewer(object.ResourceVersion, s.end.Newest) {
				s.end.Newest = object.ResourceVersion
			}
		})
	})
	if err != nil {
		return &ReadError{CRD: s.CRD.Name, Err: err}
	}
	return nil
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

// saveAll writes a series of the objects that have some need. It returns its parts, also beside an error.
func (r *run) saveAll(ctx context.Context, s *survey, need model.Need) (written []part, err error) {
	if s.unsaved[need] == 0 {
		return nil, nil
	}
	// The definitions of a resumed snapshot are there already, and must survive a failure.
	if !s.isResumed() && !r.defined.Has(s.CRD.Name) {
		written, err = r.store.putDefinitions(ctx, r.Operation, s.CRD.Name, r.Namespaces)
		if err != nil {
			return written, err
		}
		r.defined.Insert(s.CRD.Name)
	}
	out := &series{store: r.store, next: part{operation: r.Operation, crd: s.CRD.Name, position: position{Series: rand.Text()}}}
	end := s.end
	earlier := sets.New[types.UID]()
	if s.isResumed() {
		earlier = r.store.savedUIDs(ctx, r.Name)
	}
	count, err := s.each(ctx, r.store.Clients, need, func(batch []*objects.Packed) error {
		for _, object := range batch {
			if earlier.Has(object.GetUID()) {
				end.Again++
			}
		}
		return out.add(ctx, batch)
	})
	if err == nil {
		end.OnlyRequired = need == model.MustBeSaved && s.unsaved[model.SavedIfItFits] > 0
		err = out.finish(ctx, end)
	}
	if err == nil {
		r.report(func(result *Result) { result.Name, result.Objects = r.Name, result.Objects+count-end.Again })
	}
	return append(written, out.written...), err
}

// each hands over the originals of the objects that have some need, a batch at a time.
func (s *survey) each(ctx context.Context, clients *kube.Clients, need model.Need, use func([]*objects.Packed) error) (count int, err error) {
	client := objects.Client{Clients: clients, CRD: s.CRD}
	batch := NewBatch(use)
	var writeErr error
	readErr := client.Originals(ctx, s.resource, metav1.NamespaceAll, func(object metav1.Object) bool { return s.need(object) == need }, func(original *objects.Packed) error {
		count++
		writeErr = batch.Add(original)
		return writeErr
	})
	if readErr != nil && writeErr == nil {
		return 0, &ReadError{CRD: s.CRD.Name, Err: readErr}
	}
	return count, cmp.Or(writeErr, batch.Flush())
}
