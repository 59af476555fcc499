// Package guard refuses removals that would harm custom resources. It decodes each kind of request in a file of its own,
// and then takes all of them along the one path of path.go.
package guard

import (
	"context"
	"net/http"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// Shape is the cluster as the watches have it.
type Shape interface {
	pipeline.Shape
	// Latest does not wait for the watches. It is nil until they have had their first list.
	Latest() *impact.Lineage
}

// Memory keeps the holds and passes of all replicas, and has the admission policy enforce the holds.
type Memory interface {
	Stored() removal.Entries
	Watched() removal.Entries
	Read(context.Context) (removal.Entries, error)
	Submit(change removal.Change, giveUp time.Time) (stored func(context.Context) error)
	AwaitHolds(context.Context) error
	AwaitLifts(context.Context) error
	TimeToEnforce() time.Duration
}

// Saver takes snapshots.
type Saver interface {
	Save(context.Context, backup.Job) backup.Result
	Follow(context.Context, backup.Erasure)
}

// Access asks the API server what a user may do.
type Access interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// Registration is the webhook configuration through which the guard is called.
type Registration interface {
	UID() types.UID
	// Assess gives this replica's answer to the dry run that shows whether the guard is in force.
	Assess(context.Context) inforce.Answer
}

// Setup is what the guard works with.
type Setup struct {
	// Namespace is lifeguard's.
	Namespace string
	Config    *config.Config
	// Now is the clock by which holds and passes begin.
	Now func() time.Time

	Shape        Shape
	Reader       pipeline.Reader
	Memory       Memory
	Saver        Saver
	Access       Access
	Registration Registration
	Events       record.EventRecorder
	Metrics      *metrics.Metrics
}

// listsAtOnce caps the lists of dependents that all verdicts together have in flight. A cap on whole verdicts would let
// those that only wait for deletions keep the others out.
const listsAtOnce = 64

// Guard answers the guard's webhooks.
type Guard struct {
	Setup
	listing  chan struct{}
	decoding *decodingTurns
}

// New makes a guard.
func New(setup Setup) *Guard {
	for _, by := range triggers {
		for _, label := range outcomeLabels {
			setup.Metrics.Verdicts.WithLabelValues(string(by), label)
		}
	}
	return &Guard{Setup: setup, listing: make(chan struct{}, listsAtOnce), decoding: newDecodingTurns()}
}

// Route adds the guard's endpoints. Their paths have the registration's UID, which tenants cannot
// read: a review names its user, so a forged one could place a hold on anyone.
func (g *Guard) Route(mux *http.ServeMux) {
	for name, admit := range map[registration.Webhook]webhook.Admit{
		registration.Records:       g.admitUninstall(true),
		registration.OtherRecords:  g.admitUninstall(false),
		registration.Upgrades:      g.admitUpgrade,
		registration.Objects:       g.admitUnlessHeld,
		registration.Hooks:         g.admitUnlessHeld,
		registration.CRDs:          g.admitDeletion(byCRDDelete),
		registration.Namespaces:    g.admitDeletion(byNamespaceDelete),
		registration.Owners:        g.admitDeletion(byOwnerDelete),
		registration.ClaimedOwners: g.admitDeletion(byOwnerDelete),
		registration.Parts:         g.admitDeletion(byPartDelete),
		registration.Probe:         g.admitProbe,
	} {
		handler := webhook.Handler(string(name), g.Metrics, admit)
		mux.HandleFunc("POST "+name.Path("{uid}"), func(w http.ResponseWriter, r *http.Request) {
			if string(g.Registration.UID()) != r.PathValue("uid") {
				http.Error(w, "this is not the path in lifeguard's registration", http.StatusNotFound)
				return
			}
			handler.ServeHTTP(w, r)
		})
	}
}

func (g *Guard) admitProbe(ctx context.Context, _ *webhook.Request) webhook.Answer {
	return webhook.Answer{Report: g.Registration.Assess(ctx).Warning()}
}

// newJudge returns a judge whose shared reads end with ctx.
func (g *Guard) newJudge(ctx context.Context) *pipeline.Judge {
	judge := pipeline.NewWatchingJudge(ctx, g.Shape, g.Reader, g.Config)
	judge.Turns = g.listing
	return judge
}

// kinds are the cluster's custom kinds.
func (g *Guard) kinds() model.Kinds {
	if lineage := g.Shape.Latest(); lineage != nil {
		return lineage.Kinds
	}
	return nil
}

// StillRefuses reports whether a hold is still called for. That of an uninstall is until it runs out, since nothing
// tells when Helm has ended.
func (g *Guard) StillRefuses(ctx context.Context, hold removal.Hold) bool {
	if g.Config.Mode == config.Warn {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	return !hold.HasCause() || g.newJudge(ctx).StillRefuses(ctx, hold)
}
