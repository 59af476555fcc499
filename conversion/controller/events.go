package controller

import (
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// setState records a state, and reports whether it is new.
func (c *Controller) setState(tracked *crdState, state orphan.State) bool {
	c.mu.Lock()
	changed := tracked.state != state
	tracked.state = state
	c.mu.Unlock()
	if changed {
		// Triage keeps the metrics.
		c.triage.Enqueue("")
	}
	return changed
}

// enter records a state and, if it is new, makes an Event of it.
func (c *Controller) enter(tracked *crdState, crd *model.CRD, state orphan.State, reason string) {
	if !c.setState(tracked, state) {
		return
	}
	eventType := corev1.EventTypeWarning
	if state == orphan.Healthy || state == orphan.NoObjects {
		eventType = corev1.EventTypeNormal
	}
	c.report(crd, eventType, string(state), reason)
}

// enterPaused records DeletionPaused, and makes an Event of each new reason for it.
func (c *Controller) enterPaused(tracked *crdState, crd *model.CRD, reason string) {
	isNew := c.setState(tracked, orphan.DeletionPaused)
	if isNew || reason != tracked.pausedFor {
		c.report(crd, corev1.EventTypeWarning, string(orphan.DeletionPaused), reason)
	}
	tracked.pausedFor = reason
}

// report logs what happened to a CRD, and makes an Event of it.
func (c *Controller) report(crd *model.CRD, eventType, reason, message string) {
	slog.Info("CRD event", "crd", crd.Name, "reason", reason, "message", message)
	reference := &corev1.ObjectReference{APIVersion: kube.CRDResource.GroupVersion().String(), Kind: model.CRDKind.Kind, Name: crd.Name, UID: crd.UID}
	c.Events.Event(reference, eventType, reason, message)
}
