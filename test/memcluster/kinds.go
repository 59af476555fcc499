package memcluster

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is a resource that is served in one version.
type kind struct {
	resource   schema.GroupVersionResource
	name       string
	namespaced bool
	// hasStatus means that the status is a subresource.
	hasStatus bool
	// crd is nil for a built-in kind.
	crd *apiextensionsv1.CustomResourceDefinition
}

func (k kind) gvk() schema.GroupVersionKind { return k.resource.GroupVersion().WithKind(k.name) }

// hasGeneration is false for the built-in kinds whose changes Kubernetes does not count.
func (k kind) hasGeneration() bool {
	return !slices.Contains([]string{"", "rbac.authorization.k8s.io", "coordination.k8s.io"}, k.resource.Group)
}

const admissionGroup = "admissionregistration.k8s.io"

var (
	namespaces    = schema.GroupResource{Resource: "namespaces"}
	crds          = apiextensionsv1.Resource("customresourcedefinitions")
	apiServices   = schema.GroupResource{Group: "apiregistration.k8s.io", Resource: "apiservices"}
	registrations = schema.GroupResource{Group: admissionGroup, Resource: "validatingwebhookconfigurations"}
	policies      = schema.GroupResource{Group: admissionGroup, Resource: "validatingadmissionpolicies"}
	bindings      = schema.GroupResource{Group: admissionGroup, Resource: "validatingadmissionpolicybindings"}
)

var builtInKinds = slices.Concat(
	namespacedKinds("v1", "ConfigMap", "Endpoints", "Event", "LimitRange", "PersistentVolumeClaim", "Pod", "ReplicationController",
		"ResourceQuota", "Secret", "Service", "ServiceAccount"),
	clusterKinds("v1", "Namespace", "Node", "PersistentVolume"),
	namespacedKinds("apps/v1", "ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"),
	namespacedKinds("autoscaling/v2", "HorizontalPodAutoscaler"),
	namespacedKinds("batch/v1", "CronJob", "Job"),
	namespacedKinds("coordination.k8s.io/v1", "Lease"),
	namespacedKinds("discovery.k8s.io/v1", "EndpointSlice"),
	namespacedKinds("networking.k8s.io/v1", "Ingress", "NetworkPolicy"),
	clusterKinds("networking.k8s.io/v1", "IngressClass"),
	namespacedKinds("policy/v1", "PodDisruptionBudget"),
	namespacedKinds("rbac.authorization.k8s.io/v1", "Role", "RoleBinding"),
	clusterKinds("rbac.authorization.k8s.io/v1", "ClusterRole", "ClusterRoleBinding"),
	clusterKinds(admissionGroup+"/v1", "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
		"ValidatingWebhookConfiguration"),
	clusterKinds("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
	clusterKinds("apiregistration.k8s.io/v1", "APIService"),
	clusterKinds("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "PriorityLevelConfiguration"),
	clusterKinds("scheduling.k8s.io/v1", "PriorityClass"),
	clusterKinds("storage.k8s.io/v1", "CSIDriver", "StorageClass", "VolumeAttachment"),
)

func clusterKinds(apiVersion string, names ...string) []kind {
	var kinds []kind
	for _, name := range names {
		resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, name))
		kinds = append(kinds, kind{resource: resource, name: name, hasStatus: true})
	}
	return kinds
}

func namespacedKinds(apiVersion string, names ...string) []kind {
	kinds := clusterKinds(apiVersion, names...)
	for i := range kinds {
		kinds[i].namespaced = true
	}
	return kinds
}

func kindsOfCRD(stored *record) []kind {
	crd := stored.typed().(*apiextensionsv1.CustomResourceDefinition)
	var kinds []kind
	for _, version := range crd.Spec.Versions {
		if version.Served {
			kinds = append(kinds, kind{
				resource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural},
				name:     crd.Spec.Names.Kind, namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
				hasStatus: version.Subresources != nil && version.Subresources.Status != nil, crd: crd,
			})
		}
	}
	return kinds
}

// kinds returns all that is served, in every version.
func (c *Cluster) kinds() []kind {
	kinds := slices.Clone(builtInKinds)
	for _, crd := range c.store.list(crds) {
		kinds = append(kinds, kindsOfCRD(crd)...)
	}
	return kinds
}

// distinctKinds returns each resource in one version.
func (c *Cluster) distinctKinds() []kind {
	return slices.CompactFunc(c.kinds(), func(a, b kind) bool { return a.resource.GroupResource() == b.resource.GroupResource() })
}

func (c *Cluster) kindOf(resource schema.GroupVersionResource) (kind, bool) {
	candidates := builtInKinds
	if crd := c.store.get(crds, "", resource.GroupResource().String()); crd != nil {
		candidates = kindsOfCRD(crd)
	}
	return findKind(candidates, func(k kind) bool { return k.resource == resource })
}

func findKind(kinds []kind, matches func(kind) bool) (kind, bool) {
	if i := slices.IndexFunc(kinds, matches); i >= 0 {
		return kinds[i], true
	}
	return kind{}, false
}
