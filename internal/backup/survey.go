package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// survey is one item of a run, and what the lists of its objects show.
type survey struct {
	Item

	run      *run
	resource schema.GroupVersionResource
	// err is why the objects could not be surveyed.
	err error
	// held are the objects that the snapshot has from earlier requests.
	held holdings
	// defined means that it has the CRD.
	defined bool
	// unsaved counts the objects that it lacks, by their need, and erases means that some object is erased.
	unsaved map[model.Need]int
	erases  bool
}

func (r *run) newSurvey(item Item, err error) *survey {
	return &survey{Item: item, run: r, err: err, defined: slices.Contains(r.earlier.CRDs, item.CRD.Name), unsaved: map[model.Need]int{}}
}

// isNewer compares two resourceVersions of one resource. One that cannot be compared counts as newer.
func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}

// note counts an object, and returns its need. That is none if the snapshot has the object as it is.
func (s *survey) note(object metav1.Object) model.Need {
	need := s.Need(object)
	s.erases = s.erases || need > model.Precaution || need == model.SavedLast && s.mayErase()
	if s.held.has(object, need) {
		need = model.NotSaved
	}
	s.unsaved[need]++
	return need
}

// take lists the metadata, in a version in which all objects can be read. Where any version will do, it ends at the first
// unsaved object of the highest need: saving that lists them all, and a list takes the API server most of the time.
func (s *survey) take(ctx context.Context) {
	if s.err != nil {
		return
	}
	store := s.run.store
	s.held = store.holdings(ctx, s.run.earlier, s.CRD.UID)
	err := kube.InAnyVersion(s.CRD, func(resource schema.GroupVersionResource) error {
		s.resource = resource
		clear(s.unsaved)
		note := func(object *metav1.PartialObjectMetadata) { s.note(object) }
		enough := func() bool { return s.CRD.Webhook == nil && s.unsaved[s.Most] > 0 }
		list, err := store.Clients.MetadataOf(resource, metav1.NamespaceAll).Paged(2000).FirstPage(20).Scan(ctx, note, enough)
		if err == nil {
			s.run.report(func(result *Result) { result.listings[s.CRD.UID] = listing{resource, list.ResourceVersion} })
		}
		return err
	})
	if err != nil {
		s.err = &ReadError{CRD: s.CRD.Name, Err: err}
	}
}

// outcome is how the saving of one series went. Its parts are finished and stay, also beside an error about other objects.
type outcome struct {
	written []part
	room    claim
	// added counts the objects that the snapshot did not have before.
	added int
	err   error
}

// save writes a series of the objects that have some need.
func (s *survey) save(ctx context.Context, need model.Need, room claim) outcome {
	if s.err != nil || s.unsaved[need] == 0 {
		return outcome{err: s.err}
	}
	return s.write(ctx, room, func(out *series) (skipped, err error) { return s.addAll(ctx, need, out) })
}

// write writes a series, after the CRD. It takes back a series that it cannot finish.
func (s *survey) write(ctx context.Context, room claim, fill func(*series) (skipped, err error)) outcome {
	out := &series{
		store: s.run.store, room: room,
		next: part{operation: s.run.Operation, crd: s.CRD.Name, Series: rand.Text(), Precaution: room.isPrecaution},
		end:  seriesEnd{CRD: s.CRD.UID, Whole: s.Whole, Removal: s.run.Reason},
	}
	var definitions []part
	var err error
	if !s.defined {
		definitions, err = s.run.store.putDefinitions(ctx, part{operation: s.run.Operation, Precaution: room.isPrecaution}, s.CRD.Name, s.run.Namespaces, s.run.deleted)
	}
	var skipped error
	if err == nil {
		skipped, err = fill(out)
	}
	if err == nil {
		err = out.finish(ctx)
	}
	if room.keepsPart && errors.Is(err, errNoRoom) && len(out.written) > 0 {
		skipped, err = err, out.cutShort(ctx)
	}
	written := slices.Concat(definitions, out.written)
	if err != nil || len(out.written) == 0 {
		s.takeBack(ctx, written)
		return outcome{err: cmp.Or(err, skipped)}
	}
	s.defined = true
	return outcome{written: written, room: room, added: out.added(), err: skipped}
}

// takeBack deletes some parts that the survey has written.
func (s *survey) takeBack(ctx context.Context, written []part) {
	if err := s.run.store.delete(ctx, written); err != nil {
		slog.Warn("a part of a failed save stays until it expires", "error", err)
	}
	if slices.ContainsFunc(written, func(p part) bool { return p.crd == "" }) {
		s.defined = false
	}
}

// addAll adds the objects that have some need, and counts the objects anew from the same list.
func (s *survey) addAll(ctx context.Context, need model.Need, out *series) (skipped, err error) {
	counted := s.unsaved
	s.unsaved = map[model.Need]int{}
	skipped, err = s.addOriginals(ctx, out, func(add func(*objects.Packed), hasFailed func() bool) error {
		addIfNeeded := func(listed *objects.Packed) {
			if s.note(listed) == need {
				add(listed)
			}
		}
		_, err := s.client().List(s.resource, metav1.NamespaceAll).Until(ctx, addIfNeeded, hasFailed)
		return err
	})
	if err != nil {
		s.unsaved = counted
	}
	return skipped, err
}

func (s *survey) client() objects.Client {
	return objects.Client{Clients: s.run.store.Clients, CRD: s.CRD}
}

// addOriginals adds the original of each object that read gives. Only a lenient item goes on past an object that cannot be
// saved, and skipped then says why.
func (s *survey) addOriginals(ctx context.Context, out *series, read func(add func(*objects.Packed), hasFailed func() bool) error) (skipped, err error) {
	mayGoOn := func(failure error) error {
		if s.Lenient && (errors.Is(failure, ErrTooLarge) || errors.Is(failure, objects.ErrOutOfReach)) {
			skipped = failure
			return nil
		}
		return failure
	}
	batch := NewBatch(func(all []*objects.Packed) error { return mayGoOn(out.add(ctx, all, s.held)) })
	add := func(object *objects.Packed) {
		if err != nil {
			return
		}
		if original, readErr := s.client().Original(ctx, object); readErr != nil {
			err = mayGoOn(&ReadError{CRD: s.CRD.Name, Err: readErr})
		} else {
			err = batch.Add(original)
		}
	}
	if readErr := read(add, func() bool { return err != nil }); err == nil && readErr != nil {
		err = &ReadError{CRD: s.CRD.Name, Err: readErr}
	}
	if err == nil {
		err = batch.Flush()
	}
	return skipped, err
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
