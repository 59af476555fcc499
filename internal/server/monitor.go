package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// monitor is a replica's standing, for the goroutines that share it.
type monitor struct {
	mu       sync.Mutex
	standing standing
	// listener is the leader's. It hears when a dry run first gets through.
	listener func(string)
}

func (m *monitor) get() *standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	return new(m.standing)
}

func (m *monitor) edit(change func(*standing)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasReached := m.standing.observation.Reached()
	change(&m.standing)
	if m.listener != nil && m.standing.observation.Reached() && !wasReached {
		m.listener("")
	}
}

func (m *monitor) onReached(listener func(string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listener = listener
}

// observe sends dry runs until ctx ends. It starts once this replica can answer, which never depends on a
// conversion.
func (s *server) observe(ctx context.Context) {
	if wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return s.tracer.Latest() != nil && len(s.certs.Bundle()) > 0 && s.holds.Synced(), nil
	}) != nil {
		return
	}
	// The first lists decoded every CRD whole, and an idle process gives that memory back only slowly.
	debug.FreeOSMemory()

	loop := kube.NewLoop("in-force")
	s.Inventory.Guard.OnChange(func(string) {
		// The leader's everyday writes need no new dry run.
		if live, found := s.Inventory.Guard.Get(names.Product); !found || !inforce.HasRules(live) || s.monitor.get().observation.Cause == inforce.NoRules {
			loop.Enqueue("")
		}
	})
	loop.Enqueue("")
	var reported inforce.Cause
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		now := s.observeOnce(ctx)
		// A cause that passes in seconds is part of a start or an upgrade.
		if cause := now.observation.Cause; cause != reported && (cause == "" || time.Since(now.changed) >= patience) {
			reported = cause
			s.reportObservation(now.observation)
		}
		return now.pause(time.Now()), nil
	})
}

func (s *server) observeOnce(ctx context.Context) *standing {
	observation := inforce.Observe(ctx, s.Clients, s.Options.Namespace)
	inForce := 0.0
	if observation.State == model.Present {
		inForce = 1
	}
	s.metrics.InForce.Set(inForce)
	awaitsRules := s.guard.AwaitsRules()
	converts := slices.ContainsFunc(s.Inventory.CRDs.All(), func(crd *model.CRD) bool { return crd.Adoption != nil })
	s.monitor.edit(func(now *standing) { now.note(observation, awaitsRules, converts, time.Now()) })
	return s.monitor.get()
}

func (s *server) reportObservation(observation inforce.Observation) {
	if observation.State == model.Present {
		s.report(corev1.EventTypeNormal, "InForce", observation.Sentence())
	} else {
		s.report(corev1.EventTypeWarning, "NotInForce", observation.Sentence())
	}
}

// report logs something about lifeguard itself, and makes an Event of it on its Deployment.
func (s *server) report(eventType, reason, message string) {
	level := slog.LevelInfo
	if eventType == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, "lifeguard event", "reason", reason, "message", message)
	deployment := model.Workload{Kind: "Deployment", Namespace: s.Options.Namespace, Name: names.Product}.Ref()
	reference := &corev1.ObjectReference{APIVersion: "apps/v1", Kind: deployment.Kind, Namespace: deployment.Namespace, Name: deployment.Name}
	if lineage := s.tracer.Latest(); lineage != nil {
		live, _ := lineage.Find(deployment)
		reference.UID = live.UID
	}
	s.events.Event(reference, eventType, reason, message)
}

// serveReadiness answers /readyz.
func (s *server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	now := s.monitor.get()
	state := now.readiness(time.Now())
	if state == waiting {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	why := "It is reading the cluster, or has no certificate yet."
	if !now.changed.IsZero() {
		why = now.observation.Sentence()
	}
	_, _ = fmt.Fprintf(w, "%s: %s\n", state, why)
}
