package verdict

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func newDelete(noun, resource string, object metav1.Object) *Verdict {
	return &Verdict{
		Action:   "delete " + noun + " " + object.GetName(),
		override: object.GetAnnotations()[names.AllowDelete],
		overrideCommand: func(value string) string {
			return text.Command("kubectl", "annotate", "--overwrite", resource+"/"+object.GetName(), names.AllowDelete+"="+value)
		},
	}
}

// DeleteCRD judges the deletion of a Helm-owned CRD outside an uninstall. dropped means that an upgrade
// deletes it, and with it the release's own objects of that kind. Otherwise those count like any other.
func (j *Judge) DeleteCRD(ctx context.Context, object metav1.Object, dropped bool) *Verdict {
	v := newDelete("CRD", "crd", object)
	removal := dependents.NewRemoval(release.Of(object))
	removal.CRDs.Insert(object.GetName())
	removal.Accepted = dependents.Accepted(v.override)
	crd, err := j.reader.Get(ctx, object.GetName())
	switch {
	case apierrors.IsNotFound(err):
		return v
	case err != nil:
		return v.unobserved(err, removal.Accepted)
	}
	if dropped {
		removal.Deletes[crd.GroupKind()] = func(object metav1.Object) bool { return upgradeDeletes(removal.Release, object) }
	}
	return j.weigh(ctx, v, removal, []*crds.CRD{crd})
}

// upgradeDeletes reports whether an upgrade deletes an object that its new manifest lacks. One with an
// owner has only inherited Helm's marks.
func upgradeDeletes(id release.ID, object metav1.Object) bool {
	return release.Of(object) == id && len(object.GetOwnerReferences()) == 0 && object.GetAnnotations()[release.PolicyAnnotation] != "keep"
}

// DeleteNamespace judges the deletion of a Namespace, and with it of the operators that run there.
func (j *Judge) DeleteNamespace(ctx context.Context, namespace metav1.Object) *Verdict {
	v := newDelete("namespace", "namespace", namespace)
	accepted := dependents.Accepted(v.override)
	all, err := j.crds()
	if err != nil {
		return v.unobserved(err, accepted)
	}
	services, err := dependents.ServiceSource(j.clients, namespace.GetName()).List(ctx)
	if err != nil {
		return v.unobserved(fmt.Errorf("listing Services: %w", err), accepted)
	}
	workloads, err := kube.ListAll(ctx, rights.WorkloadSources(j.clients, namespace.GetName()))
	if err != nil {
		return v.unobserved(fmt.Errorf("listing workloads: %w", err), accepted)
	}
	removals := dependents.ByRelease(services, workloads)
	for _, id := range slices.SortedFunc(maps.Keys(removals), release.ID.Compare) {
		removal := removals[id]
		removal.Namespaces.Insert(namespace.GetName())
		removal.Accepted = accepted
		// The record, which says what the chart ships, is a Secret that the server does not read.
		removal.MayShip = j.unclaimed
		j.weigh(ctx, v, removal, all)
	}
	return v
}
