package model

import "k8s.io/apimachinery/pkg/util/sets"

// Manifest is what a release is to be after an upgrade or a rollback.
type Manifest struct {
	Release Owner
	// Objects come from Listed.
	Objects   sets.Set[ObjectRef]
	Workloads []Workload
	Services  []ManifestService
	RBAC      RBAC
	// Shipped are the CRDs that the chart is seen to ship.
	Shipped sets.Set[string]
}

// ManifestService is a Service as a manifest states it.
type ManifestService struct {
	Service

	Ports []int32
}
