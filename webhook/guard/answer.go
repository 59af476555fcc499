package guard

import (
	"context"
	"slices"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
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

// answer reports a verdict, and words it for the request's user. A later step of an allowed removal is told only what
// is new.
func (g *Guard) answer(ctx context.Context, c *call, answer removal.Answer, v *verdict.Verdict) webhook.Answer {
	pass, relies := c.standing.Earlier(c.Request)
	switch {
	case c.standing.Continues:
		return g.answerLaterWrite(ctx, c, v, pass)
	case answer == removal.Keep:
		return g.answerKept(ctx, c, v)
	case answer == removal.Allow && relies && c.standing.Terms(c.Request).Begun:
		return g.answerLaterDeletion(c, v, pass)
	case answer == removal.Allow && c.routine:
		return webhook.Answer{}
	}
	g.report(ctx, c, v)
	reader := g.readerOf(ctx, c.review, v)
	switch {
	case v.Warns():
		return webhook.Answer{Warnings: headed(names.Product+" allows the request to "+v.Action+", but:", v.Warning(reader))}
	case !v.Refused():
		return webhook.Answer{Warnings: v.Notes(reader)}
	case answer == removal.Allow:
		heading := names.Product + " is in warn mode, or it would refuse to " + v.Action + "."
		return webhook.Answer{Warnings: headed(heading, slices.Concat(v.Snapshot.Lines(), v.Explain(reader)))}
	}
	return refusalOf(c, v, headed(names.Refusal+v.Action+".", v.Explain(reader)))
}

func refusalOf(c *call, v *verdict.Verdict, explanation []text.Advice) webhook.Answer {
	refusal := webhook.Answer{Refusal: strings.Join(text.Lines(explanation), "\n")}
	switch {
	case c.Operation == removal.Uninstall:
		// Helm hides the refusal itself, but prints warnings.
		refusal = webhook.Refuse("refused to " + v.Action + ": " + v.Summary())
		refusal.Warnings = explanation
	case c.Operation == removal.Delete && v.Subject.Marks.Release().Exists():
		// Helm 3 swallows a refused delete during an upgrade, but prints a warning.
		refusal.Warnings = []text.Advice{{Text: names.Product + " kept " + v.Subject.Title() + ": " + v.Summary() + "."}}
	}
	return refusal
}

// answerLaterWrite lets an allowed uninstall go on, and names the dependents that are there by now.
func (g *Guard) answerLaterWrite(ctx context.Context, c *call, v *verdict.Verdict, pass removal.Pass) webhook.Answer {
	var lines []text.Advice
	if v.Has(model.Present) {
		heading := names.Product + " allowed the uninstall of " + c.Release.Title() + " before its hooks ran. These are left after them:"
		if c.standing.Joins {
			heading = names.Product + " allowed an uninstall of " + c.Release.Title() + " that is still deleting. Since then:"
		}
		lines = headed(heading, v.Remaining(g.readerOf(ctx, c.review, v)))
	}
	if !pass.Knows(v.Snapshot) {
		lines = append(lines, v.Snapshot.Lines()...)
	}
	return webhook.Answer{Warnings: append(lines, v.LeftoverNotes()...)}
}

// answerLaterDeletion names a snapshot that has grown since the removal was allowed.
func (g *Guard) answerLaterDeletion(c *call, v *verdict.Verdict, pass removal.Pass) webhook.Answer {
	if pass.Knows(v.Snapshot) {
		return webhook.Answer{}
	}
	g.event(c, "Saved", "allowed the request to "+v.Action+". "+strings.Join(text.Lines(v.Snapshot.Lines()), " "))
	return webhook.Answer{Warnings: headed(names.Product+" found objects of "+c.Object.Title()+" that it had not saved yet.", v.Snapshot.Lines())}
}

// answerKept answers Helm's deletion with 404, which it takes for done. So an allowed uninstall is never refused halfway.
func (g *Guard) answerKept(ctx context.Context, c *call, v *verdict.Verdict) webhook.Answer {
	lines := []text.Advice{{Text: names.Product + " kept " + c.Object.Title() + " and its objects."}}
	if !v.CountsAll {
		heading := names.Product + " kept " + c.Object.Title() + ", since not all that would go with it can be saved:"
		lines = headed(heading, v.Remaining(g.readerOf(ctx, c.review, v)))
	}
	g.event(c, "Kept", "kept "+c.Object.Title()+" in an uninstall")
	return webhook.Answer{Refusal: lines[0].String(), NotFound: true, Warnings: lines}
}

func headed(heading string, lines []text.Advice) []text.Advice {
	return append([]text.Advice{{Text: heading}}, lines...)
}
