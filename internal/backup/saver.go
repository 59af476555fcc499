package backup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

const (
	// savingTime bounds a job that goes on after its request has been answered.
	savingTime = 30 * time.Minute
	// reusedFor is how long a later request of the same removal adds to a snapshot, and does not start anew.
	reusedFor = time.Hour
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
}

// Item is the objects of one CRD.
type Item struct {
	CRD *model.CRD
	// Whole means that the CRD goes, and Required that some object may have to be saved.
	Whole, Required bool
	Need            func(metav1.Object) model.Need
}

// Result is how far a job got.
type Result struct {
	// Name and Objects are those of the snapshot, with what earlier requests have put into it.
	Name    string
	Objects int
	// Failed is why an object that must be saved is not, and Missed why another is not.
	Failed, Missed error
}

// Saver saves objects before they are erased. It saves only what no recent snapshot has, so the many
// requests of one removal, on any replica, share one.
type Saver struct {
	Store
	// turns bounds the jobs in memory, and running has the end of each job by its first CRD.
	turns   chan struct{}
	running sync.Map
}

// NewSaver makes one.
func NewSaver(store Store) *Saver { return &Saver{Store: store, turns: make(chan struct{}, 2)} }

// Save runs a job, and returns when it is done or ctx has ended.
func (s *Saver) Save(ctx context.Context, job Job) Result {
	if len(job.Items) == 0 {
		return Result{}
	}
	run := &run{store: s.Store, Job: job, result: Result{Missed: ErrStillSaving}}
	if slices.ContainsFunc(job.Items, func(item Item) bool { return item.Required }) {
		run.result = Result{Failed: ErrStillSaving}
	}
	done := make(chan struct{})
	if !s.awaitTurn(ctx, job.Items[0].CRD.UID, done) {
		return run.progress()
	}
	go func() {
		defer close(done)
		defer s.running.Delete(job.Items[0].CRD.UID)
		defer func() { <-s.turns }()
		background, cancel := context.WithTimeout(context.WithoutCancel(ctx), savingTime)
		defer cancel()
		run.run(background)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return run.progress()
}

// awaitTurn waits for an earlier job on the same CRD, and for room. It reports false if ctx ends first.
func (s *Saver) awaitTurn(ctx context.Context, crd types.UID, done chan struct{}) bool {
	for {
		earlier, busy := s.running.LoadOrStore(crd, done)
		if !busy {
			break
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return false
		}
	}
	select {
	case s.turns <- struct{}{}:
		return true
	case <-ctx.Done():
		s.running.Delete(crd)
		close(done)
		return false
	}
}
