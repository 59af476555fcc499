package guard

import (
	"context"
	"log/slog"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
)

// holdParts keeps the rest of an operator from a user whose deletion is refused, since kubectl and Flux
// go on with the next object. It returns a warning if it could not.
func (g *Guard) holdParts(ctx context.Context, d deletion, v *verdict.Verdict, verdictBy time.Time) []text.Advice {
	lineage := g.Tracer.Lineage()
	// The garbage collector deletes no part but by its owner, and an owner's DELETE stops everything.
	goesOn := !registration.IsKubernetes(d.User) && (d.by != byPartDelete || d.IsWorkload()) && (d.by != byOwnerDelete || !d.ByServiceAccount())
	if !goesOn || lineage == nil || webhook.IsDryRun(d.request) {
		return nil
	}
	caused, covering := d.entries.PartsHolds(d.User, d.ObjectRef)
	if len(caused) == 0 && len(covering) > 0 && d.GroupKind == model.CRDKind {
		// A bundle can have hundreds of CRDs, and each new hold takes a second.
		return g.putInForce(ctx, covering[0], verdictBy)
	}
	reading, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	parts := pipeline.Parts(reading, g.Inventory.Reader(), lineage.Cluster, v)
	if len(parts) == 0 {
		return nil
	}
	return g.putInForce(ctx, holds.ExpectParts(d.User, d.ObjectRef, parts, d.isJudged), verdictBy)
}

// isJudged reports whether a webhook judges this user's deletion of a part. Under the admission policy a
// controller's retry would not get that far, and so could neither renew the hold nor end it.
func (d deletion) isJudged(part model.Node) bool {
	switch {
	case part.GroupKind == model.CRDKind || part.GroupKind == model.NamespaceKind:
		return true
	case !d.ByServiceAccount():
		return false
	case d.by == byPartDelete && d.Marks.Of(model.ApplicationOwner).Owner.Exists():
		return true
	}
	return part.IsWorkload() && part.Marks.Main().Syncs()
}

func (g *Guard) putInForce(ctx context.Context, hold holds.Entry, verdictBy time.Time) []text.Advice {
	err := g.Holds.HoldParts(ctx, hold, verdictBy.Add(holds.Timeout))
	if err == nil {
		return nil
	}
	slog.Error("a hold on parts is not in force", "target", hold.Target.Ref().Title(), "error", err)
	return []text.Advice{{Text: "The operator's other parts could not be held. If this request is one of many, " +
		"apply their source again, and see lifeguard's log."}}
}

// stillHeld returns a hold that has a harmless deletion among its parts, and whose cause would still be
// refused. It lifts the holds that have lost their cause.
func (g *Guard) stillHeld(ctx context.Context, judge *pipeline.Judge, d deletion, v *verdict.Verdict) (holds.Entry, bool) {
	entries := d.entries
	if d.by == byPartDelete && d.ByServiceAccount() {
		// Argo CD prunes all at once, so the workload may have been refused meanwhile.
		if current, err := g.Holds.Current(ctx); err == nil {
			entries = current
		}
	}
	ended, covering := entries.PartsHolds(d.User, d.ObjectRef)
	for _, hold := range covering {
		switch {
		case v.Overridden:
		case g.isStillRefused(ctx, judge, hold):
			return hold, true
		default:
			ended = append(ended, hold)
		}
	}
	g.lift(ctx, d, ended)
	return holds.Entry{}, false
}

func (g *Guard) isStillRefused(ctx context.Context, judge *pipeline.Judge, hold holds.Entry) bool {
	cause, found, err := judge.Find(hold.Target.Ref())
	return err != nil || found && judge.Delete(ctx, pipeline.Deletion{Node: cause, User: hold.User}).Refused()
}

func (g *Guard) refuseUnder(ctx context.Context, d deletion, hold holds.Entry, verdictBy time.Time) webhook.Answer {
	refusal := webhook.Refuse(hold.Reason())
	if !webhook.IsDryRun(d.request) {
		refusal.Warnings = g.putInForce(ctx, hold, verdictBy)
	}
	return refusal
}

// lift ends holds. One that cannot be ended runs out by itself.
func (g *Guard) lift(ctx context.Context, d deletion, ended []holds.Entry) {
	if webhook.IsDryRun(d.request) {
		return
	}
	if err := g.Holds.Lift(ctx, ended); err != nil {
		slog.Warn("could not end a hold on parts", "target", d.Title(), "error", err)
	}
}
