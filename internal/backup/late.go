package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

const (
	// followedFor is the API server's time-out for a request. By then an admitted deletion is stored, or has failed.
	followedFor = time.Minute
	// gatheredFor is how long late writes are collected for one part.
	gatheredFor = time.Second
)

// Erasure is the deletion of a CRD or a Namespace that is about to be admitted. Objects can be written until the API server
// has stored it, and Kubernetes asks no webhook before it erases them.
type Erasure struct {
	// Job has the kinds whose objects the deletion erases.
	Job
	// Namespace is empty for the deletion of a CRD.
	Namespace string
	// Deleted is the JSON of the CRD or Namespace, which may be gone by the time that an object is saved.
	Deleted []byte
	// Saved is the result of the save that came before.
	Saved Result
	// Tell gets the result of each late save.
	Tell func(Result)
}

// listing is the version and the resourceVersion at which the objects of a CRD were listed for a snapshot.
type listing struct {
	resource        schema.GroupVersionResource
	resourceVersion string
}

// Follow saves, in the background, the objects that are created or updated after the lists on which an erasure was
// allowed. It returns once the API server has answered each watch, or when ctx has ended.
func (s *Saver) Follow(ctx context.Context, erasure Erasure) {
	erasure.Name = cmp.Or(erasure.Saved.Name, NewName(rand.Text()))
	starts := make([]chan struct{}, len(erasure.Items))
	for i, item := range erasure.Items {
		starts[i] = make(chan struct{})
		follower := &follower{Erasure: erasure, saver: s, item: item}
		go follower.follow(context.WithoutCancel(ctx), sync.OnceFunc(func() { close(starts[i]) }))
	}
	for _, started := range starts {
		select {
		case <-started:
		case <-ctx.Done():
		}
	}
}

// follower saves the late writes to the objects of one CRD.
type follower struct {
	Erasure

	saver *Saver
	item  Item
	// survey is made for the first late write. Most erasures have none.
	survey *survey
}

func (f *follower) follow(ctx context.Context, started func()) {
	writes := make(chan *objects.Packed)
	go func() {
		defer close(writes)
		f.watch(ctx, started, func(object *objects.Packed) {
			if object.DeletionTimestamp == nil && f.item.Need(object) > model.Precaution {
				writes <- object
			}
		})
	}()

	batch := NewBatch(func(all []*objects.Packed) error {
		f.save(ctx, all)
		return nil
	})
	var due <-chan time.Time
	for {
		select {
		case object, open := <-writes:
			if !open {
				_ = batch.Flush()
				return
			}
			_ = batch.Add(object)
			if due == nil {
				due = time.After(gatheredFor)
			}
		case <-due:
			_, due = batch.Flush(), nil
		}
	}
}

// watch goes on from the snapshot's list. Without one, no object needed saving, so it starts with all that exist.
func (f *follower) watch(ctx context.Context, started func(), visit func(*objects.Packed)) {
	ctx, cancel := context.WithTimeout(ctx, followedFor)
	defer cancel()
	from, found := f.Saved.listings[f.item.CRD.UID]
	if !found {
		from = listing{resource: f.item.CRD.Readable(), resourceVersion: objects.FromTheStart}
	}
	client := objects.Client{Clients: f.saver.Clients}
	err := client.EachWrite(ctx, from.resource, f.Namespace, from.resourceVersion, started, visit)
	started()
	if err != nil {
		// An API server sets up its cache of a kind at the first request. Until that is filled it turns watches away,
		// and then it has no events from before.
		time.Sleep(gatheredFor)
		err = client.EachWrite(ctx, from.resource, f.Namespace, objects.FromTheStart, started, visit)
	}
	if kube.IgnoreNotFound(err) != nil {
		slog.Warn("objects that were written during an erasure may be unsaved", "crd", f.item.CRD.Name, "error", kube.PublicCause(err))
	}
}

// save adds to the snapshot the last of each object's writes, unless it has that already.
func (f *follower) save(ctx context.Context, writes []*objects.Packed) {
	ctx, cancel := context.WithTimeout(ctx, savingTime)
	defer cancel()
	f.saver.turns <- struct{}{}
	defer func() { <-f.saver.turns }()
	if err := f.resume(ctx); err != nil {
		f.Tell(Result{Missed: err})
		return
	}
	s := f.survey
	unsaved := s.held.lacking(writes)
	if len(unsaved) == 0 {
		return
	}
	saved := s.write(ctx, claim{mayEvict: true}, func(out *series) (skipped, err error) {
		return s.addOriginals(ctx, out, func(add func(*objects.Packed), _ func() bool) error {
			for _, object := range unsaved {
				add(object)
			}
			return nil
		})
	})
	s.run.settle(ctx, []outcome{saved})
	if saved.err == nil {
		s.held.note(unsaved)
	}
	f.Tell(Result{Name: s.run.Name, Objects: s.run.result.Objects, Erases: true, Missed: saved.err})
}

// resume finds the snapshot of the removal, and reads what it has.
func (f *follower) resume(ctx context.Context) error {
	if f.survey != nil {
		return nil
	}
	deleted, err := objects.Parse(f.Deleted)
	if err != nil {
		return err
	}
	entries, err := f.saver.Entries(ctx)
	if err != nil {
		return err
	}
	run := newRun(f.saver.Store, f.Job)
	run.resume(entries)
	run.deleted = deleted
	f.survey = run.newSurvey(f.item, nil)
	// Nothing is left to refuse, so an object that cannot be saved must not cost the others.
	f.survey.Lenient = true
	f.survey.held = f.saver.holdings(ctx, run.earlier, f.item.CRD.UID)
	return nil
}
