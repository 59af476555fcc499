package model

import "k8s.io/apimachinery/pkg/runtime/schema"

// BuiltIn describes a kind that no CRD defines as if one did, so that the same rules serve both.
func BuiltIn(resource schema.GroupVersionResource, kind string, namespaced bool) *CRD {
	versions := []string{resource.Version}
	return &CRD{
		Name: resource.GroupResource().String(), Group: resource.Group, Plural: resource.Resource, Kind: kind, Namespaced: namespaced,
		BuiltIn: true, Established: true, Storage: resource.Version, Stored: versions, Served: versions, Versions: versions,
	}
}

func builtInV1(group, resource, kind string, namespaced bool) *CRD {
	return BuiltIn(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, kind, namespaced)
}

// FinalizedKinds are the built-in kinds on which the guard looks for an operator's finalizers. It leaves out
// Secrets, which the server never lists, and pods, which come and go.
var FinalizedKinds = []*CRD{
	builtInV1("", "services", "Service", true),
	builtInV1("networking.k8s.io", "ingresses", "Ingress", true),
	builtInV1("", "nodes", "Node", false),
	builtInV1("", "persistentvolumes", "PersistentVolume", false),
	builtInV1("", "persistentvolumeclaims", "PersistentVolumeClaim", true),
	builtInV1("", "namespaces", "Namespace", false),
	builtInV1("apps", "deployments", "Deployment", true),
	builtInV1("apps", "statefulsets", "StatefulSet", true),
	builtInV1("apps", "daemonsets", "DaemonSet", true),
	builtInV1("", "serviceaccounts", "ServiceAccount", true),
}
