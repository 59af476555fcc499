package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/corpus"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// trials are the writes that must never change an object's content. The delete comes last.
var trials = []struct {
	name  string
	write func(s *subject, version, name string) error
}{
	{"label", func(s *subject, version, name string) error {
		return s.patch(version, name, `{"metadata":{"labels":{"trial":"yes"}}}`)
	}},
	{"annotation", func(s *subject, version, name string) error {
		object, err := s.through(version).Get(background, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		annotations := map[string]string{"trial": "yes"}
		maps.Copy(annotations, object.GetAnnotations())
		object.SetAnnotations(annotations)
		_, err = s.through(version).Update(background, object, metav1.UpdateOptions{FieldManager: "trial"})
		return err
	}},
	{"finalizer removal", func(s *subject, version, name string) error {
		return s.patch(version, name, fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, s.finalizer()))
	}},
	{"apply", func(s *subject, version, name string) error {
		_, err := s.through(version).Apply(background, name, &objects.Object{Object: map[string]any{
			"apiVersion": s.group + "/" + version, "kind": s.CRD.Spec.Names.Kind,
			"metadata": map[string]any{"name": name, "labels": map[string]any{"applied": "yes"}},
		}}, metav1.ApplyOptions{FieldManager: "trial"})
		return err
	}},
	{"delete", func(s *subject, version, name string) error {
		return s.through(version).Delete(background, name, metav1.DeleteOptions{})
	}},
}

const spareFinalizer = "example.com/spare"

type tally struct{ accepted, refused, damaged atomic.Int32 }

func (t *tally) String() string {
	return fmt.Sprintf("%d accepted, %d refused, %d of the accepted changed or lost content", t.accepted.Load(), t.refused.Load(), t.damaged.Load())
}

// fill stores a copy of each sample for each version that it will be written through.
func (s *subject) fill() {
	s.c.Helper()
	var copies []*objects.Object
	for i, sample := range s.Samples {
		for _, version := range s.served {
			object := s.sample(sample.GetName(), fmt.Sprintf("s%d-%s", i, version))
			object.SetFinalizers([]string{s.finalizer(), spareFinalizer})
			copies = append(copies, object)
		}
	}
	s.store(copies...)
}

// content is what a stored object means: its original if it is a view, without its metadata.
func content(t *testing.T, stored map[string]any) map[string]any {
	t.Helper()
	packed, err := objects.Pack(&objects.Object{Object: stored})
	harness.Check(t, err)
	original, _, err := objects.Unview(packed, (*view.Object).Origin)
	harness.Check(t, err)
	var meant map[string]any
	harness.Check(t, utiljson.Unmarshal(original.JSON(), &meant))
	delete(meant, "metadata")
	return meant
}

// contentFields are the parts of the content that the author owns.
func contentFields(stored map[string]any) (owned []string) {
	for _, entry := range (&objects.Object{Object: stored}).GetManagedFields() {
		if _, fields, _ := strings.Cut(string(entry.FieldsV1.GetRawBytes()), `"f:spec"`); entry.Manager == "author" {
			owned = append(owned, entry.APIVersion+fields)
		}
	}
	return owned
}

// runTrials tries every write through every version, and compares what is in etcd.
func (s *subject) runTrials(t *testing.T, count *tally, check func(trial string, err error, before, after map[string]any) (damaged bool)) {
	t.Helper()
	for _, trial := range trials {
		before := s.stored()
		results := map[string]error{}
		for name := range before {
			_, version, _ := strings.Cut(name, "-")
			results[name] = trial.write(s, version, name)
		}
		after := s.stored()
		for name, err := range results {
			if err == nil {
				count.accepted.Add(1)
			} else {
				count.refused.Add(1)
			}
			if check(trial.name, err, before[name], after[name]) {
				count.damaged.Add(1)
			}
		}
	}
}

func (s *subject) wantReadable(t *testing.T) {
	t.Helper()
	stored := s.stored()
	for _, version := range s.served {
		list, err := s.through(version).List(t.Context(), listAll)
		harness.Check(t, err)
		wantEqual(t, len(stored), len(list.Items))
		for _, watched := range s.watchAll(version, len(stored)) {
			got, err := s.through(version).Get(t.Context(), watched.GetName(), metav1.GetOptions{})
			harness.Check(t, err)
			wantEqual(t, watched, got)
			if want, meant := content(t, stored[got.GetName()]), content(t, got.Object); got.GetAnnotations()["crd-lifeguard.io/original"] != "" {
				wantEqual(t, want, meant)
			} else {
				wantEqual(t, want["spec"], meant["spec"])
			}
		}
	}
}

