package guard

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// save takes the snapshot on which an allowed erasure rests, and refuses the removal if it cannot. It also saves, as a
// precaution, the objects that only lose their operator. Where nothing can be refused, in warn mode and after the hooks
// of an allowed uninstall, it saves what a refusal would have kept.
func (g *Guard) save(ctx context.Context, c *call, v *verdict.Verdict, early *earlyHold) {
	mayRefuse := !c.WarnOnly && !c.standing.Continues
	if v.Refused() && mayRefuse || c.DryRun || v.Accepted == model.AnyHarm {
		return
	}
	job := jobFor(c, v)
	if !job.MayRefuse() {
		early.stop()
	}
	result := g.Saver.Save(ctx, job)
	v.Snapshot = verdict.Snapshot{Name: result.Name, Objects: result.Objects, Erases: result.Erases, Restore: g.restoreCommand(result.Name)}
	if missed := cmp.Or(result.Failed, result.Missed); missed != nil {
		v.Snapshot.Missed = missed.Error()
	}
	v.Snapshot.GoesOn = errors.Is(result.Unprotected, backup.ErrStillSaving)
	if result.Unprotected != nil && !v.Snapshot.GoesOn {
		v.Snapshot.Unprotected = result.Unprotected.Error()
	}
	switch {
	case result.Failed == nil || !mayRefuse:
	case errors.Is(result.Failed, backup.ErrStillSaving):
		v.Fail(verdict.StillSaving, model.Fact{})
	default:
		v.Fail(verdict.CannotSave, model.Fact{Reason: result.Failed.Error()})
	}
}

func jobFor(c *call, v *verdict.Verdict) backup.Job {
	job := backup.Job{
		User: c.User, Reason: v.Action, Partial: len(v.CRDs) == 0,
		Namespaces: sets.List(v.Namespaces.Union(v.OwnedNamespaces)), Groups: v.Groups, PrecautionBy: c.budget.HoldAt,
	}
	for _, finding := range v.Findings {
		if !finding.MaySave() {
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

func (g *Guard) restoreCommand(snapshot string) string {
	words := []string{"kubectl", "lifeguard", "restore", snapshot}
	if g.Namespace != names.Product {
		words = append(words, "--lifeguard-namespace", g.Namespace)
	}
	return text.Command(words...)
}
