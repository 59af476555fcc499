package backup

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// kindsAtOnce bounds the kinds that one job reads side by side. Each takes some pages and a part in memory.
const kindsAtOnce = 4

// run is one job at work.
type run struct {
	Job

	store Store
	// earlier is the snapshot that the run adds to. It is empty for a new one.
	earlier Entry
	// deleted is the CRD or Namespace of an Erasure.
	deleted *objects.Packed
	// erasedSaved is closed once only the precaution is left.
	erasedSaved chan struct{}
	// earlierSetback is why the job before this one missed some objects of a lenient item, and setback why this one has.
	earlierSetback, setback error

	mu     sync.Mutex
	result Result
	// told means that the remover has the result, so that the snapshot's name must stay.
	told bool
}

func newRun(store Store, job Job) *run {
	r := &run{store: store, Job: job, erasedSaved: make(chan struct{}), result: Result{Name: job.Name, listings: map[types.UID]listing{}}}
	switch {
	case job.MayRefuse():
		r.result.Failed = ErrStillSaving
	case slices.ContainsFunc(job.Items, Item.mayErase):
		r.result.Missed = ErrStillSaving
	default:
		r.result.Unprotected = ErrStillSaving
	}
	return r
}

func (r *run) report(change func(*Result)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.result)
}

