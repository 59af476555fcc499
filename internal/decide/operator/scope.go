package operator

import "slices"

// Scope is some objects of one resource. An empty Scope has none.
type Scope []reach

// reach is limited by a RoleBinding's namespace and a rule's resourceNames, where there are any.
type reach struct {
	namespace string
	names     []string
}

var everywhere = Scope{{}}

// Has reports whether an object is within the scope.
func (s Scope) Has(namespace, name string) bool {
	return slices.ContainsFunc(s, func(r reach) bool {
		return (r.namespace == "" || r.namespace == namespace) && (len(r.names) == 0 || slices.Contains(r.names, name))
	})
}

// IsEverywhere reports whether the scope has every object.
func (s Scope) IsEverywhere() bool {
	return slices.ContainsFunc(s, func(r reach) bool { return r.namespace == "" && len(r.names) == 0 })
}

// Namespace returns the one namespace that has the whole scope, or "" if there is none.
func (s Scope) Namespace() string {
	if len(s) == 0 || slices.ContainsFunc(s, func(r reach) bool { return r.namespace != s[0].namespace }) {
		return ""
	}
	return s[0].namespace
}

// IsBoundIn reports whether a RoleBinding in a namespace gives some of the scope.
func (s Scope) IsBoundIn(namespace string) bool {
	return slices.ContainsFunc(s, func(r reach) bool { return r.namespace == namespace })
}

// IsWithin reports whether the scope has nothing outside a namespace.
func (s Scope) IsWithin(namespace string) bool { return len(s) == 0 || s.Namespace() == namespace }

// Covers reports whether the scope has every object of another.
func (s Scope) Covers(other Scope) bool {
	for _, r := range other {
		names := r.names
		if len(names) == 0 {
			// No object has this name, so only a reach without resourceNames has it.
			names = []string{""}
		}
		if slices.ContainsFunc(names, func(name string) bool { return !s.Has(r.namespace, name) }) {
			return false
		}
	}
	return true
}

// MayOverlap reports whether two scopes reach into the same namespace.
func (s Scope) MayOverlap(other Scope) bool {
	return slices.ContainsFunc(other, func(r reach) bool {
		return len(s) > 0 && (r.namespace == "" || s.IsBoundIn("") || s.IsBoundIn(r.namespace))
	})
}
