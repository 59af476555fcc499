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

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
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
	again := 0
	earlier := sets.New[types.UID]()
	if s.isResumed() {
		earlier = r.store.savedUIDs(ctx, r.Name)
	}
	count, err := s.each(ctx, r.store.Clients, need, func(batch []*objects.Packed) error {
		for _, object := range batch {
			if earlier.Has(object.GetUID()) {
				again++
			}
		}
		return out.add(ctx, batch)
	})
	if err == nil {
		end := s.end
		end.Again = again
		end.OnlyRequired = need == model.MustBeSaved && s.unsaved[model.SavedIfItFits] > 0
		err = out.finish(ctx, end)
	}
	if err == nil {
		r.report(func(result *Result) { result.Name, result.Objects = r.Name, result.Objects+count-again })
	}
	return append(written, out.written...), err
}
