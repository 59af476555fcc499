package kube

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// InAnyVersion calls read with one served version of a CRD after another, for as long as it fails on a
// conversion. Without a webhook, objects can be read only in the version that they are stored in.
func InAnyVersion(crd *model.CRD, read func(schema.GroupVersionResource) error) error {
	first := crd.Readable()
	err := read(first)
	for _, version := range crd.Served {
		if IsConversionFailure(err) && version != first.Version {
			err = read(crd.At(version))
		}
	}
	return err
}
