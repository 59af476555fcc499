package helm

import (
	"slices"
	"strconv"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Uninstall is one attempt: one run of helm uninstall.
type Uninstall struct {
	// Before is the record as it was stored before the attempt. Helm's write wipes its annotations.
	Before   Stored
	Record   *Record
	Contents Contents
	// StartsHook means that a pre-delete hook runs next.
	StartsHook bool
	// Continues means that this attempt was allowed at an earlier write, and must not stop halfway.
	Continues bool
}

// UninstallCommand is the command line that uninstalls a release.
func UninstallCommand(release model.Owner) string {
	return text.In(release.Namespace, "helm", "uninstall", release.Name)
}

// BareRemoval is the uninstall of a release of which nothing is known to go.
func BareRemoval(before Stored, release model.Owner) model.Removal {
	return model.Removal{
		Change:     model.NewChange(release),
		Action:     "uninstall " + release.Title(),
		Override:   before.Override(),
		Target:     model.Target{Argument: release.Name, Namespace: release.Namespace},
		SparesCRDs: true,
		SkipHooks:  "also uninstall with --no-hooks",
	}
}

// Removal says what the attempt removes. nodes are the live objects among those of its manifest. Helm
// deletes them whichever release they name by now.
func (u Uninstall) Removal(nodes []model.Node) model.Removal {
	release := u.Record.Owner()
	removal := BareRemoval(u.Before, release)
	removal.ByName = model.Listed(u.Contents.Deleted...)
	removal.Shipped = u.Contents.ShippedCRDs.Clone()
	removal.MayShipMore = u.Contents.HasSubcharts
	removal.PreDeleteHookRuns = u.StartsHook && u.runsCode(PreDelete)
	removal.PostDeleteHookRuns = u.runsCode(PostDelete)
	removal.SkipsPrecaution = u.Continues
	for _, node := range nodes {
		removal.Add(node)
		if current := node.Marks.Release(); !current.Is(release) {
			removal.Successors = append(removal.Successors, current)
		}
	}
	removal.Subject = Subject(nodes)
	if removal.Subject.Marks.Main().Exists() {
		removal.SkipHooks = "also set uninstall.disableHooks on the HelmRelease"
	}
	removal.Successors = model.Distinct(removal.Successors)
	removal.Accepted = u.accepted(len(removal.Workloads) > 0)
	removal.Advice = u.advice(removal.Successors)
	removal.Unprotectable = u.unprotectable()
	return removal
}

// runsCode reports whether the chart has a Job or a Pod as a hook of an event.
func (u Uninstall) runsCode(event Event) bool {
	return slices.ContainsFunc(u.Contents.Hooks, func(hook Hook) bool { return hook.runsCode() && slices.Contains(hook.Events, event) })
}

// Subject returns one of a release's nodes that names Flux's HelmRelease, if any does.
func Subject(nodes []model.Node) model.Node {
	for _, node := range nodes {
		if node.Marks.Main().Kind == model.HelmReleaseOwner {
			return node
		}
	}
	return model.Node{}
}

// accepted returns the harms that need no override.
func (u Uninstall) accepted(hasWorkloads bool) model.Harm {
	switch status := u.Before.Status(); {
	case u.Continues && (u.StartsHook || u.Record.StartsHook(PostDelete)):
		// Of the later writes, only the one between the hooks and the deletes is worth a search.
		return model.AnyHarm
	case status == PendingInstall, status == Uninstalling && !hasWorkloads:
		// A failed install has no users yet, and a half-removed release has stranded them already.
		return model.Stranded
	}
	return 0
}

// advice is for a takeover. The dependents of a release that was taken over are its successor's, and stay.
func (u Uninstall) advice(successors []model.Owner) []text.Advice {
	if len(successors) == 0 {
		return nil
	}
	return []text.Advice{
		{Text: "Release " + successors[0].String() + " has taken over objects of this release, and Helm would delete them all the same."},
		{Text: "To delete only the old records, with the values and history in them", Command: u.Before.ForgetCommand()},
	}
}

// unprotectable names what Helm deletes even when it is refused, and how to bring it back.
func (u Uninstall) unprotectable() []text.Advice {
	if u.StartsHook {
		// The refused hook stops Helm before it deletes anything else.
		return u.replacedHook()
	}
	var exempt []string
	for _, object := range u.Contents.Deleted {
		if object.IsAdmissionPolicy() {
			exempt = append(exempt, object.Kind+"/"+object.Name)
		}
	}
	if len(exempt) == 0 {
		return nil
	}
	rollBack := text.In(u.Record.Namespace, "helm", "rollback", u.Record.Name, strconv.Itoa(u.Record.Revision))
	return []text.Advice{
		{Text: "Kubernetes lets nothing protect admission policies, so Helm still deletes " + text.Few(exempt)},
		{Text: "To bring those back", Command: rollBack},
	}
}

// replacedHook names a hook that also serves other events, and that Helm has deleted to create it anew.
func (u Uninstall) replacedHook() []text.Advice {
	for _, hook := range u.Contents.Hooks {
		if hook.Running && hook.Replaced && !hook.OnlyOnDelete() {
			return []text.Advice{
				{Text: "Helm deleted the hook " + hook.Kind + "/" + hook.Name + " before it asked."},
				{Text: "To create it again, without its annotation " + HookAnnotation + ", take its manifest from", Command: text.In(u.Record.Namespace, "helm", "get", "hooks", u.Record.Name)},
			}
		}
	}
	return nil
}
