package pipeline

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Deletion is a DELETE of one object.
type Deletion struct {
	model.Node
	// User is empty for a person whose name is not known.
	User string
	// Orphans means that what the object owns is to stay.
	Orphans bool
	// Dropped means that an upgrade deletes a CRD, and with it the release's own objects of that kind.
	// Otherwise those count like any other.
	Dropped bool
	// LooksLikePrune means that Argo CD would send this request for nothing else.
	LooksLikePrune bool
}

// ByServiceAccount reports whether a program in the cluster sends the request.
func (d Deletion) ByServiceAccount() bool {
	return strings.HasPrefix(d.User, serviceaccount.ServiceAccountUsernamePrefix)
}

// removal has the words for the deletion. Nothing goes in it yet.
func (d Deletion) removal() model.Removal {
	return model.Removal{
		Change:   model.NewChange(),
		Action:   "delete " + d.Title(),
		Subject:  d.Node,
		Override: d.Override(),
		Target:   d.Target(),
	}
}

// Delete judges the deletion of any object.
func (j *Judge) Delete(ctx context.Context, d Deletion) *verdict.Verdict {
	switch {
	case d.Deleting:
		return verdict.New(d.removal(), nil)
	case d.GroupKind == model.CRDKind:
		return j.deleteCRD(ctx, d)
	case d.IsWorkload() || d.GroupKind == model.ServiceKind:
		return j.DeletePart(ctx, d)
	}
	lineage, err := j.lineage()
	if err != nil {
		return unknownImpact(d.removal(), err)
	}
	if d.GroupKind == model.NamespaceKind {
		return j.deleteNamespace(ctx, d, lineage)
	}
	return j.deleteOwner(ctx, d, lineage)
}

// deleteCRD reads no more than the CRD and its objects, since a bundle can have hundreds of CRDs.
func (j *Judge) deleteCRD(ctx context.Context, d Deletion) *verdict.Verdict {
	removal := d.removal()
	removal.Add(d.Node)
	removal.Owners = d.Marks.Owners()
	release := d.Marks.Release()
	crd, err := j.reader.CRD(ctx, d.Name)
	switch {
	case apierrors.IsNotFound(err), j.config.For(release).Ignore:
		return verdict.New(removal, nil)
	case err != nil:
		return unknownImpact(removal, err)
	}
	if d.Dropped {
		removal.Drops = []model.Drop{{Owners: []model.Owner{release}, Pruning: true}}
	}
	if d.ByServiceAccount() {
		removal.KeepCRDs = owner.KeepCRDs(removal.Sorted())
	}
	return j.judge(ctx, removal, impact.Cluster{CRDs: []*model.CRD{crd}, Config: j.config})
}

// deleteNamespace takes along the operators that run there, whoever installed them.
func (j *Judge) deleteNamespace(ctx context.Context, d Deletion, lineage *impact.Lineage) *verdict.Verdict {
	removal := d.removal()
	removal.Add(d.Node)
	// What a chart ships is in its record, a Secret that the server does not read.
	removal.MayShipMore = true
	for _, node := range lineage.Nodes() {
		if release := node.Marks.Release(); node.Namespace == d.Name && !j.config.For(release).Ignore {
			removal.Owners = append(removal.Owners, release)
		}
	}
	removal.Owners = model.Distinct(removal.Owners)
	if err := j.spread(ctx, lineage, lineage.Cascade(&removal.Change)); err != nil {
		return unknownImpact(removal, err)
	}
	return j.judge(ctx, removal, lineage.Cluster)
}

// deleteOwner takes along all that has no other owner, and all that an installer would remove.
func (j *Judge) deleteOwner(ctx context.Context, d Deletion, lineage *impact.Lineage) *verdict.Verdict {
	removal := d.removal()
	removal.Add(d.Node)
	if gap, found := lineage.Gap(); found && (lineage.Kinds[d.GroupKind] != nil || lineage.Has(d.ObjectRef)) {
		return verdict.Failed(removal, verdict.UnknownImpact, gap)
	}
	cascade := lineage.Cascade(&removal.Change)
	if d.Orphans {
		cascade.Orphan(d.ObjectRef)
	}
	if err := j.spread(ctx, lineage, cascade); err != nil {
		return unknownImpact(removal, err)
	}
	removal.Heirs = lineage.Twins(&removal.Change)
	removal.KeepCRDs = owner.KeepCRDs(removal.Sorted())
	removal.Advice = []text.Advice{cascade.Detach(d.ObjectRef)}
	if lineage.Replaces(d.User, d.Node) {
		removal.Accepted = model.Stranded
	}
	return j.judge(ctx, removal, lineage.Cluster)
}
