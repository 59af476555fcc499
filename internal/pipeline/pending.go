package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Pending is a deletion that lifeguard refuses, and that a controller tries again for ever. It goes through
// once the guard is off or only warns.
type Pending struct {
	// Object is a CRD whose owner is gone, a HelmRelease that is being deleted, or an installer that prunes.
	Object model.Reference `json:"object"`
}

// Sentence says who tries what.
func (p Pending) Sentence() string {
	ref := p.Object.Ref()
	switch ref.GroupKind {
	case model.CRDKind:
		return "The garbage collector keeps trying to delete " + ref.Title() + ", whose owner is gone. Without the guard, that erases its objects."
	case model.HelmReleaseKind:
		return "Flux keeps trying to uninstall " + ref.Title() + ". Without the guard, that harms the custom resources that remain."
	}
	return ref.Title() + " keeps trying a prune that lifeguard refuses. Without the guard, that harms the custom resources that remain."
}

// Command is a command of the plugin's on the object.
func (p Pending) Command(command string) string {
	return text.In(p.Object.Namespace, "kubectl", "lifeguard", command, p.Object.Ref().Argument())
}

// Pending finds such deletions. On an error it returns those that it could.
func (j *Judge) Pending(ctx context.Context) ([]Pending, error) {
	crds, err := j.shape.CRDs(ctx)
	mayBeRetried := func(crd *model.CRD) bool { return len(crd.OwnerReferences) > 0 || model.IsInstaller(crd.GroupKind()) }
	if err != nil || !slices.ContainsFunc(crds, mayBeRetried) {
		return nil, err
	}
	lineage, err := j.shape.Lineage(ctx)
	if err != nil {
		return nil, err
	}
	suspects := lineage.MayBePending()
	retried := make([]bool, len(suspects))
	failures := make([]error, len(suspects))
	kube.InParallel(len(suspects), func(i int) {
		retried[i], failures[i] = j.isRetried(ctx, lineage, suspects[i])
	})
	var all []Pending
	for i, node := range suspects {
		if retried[i] {
			all = append(all, Pending{Object: node.Reference()})
		}
	}
	return all, cmp.Or(failures...)
}

func (j *Judge) isRetried(ctx context.Context, lineage *impact.Lineage, node model.Node) (bool, error) {
	if node.GroupKind == model.CRDKind || node.GroupKind == model.HelmReleaseKind {
		node.Deleting = false
		return j.Delete(ctx, Deletion{Node: node}).Refused(), nil
	}
	installers, err := j.reader.InstallersOf(ctx, lineage.Kinds[node.GroupKind], node.ObjectRef)
	return len(installers) > 0 && installers[0].Refused, err
}
