package guard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// save takes the snapshot on which an allowed erasure rests, and refuses the removal if it cannot. In warn
// mode it saves what a refusal would have kept, and only warns.
func (g *Guard) save(ctx context.Context, r *webhook.Request, v *verdict.Verdict) {
	if v.Refused() && g.Config.Mode == config.Enforce || v.Advisory || webhook.IsDryRun(r) {
		return
	}
	result := g.takeSnapshot(ctx, r, v)
	switch {
	case result.Failed == nil || g.Config.Mode == config.Warn:
	case errors.Is(result.Failed, backup.ErrStillSaving):
		v.Fail(verdict.StillSaving, model.Fact{})
	default:
		v.Fail(verdict.CannotSave, model.Fact{Reason: result.Failed.Error()})
	}
}

// saveLateArrivals saves what has come while the hooks of an allowed uninstall ran. Nothing can be refused
// any more. What it cannot save keeps its CRD, when Helm comes to delete that.
func (g *Guard) saveLateArrivals(ctx context.Context, u *uninstall, v *verdict.Verdict) {
	// Only one write comes between the hooks and the deletes.
	if v.Accepted != model.AnyHarm {
		g.takeSnapshot(ctx, u.request, v)
	}
}

func (g *Guard) takeSnapshot(ctx context.Context, r *webhook.Request, v *verdict.Verdict) backup.Result {
	result := g.Saver.Save(ctx, jobFor(r.UserInfo.Username, v))
	v.Snapshot = verdict.Snapshot{Name: result.Name, Objects: result.Objects, Restore: g.restoreCommand(result.Name)}
	if missed := cmp.Or(result.Failed, result.Missed); missed != nil {
		v.Snapshot.Missed = missed.Error()
	}
	return result
}

func jobFor(user string, v *verdict.Verdict) backup.Job {
	job := backup.Job{Operation: backup.Operation{User: user, Reason: v.Action, Partial: len(v.CRDs) == 0}, Namespaces: sets.List(v.Namespaces)}
	for _, finding := range v.Findings {
		if !finding.MaySave() {
			continue
		}
		job.Items = append(job.Items, backup.Item{
			CRD: finding.CRD, Whole: finding.Goes, Required: finding.NeedsSnapshot(),
			Need: func(object metav1.Object) model.Need {
				return finding.Need(finding.Evaluate(cluster.Object(finding.CRD, object)))
			},
		})
	}
	return job
}

func (g *Guard) restoreCommand(snapshot string) string {
	words := []string{"kubectl", "lifeguard", "restore", snapshot}
	if g.Saver.Namespace != names.Product {
		words = append(words, "--lifeguard-namespace", g.Saver.Namespace)
	}
	return text.Command(words...)
}

// underPass answers Helm's deletion of a CRD in an allowed uninstall. A CRD that must stay is answered with
// 404, which Helm takes for done. So the uninstall is never refused halfway.
func (g *Guard) underPass(ctx context.Context, d deletion, pass holds.Entry) webhook.Answer {
	judging, cancel := context.WithDeadline(ctx, d.verdictBy)
	defer cancel()
	if slices.Contains(pass.KeptUIDs, d.UID) {
		return g.keepIfInUse(judging, d)
	}
	// Objects may have arrived since the verdict. They go too, but not unsaved.
	if model.AcceptedBy(d.AllowDelete) != model.AnyHarm {
		d.AllowDelete = model.OverrideErase
	}
	if pass.Override == model.OverrideEraseUnsaved {
		d.AllowDelete = pass.Override
	}
	judge := g.newJudge(judging, d.request)
	judge.AwaitsDeletions = false
	v := judge.Delete(judging, d.Deletion)
	g.save(judging, d.request, v)
	if v.Refused() {
		lines := headed(names.Product+" kept "+d.Title()+", since not all that would go with it can be saved:", v.Remaining(g.readerOf(ctx, d.request, v)))
		return g.kept(d, lines)
	}
	if v.Snapshot.Objects == 0 || v.Snapshot.Name == pass.Snapshot && v.Snapshot.Objects <= pass.Saved {
		return webhook.Answer{}
	}
	g.event(d.request, d.request.OldObject.Raw, "Saved", "allowed the request to "+v.Action+". "+strings.Join(text.Lines(v.Snapshot.Lines()), " "))
	return webhook.Answer{Warnings: headed(names.Product+" found objects of "+d.Title()+" that are newer than its verdict.", v.Snapshot.Lines())}
}

// keepIfInUse lets a CRD go only if it is seen to have no objects.
func (g *Guard) keepIfInUse(ctx context.Context, d deletion) webhook.Answer {
	reader := g.Inventory.Reader()
	if crd, err := reader.CRD(ctx, d.Name); err == nil && reader.AnyObject(ctx, crd).State == model.Absent {
		return webhook.Answer{}
	}
	return g.kept(d, []text.Advice{{Text: names.Product + " kept " + d.Title() + " and its objects."}})
}

func (g *Guard) kept(d deletion, lines []text.Advice) webhook.Answer {
	g.event(d.request, d.request.OldObject.Raw, "Kept", "kept "+d.Title()+" in an uninstall")
	return webhook.Answer{Refusal: lines[0].String(), NotFound: true, Warnings: lines}
}
