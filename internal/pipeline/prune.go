package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// These are how long a prune waits for Argo CD to save the comparison that started it. For a sync to another
// revision it never does. The other parts wait longer, so that a refused workload has put them on hold by then.
const (
	workloadAnnouncement = time.Second
	partAnnouncement     = 5 * workloadAnnouncement
)

// DeletePart judges the deletion of an operator's workload, or of another of its parts. Only a prune is
// refused. Whoever else deletes a workload is warned: many charts' upgrade notes ask for just that.
func (j *Judge) DeletePart(ctx context.Context, d Deletion) *verdict.Verdict {
	harmless := verdict.New(j.removalOf(d), nil)
	if j.Terms.Judged {
		return harmless
	}
	installers, err := j.installersAtWork(ctx, d)
	if err != nil {
		return unknownImpact(j.removalOf(d), err)
	}
	// An owned workload is made again, and an ordinary sync needs no more reads.
	if len(installers) == 0 && (!d.IsWorkload() || len(d.OwnerReferences) > 0) {
		return harmless
	}
	if j.watched && slices.ContainsFunc(installers, appliesFirst) {
		j.awaitApplied(ctx, d.Namespace)
	}
	lineage, err := j.shape.Lineage(ctx)
	if err != nil {
		removal := j.removalOf(d)
		removal.Advisory = len(installers) == 0
		return unknownImpact(removal, err)
	}
	for _, installer := range installers {
		removal := j.removalOf(d)
		switch {
		case installer.Deleting && lineage.Installs(installer.Node, d.Node):
			// This was judged when the installer was deleted.
			return harmless
		case lineage.Prune(installer, d.Node, &removal.Change):
			return j.prune(ctx, removal, installer, lineage)
		}
	}
	return j.deleteByHand(ctx, d, lineage)
}

// appliesFirst reports whether an installer may have created a workload just before it prunes one.
func appliesFirst(installer model.Installer) bool { return installer.Sync == model.Unannounced }

// awaitApplied waits until the watches have every workload of a namespace. The one that takes over from a renamed
// operator is only a moment old. Without it the prune is refused, and tried again.
func (j *Judge) awaitApplied(ctx context.Context, namespace string) {
	ctx, cancel := context.WithTimeout(ctx, partAnnouncement)
	defer cancel()
	live, _ := j.reader.Workloads(ctx, namespace)
	for {
		lineage, err := j.shape.Lineage(ctx)
		isUnknown := func(workload model.Workload) bool {
			known, _ := lineage.Find(workload.Ref())
			return workload.Running && known.UID != workload.UID
		}
		if err != nil || !slices.ContainsFunc(live, isUnknown) || !kube.Pause(ctx, kube.Poll) {
			return
		}
	}
}

// installersAtWork returns the Applications and Kustomizations that may be the ones to delete a part.
func (j *Judge) installersAtWork(ctx context.Context, d Deletion) ([]model.Installer, error) {
	if !model.IsServiceAccount(d.User) {
		return nil, nil
	}
	var all []model.Installer
	for _, mark := range d.Marks {
		if !mark.Owner.Syncs() {
			continue
		}
		named, err := j.awaitAnnounced(ctx, mark, d)
		if err != nil {
			return nil, err
		}
		all = append(all, named...)
	}
	return slices.DeleteFunc(all, func(installer model.Installer) bool { return !installer.MayDeleteWorkload(d.ObjectRef) }), nil
}

// awaitAnnounced reads the installers that a mark names, again and again while one that lists a part is yet to say
// what it prunes.
func (j *Judge) awaitAnnounced(ctx context.Context, mark model.Mark, part Deletion) ([]model.Installer, error) {
	limit := partAnnouncement
	if part.IsWorkload() {
		limit = workloadAnnouncement
	}
	waiting, cancel := context.WithTimeout(ctx, min(limit, j.config.VerdictTimeout.Value()/2))
	defer cancel()
	isAnnouncing := func(installer model.Installer) bool {
		return installer.Sync == model.Announcing && installer.Lists(part.ObjectRef)
	}
	ref, _ := mark.Owner.Object()
	for {
		named, err := j.reader.Installers(ctx, ref)
		if part.LooksLikePrune {
			seePrune(named, mark, part.ObjectRef)
		}
		if err != nil || !slices.ContainsFunc(named, isAnnouncing) || !kube.Pause(waiting, lookAgain) {
			return named, err
		}
	}
}

// seePrune tells the installers of a mark that a part is pruned.
func seePrune(named []model.Installer, mark model.Mark, part model.ObjectRef) {
	for i := range named {
		// Only the inventory can confirm a guess.
		if !mark.Guessed || named[i].Lists(part) {
			named[i].SeePrune(part)
		}
	}
}

// prune judges a removal that has the workloads of a prune.
func (j *Judge) prune(ctx context.Context, removal model.Removal, installer model.Installer, lineage *impact.Lineage) *verdict.Verdict {
	part := removal.Subject
	harmless := verdict.New(removal, nil)
	removal.Action = "prune " + removal.Workloads[0].String() + " from " + installer.Title()
	removal.Override = overrideAmong(nodesOf(removal.Workloads))
	removal.Advice = []text.Advice{{Text: "To keep the operator, put it back into the source."}}
	removal.Target = removal.Workloads[0].Ref().Target()
	removal.Heirs = lineage.PruneHeirs(installer, &removal.Change)
	removal.Advisory = lineage.MayRecreate(installer, part)
	if part.IsWorkload() {
		return j.judge(ctx, removal, lineage.Cluster)
	}
	if removal.Advisory {
		return harmless
	}
	v := j.judge(ctx, removal, lineage.Cluster)
	isPart := func(node model.Node) bool { return node.ObjectRef == part.ObjectRef }
	if !v.Refused() || !slices.ContainsFunc(j.Parts(ctx, v.Removal, v.Endangered()), isPart) {
		return harmless
	}
	return v
}

// deleteByHand says what an operator leaves behind, and never refuses. It is also all that the guard sees of an uninstall
// whose record it has missed.
func (j *Judge) deleteByHand(ctx context.Context, d Deletion, lineage *impact.Lineage) *verdict.Verdict {
	removal := j.removalOf(d)
	removal.Advisory = true
	if live, found := lineage.Find(d.ObjectRef); found && d.IsWorkload() && lineage.Has(d.ObjectRef) {
		removal.Add(live)
		removal.Owners = d.Marks.Owners()
		removal.Heirs = slices.Concat(lineage.Twins(&removal.Change), lineage.Siblings(&removal.Change))
	}
	return j.judge(ctx, removal, lineage.Cluster)
}
