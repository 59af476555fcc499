package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

const (
	// savingTime bounds a job that goes on after its request has been answered.
	savingTime = 30 * time.Minute
	// reusedFor is how long a later request of the same removal adds to a snapshot, and does not start anew.
	reusedFor = time.Hour
	// sharedFor is how long a user's next erasure of one of the same operator's CRDs adds to it.
	sharedFor = time.Minute
)

// ErrStillSaving means that a job goes on in the background. The same job, once that is done, is quick.
var ErrStillSaving = errors.New("saving them takes longer than the request may")

// Job is what to save before a removal.
type Job struct {
	// Operation needs no name.
	Operation

	Items []Item
	// Namespaces are those that go.
	Namespaces []string
	// Groups are the API groups of the operator whose CRDs are erased.
	Groups sets.Set[string]
	// PrecautionBy ends the wait for the objects that are not erased.
	PrecautionBy time.Time
}

// MayRefuse reports whether some object may have to be saved before the removal goes ahead.
func (j Job) MayRefuse() bool {
	return slices.ContainsFunc(j.Items, func(item Item) bool { return item.Most == model.MustBeSaved })
}

// Item is the objects of one CRD.
type Item struct {
	CRD *model.CRD
	// Whole means that the CRD goes.
	Whole bool
	Need  func(metav1.Object) model.Need
	// Most is the highest need that an object may have.
	Most model.Need
	// Lenient means that an object which must be saved may go all the same, if it cannot be saved at all.
	Lenient bool
}

func (i Item) mayErase() bool { return i.Most > model.Precaution }

// Result is how far a job got.
type Result struct {
	// Name and Objects are those of the snapshot, with what earlier requests have put into it.
	Name    string
	Objects int
	// Erases means that the removal erases some of the job's objects.
	Erases bool
	// Failed is why an object that must be saved is not. Missed is why another erased one is not, and Unprotected why
	// one is not that is expected to stay.
	Failed, Missed, Unprotected error

	// listings are by the UID of the CRD.
	listings map[types.UID]listing
}

// Saver saves objects before a removal. It saves only what no recent snapshot has, so the many requests of one
// removal, on any replica, share one.
type Saver struct {
	Store

	// turns bounds the jobs in memory, and running has the end of each job by its first CRD.
	turns   chan struct{}
	running sync.Map
	// setbacks has, by the same key, why a recent job could not save some objects of a lenient item. A cause that may
	// pass is accepted only when it has struck before.
	setbacks sync.Map
}

// NewSaver makes one.
func NewSaver(store Store) *Saver { return &Saver{Store: store, turns: make(chan struct{}, 2)} }

// Save runs a job. It returns when that is done, when only its precaution is left after PrecautionBy, or when ctx has ended.
func (s *Saver) Save(ctx context.Context, job Job) Result {
	if len(job.Items) == 0 {
		return Result{}
	}
	key := job.Items[0].CRD.UID
	job.Name = NewName(rand.Text())
	run := newRun(s.Store, job)
	if earlier, found := s.setbacks.Load(key); found {
		run.earlierSetback = *earlier.(*error)
	}
	background, cancel := context.WithTimeout(context.WithoutCancel(ctx), savingTime)
	queueing := background
	if job.MayRefuse() {
		// The remover will ask again, and a controller does so every few seconds.
		queueing = ctx
	}
	done := make(chan struct{})
	go func() {
		defer cancel()
		defer close(done)
		if !s.awaitEarlier(queueing, key, done) {
			return
		}
		defer s.running.Delete(key)
		select {
		case s.turns <- struct{}{}:
			run.run(background)
			<-s.turns
			s.remember(key, run.setback)
		case <-background.Done():
		}
	}()
	run.await(ctx, done)
	return run.tell()
}

// awaitEarlier waits for an earlier job on the same CRD, and takes its place. It reports false if ctx ends first.
func (s *Saver) awaitEarlier(ctx context.Context, crd types.UID, done chan struct{}) bool {
	for {
		earlier, busy := s.running.LoadOrStore(crd, done)
		if !busy {
			return true
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return false
		}
	}
}

func (s *Saver) remember(crd types.UID, setback error) {
	if setback == nil {
		s.setbacks.Delete(crd)
		return
	}
	s.setbacks.Store(crd, &setback)
	time.AfterFunc(reusedFor, func() { s.setbacks.CompareAndDelete(crd, &setback) })
}
