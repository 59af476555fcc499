package webhook

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/inventory"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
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
		`%s && !(%[2]s in %s) && !%[2]s.startsWith("system:node:")`, expression, match.User, match.List(users)))}
}

// releaseChunk keeps each expression far below the API server's limit of 100,000 characters.
const releaseChunk = 500

// guardRules makes the guard's webhooks. Those that fail closed match as little as they can.
type guardRules struct {
	config *config.Config
	to     stanza.Endpoint
	// uid is the registration's.
	uid types.UID
}

func guardEntries(guarded inventory.Guarded, cfg *config.Config, to stanza.Endpoint, uid types.UID) []registrationv1.ValidatingWebhook {
	rules := guardRules{config: cfg, to: to, uid: uid}
	entries := slices.Concat(rules.forRecords(guarded.Releases), rules.forObjects(guarded.Releases), rules.forNamespaces(guarded.Namespaces))
	if cfg.Mode == config.Warn {
		for i := range entries {
			entries[i].FailurePolicy = new(registrationv1.Ignore)
		}
	}
	return entries
}

func (g guardRules) entry(hook string, rules ...registrationv1.RuleWithOperations) registrationv1.ValidatingWebhook {
	return newEntry(g.to, hook, fmt.Sprintf("/guard/%s/%s", g.uid, hook), g.config.VerdictTimeout.Value()+holdMargin, rules...)
}

// forRecords selects by name alone: nothing on a release's objects says where Flux keeps its record.
func (g guardRules) forRecords(guarded []release.ID) []registrationv1.ValidatingWebhook {
	stores := []string{"secrets", "configmaps"}
	isRecord := oneOf(release.OwnerLabel, release.OwnerHelm)
	uninstalling := oneOf(release.StatusLabel, string(release.Uninstalling))
	// A selector also matches the old object.
	becomes := func(status release.Status) string {
		return match.New.Label(release.StatusLabel) + " == " + match.String(string(status))
	}
	toUninstalling := []registrationv1.MatchCondition{condition("to-uninstalling", becomes(release.Uninstalling))}

	others := g.entry(otherRecordsHook, match.Rule(coreGroup, stores, registrationv1.Update))
	others.FailurePolicy = new(registrationv1.Ignore)
	others.NamespaceSelector = selector(noneOf(corev1.LabelMetadataName, g.to.Namespace))
	others.ObjectSelector = selector(isRecord, uninstalling)
	others.MatchConditions = toUninstalling
	if len(guarded) == 0 {
		return []registrationv1.ValidatingWebhook{others}
	}
	releaseNames := sets.New[string]()
	for _, id := range guarded {
		releaseNames.Insert(id.Name)
	}
	others.ObjectSelector = selector(isRecord, uninstalling, noneOf(release.NameLabel, sets.List(releaseNames)...))
	isGuarded := oneOf(release.NameLabel, sets.List(releaseNames)...)

	records := g.entry(recordsHook, match.Rule(coreGroup, stores, registrationv1.Update))
	records.ObjectSelector = selector(isRecord, uninstalling, isGuarded)
	records.MatchConditions = toUninstalling

	upgrades := g.entry(upgradesHook, match.Rule(coreGroup, stores, registrationv1.Create))
	upgrades.FailurePolicy = new(registrationv1.Ignore)
	upgrades.TimeoutSeconds = new(int32((upgradeReading + holdMargin).Seconds()))
	pending := oneOf(release.StatusLabel, string(release.PendingInstall), string(release.PendingUpgrade), string(release.PendingRollback))
	upgrades.ObjectSelector = selector(isRecord, pending, isGuarded)

	purges := g.entry(purgesHook, match.Rule(coreGroup, stores, registrationv1.Update, registrationv1.Delete))
	purges.FailurePolicy = new(registrationv1.Ignore)
	purges.TimeoutSeconds = new(int32(holdMargin.Seconds()))
	purges.ObjectSelector = selector(isRecord, isGuarded)
	purges.MatchConditions = unlessKubernetes("purge", `(request.operation == "DELETE" || `+becomes(release.Uninstalled)+`)`)
	return []registrationv1.ValidatingWebhook{records, others, upgrades, purges}
}

func (g guardRules) forObjects(guarded []release.ID) []registrationv1.ValidatingWebhook {
	var entries []registrationv1.ValidatingWebhook
	for chunk := range slices.Chunk(guarded, releaseChunk) {
		objects := g.entry(objectsHook, match.Rule(match.Everything, match.Everything, registrationv1.Delete))
		if len(entries) > 0 {
			objects.Name = strings.Replace(objects.Name, ".", fmt.Sprintf("-%d.", len(entries)+1), 1)
		}
		objects.ObjectSelector = selector(oneOf(release.ManagedByLabel, release.ManagedByHelm))
		// A search in one string is cheaper than a list, which CEL builds anew for each request.
		listed := " "
		for _, id := range chunk {
			listed += id.String() + " "
		}
		objects.MatchConditions = unlessKubernetes("guarded-release", fmt.Sprintf(`%s.contains(" "+%s+" ")`, match.String(listed), match.Old.Release()))
		entries = append(entries, objects)
	}
	return entries
}

func (g guardRules) forNamespaces(guarded []string) []registrationv1.ValidatingWebhook {
	// Lifeguard's own Namespace and its own pre-delete hook must never need lifeguard.
	guarded = slices.DeleteFunc(slices.Clone(guarded), func(namespace string) bool { return namespace == g.to.Namespace })
	if len(guarded) == 0 {
		return nil
	}
	hooks := g.entry(hooksHook, match.Rule(match.Everything, match.Everything, registrationv1.Create, registrationv1.Update))
	hooks.Rules[0].Scope = new(registrationv1.NamespacedScope)
	hooks.NamespaceSelector = selector(oneOf(corev1.LabelMetadataName, guarded...))
	hooks.MatchConditions = unlessKubernetes("delete-hook", match.New.IsDeleteHook())

	namespaces := g.entry(namespacesHook, match.Rule(coreGroup, []string{"namespaces"}, registrationv1.Delete))
	namespaces.NamespaceSelector = hooks.NamespaceSelector
	namespaces.MatchConditions = []registrationv1.MatchCondition{condition("not-terminating", match.Old.Metadata("deletionTimestamp")+` == ""`)}
	return []registrationv1.ValidatingWebhook{hooks, namespaces}
}

// registersObjectsOf reports whether deletes of a release's objects reach the guard.
func registersObjectsOf(registration *inventory.Registration, id release.ID) bool {
	return registration != nil && slices.ContainsFunc(registration.Webhooks, func(entry registrationv1.ValidatingWebhook) bool {
		return strings.HasPrefix(entry.Name, objectsHook) && len(entry.MatchConditions) > 0 &&
			strings.Contains(entry.MatchConditions[0].Expression, " "+id.String()+" ")
	})
}

// registersHooksIn reports whether the hooks in a namespace reach the guard.
func registersHooksIn(registration *inventory.Registration, namespace string) bool {
	return registration != nil && slices.ContainsFunc(registration.Webhooks, func(entry registrationv1.ValidatingWebhook) bool {
		selects, err := metav1.LabelSelectorAsSelector(entry.NamespaceSelector)
		return strings.HasPrefix(entry.Name, hooksHook) && err == nil && selects.Matches(labels.Set{corev1.LabelMetadataName: namespace})
	})
}
