package registration

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/version"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// catchUp is how long an assessment waits for the leader to register what has just changed.
const catchUp = 2 * time.Second

// Assess is this replica's answer to the dry run: whether the registration has what the server wants, and
// whether a refusal could be made to stand.
func (g *Guard) Assess(ctx context.Context) inforce.Answer {
	// An answer that came too late would say that this replica cannot be reached.
	ctx, cancel := context.WithTimeout(ctx, inforce.Timeout*3/5)
	defer cancel()
	answer := inforce.Answer{Version: version.String(), Mode: g.Config.Mode}
	var found comparison
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, catchUp, true, func(context.Context) (bool, error) {
		found = g.compare()
		return found.live != nil && (found.current || !inforce.HasRules(found.live)), nil
	})
	answer.NamespaceSelector = asText(found.exemptions.namespaces)
	answer.ObjectSelector = asText(found.exemptions.objects)
	switch {
	case found.live == nil:
		return answer.Not(inforce.Impaired, "the replica that answered has not read the cluster yet")
	case !inforce.HasRules(found.live):
		return answer.Not(inforce.NoRules, "its registration has no rules: "+g.whyUnwritten(ctx, found))
	case !found.current:
		return answer.Not(inforce.Outdated, "its registration is out of date: "+g.whyUnwritten(ctx, found))
	}
	switch err := g.Holds.Check(ctx); {
	case err != nil && ctx.Err() != nil:
		return answer.Not(inforce.NotObserved, "the API server was too slow for the replica that answered")
	case err != nil:
		return answer.Not(inforce.Impaired, "a refusal would not stand: "+err.Error())
	}
	return answer
}

// comparison is the cached registration beside what this replica wants. Its zero value is that of a replica
// that cannot tell yet.
type comparison struct {
	live       *kube.Registration
	wanted     []registrationv1.ValidatingWebhook
	exemptions exemptions
	current    bool
}

func (g *Guard) compare() comparison {
	live, found := g.Inventory.Guard.Get(names.Product)
	lineage := g.Tracer.Latest()
	if !found || lineage == nil {
		return comparison{}
	}
	guarded := lineage.Guarded()
	// The leader may remember other operators than this replica does.
	guarded.FormerNamespaces = namespacesOf(live, Namespaces)
	wanted, kept := g.wanted(live, guarded)
	return comparison{live: live, wanted: wanted, exemptions: kept, current: equality.Semantic.DeepEqual(live.Webhooks, wanted)}
}

// whyUnwritten tries the leader's write as a dry run, since only the leader has seen it fail.
func (g *Guard) whyUnwritten(ctx context.Context, found comparison) string {
	trial := found.live.DeepCopy()
	trial.Webhooks = found.wanted
	_, err := g.Clients.Registrations().Update(ctx, trial, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil || apierrors.IsConflict(err) || ctx.Err() != nil {
		return "the leader has yet to write it, or has other settings"
	}
	return "the cluster rejects lifeguard's write: " + err.Error()
}
