package removal

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// maxKey is above the longest key of an object that the API server accepts.
const maxKey = 700

// objectKey names an object in a hold, as in "Deployment.apps/shop/web". The admission policy builds the same key.
func objectKey(ref model.ObjectRef) string {
	return ref.Kind + "." + ref.Group + "/" + ref.Namespace + "/" + ref.Name
}

// manifestKeys returns the keys under which the live objects of a manifest can be found. An object whose kind may be
// cluster-scoped has a second key, without its namespace.
func manifestKeys(refs []model.ObjectRef, kinds model.Kinds) sets.Set[string] {
	keys := sets.New[string]()
	for _, ref := range refs {
		keys.Insert(objectKey(ref))
		if !isSurelyNamespaced(ref.GroupKind, kinds) {
			ref.Namespace = ""
			keys.Insert(objectKey(ref))
		}
	}
	return keys
}

// isSurelyNamespaced knows the kinds that make up most of a chart, which halves the size of a hold.
func isSurelyNamespaced(kind schema.GroupKind, kinds model.Kinds) bool {
	if crd := kinds[kind]; crd != nil {
		return crd.Namespaced
	}
	if kind.Group == "" {
		return !slices.Contains([]string{"Namespace", "Node", "PersistentVolume"}, kind.Kind)
	}
	return kind.Group == "apps" || kind.Group == "batch"
}

// holdable returns those objects that the admission policy can protect, with their resources as "resource.group".
// Nothing can refuse a request for an admission policy, and a forged record must not make lifeguard's invalid.
func holdable(refs []model.ObjectRef, kinds model.Kinds) (held []model.ObjectRef, resources []string) {
	named := sets.New[string]()
	for _, ref := range refs {
		resource := kinds.Resource(ref)
		isValid := len(validation.IsDNS1123Label(resource.Resource)) == 0 &&
			(resource.Group == "" || len(validation.IsDNS1123Subdomain(resource.Group)) == 0)
		if isValid && !ref.IsAdmissionPolicy() && len(objectKey(ref)) <= maxKey {
			held = append(held, ref)
			named.Insert(resource.String())
		}
	}
	return held, sorted(named)
}

// sorted gives nil for an empty set, so that an entry equals itself after it was stored.
func sorted[T ~string](set sets.Set[T]) []T {
	if len(set) == 0 {
		return nil
	}
	return sets.List(set)
}

func union[T ~string](a, b []T) []T { return sorted(sets.New(a...).Insert(b...)) }

func without(keys []string, freed sets.Set[string]) []string {
	return sorted(sets.New(keys...).Difference(freed))
}

// has searches a sorted list.
func has[T ~string](list []T, item T) bool {
	_, found := slices.BinarySearch(list, item)
	return found
}

func hasAll[T ~string](list, items []T) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !has(list, item) })
}
