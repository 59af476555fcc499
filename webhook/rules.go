package webhook

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/inventory"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

// Kubernetes' own controllers delete objects that inherit Helm's marks, and must work in an outage.
// They are named one by one because Helm controllers run in kube-system too.
var builtInControllers = []string{
	"generic-garbage-collector", "namespace-controller", "deployment-controller", "replicaset-controller",
	"replication-controller", "statefulset-controller", "daemon-set-controller", "job-controller",
	"cronjob-controller", "ttl-after-finished-controller", "pod-garbage-collector", "node-controller",
	"persistent-volume-binder", "endpoint-controller", "endpointslice-controller",
}

// unlessKubernetes makes one condition of two, because the API server evaluates every condition.
func unlessKubernetes(name, expression string) []registrationv1.MatchCondition {
	users := []string{"system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"}
	for _, controller := range builtInControllers {
		users = append(users, "system:serviceaccount:kube-system:"+controller)
	}
	return []registrationv1.MatchCondition{condition(name, fmt.Sprintf(
		`%s && !(request.userInfo.username in %s) && !request.userInfo.username.startsWith("system:node:")`, expression, celList(users)))}
}

// releaseChunk keeps each expression far below the API server's limit of 100,000 characters.
const releaseChunk = 500

// guardEntries returns the guard's webhooks. They fail closed, so each matches as little as it can.
func guardEntries(guarded inventory.Guarded, cfg *config.Config, to stanza.Endpoint, uid types.UID) []registrationv1.ValidatingWebhook {
	entry := func(hook string, rules ...registrationv1.RuleWithOperations) registrationv1.ValidatingWebhook {
		return newEntry(to, hook, fmt.Sprintf("/guard/%s/%s", uid, hook), cfg.VerdictTimeout.Value()+holdMargin, rules...)
	}
	if len(guarded.Releases) == 0 {
		// An entry without rules still carries the CA, by which a replica sees that it is registered.
		return []registrationv1.ValidatingWebhook{entry(recordsHook)}
	}
	var releaseNames, ids []string
	for _, id := range guarded.Releases {
		releaseNames, ids = append(releaseNames, id.Name), append(ids, id.String())
	}
	slices.Sort(releaseNames)
	// By name alone: nothing on a release's objects says in which namespace Flux keeps its record.
	recordsIn := func(statuses ...release.Status) *metav1.LabelSelector {
		status := oneOf(release.StatusLabel)
		for _, s := range statuses {
			status.Values = append(status.Values, string(s))
		}
		return selector(oneOf(release.OwnerLabel, release.OwnerHelm), status, oneOf(release.NameLabel, slices.Compact(slices.Clone(releaseNames))...))
	}
	stores := []string{"secrets", "configmaps"}

	records := entry(recordsHook, rule(coreGroup, stores, registrationv1.Update))
	records.ObjectSelector = recordsIn(release.Uninstalling)
	// A selector also matches the old object.
	records.MatchConditions = []registrationv1.MatchCondition{
		condition("to-uninstalling", celMeta("object", "labels", release.StatusLabel)+" == "+celString(string(release.Uninstalling))),
	}

	upgrades := entry(upgradesHook, rule(coreGroup, stores, registrationv1.Create))
	upgrades.ObjectSelector = recordsIn(release.PendingInstall, release.PendingUpgrade, release.PendingRollback)
	upgrades.FailurePolicy, upgrades.TimeoutSeconds = new(registrationv1.Ignore), new(int32(holdMargin.Seconds()))

	entries := []registrationv1.ValidatingWebhook{records, upgrades}
	for chunk := range slices.Chunk(ids, releaseChunk) {
		objects := entry(objectsHook, rule(everything, everything, registrationv1.Delete))
		if n := len(entries) - 2; n > 0 {
			objects.Name = strings.Replace(objects.Name, ".", fmt.Sprintf("-%d.", n+1), 1)
		}
		objects.ObjectSelector = selector(oneOf(release.ManagedByLabel, release.ManagedByHelm))
		// A search in one string is cheaper than a list, which CEL builds anew for each request.
		objects.MatchConditions = unlessKubernetes("guarded-release", fmt.Sprintf(`%s.contains(" "+%s+" ")`, celString(" "+strings.Join(chunk, " ")+" "), celRelease))
		entries = append(entries, objects)
	}

	// Lifeguard's own Namespace and its own pre-delete hook must never need lifeguard.
	if inNamespaces := slices.DeleteFunc(slices.Clone(guarded.Namespaces), func(n string) bool { return n == to.Namespace }); len(inNamespaces) > 0 {
		hooks := entry(hooksHook, rule(everything, everything, registrationv1.Create, registrationv1.Update))
		hooks.Rules[0].Scope = new(registrationv1.NamespacedScope)
		hooks.NamespaceSelector = selector(oneOf(corev1.LabelMetadataName, inNamespaces...))
		hooks.MatchConditions = unlessKubernetes("pre-delete-hook", celIsPreDeleteHook)

		namespaces := entry(namespacesHook, rule(coreGroup, []string{"namespaces"}, registrationv1.Delete))
		namespaces.NamespaceSelector = hooks.NamespaceSelector
		namespaces.MatchConditions = []registrationv1.MatchCondition{condition("not-terminating", "!has(oldObject.metadata.deletionTimestamp)")}
		entries = append(entries, hooks, namespaces)
	}
	if cfg.Mode == config.Warn {
		for i := range entries {
			entries[i].FailurePolicy = new(registrationv1.Ignore)
		}
	}
	return entries
}
