package memtest

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Attempt is how one run of helm uninstall goes.
type Attempt struct {
	NoHooks bool
	// Hook does the work of each pre-delete hook, once its object exists. An error is a hook that fails.
	Hook func() error
	// BeforeDeletes runs after Helm's last write of the record, while Helm stalls.
	BeforeDeletes func()
}

// uninstallOrder is Helm's, for the kinds that tests use. Other kinds come after these.
var uninstallOrder = []string{
	"Ingress", "Service", "StatefulSet", "Deployment", "Pod", "DaemonSet", "RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole",
	"CustomResourceDefinition", "PersistentVolumeClaim", "PersistentVolume", "ConfigMap", "Secret", "ServiceAccount", "Namespace",
}

func uninstallRank(object *objects.Object) int {
	if rank := slices.Index(uninstallOrder, object.GetKind()); rank >= 0 {
		return rank
	}
	return len(uninstallOrder)
}

// Uninstall runs helm uninstall.
func (r *Release) Uninstall() harness.Result {
	r.c.Helper()
	return r.Attempt(Attempt{})
}

// Attempt runs helm uninstall in a given way. Like Helm, it ignores a refused write of the record, stops at a
// refused hook, and goes on after a refused delete.
func (r *Release) Attempt(attempt Attempt) harness.Result {
	r.c.Helper()
	out := r.c.newTerminal("helm uninstall", r.Name)
	rev := r.current()
	rev.Info.Deleted = time.Now().Format(time.RFC3339Nano)
	if !attempt.NoHooks && !out.report(r.runPreDeleteHooks(out.client, rev, attempt.Hook)) {
		return out.result()
	}
	_ = r.store(out.client, rev, helm.Uninstalling)
	if attempt.BeforeDeletes != nil {
		attempt.BeforeDeletes()
	}
	doomed := slices.DeleteFunc(r.c.Parse(rev.Manifest), isKept)
	slices.SortStableFunc(doomed, func(a, b *objects.Object) int { return uninstallRank(a) - uninstallRank(b) })
	for _, object := range doomed {
		out.report(r.c.remove(out.client, object, r.Namespace))
	}
	if out.code == 0 {
		out.report(r.purge(out.client))
	}
	return out.result()
}

// runPreDeleteHooks notes each hook's run in the revision's Hooks.
func (r *Release) runPreDeleteHooks(client dynamic.Interface, rev revision, work func() error) error {
	for i := range rev.Hooks {
		running := &rev.Hooks[i]
		if !slices.Contains(running.Events, string(helm.PreDelete)) {
			continue
		}
		object := r.c.Parse(running.Manifest)[0]
		if object.GetName() != "" {
			if err := r.c.remove(client, object, r.Namespace); err != nil {
				return err
			}
		}
		running.LastRun.Phase = "Running"
		running.LastRun.StartedAt = time.Now().Format(time.RFC3339Nano)
		_ = r.store(client, rev, helm.Uninstalling)
		err := r.c.put(client, object, r.Namespace)
		if err == nil && work != nil {
			err = work()
		}
		if err != nil {
			return err
		}
		running.LastRun.Phase = "Succeeded"
	}
	return nil
}

// purge deletes every record. Helm states no propagation policy for these deletes.
func (r *Release) purge(client dynamic.Interface) error {
	for _, rev := range *r.history {
		record := r.recordOf(rev)
		records, err := r.c.locate(client, record, r.RecordNamespace)
		if err == nil {
			err = records.Delete(r.c.Context(), record.GetName(), metav1.DeleteOptions{})
		}
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	*r.history = nil
	return nil
}
