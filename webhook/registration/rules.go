package registration

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// unlessKubernetes is a condition that also exempts Kubernetes' own users. It is one and not two, because
// the API server evaluates every condition.
func unlessKubernetes(name, expression string) []registrationv1.MatchCondition {
	return []registrationv1.MatchCondition{condition(name, fmt.Sprintf(
		`%s && !(%[2]s in %s) && !%[2]s.startsWith("system:node:")`, expression, match.User, match.List(model.KubernetesUsers)))}
}

// releaseChunk is how many releases one webhook lists. It keeps each expression far below the API server's limit of 100,000 characters.
const releaseChunk = 500

// guardRules makes the guard's webhooks. Those that fail closed match as little as they can.
type guardRules struct {
	config *config.Config
	to     adoption.Endpoint
	// uid is the registration's.
	uid types.UID
	// apiGroups are those that the cluster serves.
	apiGroups []string
}

// all makes every webhook.
func (g guardRules) all(guarded impact.Guarded) []registrationv1.ValidatingWebhook {
	entries := slices.Concat(
		g.forRecords(guarded.Releases), g.forUpgrades(slices.Concat(guarded.Releases, guarded.ClaimedReleases)),
		g.forObjects(guarded.Releases), g.forCRDs(), g.forHooks(guarded.Namespaces),
		g.forNamespaces(slices.Concat(guarded.OperatorNamespaces, guarded.FormerNamespaces)),
		g.forOwners(guarded), g.forParts(guarded),
	)
	if g.config.Mode == config.Warn {
		entries = failOpen(entries)
	}
	return append(entries, g.probe())
}

// probe makes the webhook on the dry run that shows whether the guard is in force. It fails closed, so that
// the dry run says why a call failed. No other request matches it.
func (g guardRules) probe() registrationv1.ValidatingWebhook {
	probe := newEntry(g.to, string(Probe), Probe.Path(g.uid), inforce.Timeout, match.Rule(coreGroup, []string{"configmaps"}, registrationv1.Update))
	probe.NamespaceSelector = selector(oneOf(corev1.LabelMetadataName, g.to.Namespace))
	probe.ObjectSelector = selector(oneOf(names.Probe, "true"))
	probe.MatchConditions = []registrationv1.MatchCondition{condition("dry-run", match.IsDryRun)}
	return probe
}

func (g guardRules) entry(name Webhook, rules ...registrationv1.RuleWithOperations) registrationv1.ValidatingWebhook {
	return newEntry(g.to, string(name), name.Path(g.uid), g.config.VerdictTimeout.Value()+removal.Margin, rules...)
}

var (
	recordStores = []string{"secrets", "configmaps"}
	isRecord     = oneOf(helm.OwnerLabel, helm.OwnerHelm)
)

// forRecords makes the webhooks on release records. They select by name alone, because
// nothing on a release's objects says where Flux keeps its record.
func (g guardRules) forRecords(guarded []model.Owner) []registrationv1.ValidatingWebhook {
	uninstalling := oneOf(helm.StatusLabel, string(helm.Uninstalling))
	// A selector also matches the old object.
	isUninstalling := match.New.Label(helm.StatusLabel) + " == " + match.String(string(helm.Uninstalling))
	toUninstalling := []registrationv1.MatchCondition{condition("to-uninstalling", isUninstalling)}

	others := g.entry(OtherRecords, match.Rule(coreGroup, recordStores, registrationv1.Update))
	others.FailurePolicy = new(registrationv1.Ignore)
	others.NamespaceSelector = selector(noneOf(corev1.LabelMetadataName, g.to.Namespace))
	others.ObjectSelector = selector(isRecord, uninstalling)
	others.MatchConditions = toUninstalling
	if len(guarded) == 0 {
		return []registrationv1.ValidatingWebhook{others}
	}
	others.ObjectSelector = selector(isRecord, uninstalling, noneOf(helm.NameLabel, namesOf(guarded)...))
	isGuarded := oneOf(helm.NameLabel, namesOf(guarded)...)

	records := g.entry(Records, match.Rule(coreGroup, recordStores, registrationv1.Update))
	records.ObjectSelector = selector(isRecord, uninstalling, isGuarded)
	records.MatchConditions = toUninstalling

	return []registrationv1.ValidatingWebhook{records, others}
}

