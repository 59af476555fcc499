package guard

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// report counts and logs a verdict, and makes Events if it found harm or was overridden.
func (g *Guard) report(ctx context.Context, c *call, v *verdict.Verdict) {
	if c.DryRun {
		return
	}
	outcome := g.outcomeOf(v)
	g.Metrics.Verdicts.WithLabelValues(string(c.by), outcome.label).Inc()
	slog.Info("verdict", "action", v.Action, "outcome", outcome.label, "user", c.User, "message", outcome.message)
	// Anyone can store a corrupt record, and must not get lifeguard to create Events by it.
	if outcome.eventReason == "" || v.Failure == verdict.UnreadableSource {
		return
	}
	if !v.Refused() || g.Config.Mode == config.Warn {
		outcome.message = strings.Join(append([]string{outcome.message + "."}, text.Lines(v.Snapshot.Lines())...), " ")
	}
	message := g.event(c, outcome.eventReason, outcome.message)
	// The answer does not wait for these reads.
	go g.tellManagers(context.WithoutCancel(ctx), v.Subject, outcome.eventReason, message)
}

// event makes an Event on the object of a call, and returns its message.
func (g *Guard) event(c *call, reason, what string) (message string) {
	message = fmt.Sprintf("User %q: %s", c.User, what)
	if !c.DryRun {
		apiVersion := metav1.GroupVersion{Group: c.review.Kind.Group, Version: c.review.Kind.Version}.String()
		g.Events.Event(referenceTo(apiVersion, c.Object), corev1.EventTypeWarning, reason, message)
	}
	return message
}

// tellManagers repeats an Event on what manages its object. Argo CD and Flux hide most refusals.
func (g *Guard) tellManagers(ctx context.Context, subject model.Node, reason, message string) {
	ctx, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	for _, manager := range g.newJudge(ctx).Managers(ctx, subject) {
		g.Events.Event(referenceTo(manager.APIVersion, manager.Node), corev1.EventTypeWarning, reason, message)
	}
}

func referenceTo(apiVersion string, node model.Node) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: apiVersion, Kind: node.Kind, Namespace: node.Namespace, Name: node.Name, UID: node.UID}
}

// outcome is a verdict as metrics and Events give it.
type outcome struct{ label, eventReason, message string }

// The labels of the outcomes.
const (
	allowed    = "allowed"
	refused    = "refused"
	overridden = "overridden"
	warned     = "warned"
)

var outcomeLabels = []string{allowed, refused, overridden, warned}

func (g *Guard) outcomeOf(v *verdict.Verdict) outcome {
	switch {
	case v.Refused() && g.Config.Mode == config.Warn:
		return outcome{warned, "WouldRefuse", "would refuse to " + v.Action + ": " + v.Summary()}
	case v.Refused():
		return outcome{refused, "Refused", "refused to " + v.Action + ": " + v.Summary()}
	case v.Warns():
		return outcome{allowed, "OperatorDeleted", "allowed the request to " + v.Action + ", although " + v.Summary()}
	case v.Overridden:
		return outcome{overridden, "Overridden", names.AllowDelete + " allowed the request to " + v.Action}
	case len(v.Snapshot.Lines()) > 0:
		return outcome{allowed, "Saved", "allowed the request to " + v.Action}
	}
	return outcome{label: allowed}
}
