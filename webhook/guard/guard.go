// Package guard refuses removals that would harm custom resources. Each file takes one kind of request,
// runs it through the pipeline, and acts on the verdict.
package guard

import (
	"context"
	"net/http"
	"sync"

	"k8s.io/client-go/tools/record"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// Setup is what the guard works with.
type Setup struct {
	Clients   *kube.Clients
	Inventory *cluster.Inventory
	Tracer    *cluster.Tracer
	Config    *config.Config
	Holds     *holds.Holds
	Saver     *backup.Saver
	Events    record.EventRecorder
	Metrics   *metrics.Metrics
	// Assess gives this replica's answer to the dry run that shows whether the guard is in force.
	Assess func(context.Context) inforce.Answer
}

// Guard answers the guard's webhooks.
type Guard struct {
	Setup
	// decoding and decodingIn are the turns that limitDecoding hands out: two in all, one per namespace.
	decoding   chan struct{}
	decodingIn sync.Map
}

// New makes a guard.
func New(setup Setup) *Guard {
	for _, by := range triggers {
		for _, label := range outcomeLabels {
			setup.Metrics.Verdicts.WithLabelValues(string(by), label)
		}
	}
	return &Guard{Setup: setup, decoding: make(chan struct{}, 2)}
}

// Route adds the guard's endpoints. Their paths have the registration's UID, which tenants cannot
// read: a review names its user, so a forged one could place a hold on anyone.
func (g *Guard) Route(mux *http.ServeMux) {
	for name, admit := range map[registration.Webhook]webhook.Admit{
		registration.Records:       g.admitUninstall,
		registration.OtherRecords:  g.admitOtherUninstall,
		registration.Purges:        g.admitPurge,
		registration.Upgrades:      g.admitUpgrade,
		registration.Objects:       g.admitDelete,
		registration.CRDs:          g.admitCRD,
		registration.Hooks:         g.admitHook,
		registration.Namespaces:    g.admitOwner(byNamespaceDelete),
		registration.Owners:        g.admitOwner(byOwnerDelete),
		registration.ClaimedOwners: g.admitOwner(byOwnerDelete),
		registration.Parts:         g.admitPart,
		registration.Probe:         g.admitProbe,
	} {
		handler := webhook.Handler(string(name), g.Metrics, admit)
		mux.HandleFunc("POST "+name.Path("{uid}"), func(w http.ResponseWriter, r *http.Request) {
			registered, found := g.Inventory.Guard.Get(names.Product)
			if !found || string(registered.UID) != r.PathValue("uid") {
				http.Error(w, "this is not the path in lifeguard's registration", http.StatusNotFound)
				return
			}
			handler.ServeHTTP(w, r)
		})
	}
}

func (g *Guard) admitProbe(ctx context.Context, _ *webhook.Request) webhook.Answer {
	return webhook.Answer{Report: g.Assess(ctx).Warning()}
}

// newJudge returns a judge whose verdict is due when ctx ends.
func (g *Guard) newJudge(ctx context.Context, r *webhook.Request) *pipeline.Judge {
	judge := pipeline.NewJudge(ctx, g.Inventory.Reader(), g.Config)
	judge.AwaitsDeletions = g.Config.Mode == config.Enforce && !webhook.IsDryRun(r)
	if lineage := g.Tracer.Lineage(); lineage != nil {
		judge.Recent = lineage.Recent
	}
	return judge
}
