package holds

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// writer is a replica's only writer of the ConfigMap. It puts all changes that are waiting into one write, so that the
// time until a change is stored does not grow with the number of verdicts.
type writer struct {
	store *store
	// policyGeneration is the one that the admission policy was last seen to have.
	policyGeneration func() int64
	now              func() time.Time
	wake             chan struct{}

	mu      sync.Mutex
	waiting []*submission
	// failure is that of the last write, or nil.
	failure error
}

// submission is a change on its way into the ConfigMap.
type submission struct {
	change removal.Change
	giveUp time.Time
	// done is closed once the change is stored, or err says why there is no room for it.
	done chan struct{}
	err  error
}

func (w *writer) submit(change removal.Change, giveUp time.Time) (stored func(context.Context) error) {
	if change.Hold != nil {
		giveUp = time.Now().Add(removal.HoldLife)
	}
	submitted := &submission{change: change, giveUp: giveUp, done: make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 && change.Hold == nil && w.isNoOp(submitted) {
		return func(context.Context) error { return nil }
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(earlier *submission) bool { return change.Supersedes(earlier.change) })
	w.waiting = append(w.waiting, submitted)
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return func(ctx context.Context) error { return w.await(ctx, submitted) }
}

// isNoOp spares most allowed deletions and upgrades the wait for the writer.
func (w *writer) isNoOp(submitted *submission) bool {
	_, differs, _ := w.next([]*submission{submitted})
	return !differs
}

func (w *writer) await(ctx context.Context, submitted *submission) error {
	select {
	case <-submitted.done:
		return submitted.err
	case <-ctx.Done():
		w.mu.Lock()
		defer w.mu.Unlock()
		return fmt.Errorf("writing the holds: %w", cmp.Or(w.failure, ctx.Err()))
	}
}

func (w *writer) waitingHolds() []removal.Change {
	w.mu.Lock()
	defer w.mu.Unlock()
	var changes []removal.Change
	for _, submitted := range w.waiting {
		if submitted.change.Hold != nil {
			changes = append(changes, submitted.change)
		}
	}
	return changes
}

// run writes until ctx ends.
func (w *writer) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		}
		for batch := w.batch(); len(batch) > 0 && ctx.Err() == nil; batch = w.batch() {
			// A write that lost to another replica's is sent again at once, from the winner's version.
			version := w.store.seenVersion()
			if err := w.write(ctx, batch); err != nil && w.store.seenVersion() == version {
				kube.Pause(ctx, kube.Poll)
			}
		}
	}
}

// batch returns the changes that are still wanted, in the order in which they were submitted.
func (w *writer) batch() []*submission {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = slices.DeleteFunc(w.waiting, func(submitted *submission) bool { return time.Now().After(submitted.giveUp) })
	return slices.Clone(w.waiting)
}

func (w *writer) write(ctx context.Context, batch []*submission) (err error) {
	next, differs, outcomes := w.next(batch)
	if differs {
		err = w.store.put(ctx, next)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failure = err
	if err != nil {
		return err
	}
	for i, submitted := range batch {
		submitted.err = outcomes[i]
		close(submitted.done)
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(submitted *submission) bool { return slices.Contains(batch, submitted) })
	return nil
}

// next returns the state after some changes and without what has run out, whether that has to be written, and the
// outcome of each change.
func (w *writer) next(batch []*submission) (next *state, differs bool, outcomes []error) {
	// The policy is made from the ConfigMap, so in this order it is ahead only if the ConfigMap has lost its count.
	inPolicy := w.policyGeneration()
	current := w.store.state()
	next = &state{entries: current.entries.At(w.now()), generation: current.generation, lifted: current.lifted, configMap: current.configMap}
	for _, submitted := range batch {
		outcomes = append(outcomes, submitted.change.Apply(next.entries))
	}
	lifts := !next.entries.EnforcesAllOf(current.entries) || inPolicy > current.generation
	if lifts || !current.entries.EnforcesAllOf(next.entries) {
		next.generation = max(current.generation, inPolicy) + 1
	}
	if lifts {
		next.lifted = next.generation
	}
	_, exists := w.store.get()
	// The ConfigMap may also have keys that are no entries.
	hasOthers := exists && len(current.configMap.Data) > len(current.entries.Holds)+len(current.entries.Passes)
	return next, !exists || hasOthers || next.generation != current.generation || !reflect.DeepEqual(next.entries, current.entries), outcomes
}
