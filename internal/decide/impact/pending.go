package impact

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// MayBePending returns the objects for which a controller may be retrying a deletion: the CRDs that have lost
// their last owner, the HelmReleases that are being deleted, and the installers that prune.
func (l *Lineage) MayBePending() []model.Node {
	return slices.DeleteFunc(slices.Clone(l.traced), func(node model.Node) bool {
		switch node.GroupKind {
		case model.CRDKind:
			return node.Deleting || !l.isGarbage(node)
		case model.HelmReleaseKind:
			return !node.Deleting
		}
		return node.GroupKind != model.ApplicationKind && node.GroupKind != model.KustomizationKind
	})
}

// isGarbage reports whether a node has owners, and all of them are gone or going.
func (l *Lineage) isGarbage(node model.Node) bool {
	return len(node.OwnerReferences) > 0 && !slices.ContainsFunc(node.OwnerReferences, func(reference metav1.OwnerReference) bool {
		owner, state := l.owner(node, reference)
		return state != model.Absent && !owner.Deleting
	})
}
