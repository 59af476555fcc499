package cli

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// savedObjects are those of one restore, by kind, namespace and name. A file may have lost their UIDs.
type savedObjects map[model.ObjectRef]*objects.Shelved

// index looks the objects up by name, and drops those that are there twice. Of two that differ it cannot
// tell which is wanted.
func index(all []*objects.Shelved) (saved savedObjects, distinct []*objects.Shelved, err error) {
	saved = savedObjects{}
	for _, object := range all {
		earlier := saved[objects.Ref(object)]
		switch {
		case earlier == nil || object.GetName() == "":
			saved[objects.Ref(object)] = object
			distinct = append(distinct, object)
		case !sameAuthored(earlier.Open(), object.Open()):
			return nil, nil, fmt.Errorf("%s is there twice, with different content; give only one", ref(object))
		}
	}
	return saved, distinct, nil
}

// owner returns the saved object that an owner reference names, or nil.
func (s savedObjects) owner(child objects.Any, reference metav1.OwnerReference) *objects.Shelved {
	id := model.ObjectRef{GroupKind: schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), Name: reference.Name}
	if clusterScoped := s[id]; clusterScoped != nil {
		return clusterScoped
	}
	id.Namespace = child.GetNamespace()
	return s[id]
}

// waves splits objects so that those of a wave can be created at once. Namespaces and CRDs come first,
// and an owner before what it owns. Otherwise kinds keep the order of the file.
func (s savedObjects) waves(all []*objects.Shelved) [][]*objects.Shelved {
	var first, waiting []*objects.Shelved
	for _, object := range all {
		if isDefinition(object) {
			first = append(first, object)
		} else {
			waiting = append(waiting, object)
		}
	}
	// A Namespace or a CRD that has an owner in the file waits for it, like any other object.
	waiting = append(first, waiting...)
	var waves [][]*objects.Shelved
	for len(waiting) > 0 {
		ready, later := s.withoutWaitingOwners(waiting)
		if len(ready) == 0 {
			// The rest own each other in a circle.
			ready = later
			later = nil
		}
		waves = append(waves, byKind(ready)...)
		waiting = later
	}
	return waves
}

func (s savedObjects) withoutWaitingOwners(waiting []*objects.Shelved) (ready, later []*objects.Shelved) {
	pending := sets.New(waiting...)
	for _, object := range waiting {
		if slices.ContainsFunc(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return pending.Has(s.owner(object, o)) }) {
			later = append(later, object)
		} else {
			ready = append(ready, object)
		}
	}
	return ready, later
}

// byKind groups objects, with the kinds in the order in which they first appear.
func byKind(all []*objects.Shelved) [][]*objects.Shelved {
	var groups [][]*objects.Shelved
	position := map[schema.GroupKind]int{}
	for _, object := range all {
		kind := objects.Ref(object).GroupKind
		if _, found := position[kind]; !found {
			position[kind] = len(groups)
			groups = append(groups, nil)
		}
		groups[position[kind]] = append(groups[position[kind]], object)
	}
	return groups
}
