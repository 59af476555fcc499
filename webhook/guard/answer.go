package guard

import (
	"context"
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// trigger is what started a removal. The names are metric labels.
type trigger string

const (
	byUninstall       trigger = "uninstall"
	byCRDDelete       trigger = "delete-crd"
	byNamespaceDelete trigger = "delete-namespace"
)

// answer reports a verdict, and words it for the request's user.
func (g *Guard) answer(ctx context.Context, r *webhook.Request, by trigger, v *verdict.Verdict) webhook.Answer {
	g.report(r, by, v)
	if !v.Refused() {
		return webhook.Answer{Warnings: v.Unmanaged()}
	}
	explanation := v.Explain(g.readerOf(ctx, r, v))
	if g.Config.Mode == config.Warn {
		return webhook.Answer{Warnings: headed(names.Product+" is in warn mode, or it would refuse to "+v.Action+".", explanation)}
	}
	explanation = headed(names.Product+" refused to "+v.Action+".", explanation)
	if by == byUninstall {
		// Helm hides the refusal itself, but prints warnings.
		refusal := webhook.Refuse("refused to " + v.Action + ": " + v.Summary())
		refusal.Warnings = explanation
		return refusal
	}
	return webhook.Answer{Refusal: strings.Join(text.Lines(explanation), "\n")}
}

func headed(heading string, lines []text.Advice) []text.Advice {
	return append([]text.Advice{{Text: heading}}, lines...)
}

// report counts and logs a verdict, and makes an Event if it refuses or was overridden.
func (g *Guard) report(r *webhook.Request, by trigger, v *verdict.Verdict) {
	if webhook.IsDryRun(r) {
		return
	}
	outcome := g.outcomeOf(v)
	g.Metrics.Verdicts.WithLabelValues(string(by), outcome.label).Inc()
	slog.Info("verdict", "action", v.Action, "outcome", outcome.label, "user", r.UserInfo.Username)
	// Anyone can store a corrupt record, and must not get lifeguard to create Events by it.
	if outcome.eventReason == "" || v.Failure == verdict.UnreadableSource {
		return
	}
	object, err := webhook.MetadataOf(r.OldObject.Raw)
	if err != nil {
		return
	}
	reference := &corev1.ObjectReference{
		APIVersion: metav1.GroupVersion{Group: r.Kind.Group, Version: r.Kind.Version}.String(),
		Kind:       r.Kind.Kind,
		Namespace:  object.Namespace,
		Name:       object.Name,
		UID:        object.UID,
	}
	g.Events.Eventf(reference, corev1.EventTypeWarning, outcome.eventReason, "User %q: %s", r.UserInfo.Username, outcome.message)
}

// outcome is a verdict as metrics and Events give it.
type outcome struct{ label, eventReason, message string }

func (g *Guard) outcomeOf(v *verdict.Verdict) outcome {
	switch {
	case v.Refused() && g.Config.Mode == config.Warn:
		return outcome{"warned", "WouldRefuse", "would refuse to " + v.Action + ": " + v.Summary()}
	case v.Refused():
		return outcome{"refused", "Refused", "refused to " + v.Action + ": " + v.Summary()}
	case v.Overridden:
		return outcome{"overridden", "Overridden", names.AllowDelete + " allowed the request to " + v.Action}
	}
	return outcome{label: "allowed"}
}
