package server

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// countEvery is the wait between the leader's counts of the chart's objects.
const countEvery = 20 * time.Second

// countMissing reports the objects of the chart that are gone, until ctx ends.
func (s *server) countMissing(ctx context.Context) {
	var reported []model.ObjectRef
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, countEvery)
		defer cancel()
		missing, err := inforce.Missing(ctx, s.Clients, s.Options.Namespace)
		if err != nil && len(missing) == 0 {
			// Lost rights show in the dry run.
			return
		}
		s.metrics.MissingObjects.Set(float64(len(missing)))
		for _, ref := range missing {
			if !slices.Contains(reported, ref) {
				s.report(corev1.EventTypeWarning, "ObjectMissing", ref.Title()+" is gone. Upgrade or sync lifeguard's chart to bring it back.")
			}
		}
		reported = missing
	}, countEvery)
}

// reportSnapshots returns what takes note of the snapshots after each change.
func (s *server) reportSnapshots() func([]backup.Entry) {
	sizes := map[string]int64{}
	return func(entries []backup.Entry) {
		before := sizes
		sizes = map[string]int64{}
		var total int64
		for _, entry := range entries {
			sizes[entry.Name] = entry.Bytes()
			total += entry.Bytes()
		}
		s.metrics.Snapshots.Set(float64(len(entries)))
		s.metrics.SnapshotBytes.Set(float64(total))
		for name, size := range before {
			if sizes[name] < size {
				s.report(corev1.EventTypeNormal, "SnapshotDeleted", "Snapshot "+name+" has been deleted, in whole or in part.")
			}
		}
	}
}

// countStuck returns how many CRDs are stuck in Terminating.
func (s *server) countStuck() float64 {
	now := time.Now()
	stuck := slices.DeleteFunc(s.Inventory.CRDs.All(), func(crd *model.CRD) bool { return !crd.Terminating || !model.IsOverdue(crd.DeletedAt, now) })
	return float64(len(stuck))
}

// retireWithNamespace hands everything back when lifeguard's Namespace is deleted, which runs no hook.
func (s *server) retireWithNamespace(ctx context.Context) {
	loop := kube.NewLoop("retirement")
	terminating := kube.NewSource(s.Clients.CoreV1().Namespaces(), func(n *corev1.Namespace) bool {
		return n.DeletionTimestamp != nil
	}).Named(s.Options.Namespace).Follow(ctx)
	terminating.OnChange(loop.Enqueue)
	loop.Enqueue("")
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		if going, _ := terminating.Get(s.Options.Namespace); !going {
			return 0, nil
		}
		// The pod's own signal follows at once, and must not cut this short.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		return 0, adoption.Retire(ctx, s.Clients)
	})
}
