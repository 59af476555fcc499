package operator

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Signature is what the finalizers of a workload are named after.
type Signature struct {
	groups []string
	// names count only for an operator without an API group.
	names []string
}

// Signature has the API groups that the workload controls by its rules, and those of the CRDs that it ships.
// A workload that an operator has made does not sign for that operator's group.
func (c Candidate) Signature(shippedGroups []string, cfg *config.Config) Signature {
	groups := sets.New(shippedGroups...)
	for _, crd := range c.corrections.Controls {
		_, group, _ := strings.Cut(crd, ".")
		groups.Insert(group)
	}
	for _, granted := range c.grants {
		for _, rule := range granted.rules {
			for _, group := range rule.APIGroups {
				if isCustomGroup(group) && c.grants.writesStatus(group) {
					groups.Insert(group)
				}
			}
		}
	}
	var signature Signature
	if len(groups) == 0 && len(cfg.APIGroups) == 0 {
		signature.names = append([]string{c.Name, c.Marks.Release().Name}, c.ImageNames...)
	}
	for _, owner := range c.OwnerReferences {
		groups.Delete(model.KindOf(owner).Group)
	}
	signature.groups = slices.DeleteFunc(sets.List(groups), func(group string) bool { return !cfg.Covers(group) })
	return signature
}

// isCustomGroup reports whether an API group may be a CRD's. Those of Kubernetes itself have no dot or, but for
// RBAC's, one label below k8s.io.
func isCustomGroup(group string) bool {
	label, isKubernetes := strings.CutSuffix(group, ".k8s.io")
	return strings.Contains(group, ".") && group != rbacv1.GroupName && (!isKubernetes || strings.Contains(label, "."))
}

// Signs reports whether a finalizer's name ties it to the workload.
func (s Signature) Signs(finalizer string) bool {
	return slices.ContainsFunc(s.groups, func(group string) bool { return model.SharesDomain(finalizer, group) }) ||
		model.IsNamedAfter(finalizer, s.names)
}

// HasGroups reports whether the workload has API groups, after which it would name its finalizers.
func (s Signature) HasGroups() bool { return len(s.groups) > 0 }

// Writable returns the objects of a kind that the workload may write. Lifeguard itself is no operator.
func (c Candidate) Writable(kind *model.CRD) Scope {
	if c.ServiceAccount == names.Product {
		return nil
	}
	return c.Control(kind, model.Unobserved).Possible
}
