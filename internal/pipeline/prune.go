package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// These are how long a prune waits for Argo CD to save the comparison that started it. For a sync to another
// revision it never does. The other parts wait longer, so that a refused workload has put them on hold by then.
const (
	workloadPatience = time.Second
	partPatience     = 5 * time.Second
)

// DeletePart judges the deletion of an operator's workload, or of another of its parts. Only a prune is
// refused. Whoever else deletes a workload is warned: many charts' upgrade notes ask for just that.
func (j *Judge) DeletePart(ctx context.Context, d Deletion) *verdict.Verdict {
	harmless := verdict.New(d.removal(), nil)
	installers, err := j.installersAtWork(ctx, d)
	if err != nil {
		return unknownImpact(d.removal(), err)
	}
	// An owned workload is made again, and an ordinary sync needs no more reads.
	if len(installers) == 0 && (!d.IsWorkload() || len(d.OwnerReferences) > 0) {
		return harmless
	}
	lineage, err := j.lineage()
	if err != nil {
		removal := d.removal()
		removal.Advisory = len(installers) == 0
		return unknownImpact(removal, err)
	}
	for _, installer := range installers {
		removal := d.removal()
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

// installersAtWork returns the Applications and Kustomizations that may be the ones to delete a part.
func (j *Judge) installersAtWork(ctx context.Context, d Deletion) ([]model.Installer, error) {
	if !d.ByServiceAccount() {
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
	limit := partPatience
	if part.IsWorkload() {
		limit = workloadPatience
	}
	patience, cancel := context.WithTimeout(ctx, min(limit, j.config.VerdictTimeout.Value()/2))
	defer cancel()
	isAnnouncing := func(installer model.Installer) bool {
		return installer.Sync == model.Announcing && installer.Lists(part.ObjectRef)
	}
	ref, _ := mark.Owner.Object()
	isPruned := part.LooksLikePrune || j.inventoryOutdated
	for {
		named, err := j.reader.Installers(ctx, ref)
		if isPruned {
			j.inventoryOutdated = seePrune(named, mark, part.ObjectRef)
		}
		if err != nil || !slices.ContainsFunc(named, isAnnouncing) || !pause(patience) {
			return named, err
		}
	}
}

// seePrune tells the installers of a mark that a part is pruned, and reports whether that is news to one.
func seePrune(named []model.Installer, mark model.Mark, part model.ObjectRef) (outdated bool) {
	for i := range named {
		// Only the inventory can confirm a guess.
		if !mark.Guessed || named[i].Lists(part) {
			outdated = named[i].SeePrune(part) || outdated
		}
	}
	return outdated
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
	// A prune fails open, and goes on to the other parts, so most of the deadline is kept for the answer and its hold.
	j.awaitsUntil = time.Now().Add(j.config.VerdictTimeout.Value() / 3)
	if installer.Sync == model.Announcing {
		// The other parts wait for this verdict's hold, and go if it comes late.
		j.AwaitsDeletions = false
	}
	if part.IsWorkload() {
		return j.judge(ctx, removal, lineage.Cluster)
	}
	if removal.Advisory {
		return harmless
	}
	v := j.judge(ctx, removal, lineage.Cluster)
	isPart := func(node model.Node) bool { return node.ObjectRef == part.ObjectRef }
	if !v.Refused() || !slices.ContainsFunc(Parts(ctx, j.reader, lineage.Cluster, v), isPart) {
		return harmless
	}
	return v
}

// deleteByHand says what an operator leaves behind, and never refuses.
func (j *Judge) deleteByHand(ctx context.Context, d Deletion, lineage *impact.Lineage) *verdict.Verdict {
	removal := d.removal()
	removal.Advisory = true
	if live, found := lineage.Find(d.ObjectRef); found && d.IsWorkload() && lineage.Has(d.ObjectRef) {
		removal.Add(live)
		removal.Owners = d.Marks.Owners()
		removal.Heirs = slices.Concat(lineage.Twins(&removal.Change), lineage.Siblings(&removal.Change))
	}
	return j.judge(ctx, removal, lineage.Cluster)
}
