package doctor

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// readWaitsFor reads what Kubernetes waits for, in the blocks of its own finalizers that are overdue.
func (s *clusterState) readWaitsFor(ctx context.Context, reader cluster.Reader, crds []*model.CRD) {
	var reads []read
	roots := cluster.Roots{}
	var collected []*block
	for _, k := range s.kinds {
		for _, b := range k.blocks {
			switch {
			case !b.overdue:
			case model.IsCollectorFinalizer(b.finalizer):
				collected = append(collected, b)
				for _, object := range b.objects {
					roots[object.UID] = object.Namespace
				}
			case b.finalizer == model.ClaimProtection:
				reads = append(reads, read{"the pods that use volume claims", func() error { return b.readPods(ctx, reader.Clients) }})
			case b.finalizer == model.VolumeProtection || b.finalizer == model.VolumeDeletion:
				reads = append(reads, read{"the claims of volumes", func() error { return b.readClaims(ctx, reader.Clients) }})
			case b.finalizer == "":
				reads = append(reads, read{"the nodes of pods", func() error { return b.readNodes(ctx, reader.Clients) }})
			}
		}
	}
	s.readAll(ctx, reads)
	if len(roots) == 0 {
		return
	}
	// The scan of every kind has reported the same gaps.
	family, _ := reader.Children(ctx, crds, roots, nil)
	for _, b := range collected {
		b.addChildren(family.Children)
	}
}

// sampled is how many objects of a block are looked into. A report names only a few.
const sampled = 10

func (b *block) sample() []*summary { return b.objects[:min(len(b.objects), sampled)] }

func (b *block) add(ref model.ObjectRef) {
	if !slices.Contains(b.waitsFor, ref) {
		b.waitsFor = append(b.waitsFor, ref)
	}
}

func (b *block) addChildren(children []cluster.Child) {
	for _, child := range children {
		if slices.ContainsFunc(b.sample(), func(object *summary) bool { return slices.Contains(child.Owners, object.UID) }) {
			b.waitsFor = append(b.waitsFor, model.ObjectRef{GroupKind: child.Kind.GroupKind, Namespace: child.Namespace, Name: child.Name})
		}
	}
}

func (b *block) readPods(ctx context.Context, clients *kube.Clients) error {
	claims := map[string][]string{}
	for _, claim := range b.sample() {
		claims[claim.Namespace] = append(claims[claim.Namespace], claim.Name)
	}
	for _, namespace := range slices.Sorted(maps.Keys(claims)) {
		err := kube.NewSource(clients.CoreV1().Pods(namespace), kube.Whole[*corev1.Pod]).Each(ctx, func(pod *corev1.Pod) {
			if slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return slices.Contains(claims[namespace], claimOf(pod, volume)) }) {
				b.add(model.ObjectRef{GroupKind: model.PodKind, Namespace: namespace, Name: pod.Name})
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// claimOf names the claim behind a pod's volume, or gives "". A pod that no node has taken protects none.
func claimOf(pod *corev1.Pod, volume corev1.Volume) string {
	switch {
	case pod.Spec.NodeName == "":
		return ""
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	}
	return ""
}

func (b *block) readClaims(ctx context.Context, clients *kube.Clients) error {
	for _, object := range b.sample() {
		volume, err := clients.CoreV1().PersistentVolumes().Get(ctx, object.Name, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
		if claim := volume.Spec.ClaimRef; err == nil && claim != nil && volume.Status.Phase == corev1.VolumeBound {
			b.add(model.ObjectRef{GroupKind: model.ClaimKind, Namespace: claim.Namespace, Name: claim.Name})
		}
	}
	return nil
}

func (b *block) readNodes(ctx context.Context, clients *kube.Clients) error {
	for _, object := range b.sample() {
		pod, err := clients.CoreV1().Pods(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
		if err == nil && pod.Spec.NodeName != "" {
			b.add(model.ObjectRef{GroupKind: schema.GroupKind{Kind: "Node"}, Name: pod.Spec.NodeName})
		}
	}
	return nil
}

// explainOwn says what Kubernetes waits for, and adds the way on to a finding. That is never to remove the finalizer.
func (k *kindStatus) explainOwn(b *block, finding *Finding) string {
	first := model.ObjectRef{GroupKind: k.GroupKind(), Namespace: b.objects[0].Namespace, Name: b.objects[0].Name}
	look := func(purpose string, ref model.ObjectRef) {
		finding.decide(purpose, text.In(ref.Namespace, "kubectl", "describe", ref.Argument()))
	}
	if len(b.waitsFor) == 0 {
		return k.explainIdle(b, finding, first)
	}
	var titles []string
	for _, ref := range b.waitsFor {
		titles = append(titles, ref.Title())
	}
	switch b.finalizer {
	case "":
		look("Bring the node back, or delete the Node if its machine is gone. See its state", b.waitsFor[0])
		return "Kubernetes waits for the kubelet of " + text.Few(titles)
	case model.ClaimProtection:
		look("The claim goes with the last such pod, and its volume's data may too. Decide whether that pod may go", b.waitsFor[0])
		return "Kubernetes keeps the claim while it is used by " + text.Few(titles)
	case model.VolumeProtection, model.VolumeDeletion:
		look("The volume goes with its claim, and its data may too. Decide whether that claim may go", b.waitsFor[0])
		return "Kubernetes keeps the volume while it is bound to " + text.Few(titles)
	}
	look("Clear whatever holds those first. If no other finding names them, see", b.waitsFor[0])
	return "Kubernetes' garbage collector first sees to what is owned: " + text.Few(titles)
}

// explainIdle is explainOwn where Kubernetes is not seen to wait for any object.
func (k *kindStatus) explainIdle(b *block, finding *Finding, first model.ObjectRef) string {
	describe := text.In(first.Namespace, "kubectl", "describe", first.Argument())
	switch {
	case model.IsCollectorFinalizer(b.finalizer) && k.Converts() && k.operator.State == model.Absent:
		finding.fix("Save the objects, and finish their deletion", k.rescueCommand())
		return "nothing that they own is left, but the garbage collector cannot write them without their operator's conversion"
	case b.finalizer == model.LoadBalancerCleanup:
		finding.decide("Repair the cloud's controller, or the load balancer leaks. Its Events say why it fails", describe)
		return "Kubernetes waits for the cloud's controller to delete the load balancer"
	}
	finding.decide("Check that kube-controller-manager runs, and that no webhook or policy refuses its write. See the Events", describe)
	return "this is Kubernetes' own, and one of its controllers has yet to see to it"
}
