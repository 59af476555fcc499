package model

import "k8s.io/apimachinery/pkg/util/sets"

// Manifest is what a release is to be after an upgrade or a rollback.
type Manifest struct {
	Release Owner
	// Objects come from Listed.
	Objects   sets.Set[ObjectRef]
	Workloads []Workload
	RBAC      RBAC
	// Shipped are the CRDs that the chart is seen to ship.
	Shipped sets.Set[string]
}