// watchAll returns the objects with which a watch starts. Until its cache is ready, a watch fails.
func (s *subject) watchAll(version string, count int) (all []*objects.Object) {
	s.c.Helper()
	harness.Eventually(s.c, "a watch of "+s.at(version), func() error {
		events, err := s.through(version).Watch(background, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		defer events.Stop()
		for all = nil; len(all) < count; {
			event := <-events.ResultChan()
			if event.Type != watch.Added {
				return fmt.Errorf("got the event %v", event)
			}
			all = append(all, event.Object.(*objects.Object))
		}
		return nil
	})
	return all
}

func lossless(t *testing.T, s *subject) func(string, error, map[string]any, map[string]any) bool {
	return func(trial string, err error, before, after map[string]any) bool {
		was := &objects.Object{Object: before}
		is := &objects.Object{Object: after}
		generation := was.GetGeneration()
		if trial == "delete" {
			generation++ // The API server counts a deletion as a new generation.
		}
		diff := cmp.Diff(before, after)
		if err == nil {
			diff = cmp.Diff([]any{content(t, before), generation, contentFields(before)}, []any{content(t, after), is.GetGeneration(), contentFields(after)})
		}
		switch atStorage := was.GroupVersionKind().Version == s.storage; {
		case diff != "":
			t.Errorf("%s of %s (error: %v) changed it:\n%s", trial, was.GetName(), err, diff)
		case is.GetAnnotations()["crd-lifeguard.io/original"] != "" && is.GetDeletionTimestamp() == nil:
			t.Errorf("%s of %s stored a view", trial, was.GetName())
		case err != nil && (trial == "delete" || atStorage && (strings.HasSuffix(was.GetName(), "-"+s.storage) || strings.Contains(err.Error(), "crd-lifeguard refused"))):
			t.Errorf("%s of %s was refused needlessly: %v", trial, was.GetName(), err)
		}
		return diff != ""
	}
}

func TestEveryCRDIsRescuedWithoutLosingAField(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	var withLifeguard tally
	var rescued []*subject
	for _, entry := range slices.Concat(corpus.Own(t), corpus.Real(t)) {
		if entry.Samples == nil {
			// Without samples there is still an adoption on request, and a read of each version.
			s := newSubject(c, entry, unique("empty")+".example")
			s.orphan()
			c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/adopt=true").OK()
			s.awaitRescued()
			continue
		}
		s := newSubject(c, entry, unique("rescued")+".example")
		s.fill()
		s.orphan()
		rescued = append(rescued, s)

		s.awaitRescued()
		s.wantReadable(t)
		s.runTrials(t, &withLifeguard, lossless(t, s))
		s.wantReadable(t)
	}

	for _, s := range rescued {
		if s.namespace != "" {
			harness.Check(t, c.Clients.CoreV1().Namespaces().Delete(t.Context(), s.namespace, metav1.DeleteOptions{}))
		}
		eraseCRD(c, s.name)
	}
	for _, s := range rescued {
		c.Plugin("rescue", s.name, "--yes", "--finalizer", spareFinalizer).OK("failed 0")
	}
	for _, s := range rescued {
		c.AwaitGone("crd", s.name)
		if s.namespace != "" {
			c.AwaitGone("namespace", s.namespace)
		}
		s.createCRD()
		wantEqual(t, 0, len(s.stored()))
	}

	// Last, because strategy None leaves some kinds unreadable, and a rescue stops at those.
	withNone := runTrialsWithStrategyNone(t, c)
	t.Logf("%d CRDs with samples. Under lifeguard: %s. Under strategy None: %s.", len(rescued), &withLifeguard, withNone)
	if withNone.damaged.Load() == 0 {
		t.Error("strategy None lost nothing, so these trials could not have failed")
	}
}

func runTrialsWithStrategyNone(t *testing.T, c *harness.Cluster) *tally {
	t.Helper()
	count := &tally{}
	for _, entry := range slices.Concat(corpus.Own(t), corpus.Real(t)) {
		if entry.Samples == nil {
			continue
		}
		plain := newSubject(c, entry, unique("none")+".example")
		plain.fill()
		plain.runTrials(t, count, func(_ string, _ error, before, after map[string]any) bool {
			// A new default is a change too, but only a value that is gone or different counts here.
			return !objects.Contains(after["spec"], before["spec"])
		})
	}
	return count
}
