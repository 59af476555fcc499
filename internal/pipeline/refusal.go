package pipeline

import (
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Parts returns what the operators in a refused removal need, in order to look after the dependents.
func Parts(ctx context.Context, reader cluster.Reader, in impact.Cluster, v *verdict.Verdict) []model.Node {
	crds := in.Related(v.Subject.ObjectRef, v.Endangered())
	// An operator whose Namespace is going is lost, and its webhooks or APIServices would only be in the way.
	operators := slices.DeleteFunc(in.Operators(&v.Change, v.Subject.ObjectRef, crds), func(workload model.Workload) bool {
		return reader.IsGoing(ctx, workload.Namespace)
	})
	if len(operators) == 0 {
		return nil
	}
	// Without these the operator still runs, and applying its source again brings them back.
	callers, _ := reader.Callers(ctx)
	return in.Parts(operators, crds, callers)
}

// Managers returns the objects in which a tool's users look for trouble with a node: the Application,
// ApplicationSet, Kustomization or HelmRelease that manages it.
func Managers(ctx context.Context, reader cluster.Reader, lineage *impact.Lineage, node model.Node) []model.Installer {
	var managers []model.Installer
	for _, named := range lineage.Managers(node) {
		// A failed read costs only an Event.
		found, _ := reader.InstallersOf(ctx, lineage.Kinds[named.GroupKind], named.ObjectRef)
		managers = append(managers, slices.DeleteFunc(found, func(installer model.Installer) bool {
			return !installer.Lists(node.ObjectRef) || !lineage.Confirms(installer, node) && installer.Namespace != node.Namespace
		})...)
	}
	return managers
}
