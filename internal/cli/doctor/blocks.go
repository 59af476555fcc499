package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// block is the objects of a kind that wait for one finalizer, and whose that is.
type block struct {
	// finalizer is empty for pods that wait for their node.
	finalizer string
	holder    orphan.Holder
	objects   []*summary
	// overdue means that some have waited too long, and abandoned that waiting will not help.
	overdue, abandoned bool
	// waitsFor is what Kubernetes is seen to wait for, before it removes a finalizer of its own.
	waitsFor []model.ObjectRef
}

func (b *block) isProblem() bool { return b.overdue || b.abandoned }

// lacksController reports whether no controller is seen that will remove the finalizer.
func (b *block) lacksController() bool {
	return b.holder.Standing != orphan.Running && b.holder.Standing != orphan.Kubernetes
}

func (b *block) names() []string {
	var all []string
	for _, object := range b.objects {
		all = append(all, text.Name(object.Namespace, object.Name))
	}
	return all
}

// sortOut groups the waiting objects into blocks, and finds the finalizers that would hold live ones.
func (k *kindStatus) sortOut(known *orphan.Holders, isOverdue func(time.Time) bool) {
	byKey := map[string]*block{}
	for _, object := range k.waiting {
		for _, finalizer := range k.awaited(object) {
			holder := orphan.Holder{Standing: orphan.Kubernetes}
			if finalizer != "" {
				holder = known.Of(finalizer, types.NamespacedName{Namespace: object.Namespace, Name: object.Name})
			}
			key := holders.Key(finalizer, holder)
			if byKey[key] == nil {
				byKey[key] = &block{finalizer: finalizer, holder: holder}
			}
			byKey[key].objects = append(byKey[key].objects, object)
			byKey[key].overdue = byKey[key].overdue || isOverdue(object.deletedAt)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		b := byKey[key]
		unoperated := k.operator.State == model.Absent && b.lacksController() && b.holder.Standing != orphan.Outside
		b.abandoned = b.holder.Standing == orphan.Departed || unoperated
		k.blocks = append(k.blocks, b)
	}
	for _, finalizer := range slices.Sorted(maps.Keys(k.finalized)) {
		sample := k.finalized[finalizer].sample
		name := types.NamespacedName{Namespace: sample.Namespace, Name: sample.Name}
		if k.operator.State == model.Absent || k.BuiltIn && known.Of(finalizer, name).Standing == orphan.Departed {
			k.departed = append(k.departed, finalizer)
		}
	}
}

// awaited returns the finalizers of an object that is being deleted. A CRD's own is seen to with its objects.
func (k *kindStatus) awaited(object *summary) []string {
	if k.GroupKind() == model.PodKind && len(object.Finalizers) == 0 {
		return []string{""}
	}
	return slices.DeleteFunc(slices.Clone(object.Finalizers), func(name string) bool { return name == apiextensionsv1.CustomResourceCleanupFinalizer })
}

// holds says what a block holds, in words that go on from a colon or start a sentence.
func (k *kindStatus) holds(b *block) string {
	objects := fmt.Sprintf("%s of %s being deleted: %s", text.Count(len(b.objects), "object"), k.Name, text.Few(b.names()))
	if b.finalizer == "" {
		return "no node has confirmed the end of " + objects
	}
	return "finalizer " + b.finalizer + " holds " + objects
}

func (k *kindStatus) rescueCommand(flags ...string) string {
	return text.Command(append([]string{"kubectl", "lifeguard", "rescue", k.Name}, flags...)...)
}

// diagnoseBlocks makes a finding of each block that no other covers.
func (s *clusterState) diagnoseBlocks(k *kindStatus) {
	for _, b := range k.blocks {
		var cause Cause
		switch {
		case b.lacksController() && b.isProblem() && k.shown, !b.lacksController() && !b.isProblem(), s.leftToNamespaces(k, b):
			continue
		case b.lacksController():
			cause = NoController
		case b.holder.Standing == orphan.Running:
			cause = ControllerStuck
		default:
			cause = KubernetesWaits
		}
		finding := s.report.add(cause, "")
		finding.Latent = !b.isProblem()
		finding.Node = s.blockNode(k, b, finding)
		finding.Text = strings.ToUpper(finding.Text[:1]) + finding.Text[1:]
	}
	if !k.shown && len(k.departed) > 0 && !slices.ContainsFunc(k.blocks, func(b *block) bool { return b.abandoned }) {
		finding := s.report.add(NoController, "No running workload is seen behind finalizers on "+k.Name)
		finding.Latent = true
		finding.Effects = []Node{k.wouldHang()}
		if k.BuiltIn {
			finding.decide("If their operator is gone for good, take them off the live objects", k.rescueCommand("--live"))
		}
	}
}

func (k *kindStatus) wouldHang() Node {
	count := 0
	for _, finalizer := range k.departed {
		count = max(count, k.finalized[finalizer].count)
	}
	return Node{Text: fmt.Sprintf("deleting would hang for %s with finalizer %s", text.Count(count, "object"), text.Few(k.departed))}
}

// abandonedNodes puts the blocks without a controller below the finding of a broken conversion.
func (s *clusterState) abandonedNodes(k *kindStatus, finding *Finding) []Node {
	k.shown = true
	var nodes []Node
	for _, b := range k.blocks {
		if b.lacksController() && b.isProblem() {
			nodes = append(nodes, s.blockNode(k, b, finding))
		}
	}
	if len(nodes) == 0 && len(k.departed) > 0 {
		return []Node{k.wouldHang()}
	}
	return nodes
}

// blockNode describes a block, and adds its objects and its fixes to a finding.
func (s *clusterState) blockNode(k *kindStatus, b *block, finding *Finding) Node {
	node := Node{Text: k.holds(b)}
	if b.holder.Standing == orphan.Kubernetes {
		node.Effects = []Node{{Text: k.explainOwn(b, finding)}}
	} else {
		node.Effects = []Node{{Text: holders.Describe(b.holder)}}
		s.adviseOnController(k, b, finding)
	}
	namespaces := sets.New[string]()
	for _, object := range b.objects {
		namespaces.Insert(object.Namespace)
	}
	k.addObjects(b, finding)
	node.Effects = append(node.Effects, s.namespaceNodes(namespaces)...)
	if k.Terminating {
		node.Effects = append(node.Effects, Node{Text: "CRD " + k.Name + " is stuck in Terminating"})
	}
	return node
}

func (k *kindStatus) addObjects(b *block, finding *Finding) {
	for _, object := range b.objects {
		finding.addObject(model.ObjectRef{GroupKind: k.GroupKind(), Namespace: object.Namespace, Name: object.Name})
	}
}

// adviseRescue adds the rescue of a kind as a fix. That stops where it cannot search for children, unless the user
// accepts it.
func (s *clusterState) adviseRescue(k *kindStatus, purpose string, finding *Finding) {
	if len(s.gaps) == 0 && !slices.ContainsFunc(s.kinds, func(other *kindStatus) bool { return other != k && other.hidesObjects() }) {
		finding.fix(purpose, k.rescueCommand())
		return
	}
	finding.decide(purpose+", once every other kind can be listed again", k.rescueCommand())
	finding.decide("Or accept that what they own of those kinds goes unsaved", k.rescueCommand("--"+holders.IgnoreUnobservedFlag))
}

func (s *clusterState) adviseOnController(k *kindStatus, b *block, finding *Finding) {
	if b.holder.Standing == orphan.Departed {
		s.adviseRescue(k, "Save and release what is being deleted", finding)
		return
	}
	if idle := b.holder.Idle; b.holder.Standing == orphan.Stopped {
		finding.decide("Start it again, and it cleans up", text.In(idle.Namespace, "kubectl", "scale", idle.Argument(), "--replicas=1"))
		finding.decide("Or skip its clean-up: save and release what is being deleted", k.rescueCommand())
		return
	}
	for _, workload := range b.holder.Workloads {
		if workload.GroupKind != model.ServiceKind && (b.holder.Standing == orphan.Running || k.operator.State == model.Present || model.IsStorageDrivers(b.finalizer)) {
			finding.decide("See why it does not finish", text.In(workload.Namespace, "kubectl", "logs", workload.Argument()))
		}
	}
	if condition, flags := holders.Overrule(b.finalizer, b.holder); len(flags) > 0 {
		finding.decide(condition, k.rescueCommand(flags...))
	} else {
		finding.decide("A deletion cannot be taken back. To skip the clean-up, stop that workload, and then run", k.rescueCommand())
	}
}
