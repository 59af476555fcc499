package server

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// campaign leads whenever it can, until ctx ends. A replica that loses the Lease goes on serving.
func (s *server) campaign(ctx context.Context) {
	// A leader with half a picture would register too few releases.
	if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return s.Inventory.Synced(), nil }) != nil {
		return
	}
	// A term starts only after the last one has ended.
	term := make(chan struct{}, 1)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: s.Options.Namespace, Name: names.Product},
				Client:     s.Clients.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: s.Identity},
			},
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
			// Safe although a write may be in flight: every write has a precondition.
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					term <- struct{}{}
					defer func() { <-term }()
					slog.Info("leading")
					s.lead(ctx)
				},
				OnStoppedLeading: func() {},
			},
		})
	}, time.Second)
	term <- struct{}{}
}

// retireWithNamespace hands everything back when lifeguard's Namespace is deleted, which runs no
// Helm hook. The registrations would go with the Namespace anyway, but the adopted CRDs would not.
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
