package doctor

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// blocker is one thing that keeps a Namespace from going. clearable means that a rescue can clear it.
type blocker struct {
	Node
	clearable bool
}

// diagnoseNamespace names all that blocks a Namespace.
func (s *clusterState) diagnoseNamespace(namespace *corev1.Namespace) {
	finding := s.report.add(NamespaceStuck, "Namespace "+namespace.Name+" is stuck in Terminating")
	blockers := slices.Concat(s.blockingAPIs(), s.blockingWebhooks(namespace), s.blockingKinds(namespace.Name, finding))
	for _, b := range blockers {
		finding.Effects = append(finding.Effects, b.Node)
	}
	if slices.ContainsFunc(blockers, func(b blocker) bool { return b.clearable }) {
		finding.fix("Save and clear what blocks it, in order", text.Command("kubectl", "lifeguard", "rescue", "namespace/"+namespace.Name))
	}
	if slices.ContainsFunc(blockers, func(b blocker) bool { return !b.clearable }) {
		finding.decide("What a rescue cannot clear has a finding of its own, which says what to decide", "")
	}
	inSpec := model.SpecFinalizers(namespace)
	if len(inSpec) > 0 {
		finding.Effects = append(finding.Effects, Node{Text: "its spec has finalizer " + text.And(inSpec) + ", which is not Kubernetes' own"})
		finding.decide("If the controller of that is gone for good",
			text.Command("kubectl", "lifeguard", "rescue", "namespace/"+namespace.Name, "--"+holders.FinalizerFlag+"="+strings.Join(inSpec, ",")))
	}
	if len(blockers)+len(inSpec) > 0 {
		return
	}
	for _, message := range NamespaceConditions(namespace) {
		finding.Effects = append(finding.Effects, Node{Text: message})
	}
	finding.decide("No finalizer, webhook or API is seen to block it. Kubernetes retries each minute; if it stays, see why",
		text.Command("kubectl", "describe", "namespace/"+namespace.Name))
}

// NamespaceConditions are what Kubernetes last said of a Namespace that it could not finish.
func NamespaceConditions(namespace *corev1.Namespace) []string {
	var messages []string
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			messages = append(messages, text.Clip(condition.Message, 300))
		}
	}
	return messages
}

func (s *clusterState) blockingAPIs() []blocker {
	var blockers []blocker
	for _, api := range s.apiServices {
		if api.Fault != "" {
			blockers = append(blockers, blocker{Node{Text: "APIService " + api.Name + " is unavailable"}, s.health[api.Service].Dead()})
		}
	}
	return blockers
}

func (s *clusterState) blockingWebhooks(namespace *corev1.Namespace) []blocker {
	var blockers []blocker
	for _, configuration := range s.configurations {
		i := slices.IndexFunc(configuration.Webhooks, func(hook backend.Webhook) bool {
			service, named := hook.Service()
			return named && s.broken(service) && service.Name != names.Product && hook.Selects(nil, namespace) && s.refusesIn(hook, namespace.Name)
		})
		if i >= 0 {
			service, _ := configuration.Webhooks[i].Service()
			blockers = append(blockers, blocker{Node{Text: configuration.Ref() + " is dead, and refuses writes to what is left"}, s.health[service].Dead()})
		}
	}
	return blockers
}

// refusesIn reports whether a dead webhook matches what Kubernetes or a controller has yet to do in a namespace.
func (s *clusterState) refusesIn(hook backend.Webhook, namespace string) bool {
	return hook.BlocksFinishingNamespaces() || slices.ContainsFunc(s.kinds, func(k *kindStatus) bool {
		waits := slices.ContainsFunc(k.waiting, func(object *summary) bool { return object.Namespace == namespace })
		return k.namespaces.Has(namespace) && hook.Blocks(k.CRD, registrationv1.Delete) || waits && hook.Blocks(k.CRD, registrationv1.Update)
	})
}

// namespaceHeldBy is the one that cannot go before an object does, or "".
func (k *kindStatus) namespaceHeldBy(object *summary) string {
	if k.GroupKind() == model.NamespaceKind {
		return object.Name
	}
	return object.Namespace
}

// leftToNamespaces reports whether the findings of stuck Namespaces say all that there is to say of a block.
func (s *clusterState) leftToNamespaces(k *kindStatus, b *block) bool {
	stuck := sets.New[string]()
	for _, namespace := range s.terminating {
		if s.isOverdue(namespace.DeletionTimestamp.Time) {
			stuck.Insert(namespace.Name)
		}
	}
	elsewhere := slices.ContainsFunc(b.objects, func(object *summary) bool { return !stuck.Has(k.namespaceHeldBy(object)) })
	return b.holder.Standing == orphan.Departed && !k.Terminating && !elsewhere
}

// blockingKinds also adds the objects that block to the finding.
func (s *clusterState) blockingKinds(namespace string, finding *Finding) []blocker {
	var blockers []blocker
	for _, k := range s.kinds {
		if k.Namespaced && k.failure != nil {
			blockers = append(blockers, blocker{Node: Node{Text: "Kubernetes cannot list " + k.Name + " in every version"}})
		}
		for _, whole := range k.blocks {
			b := *whole
			b.objects = slices.DeleteFunc(slices.Clone(b.objects), func(object *summary) bool { return k.namespaceHeldBy(object) != namespace })
			if len(b.objects) == 0 {
				continue
			}
			node := Node{Text: k.holds(&b), Effects: []Node{{Text: holders.Describe(b.holder)}}}
			blockers = append(blockers, blocker{node, b.holder.Standing == orphan.Departed})
			k.addObjects(&b, finding)
		}
	}
	return blockers
}

// unlistable is the effect of objects that the namespace controller cannot list, wherever they are.
func (s *clusterState) unlistable(k *kindStatus) []Node {
	if !k.Namespaced {
		return nil
	}
	return s.namespaceNodes(nil)
}

// namespaceNodes names the Terminating namespaces among those given, or all for nil.
func (s *clusterState) namespaceNodes(among sets.Set[string]) []Node {
	var stuck []string
	for _, namespace := range s.terminating {
		if among == nil || among.Has(namespace.Name) {
			stuck = append(stuck, namespace.Name)
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	return []Node{{Text: "Namespace stuck in Terminating: " + text.Few(stuck)}}
}
