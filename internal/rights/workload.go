package rights

import (
	"cmp"
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
)

const (
	accountPrefix      = "system:serviceaccount:"
	accountGroup       = "system:serviceaccounts"
	authenticatedGroup = "system:authenticated"
)

// Account is a ServiceAccount.
type Account struct{ Namespace, Name string }

func (a Account) user() string { return accountPrefix + a.Namespace + ":" + a.Name }

// namespace says where workloads that act as the subject can be; "" means anywhere.
func (s subject) namespace() (string, bool) {
	if s.group {
		if s.name == accountGroup || s.name == authenticatedGroup {
			return "", true
		}
		return strings.CutPrefix(s.name, accountGroup+":")
	}
	rest, isAccount := strings.CutPrefix(s.name, accountPrefix)
	namespace, _, _ := strings.Cut(rest, ":")
	return namespace, isAccount
}

// Workload is something that runs pods for good, or a pod.
type Workload struct {
	Kind    string
	Name    string
	Account Account
	Release release.ID
	// Running means that it wants a pod. One that crashes or cannot be scheduled is an outage, not gone.
	Running bool
}

func (w Workload) String() string { return w.Kind + " " + w.Account.Namespace + "/" + w.Name }

// Object is the workload as a manifest names it.
func (w Workload) Object() release.Object {
	return release.Object{GroupKind: schema.GroupKind{Group: appsv1.GroupName, Kind: w.Kind}, Namespace: w.Account.Namespace, Name: w.Name}
}

func newWorkload(kind string, meta *metav1.ObjectMeta, pod *corev1.PodSpec, wanted bool) Workload {
	return Workload{
		Kind:    kind,
		Name:    meta.Name,
		Account: Account{Namespace: meta.Namespace, Name: cmp.Or(pod.ServiceAccountName, "default")},
		Release: release.Of(meta),
		Running: wanted && meta.DeletionTimestamp == nil,
	}
}

// WorkloadSources are the Deployments, StatefulSets and DaemonSets of a namespace, or of all.
func WorkloadSources(clients *kube.Clients, namespace string) []kube.Source[Workload] {
	const page = 100
	apps := clients.AppsV1()
	return []kube.Source[Workload]{
		kube.NewSource(apps.Deployments(namespace), func(w *appsv1.Deployment) Workload {
			return newWorkload("Deployment", &w.ObjectMeta, &w.Spec.Template.Spec, ptr.Deref(w.Spec.Replicas, 1) > 0)
		}).Paged(page),
		kube.NewSource(apps.StatefulSets(namespace), func(w *appsv1.StatefulSet) Workload {
			return newWorkload("StatefulSet", &w.ObjectMeta, &w.Spec.Template.Spec, ptr.Deref(w.Spec.Replicas, 1) > 0)
		}).Paged(page),
		kube.NewSource(apps.DaemonSets(namespace), func(w *appsv1.DaemonSet) Workload {
			return newWorkload("DaemonSet", &w.ObjectMeta, &w.Spec.Template.Spec, true)
		}).Paged(page),
	}
}

func podSource(clients *kube.Clients, namespace string) kube.Source[Workload] {
	return kube.NewSource(clients.CoreV1().Pods(namespace), func(pod *corev1.Pod) Workload {
		workload := newWorkload("Pod", &pod.ObjectMeta, &pod.Spec, true)
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		// A pod that is being deleted works on until its deletionTimestamp, the end of its grace period.
		workload.Running = !ended && (pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time))
		return workload
	}).Paged(100)
}

// ReadWorkload reads one workload of a manifest live. It returns nil for a kind that is no workload
// and for a workload that is gone.
func ReadWorkload(ctx context.Context, clients *kube.Clients, object release.Object) (*Workload, error) {
	for i, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		if object.GroupKind == (schema.GroupKind{Group: appsv1.GroupName, Kind: kind}) {
			found, err := WorkloadSources(clients, object.Namespace)[i].Named(object.Name).List(ctx)
			if len(found) == 0 {
				return nil, err
			}
			return &found[0], err
		}
	}
	return nil, nil
}
