package orphan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// GroupServices returns the conversion Services of the CRDs in one API group. While one is alive, the
// group's operator may be too, even if it runs outside the cluster.
func GroupServices(all []*model.CRD, group string) []types.NamespacedName {
	var services []types.NamespacedName
	for _, crd := range all {
		service, found := crd.Service()
		if found && crd.Group == group && !crd.AdoptionRequested() && !slices.Contains(services, service) {
			services = append(services, service)
		}
	}
	return services
}

// Finalizing says whether anything is seen that will see to the finalizers of a CRD's objects. services
// says of each of the GroupServices whether it is alive. A present fact names what was found.
func Finalizing(crd *model.CRD, candidates []operator.Candidate, services []model.Fact) model.Fact {
	if workload, found := operator.Running(candidates, crd); found {
		return model.Found(workload.String())
	}
	for _, service := range services {
		if service.State != model.Absent {
			return service
		}
	}
	return model.NotFound()
}

// IsStuck reports whether an object is being deleted, and waits for one of the safe finalizers.
func IsStuck(object model.Object, safe []string) bool {
	return object.Deleting && slices.ContainsFunc(object.Finalizers, func(name string) bool { return slices.Contains(safe, name) })
}

// SuspectObjection says why the server must leave an object's finalizer, or is "". Only a suspect's
// release record could rule it out as the operator, and the server reads no Secret.
func SuspectObjection(suspects []operator.Suspect, namespace, name string) string {
	for _, suspect := range suspects {
		if suspect.Scope.Has(namespace, name) {
			return suspect.String() + " may write its objects, and so may be its operator"
		}
	}
	return ""
}