// await waits for the objects that are erased until ctx ends, and for the others until PrecautionBy.
func (r *run) await(ctx context.Context, done <-chan struct{}) {
	if slices.ContainsFunc(r.Items, Item.mayErase) {
		select {
		case <-r.erasedSaved:
		case <-done:
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithDeadline(ctx, r.PrecautionBy)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// tell returns the result so far.
func (r *run) tell() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := r.result
	result.listings = maps.Clone(result.listings)
	isStrict := func(item Item) bool { return item.Most == model.MustBeSaved && !item.Lenient }
	if errors.Is(result.Failed, ErrStillSaving) && r.earlierSetback != nil && !slices.ContainsFunc(r.Items, isStrict) {
		// A list that hangs for longer than a request may would refuse every attempt.
		result.Failed, result.Missed = nil, r.earlierSetback
	}
	r.told = result.Failed == nil
	return result
}

// run saves all that must be, then the other erased objects, and then the rest as a precaution.
func (r *run) run(ctx context.Context) {
	entries, listErr := r.store.Entries(ctx)
	r.resume(entries)
	var erased, staying []*survey
	for _, item := range r.Items {
		if item.mayErase() {
			erased = append(erased, r.newSurvey(item, listErr))
		} else {
			staying = append(staying, r.newSurvey(item, listErr))
		}
	}

	r.surveyAll(ctx, erased)
	failed, missed := r.saveRequired(ctx, erased)
	if failed != nil {
		r.report(func(result *Result) { result.Failed, result.Missed = failed, nil })
		return
	}
	r.report(func(result *Result) { result.Failed, result.Missed = nil, cmp.Or(missed, ErrStillSaving) })
	missed = cmp.Or(missed, r.saveOptional(ctx, erased, model.SavedIfItFits), r.saveOptional(ctx, erased, model.SavedLast))
	hasPrecaution := len(staying) > 0 || slices.ContainsFunc(erased, func(s *survey) bool { return s.unsaved[model.Precaution] > 0 })
	r.report(func(result *Result) {
		result.Missed = missed
		if hasPrecaution {
			result.Unprotected = ErrStillSaving
		}
	})
	close(r.erasedSaved)

	r.surveyAll(ctx, staying)
	listed := slices.DeleteFunc(slices.Clone(erased), func(s *survey) bool { return s.err != nil })
	unprotected := cmp.Or(r.saveOptional(ctx, append(listed, staying...), model.Precaution), r.saveOptional(ctx, staying, model.SavedLast))
	r.report(func(result *Result) { result.Unprotected = unprotected })
	if err := cmp.Or(missed, unprotected); err != nil {
		slog.Warn("some objects were not saved before a removal", "reason", r.Reason, "error", err)
	}
}

// resume goes on with the newest snapshot that belongs to the same removal, if there is one.
func (r *run) resume(entries []Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range slices.Backward(entries) {
		if !r.told && r.belongsTo(entry, time.Now()) {
			r.earlier, r.Operation = entry, r.sharing(entry)
			r.result.Name, r.result.Objects = entry.Name, entry.Objects
			return
		}
	}
}

// sharing is the job's operation, under the name of an earlier one.
func (j Job) sharing(entry Entry) Operation {
	operation := j.Operation
	operation.Name = entry.Name
	return operation
}

// belongsTo reports whether a snapshot is from the same removal, or from the same user's erasure of another of the
// operator's CRDs a moment ago.
func (j Job) belongsTo(entry Entry, now time.Time) bool {
	age := now.Sub(entry.lastWritten())
	sameRemoval, sameOperator, madeAgain := false, false, false
	for _, p := range entry.wholeParts() {
		_, group, _ := strings.Cut(p.crd, ".")
		end := entry.end(p.Series)
		sameOperator = sameOperator || end.Whole && j.Groups.Has(group)
		for _, item := range j.Items {
			sameRemoval = sameRemoval || end.covers(seriesEnd{CRD: item.CRD.UID, Whole: item.Whole, Removal: j.Reason})
			madeAgain = madeAgain || p.crd == item.CRD.Name && end.CRD != item.CRD.UID
		}
	}
	erasesCRD := slices.ContainsFunc(j.Items, func(item Item) bool { return item.Whole })
	return sameRemoval && age <= reusedFor || sameOperator && erasesCRD && !madeAgain && entry.User == j.User && age <= sharedFor
}

func (e *seriesEnd) covers(other seriesEnd) bool {
	return e.CRD == other.CRD && (e.Whole || !other.Whole && e.Removal == other.Removal)
}

func (r *run) surveyAll(ctx context.Context, surveys []*survey) {
	kube.InParallel(len(surveys), func(i int) { surveys[i].take(ctx) })
	erases := slices.ContainsFunc(surveys, func(s *survey) bool { return s.erases })
	r.report(func(result *Result) { result.Erases = result.Erases || erases })
}

// saveEach saves the objects that have one need, in a series for each kind.
func saveEach(surveys []*survey, save func(*survey) outcome) []outcome {
	outcomes := make([]outcome, len(surveys))
	workqueue.ParallelizeUntil(context.Background(), kindsAtOnce, len(surveys), func(i int) { outcomes[i] = save(surveys[i]) })
	return outcomes
}

// saveRequired saves the objects that must be. If that fails, it takes back all that it wrote, and has evicted nothing.
func (r *run) saveRequired(ctx context.Context, surveys []*survey) (failed, missed error) {
	surveys = slices.DeleteFunc(slices.Clone(surveys), func(s *survey) bool { return s.Most != model.MustBeSaved })
	outcomes := saveEach(surveys, func(s *survey) outcome { return s.save(ctx, model.MustBeSaved, claim{mayEvict: true}) })
	isStrictFailure := false
	for i, o := range outcomes {
		if o.err != nil && !surveys[i].Lenient {
			failed, isStrictFailure = cmp.Or(failed, o.err), true
		}
	}
	if isStrictFailure || slices.ContainsFunc(outcomes, func(o outcome) bool { return errors.Is(o.err, errNoRoom) }) {
		r.takeBack(ctx, surveys, outcomes)
		if isStrictFailure {
			slog.Warn("could not save objects before a removal", "reason", r.Reason, "error", failed)
			return failed, nil
		}
		// No older snapshot goes for a part of this one. So the objects get the room that is free.
		outcomes = saveEach(surveys, func(s *survey) outcome { return s.save(ctx, model.MustBeSaved, claim{keepsPart: true}) })
	}
	for _, o := range outcomes {
		missed = cmp.Or(missed, o.err)
		if kube.IsPassing(o.err) && r.earlierSetback == nil {
			failed = ErrStillSaving
		}
	}
	r.setback = missed
	r.settle(ctx, outcomes)
	return failed, missed
}

func (r *run) takeBack(ctx context.Context, surveys []*survey, outcomes []outcome) {
	for i, o := range outcomes {
		surveys[i].takeBack(ctx, o.written)
	}
}

// saveOptional saves the objects of a need that refuses nothing, where all those of a kind fit.
func (r *run) saveOptional(ctx context.Context, surveys []*survey, need model.Need) (missed error) {
	room := claim{mayEvict: need != model.SavedLast, isPrecaution: need <= model.Precaution}
	outcomes := saveEach(surveys, func(s *survey) outcome { return s.save(ctx, need, room) })
	for _, o := range outcomes {
		missed = cmp.Or(missed, o.err)
	}
	r.settle(ctx, outcomes)
	return missed
}

// settle counts the objects of the series that were finished, and only then evicts the snapshots that make room for them.
func (r *run) settle(ctx context.Context, outcomes []outcome) {
	var room claim
	for _, o := range outcomes {
		r.report(func(result *Result) { result.Objects += o.added })
		if len(o.written) > 0 {
			room = o.room
		}
	}
	if !room.mayEvict {
		return
	}
	if err := r.store.evict(ctx, r.Operation, room); err != nil {
		slog.Warn("the snapshots stay over their limit until the next save", "error", err)
	}
}
