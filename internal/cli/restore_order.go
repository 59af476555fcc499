package cli

import (
	"encoding/json"
	"fmt"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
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

// waves splits objects so that those of a wave can be created at once. A Namespace, a CRD and an owner come before
// their objects. Otherwise kinds keep the order of the file.
func (s savedObjects) waves(all []*objects.Shelved) [][]*objects.Shelved {
	// A file may have lost the UIDs, so each object gets one for the graph.
	uids := make(map[*objects.Shelved]types.UID, len(all))
	byUID := make(map[types.UID]*objects.Shelved, len(all))
	for i, object := range all {
		uids[object] = types.UID(strconv.Itoa(i))
		byUID[uids[object]] = object
	}
	g := graph.New()
	// Where objects own their own Namespace or CRD, the order of the graph decides.
	for _, definitions := range []bool{true, false} {
		for _, object := range all {
			if isDefinition(object) == definitions {
				g.Add(s.vertexOf(object, uids))
			}
		}
	}
	var waves [][]*objects.Shelved
	for _, vertices := range g.Waves() {
		wave := make([]*objects.Shelved, len(vertices))
		for i, vertex := range vertices {
			wave[i] = byUID[vertex.UID]
		}
		waves = append(waves, byKind(wave)...)
	}
	return waves
}

func (s savedObjects) vertexOf(object *objects.Shelved, uids map[*objects.Shelved]types.UID) graph.Object {
	vertex := graph.Object{ObjectRef: objects.Ref(object), UID: uids[object]}
	for _, reference := range object.GetOwnerReferences() {
		if owner := s.owner(object, reference); owner != nil {
			vertex.Owners = append(vertex.Owners, uids[owner])
		}
	}
	if vertex.GroupKind == model.CRDKind {
		var crd apiextensionsv1.CustomResourceDefinition
		// The API server will say what is wrong with a CRD that does not decode.
		_ = json.Unmarshal(object.Open().JSON(), &crd)
		vertex.Defines = schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	}
	return vertex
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
