package guard

import (
	"cmp"
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// save takes the snapshot on which an allowed erasure rests, and refuses the removal if it cannot. It also saves, as a
// precaution, the objects that only lose their operator. Where nothing can be refused, in warn mode and after the hooks
// of an allowed uninstall, it saves what a refusal would have kept.
func (g *Guard) save(ctx context.Context, c *call, v *verdict.Verdict, early *earlyHold) backup.Result {
	mayRefuse := !c.WarnOnly && !c.standing.Continues
	if v.Refused() && mayRefuse || savesNothing(c, v) {
		return backup.Result{}
	}
	job := jobFor(c, v, (*verdict.Finding).MaySave)
	if !job.MayRefuse() {
		early.stop()
	}
	result := g.Saver.Save(ctx, job)
	v.Snapshot = g.snapshotOf(result)
	switch {
	case result.Failed == nil || !mayRefuse:
	case errors.Is(result.Failed, backup.ErrStillSaving):
		v.Fail(verdict.StillSaving, model.Fact{})
	default:
		v.Fail(verdict.CannotSave, model.Fact{Reason: result.Failed.Error()})
	}
	return result
}

func savesNothing(c *call, v *verdict.Verdict) bool { return c.DryRun || v.Accepted == model.AnyHarm }

// follow has the objects saved that are written between the verdict and the moment at which the allowed deletion of their CRD
// or Namespace takes effect. The remover has its answer by then, so an Event names the snapshot.
func (g *Guard) follow(ctx context.Context, c *call, v *verdict.Verdict, saved backup.Result) {
	if c.Operation != removal.Delete || savesNothing(c, v) {
		return
	}
	erasure := backup.Erasure{Deleted: c.review.OldObject.Raw, Saved: saved}
	erasure.Job = jobFor(c, v, func(finding *verdict.Finding) bool { return finding.IsErasedWith(c.Object) })
	if c.Object.GroupKind == model.NamespaceKind {
		erasure.Namespace = c.Object.Name
	}
	happened := "allowed the request to " + v.Action + ", and objects were written before that took effect. "
	erasure.Tell = func(result backup.Result) {
		g.event(c, "Saved", happened+strings.Join(text.Lines(g.snapshotOf(result).Lines()), " "))
	}
	ctx, cancel := context.WithDeadline(ctx, c.budget.HoldAt)
	defer cancel()
	g.Saver.Follow(ctx, erasure)
}

func jobFor(c *call, v *verdict.Verdict, wanted func(*verdict.Finding) bool) backup.Job {
	job := backup.Job{
		User: c.User, Reason: v.Action, Partial: len(v.CRDs) == 0,
		Namespaces: sets.List(v.Namespaces.Union(v.OwnedNamespaces)), Groups: v.Groups, PrecautionBy: c.budget.HoldAt,
	}
	for _, finding := range v.Findings {
		if !wanted(finding) {
			continue
		}
		job.Items = append(job.Items, backup.Item{
			CRD: finding.CRD, Whole: finding.Goes, Most: finding.MostNeed(), Lenient: finding.AcceptsUnsaved(),
			Need: func(object metav1.Object) model.Need {
				return finding.Need(finding.Evaluate(cluster.Object(finding.CRD, object)))
			},
		})
	}
	return job
}

func (g *Guard) snapshotOf(result backup.Result) verdict.Snapshot {
	snapshot := verdict.Snapshot{Name: result.Name, Objects: result.Objects, Erases: result.Erases, Restore: g.restoreCommand(result.Name)}
	if missed := cmp.Or(result.Failed, result.Missed); missed != nil {
		snapshot.Missed = missed.Error()
	}
	snapshot.GoesOn = errors.Is(result.Unprotected, backup.ErrStillSaving)
	if result.Unprotected != nil && !snapshot.GoesOn {
		snapshot.Unprotected = result.Unprotected.Error()
	}
	return snapshot
}

func (g *Guard) restoreCommand(snapshot string) string {
	words := []string{"kubectl", "lifeguard", "restore", snapshot}
	if g.Namespace != names.Product {
		words = append(words, "--lifeguard-namespace", g.Namespace)
	}
	return text.Command(words...)
}
