// Package cluster turns live reads and caches into the facts that decisions rest on.
package cluster

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Reader reads the cluster live. Only a live read proves that something is absent.
type Reader struct {
	Clients *kube.Clients
	// Cache spares the download of a CRD that has not changed. It may be nil.
	Cache *kube.Cache[*model.CRD]
	// namespaceCache spares the server a list of all Namespaces. It may be nil.
	namespaceCache *kube.Cache[model.Node]
}
