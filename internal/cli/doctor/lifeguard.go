package doctor

import (
	"context"
	"sync"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// Lifeguard is the state of lifeguard's own server.
type Lifeguard struct {
	Guard inforce.Observation `json:"guard"`
	// Missing are the objects of its chart that are gone.
	Missing []model.Reference `json:"missing"`
	// Pending are the deletions that would go through if the guard were switched off.
	Pending []pipeline.Pending `json:"pending"`

	namespace string
	// missingErr and pendingErr say why those lists may be short.
	missingErr, pendingErr error
}

// ExamineLifeguard reads the state of the lifeguard in a namespace.
func ExamineLifeguard(ctx context.Context, clients *kube.Clients, judge *pipeline.Judge, namespace string) *Lifeguard {
	l := &Lifeguard{Guard: inforce.Observe(ctx, clients, namespace), Missing: []model.Reference{}, Pending: []pipeline.Pending{}, namespace: namespace}
	if l.Guard.Cause == inforce.NotInstalled {
		return l
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		var missing []model.ObjectRef
		missing, l.missingErr = inforce.Missing(ctx, clients, namespace)
		l.Missing = model.References(missing)
	})
	var pending []pipeline.Pending
	pending, l.pendingErr = judge.Pending(ctx)
	l.Pending = append(l.Pending, pending...)
	reading.Wait()
	return l
}

// Diagnose finds what is amiss with lifeguard itself. What is unobserved is only noted, because it takes more
// rights than the rest of an examination.
func (l *Lifeguard) Diagnose() []*Finding {
	var report Report
	note := func(text string) { report.add(NotObserved, text).Latent = true }
	switch {
	case l.Guard.State == model.Unobserved:
		note(l.Guard.Sentence())
	case l.Guard.State == model.Absent && l.Guard.Cause != inforce.NotInstalled:
		l.adviseOnGuard(report.add(NotInForce, l.Guard.Sentence()))
	case l.missingErr != nil:
		note("Could not read all objects of lifeguard's chart: " + kube.Cause(l.missingErr))
	}
	var titles []string
	for _, missing := range l.Missing {
		// The guard's own finding says so.
		if l.Guard.Cause != inforce.SwitchedOff || !missing.Ref().IsWebhookConfiguration() || missing.Name != names.Product {
			titles = append(titles, missing.Ref().Title())
		}
	}
	if len(titles) > 0 && l.Guard.State != model.Unobserved {
		report.add(ChartIncomplete, "Lifeguard's chart has lost "+text.And(titles)).decide(upgradeAdvice, "")
	}
	for _, pending := range l.Pending {
		finding := report.add(DeletionPending, pending.Sentence())
		finding.decide("Save the objects before you switch the guard off", pending.Command("backup"))
		finding.decide("See the ways on", pending.Command("check"))
	}
	if l.pendingErr != nil && l.Guard.State != model.Unobserved {
		note("Could not look for deletions that a controller retries: " + kube.Cause(l.pendingErr))
	}
	return report.Findings
}

const upgradeAdvice = "Upgrade or sync lifeguard's chart, which makes its objects again"

func (l *Lifeguard) adviseOnGuard(finding *Finding) {
	if l.Guard.Cause == inforce.SwitchedOff {
		finding.decide(upgradeAdvice, "")
		return
	}
	finding.decide("See its pods and their Events", text.In(l.namespace, "kubectl", "get", "pods,events"))
	if l.Guard.Cause == inforce.Unreachable {
		finding.decide("If the pods run, the API server may need the chart's hostNetwork, or another ports.webhook", "")
	}
}
