package model

import "k8s.io/apimachinery/pkg/runtime/schema"

// Reference is an ObjectRef as JSON gives it. Holds and passes store it, and the plugin prints it.
type Reference struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Reference is the object for JSON.
func (r ObjectRef) Reference() Reference {
	return Reference{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// References are some objects for JSON.
func References(refs []ObjectRef) []Reference {
	references := make([]Reference, len(refs))
	for i, ref := range refs {
		references[i] = ref.Reference()
	}
	return references
}

// Ref names the object.
func (r Reference) Ref() ObjectRef {
	return ObjectRef{GroupKind: schema.GroupKind{Group: r.Group, Kind: r.Kind}, Namespace: r.Namespace, Name: r.Name}
}
