package backend

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// APIServiceResource is that of APIServices themselves.
var APIServiceResource = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// APIService is an API that the API server serves, or passes on to a Service.
type APIService struct {
	Name    string
	Service types.NamespacedName
	// Fault is empty if it is available.
	Fault  string
	Object *objects.Object
}

// APIServices lists them live.
func APIServices(ctx context.Context, clients *kube.Clients) ([]APIService, error) {
	return kube.NewSource(clients.Dynamic.Resource(APIServiceResource), func(object *objects.Object) APIService {
		found := APIService{Name: object.GetName(), Object: object}
		found.Service.Namespace, _, _ = unstructured.NestedString(object.Object, "spec", "service", "namespace")
		found.Service.Name, _, _ = unstructured.NestedString(object.Object, "spec", "service", "name")
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, item := range conditions {
			if condition, _ := item.(map[string]any); condition["type"] == "Available" && condition["status"] == "False" {
				found.Fault = fmt.Sprint(condition["message"])
			}
		}
		return found
	}).List(ctx)
}

// Unexplained returns the gaps in discovery that are not those of some APIs.
func Unexplained(gaps []cluster.Gap, apis []APIService) []cluster.Gap {
	return slices.DeleteFunc(slices.Clone(gaps), func(gap cluster.Gap) bool {
		return slices.ContainsFunc(apis, func(api APIService) bool { return api.Name == gap.API.Version+"."+gap.API.Group })
	})
}
