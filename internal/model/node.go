package model

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Ties are what an object's metadata says of how it goes.
type Ties struct {
	UID             types.UID
	Marks           Marks
	OwnerReferences []metav1.OwnerReference
	// Finalizers are those that wait for a controller.
	Finalizers []string
	Deleting   bool
	// AllowDelete is the user's override.
	AllowDelete string
}

// Node is a live object whose deletion can harm custom resources: a CRD, a Namespace, a Service, a
// workload, or something that would take one of these along.
type Node struct {
	// ObjectRef has a namespace only if its kind has.
	ObjectRef
	Ties
	// Workload is set for a workload.
	Workload *Workload
}

// Override is the allow-delete annotation on the node.
func (n Node) Override() Override {
	return Override{Value: n.AllowDelete, Holder: n.ObjectRef, UID: n.UID}
}

// StandsAs reports whether a later read of the node shows it to be still there, and still running.
func (n Node) StandsAs(later Node) bool {
	hasStopped := n.Workload != nil && n.Workload.Running && !later.Workload.Running
	return later.UID == n.UID && (n.Deleting || !later.Deleting) && !hasStopped
}

// Object is what decisions need of a custom resource. All of it comes from the metadata.
type Object struct {
	Namespace string
	Name      string
	Ties
	// SelfMade means that only its operator has written it.
	SelfMade bool
}

// Service is what decisions need of one.
type Service struct {
	types.NamespacedName
	Ties
	Selector map[string]string
}

// Selects reports whether the Service sends its calls to a workload's pods.
func (s Service) Selects(workload Workload) bool {
	if s.Namespace != workload.Namespace || len(s.Selector) == 0 {
		return false
	}
	return labels.ValidatedSetSelector(s.Selector).Matches(labels.Set(workload.PodLabels))
}

// Caller is a webhook configuration or an APIService: what makes the API server call Services.
type Caller struct {
	Node
	Services []types.NamespacedName
	// FailsClosedOn are the Services without which a webhook refuses requests.
	FailsClosedOn []types.NamespacedName
}

// Node is the Service as a node.
func (s Service) Node() Node {
	return Node{ObjectRef: ObjectRef{GroupKind: ServiceKind, Namespace: s.Namespace, Name: s.Name}, Ties: s.Ties}
}

// Node is the CRD as a node.
func (c *CRD) Node() Node {
	ties := Ties{UID: c.UID, Marks: c.Marks, OwnerReferences: c.OwnerReferences, Deleting: c.Terminating, AllowDelete: c.AllowDelete}
	return Node{ObjectRef: ObjectRef{GroupKind: CRDKind, Name: c.Name}, Ties: ties}
}

// Node is the workload as a node.
func (w Workload) Node() Node { return Node{ObjectRef: w.Ref(), Ties: w.Ties, Workload: &w} }