// forUpgrades makes the webhook on new revisions. It fails open, so that upgrades work in an outage.
func (g guardRules) forUpgrades(releases []model.Owner) []registrationv1.ValidatingWebhook {
	if len(releases) == 0 {
		return nil
	}
	upgrades := g.entry(Upgrades, match.Rule(coreGroup, recordStores, registrationv1.Create))
	upgrades.FailurePolicy = new(registrationv1.Ignore)
	pending := oneOf(helm.StatusLabel, string(helm.PendingInstall), string(helm.PendingUpgrade), string(helm.PendingRollback))
	upgrades.ObjectSelector = selector(isRecord, pending, oneOf(helm.NameLabel, namesOf(releases)...))
	return []registrationv1.ValidatingWebhook{upgrades}
}

func namesOf(releases []model.Owner) []string {
	releaseNames := sets.New[string]()
	for _, release := range releases {
		releaseNames.Insert(release.Name)
	}
	return sets.List(releaseNames)
}

// forObjects makes the webhooks on deletes of the guarded releases' objects. It leaves CRDs to their own.
func (g guardRules) forObjects(guarded []model.Owner) []registrationv1.ValidatingWebhook {
	var entries []registrationv1.ValidatingWebhook
	for chunk := range slices.Chunk(guarded, releaseChunk) {
		objects := g.entry(Objects, g.chartKinds(registrationv1.AllScopes, registrationv1.Delete)...)
		objects.ObjectSelector = selector(oneOf(helm.ManagedByLabel, helm.ManagedByHelm))
		var listed []string
		for _, release := range chunk {
			listed = append(listed, release.String())
		}
		isGuarded := match.Among(match.Old.Release(), listed)
		objects.MatchConditions = unlessKubernetes("guarded-release", isGuarded+" && !("+g.isGuardedCRD()+")")
		entries = append(entries, objects)
	}
	return numbered(entries)
}

// numbered gives the chunks of one webhook different names.
func numbered(entries []registrationv1.ValidatingWebhook) []registrationv1.ValidatingWebhook {
	for i := 1; i < len(entries); i++ {
		entries[i].Name = strings.Replace(entries[i].Name, ".", fmt.Sprintf("-%d.", i+1), 1)
	}
	return entries
}

// forCRDs makes the webhook on deletes of CRDs, whoever installed them. It exempts no user: when the
// owner of a CRD goes, the garbage collector is the one that erases the objects.
func (g guardRules) forCRDs() []registrationv1.ValidatingWebhook {
	crds := g.entry(CRDs, match.Rule([]string{kube.CRDResource.Group}, []string{kube.CRDResource.Resource}, registrationv1.Delete))
	crds.MatchConditions = []registrationv1.MatchCondition{condition("guarded-group", g.isGuardedCRD())}
	return []registrationv1.ValidatingWebhook{crds}
}

// isGuardedCRD is true for a request to a CRD of an API group that lifeguard looks after.
func (g guardRules) isGuardedCRD() string {
	isCRD := "request.resource.group == " + match.String(kube.CRDResource.Group)
	if len(g.config.APIGroups) == 0 {
		return isCRD
	}
	return isCRD + " && " + match.Old.CRDGroup() + " in " + match.List(g.config.APIGroups)
}

// forHooks makes the webhook on delete hooks in the namespaces of guarded releases.
func (g guardRules) forHooks(namespaces []string) []registrationv1.ValidatingWebhook {
	hooks := g.entry(Hooks, g.chartKinds(registrationv1.NamespacedScope, registrationv1.Create, registrationv1.Update)...)
	hooks.MatchConditions = unlessKubernetes("delete-hook", match.New.IsDeleteHook())
	return g.within(namespaces, hooks)
}

// forNamespaces makes the webhook on deletes of the Namespaces in which operators run.
func (g guardRules) forNamespaces(namespaces []string) []registrationv1.ValidatingWebhook {
	entry := g.entry(Namespaces, match.Rule(coreGroup, []string{"namespaces"}, registrationv1.Delete))
	entry.MatchConditions = []registrationv1.MatchCondition{condition("not-terminating", match.Old.Metadata("deletionTimestamp")+` == ""`)}
	return g.within(namespaces, entry)
}

// within limits a webhook to some namespaces, or drops it if there are none. Lifeguard's own is left out,
// because its Namespace and its pre-delete hook must never need lifeguard.
func (g guardRules) within(namespaces []string, entry registrationv1.ValidatingWebhook) []registrationv1.ValidatingWebhook {
	namespaces = sets.List(sets.New(namespaces...).Delete(g.to.Namespace))
	if len(namespaces) == 0 {
		return nil
	}
	entry.NamespaceSelector = selector(oneOf(corev1.LabelMetadataName, namespaces...))
	return []registrationv1.ValidatingWebhook{entry}
}
