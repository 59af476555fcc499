package webhook

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/inventory"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// holdMargin is the part of a webhook's time-out that is kept for putting a hold in force.
const holdMargin = holds.Timeout + time.Second

// Setup is what the guard and the fence work with.
type Setup struct {
	Clients   *kube.Clients
	Inventory *inventory.Inventory
	Config    *config.Config
	Namespace string
	// Endpoint has no CA bundle until a certificate has been issued.
	Endpoint func() stanza.Endpoint
	Events   record.EventRecorder
	Metrics  *metrics.Metrics
}

func (s Setup) reader() crds.Reader { return crds.Reader{Clients: s.Clients, Cache: s.Inventory.CRDs} }

// Guard refuses deletions that would harm custom resources.
type Guard struct {
	Setup
	holds *holds.Holds
	// decoding and decodingIn are the turns that withRoom hands out.
	decoding   chan struct{}
	decodingIn sync.Map
}

// NewGuard makes a guard that lives until ctx ends.
func NewGuard(ctx context.Context, setup Setup) *Guard {
	return &Guard{Setup: setup, holds: holds.New(ctx, setup.Clients, setup.Namespace), decoding: make(chan struct{}, 2)}
}

// The guard's webhooks. Each is the last part of a path and the first of a webhook's name.
const (
	recordsHook      = "records"
	otherRecordsHook = "other-records"
	purgesHook       = "purges"
	upgradesHook     = "upgrades"
	objectsHook      = "objects"
	hooksHook        = "hooks"
	namespacesHook   = "namespaces"
)

// Route adds the guard's endpoints. Their paths hold the registration's UID, which tenants cannot
// read: a review names its user, so a forged one could place a hold on anyone.
func (g *Guard) Route(mux *http.ServeMux) {
	for name, decide := range map[string]func(context.Context, *request) answer{
		recordsHook: g.admitUninstall, upgradesHook: g.admitUpgrade, objectsHook: g.admitDelete,
		hooksHook: g.admitHook, namespacesHook: g.admitNamespace, otherRecordsHook: g.admitOtherUninstall, purgesHook: g.admitPurge,
	} {
		handler := admit(name, g.Metrics, decide)
		mux.HandleFunc("POST /guard/{uid}/"+name, func(w http.ResponseWriter, r *http.Request) {
			if registration, found := g.Inventory.Guard.Get(names.Product); found && string(registration.UID) == r.PathValue("uid") {
				handler.ServeHTTP(w, r)
				return
			}
			http.Error(w, "this is not the path in lifeguard's registration", http.StatusNotFound)
		})
	}
}

// judge gives a verdict within the deadline.
func (g *Guard) judge(ctx context.Context, ask func(context.Context, *verdict.Judge) *verdict.Verdict) *verdict.Verdict {
	ctx, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	return ask(ctx, verdict.NewJudge(ctx, g.reader(), g.Config))
}

// report counts a verdict, and logs it and makes an Event if it refuses or was overridden.
func (g *Guard) report(r *request, action string, v *verdict.Verdict) {
	if isDryRun(r) {
		return
	}
	outcome, reason, message := "allowed", "", ""
	switch {
	case v.Refused() && g.Config.Mode == config.Warn:
		outcome, reason, message = "warned", "WouldRefuse", "would refuse to "+v.Action+": "+v.Summary()
	case v.Refused():
		outcome, reason, message = "refused", "Refused", "refused to "+v.Action+": "+v.Summary()
	case v.Overridden:
		outcome, reason, message = "overridden", "Overridden", names.AllowDelete+" allowed the request to "+v.Action
	}
	g.Metrics.Verdicts.WithLabelValues(action, outcome).Inc()
	slog.Info("verdict", "action", v.Action, "outcome", outcome, "user", r.UserInfo.Username)
	// Anyone can store a corrupt record, and must not get lifeguard to create Events by it.
	if reason == "" || v.Unreadable {
		return
	}
	if object, err := metadataOf(r.OldObject.Raw); err == nil {
		g.Events.Eventf(&corev1.ObjectReference{
			APIVersion: metav1.GroupVersion{Group: r.Kind.Group, Version: r.Kind.Version}.String(), Kind: r.Kind.Kind,
			Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		}, corev1.EventTypeWarning, reason, "User %q: %s", r.UserInfo.Username, message)
	}
}

// wouldRefuse is the answer to a refusing verdict in warn mode.
func (g *Guard) wouldRefuse(ctx context.Context, r *request, v *verdict.Verdict) answer {
	heading := text.Advice{Text: names.Product + " is in warn mode, or it would refuse to " + v.Action + "."}
	return answer{warnings: append([]text.Advice{heading}, v.Explain(g.mayList(ctx, r))...)}
}
