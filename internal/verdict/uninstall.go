package verdict

import (
	"cmp"
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Attempt is one run of helm uninstall.
type Attempt struct {
	// Before is the record as it was stored before the attempt. Helm's write wipes its annotations.
	Before   release.Stored
	Record   *release.Record
	Contents release.Contents
	// StartsHook means that a pre-delete hook runs next.
	StartsHook bool
	// Continues means that this attempt was allowed at an earlier write, and must not stop halfway.
	Continues bool
}

// Unreadable is the verdict on a record that cannot be read.
func Unreadable(before release.Stored, err error) *Verdict {
	v := newUninstall(before, before.KeptAs())
	v.Unreadable = true
	return v.unobserved(err, dependents.Accepted(v.override))
}

func newUninstall(before release.Stored, id release.ID) *Verdict {
	return &Verdict{
		Action:          "uninstall release " + id.String(),
		override:        before.Annotations[names.AllowDelete],
		overrideCommand: before.OverrideCommand,
	}
}

// Uninstall judges an attempt.
func (j *Judge) Uninstall(ctx context.Context, attempt Attempt) *Verdict {
	id := attempt.Record.ID()
	v := newUninstall(attempt.Before, id)
	if j.config.Release(id).Ignore {
		return v
	}
	v.casualties = casualties(attempt)
	removal := dependents.NewRemoval(id)
	removal.Cleans = attempt.StartsHook
	removal.Ships = func(crd *crds.CRD) bool { return attempt.Contents.ShippedCRDs.Has(crd.Name) }
	if attempt.Contents.HasSubcharts {
		removal.MayShip = j.unclaimed
	}
	deleted := sets.New(attempt.Contents.Deleted...)
	for _, listed := range attempt.Contents.Deleted {
		removal.Deletes[listed.GroupKind] = func(object metav1.Object) bool {
			return deleted.Has(release.Object{GroupKind: listed.GroupKind, Namespace: cmp.Or(object.GetNamespace(), id.Namespace), Name: object.GetName()})
		}
	}
	if removal.Accepted = dependents.Accepted(v.override); attempt.Continues {
		removal.Accepted = dependents.AnyHarm
	}

	all, err := j.crds()
	if err == nil {
		err = j.confirm(ctx, v, removal, attempt.Contents.Deleted, all)
	}
	if err != nil {
		// An allowed uninstall needs its pass, and a pass needs these reads, so no override helps.
		v.Fail(err)
		return v
	}
	// A failed install has no users yet, and a half-removed release has stranded them already.
	if status := attempt.Before.Status(); status == release.PendingInstall || status == release.Uninstalling && len(removal.Workloads) == 0 {
		removal.Accepted |= dependents.Stranded
	}
	v.advice = advice(attempt, v.TakenOverBy)
	return j.weigh(ctx, v, removal, all)
}

// advice is the way on. The dependents of a release that was taken over are its successor's, and stay.
func advice(attempt Attempt, takenOverBy []release.ID) []text.Advice {
	id := attempt.Record.ID()
	if len(takenOverBy) == 0 {
		return []text.Advice{{Text: "To save and delete them all", Command: text.In(id.Namespace, "kubectl", "lifeguard", "drain", id.Name)}}
	}
	return []text.Advice{
		{Text: "Release " + takenOverBy[0].String() + " has taken over objects of this release, and Helm would delete them all the same."},
		{Text: "Delete only the old record", Command: attempt.Before.ForgetCommand()},
	}
}

// casualties names what Helm deletes even when it is refused, and how to bring it back.
func casualties(attempt Attempt) []text.Advice {
	record := attempt.Record
	if attempt.StartsHook {
		// The refused hook stops Helm before it deletes anything else.
		for _, hook := range attempt.Contents.Hooks {
			if hook.Running && hook.Replaced && !hook.OnlyOnDelete() {
				return []text.Advice{
					{Text: "Helm deleted the hook " + hook.Kind + "/" + hook.Name + " before it asked."},
					{Text: "To create it again, take its manifest from", Command: text.In(record.Namespace, "helm", "get", "hooks", record.Name)},
				}
			}
		}
		return nil
	}
	var exempt []string
	for _, object := range attempt.Contents.Deleted {
		if object.IsAdmissionPolicy() {
			exempt = append(exempt, object.Kind+"/"+object.Name)
		}
	}
	if len(exempt) == 0 {
		return nil
	}
	return []text.Advice{
		{Text: "Kubernetes lets nothing protect admission policies, so Helm still deletes " + text.Few(exempt)},
		{Text: "To bring those back", Command: text.In(record.Namespace, "helm", "rollback", record.Name, strconv.Itoa(record.Revision))},
	}
}
