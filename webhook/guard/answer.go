package guard

import (
	"context"
	"slices"
	"strings"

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
	byUpgrade         trigger = "upgrade"
	byCRDDelete       trigger = "delete-crd"
	byNamespaceDelete trigger = "delete-namespace"
	byOwnerDelete     trigger = "delete-owner"
	byPartDelete      trigger = "delete-part"
)

var triggers = []trigger{byUninstall, byUpgrade, byCRDDelete, byNamespaceDelete, byOwnerDelete, byPartDelete}

// answer reports a verdict, and words it for the request's user.
func (g *Guard) answer(ctx context.Context, r *webhook.Request, by trigger, v *verdict.Verdict) webhook.Answer {
	g.report(ctx, r, by, v)
	switch {
	case v.Warns():
		return webhook.Answer{Warnings: headed(names.Product+" allows the request to "+v.Action+", but:", v.Warning(g.readerOf(ctx, r, v)))}
	case !v.Refused():
		return webhook.Answer{Warnings: v.Notes(g.readerOf(ctx, r, v))}
	}
	explanation := v.Explain(g.readerOf(ctx, r, v))
	if g.Config.Mode == config.Warn {
		return webhook.Answer{Warnings: headed(names.Product+" is in warn mode, or it would refuse to "+v.Action+".", slices.Concat(v.Snapshot.Lines(), explanation))}
	}
	explanation = headed(names.Refusal+v.Action+".", explanation)
	refusal := webhook.Answer{Refusal: strings.Join(text.Lines(explanation), "\n")}
	switch {
	case by == byUninstall:
		// Helm hides the refusal itself, but prints warnings.
		refusal = webhook.Refuse("refused to " + v.Action + ": " + v.Summary())
		refusal.Warnings = explanation
	case by != byUpgrade && v.Subject.Marks.Release().Exists():
		// Helm 3 swallows a refused delete during an upgrade, but prints a warning.
		refusal.Warnings = []text.Advice{{Text: names.Product + " kept " + v.Subject.Title() + ": " + v.Summary() + "."}}
	}
	return refusal
}

func headed(heading string, lines []text.Advice) []text.Advice {
	return append([]text.Advice{{Text: heading}}, lines...)
}
