package cluster

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// workloadPage is small, because a pod's template is large.
const workloadPage = 100

// workloadSources are the Deployments, StatefulSets and DaemonSets of a namespace, or of all, in the order of
// model.WorkloadKinds.
func workloadSources(clients *kube.Clients, namespace string) []kube.Source[model.Workload] {
	apps := clients.AppsV1()
	return []kube.Source[model.Workload]{
		kube.NewSource(apps.Deployments(namespace), func(w *appsv1.Deployment) model.Workload {
			return newWorkload("Deployment", &w.ObjectMeta, &w.Spec.Template, ptr.Deref(w.Spec.Replicas, 1) > 0)
		}).Paged(workloadPage),
		kube.NewSource(apps.StatefulSets(namespace), func(w *appsv1.StatefulSet) model.Workload {
			return newWorkload("StatefulSet", &w.ObjectMeta, &w.Spec.Template, ptr.Deref(w.Spec.Replicas, 1) > 0)
		}).Paged(workloadPage),
		kube.NewSource(apps.DaemonSets(namespace), func(w *appsv1.DaemonSet) model.Workload {
			return newWorkload("DaemonSet", &w.ObjectMeta, &w.Spec.Template, true)
		}).Paged(workloadPage),
	}
}

func podSource(clients *kube.Clients, namespace string) kube.Source[model.Workload] {
	return kube.NewSource(clients.CoreV1().Pods(namespace), func(pod *corev1.Pod) model.Workload {
		workload := newWorkload("Pod", &pod.ObjectMeta, &corev1.PodTemplateSpec{Spec: pod.Spec}, true)
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		// A pod that is being deleted works on until its deletionTimestamp, the end of its grace period.
		workload.Running = !ended && (pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time))
		return workload
	}).Paged(workloadPage)
}

// Workloads lists the Deployments, StatefulSets and DaemonSets of a namespace, or of all for "".
func (r Reader) Workloads(ctx context.Context, namespace string) ([]model.Workload, error) {
	return kube.ListAll(ctx, workloadSources(r.Clients, namespace))
}

// namedWorkloads lists the workload of one kind and name, if there is one.
func (r Reader) namedWorkloads(ctx context.Context, ref model.ObjectRef) ([]model.Node, error) {
	source := workloadSources(r.Clients, ref.Namespace)[slices.Index(model.WorkloadKinds, ref.GroupKind)]
	var nodes []model.Node
	err := source.Named(ref.Name).Each(ctx, func(workload model.Workload) { nodes = append(nodes, workload.Node()) })
	return nodes, err
}

// Pods lists those of a namespace.
func (r Reader) Pods(ctx context.Context, namespace string) ([]model.Workload, error) {
	return podSource(r.Clients, namespace).List(ctx)
}
