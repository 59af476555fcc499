// Package flux reads Flux's marks on objects, and its Kustomizations and HelmReleases.
package flux

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

const (
	kustomizePrefix = "kustomize.toolkit.fluxcd.io/"
	helmPrefix      = "helm.toolkit.fluxcd.io/"
)

// KeepAnnotation has a Kustomization leave an object.
const KeepAnnotation = kustomizePrefix + "prune=disabled"

// KustomizationMark returns what an object says of the Kustomization that applied it.
func KustomizationMark(object metav1.Object) model.Mark {
	mark := model.Mark{Owner: ownerIn(object, model.KustomizationOwner, kustomizePrefix)}
	if !mark.Owner.Exists() {
		return model.Mark{}
	}
	// Flux takes each switch as a label or as an annotation, in any case.
	says := func(key, value string) bool {
		key = kustomizePrefix + key
		return strings.EqualFold(object.GetLabels()[key], value) || strings.EqualFold(object.GetAnnotations()[key], value)
	}
	if says("prune", "disabled") || says("reconcile", "disabled") || says("ssa", "ignore") {
		mark.OnDelete = model.Keep
		mark.OnPrune = model.Keep
	}
	mark.Replace = says("force", "enabled")
	return mark
}

// HelmReleaseMark returns what an object says of the HelmRelease that installed it.
func HelmReleaseMark(object metav1.Object) model.Mark {
	mark := model.Mark{Owner: ownerIn(object, model.HelmReleaseOwner, helmPrefix)}
	_, hasPolicy := object.GetAnnotations()[helm.PolicyAnnotation]
	// A hook, or a CRD from crds/, has Flux's labels but not Helm's annotations.
	if hasPolicy || !helm.OwnerOf(object).Exists() || len(object.GetOwnerReferences()) > 0 {
		mark.OnDelete = model.Keep
	}
	return mark
}

func ownerIn(object metav1.Object, kind model.OwnerKind, prefix string) model.Owner {
	labels := object.GetLabels()
	if labels[prefix+"name"] == "" {
		return model.Owner{}
	}
	return model.NewOwner(kind, labels[prefix+"namespace"], labels[prefix+"name"])
}
