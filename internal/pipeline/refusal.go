package pipeline

import (
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Parts returns what the operators in a refused removal need, in order to look after the objects of the endangered kinds.
func (j *Judge) Parts(ctx context.Context, r model.Removal, endangered []*model.CRD) []model.Node {
	// An older lineage holds more than none does.
	lineage, _ := j.shape.Lineage(ctx)
	if lineage == nil {
		return nil
	}
	crds := lineage.Related(r.Subject.ObjectRef, endangered)
	// An operator whose Namespace is going is lost, and its webhooks or APIServices would only be in the way.
	var namespaces kube.Memo[string, bool]
	operators := slices.DeleteFunc(lineage.Operators(&r.Change, r.Subject.ObjectRef, crds), func(workload model.Workload) bool {
		going, _ := namespaces.Get(workload.Namespace, func() (bool, error) { return j.isGoing(ctx, workload.Namespace, r.Subject), nil })
		return going
	})
	if len(operators) == 0 {
		return nil
	}
	if len(endangered) == 0 && r.Subject.GroupKind != model.CRDKind {
		// Every CRD has served to find the operators, and most are those of others.
		crds = lineage.OperatedBy(operators, &r.Change)
	}
	return lineage.Parts(operators, crds, j.shape.Callers(ctx))
}

// isGoing reports whether a Namespace is seen to be Terminating or gone. The request just before may have deleted it,
// so the watch will not do.
func (j *Judge) isGoing(ctx context.Context, namespace string, refused model.Node) bool {
	if refused.ObjectRef == model.NamespaceRef(namespace) {
		return false
	}
	live, fact := j.reader.Node(ctx, model.NamespaceRef(namespace), nil)
	return fact.State == model.Absent || live.Deleting
}

// StillRefuses reports whether the deletion that caused a hold would be refused again.
func (j *Judge) StillRefuses(ctx context.Context, hold removal.Hold) bool {
	lineage, err := j.shape.Lineage(ctx)
	if err != nil {
		return true
	}
	cause, found := lineage.Find(hold.Cause.Ref())
	if !found || cause.Deleting {
		return false
	}
	return hold.Cause.Unsaved || j.Delete(ctx, Deletion{Node: cause, User: hold.User, LooksLikePrune: hold.Cause.LooksLikePrune}).Refused()
}

// Managers returns the objects in which a tool's users look for trouble with a node: the Application,
// ApplicationSet, Kustomization or HelmRelease that manages it.
func (j *Judge) Managers(ctx context.Context, node model.Node) []model.Installer {
	// A failed read costs only an Event.
	lineage, _ := j.shape.Lineage(ctx)
	if lineage == nil {
		return nil
	}
	var managers []model.Installer
	for _, named := range lineage.Managers(node) {
		found, _ := j.reader.InstallersOf(ctx, lineage.Kinds[named.GroupKind], named.ObjectRef)
		managers = append(managers, slices.DeleteFunc(found, func(installer model.Installer) bool {
			return !installer.Lists(node.ObjectRef) || !lineage.Confirms(installer, node) && installer.Namespace != node.Namespace
		})...)
	}
	return managers
}
