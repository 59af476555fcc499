package pipeline

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// Deletion is a DELETE of one object.
type Deletion struct {
	model.Node
	// User is empty for a person whose name is not known.
	User string
	// Orphans means that what the object owns is to stay.
	Orphans bool
	// ResourceVersion is the object's, if the request has it.
	ResourceVersion string
	// LooksLikePrune means that Argo CD would send this request for nothing else.
	LooksLikePrune bool
}

// removalOf has the words for a deletion, and its terms. Nothing goes in it yet.
func (j *Judge) removalOf(d Deletion) model.Removal {
	removal := model.Removal{
		Change:   model.NewChange(),
		Action:   "delete " + d.Title(),
		Subject:  d.Node,
		Override: d.Override(),
		Target:   d.Target(),
	}
	j.Terms.Apply(&removal, nil)
	return removal
}

// Delete judges the deletion of any object.
func (j *Judge) Delete(ctx context.Context, d Deletion) *verdict.Verdict {
	switch {
	case d.Deleting:
		return verdict.New(j.removalOf(d), nil)
	case d.GroupKind == model.CRDKind:
		return j.deleteCRD(ctx, d)
	case d.IsWorkload() || d.GroupKind == model.ServiceKind:
		return j.DeletePart(ctx, d)
	}
	lineage, err := j.shape.Lineage(ctx)
	if err != nil {
		return unknownImpact(j.removalOf(d), err)
	}
	if d.GroupKind == model.NamespaceKind {
		return j.deleteNamespace(ctx, d, lineage)
	}
	return j.deleteOwner(ctx, d, lineage)
}

// deleteCRD needs the rest of the cluster only if the CRD has objects, since a bundle can have hundreds of CRDs without.
func (j *Judge) deleteCRD(ctx context.Context, d Deletion) *verdict.Verdict {
	removal := j.removalOf(d)
	removal.Add(d.Node)
	removal.Owners = d.Marks.Owners()
	release := d.Marks.Release()
	crd, err := j.reader.CRDAt(ctx, d.Name, d.ResourceVersion)
	switch {
	case apierrors.IsNotFound(err), j.config.For(release).Ignore:
		return verdict.New(removal, nil)
	case err != nil:
		return unknownImpact(removal, err)
	}
	if model.IsServiceAccount(d.User) {
		removal.KeepCRDs = owner.KeepCRDs(removal.Sorted())
	}
	alone := impact.Cluster{CRDs: []*model.CRD{crd}, Config: j.config}
	if j.Terms.Begun || !j.mayHaveObjects(ctx, crd) {
		return j.judge(ctx, removal, alone)
	}
	lineage, err := j.shape.Lineage(ctx)
	if err == nil {
		err = j.spread(ctx, lineage, lineage.Cascade(&removal.Change))
	}
	if err == nil {
		return j.judge(ctx, removal, lineage.With(crd))
	}
	v := j.judge(ctx, removal, alone)
	if !v.Harmful() {
		v.Fail(verdict.UnknownImpact, kube.Unobserved(err))
	}
	return v
}

// mayHaveObjects reads one page.
func (j *Judge) mayHaveObjects(ctx context.Context, crd *model.CRD) (found bool) {
	if !crd.Established || crd.Terminating {
		return false
	}
	err := j.inTurn(ctx, func() error {
		_, err := j.reader.EachObject(ctx, crd, metav1.NamespaceAll, func(model.Object) { found = true }, func() bool { return true })
		return err
	})
	return found || err != nil
}

// deleteNamespace takes along the operators that run there, whoever installed them.
func (j *Judge) deleteNamespace(ctx context.Context, d Deletion, lineage *impact.Lineage) *verdict.Verdict {
	removal := j.removalOf(d)
	removal.Add(d.Node)
	// What a chart ships is in its record, a Secret that the server does not read.
	removal.MayShipMore = true
	removal.Owners = lineage.ReleasesIn(d.Name)
	for _, drop := range removal.EarlierDrops {
		// Helm deletes a Namespace last, when nothing in it names the release any more.
		removal.Owners = append(removal.Owners, drop.Owners...)
	}
	removal.Owners = model.Distinct(removal.Owners)
	if err := j.spread(ctx, lineage, lineage.Cascade(&removal.Change)); err != nil {
		return unknownImpact(removal, err)
	}
	return j.judge(ctx, removal, lineage.Cluster)
}

// deleteOwner takes along all that has no other owner, and all that an installer would remove.
func (j *Judge) deleteOwner(ctx context.Context, d Deletion, lineage *impact.Lineage) *verdict.Verdict {
	removal := j.removalOf(d)
	removal.Add(d.Node)
	if gap, found := lineage.Gap(); found && (lineage.Kinds[d.GroupKind] != nil || lineage.Has(d.ObjectRef)) {
		return verdict.Failed(removal, verdict.UnknownImpact, gap)
	}
	cascade := lineage.Cascade(&removal.Change)
	if d.Orphans && !impact.CleansUpItself(d.Node) {
		cascade.Orphan(d.ObjectRef)
	}
	if err := j.spread(ctx, lineage, cascade); err != nil {
		return unknownImpact(removal, err)
	}
	removal.Heirs = lineage.Twins(&removal.Change)
	removal.KeepCRDs = owner.KeepCRDs(removal.Sorted())
	removal.Advice = cascade.Detach(d.Node)
	if lineage.Replaces(d.User, d.Node) {
		removal.Accepted |= model.Stranded
	}
	return j.judge(ctx, removal, lineage.Cluster)
}
