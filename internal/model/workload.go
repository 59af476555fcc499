package model

import "k8s.io/apimachinery/pkg/runtime/schema"

// Workload is a Deployment, a StatefulSet, a DaemonSet or a Pod.
type Workload struct {
	Kind      string
	Namespace string
	Name      string
	Ties
	ServiceAccount string
	// Running means that it wants a pod. One that crashes or cannot be scheduled is an outage, not gone.
	Running   bool
	PodLabels map[string]string
	// ConfigMaps and Secrets are those that its pods mount, or take their environment from.
	ConfigMaps, Secrets []string
	// Program is the same for workloads with the same image repositories and arguments. Shards and
	// classes of one operator differ only in the arguments.
	Program string
	// ImageNames are the last two parts of each image's repository, as "tailscale" and "k8s-operator".
	ImageNames []string
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Ref is the workload as a manifest names it.
func (w Workload) Ref() ObjectRef {
	kind := schema.GroupKind{Group: "apps", Kind: w.Kind}
	if w.Kind == PodKind.Kind {
		kind = PodKind
	}
	return ObjectRef{GroupKind: kind, Namespace: w.Namespace, Name: w.Name}
}
