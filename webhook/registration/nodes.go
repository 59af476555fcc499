package registration

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

// nodeChunk is how many objects one webhook lists, for the same reason as releaseChunk.
const nodeChunk = 800

// applicationChunk is smaller, since an Application's name can be long.
const applicationChunk = 250

// forOwners makes the webhooks on deletes of what would take an operator or a CRD along.
func (g guardRules) forOwners(guarded impact.Guarded) []registrationv1.ValidatingWebhook {
	return slices.Concat(
		numbered(g.forNodes(Owners, guarded.Owners, guarded.Kinds)),
		failOpen(numbered(g.forNodes(ClaimedOwners, guarded.ClaimedOwners, guarded.Kinds))),
	)
}

// forParts makes the webhooks on deletes of operators' workloads and, under Argo CD, of their other parts.
// They fail open, so that syncs and rollouts work in an outage.
func (g guardRules) forParts(guarded impact.Guarded) []registrationv1.ValidatingWebhook {
	entries := g.forNodes(Parts, guarded.Workloads, guarded.Kinds)
	for chunk := range slices.Chunk(guarded.Applications, applicationChunk) {
		var instances []string
		for _, application := range chunk {
			instances = append(instances, argocd.Instance(application))
		}
		entry := g.entry(Parts,
			match.Rule(coreGroup, []string{"configmaps", "secrets", "serviceaccounts", "services"}, registrationv1.Delete),
			match.Rule([]string{rbacv1.GroupName}, []string{"clusterrolebindings", "clusterroles", "rolebindings", "roles"}, registrationv1.Delete),
			match.Rule([]string{"apiregistration.k8s.io"}, []string{"apiservices"}, registrationv1.Delete),
		)
		byServiceAccount := match.User + ".startsWith(" + match.String(serviceaccount.ServiceAccountUsernamePrefix) + ")"
		entry.MatchConditions = unlessKubernetes("guarded-application", byServiceAccount+" && "+match.Among(match.Old.Application(), instances))
		entries = append(entries, entry)
	}
	return failOpen(numbered(entries))
}

// forNodes makes webhooks on deletes of some objects. Each is listed with its namespace, because a tenant
// can put any UID into an owner reference.
func (g guardRules) forNodes(name Webhook, nodes []model.Node, kinds model.Kinds) []registrationv1.ValidatingWebhook {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node model.Node) bool {
		const uidLength = 36
		return len(node.UID) != uidLength || len(validation.IsDNS1123Label(string(node.UID))) > 0 || node.Namespace == g.to.Namespace
	})
	var entries []registrationv1.ValidatingWebhook
	for chunk := range slices.Chunk(nodes, nodeChunk) {
		var listed []string
		resources := sets.New[schema.GroupResource]()
		namespaces := sets.New[string]()
		for _, node := range chunk {
			listed = append(listed, node.Namespace+"/"+string(node.UID))
			namespaces.Insert(node.Namespace)
			resources.Insert(kinds.Resource(node.ObjectRef))
		}
		entry := g.entry(name, match.Rules(resources, registrationv1.Delete)...)
		// A selector costs less than a condition. It lets every cluster-scoped object through.
		namespaces.Delete(metav1.NamespaceAll)
		if len(namespaces) > 0 {
			entry.NamespaceSelector = selector(oneOf(corev1.LabelMetadataName, sets.List(namespaces)...))
		}
		isListed := match.Among(match.Old.Metadata("namespace")+`+"/"+`+match.Old.Metadata("uid"), listed)
		entry.MatchConditions = unlessKubernetes("guarded-object", isListed+" && "+match.Old.Metadata("deletionTimestamp")+` == ""`)
		entries = append(entries, entry)
	}
	return entries
}

func failOpen(entries []registrationv1.ValidatingWebhook) []registrationv1.ValidatingWebhook {
	for i := range entries {
		entries[i].FailurePolicy = new(registrationv1.Ignore)
	}
	return entries
}
