package main

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// settling is the time for lifeguard's own reaction to an install or an uninstall to end.
const settling = time.Second

func installSettled(p *standin.PolicyController, guarded bool) {
	p.Helm("install").OK()
	if guarded {
		p.Cluster.AwaitGuarded(p.Namespace, p.Name)
	}
	time.Sleep(settling)
}

func awaitCRDsGone(p *standin.PolicyController) {
	p.Cluster.AwaitGone("crd", p.CRD, "trustroots."+p.Group)
}

func allowedUninstalls(helm harness.Helm, guarded, alone *standin.PolicyController) {
	uninstall := func(p *standin.PolicyController) func() time.Duration {
		return func() time.Duration {
			installSettled(p, p == guarded)
			defer awaitCRDsGone(p)
			return timed(func() { p.Helm("uninstall").OK() })
		}
	}
	m := interleaved(11, uninstall(guarded), uninstall(alone))
	report("%s, an allowed uninstall: %v, against %v unguarded (%+d ms)", helm, short(m[0]), short(m[1]), (m[0] - m[1]).Milliseconds())
}

// callsOfAnUninstall counts all of lifeguard's requests in the audit log, the background ones too, from the start
// of an allowed uninstall until lifeguard has settled. It reports the round with the median count.
func callsOfAnUninstall(helm harness.Helm, p *standin.PolicyController) {
	type round struct {
		calls     []harness.AuditEvent
		whileHelm int
	}
	c := p.Cluster
	rounds := make([]round, 3)
	for i := range rounds {
		installSettled(p, true)
		before := len(c.Audit())
		p.Helm("uninstall").OK()
		rounds[i].whileHelm = len(c.Audit()) - before
		awaitCRDsGone(p)
		time.Sleep(settling)
		rounds[i].calls = c.Audit()[before:]
	}
	slices.SortFunc(rounds, func(a, b round) int { return len(a.calls) - len(b.calls) })
	middle := rounds[len(rounds)/2]
	kinds := map[string]int{}
	for _, call := range middle.calls {
		kinds[call.Verb+" "+call.ObjectRef.Resource]++
	}
	report("%s, API calls for an allowed uninstall of 20 objects: %d, of which %d while Helm ran: %v", helm, len(middle.calls), middle.whileHelm, kinds)
}

func upgrades(helm harness.Helm, guarded, alone *standin.PolicyController) {
	alone.Helm("install").OK()
	upgrade := func(p *standin.PolicyController) func() time.Duration {
		return func() time.Duration { return timed(func() { p.Helm("upgrade").OK() }) }
	}
	m := interleaved(21, upgrade(guarded), upgrade(alone))
	report("%s, an upgrade: %v, against %v unguarded (%+d ms)", helm, short(m[0]), short(m[1]), (m[0] - m[1]).Milliseconds())
	alone.Helm("uninstall", "--wait").OK()
}

func refusedUninstalls(helm harness.Helm, p *standin.PolicyController) {
	took := interleaved(5, func() time.Duration {
		// Each new user needs a new hold.
		return timed(func() {
			p.Helm("uninstall", "--kube-as-user="+rand.Text(), "--kube-as-group=system:masters").Fails("signed")
		})
	})[0]
	report("%s, a refused uninstall: %v", helm, short(took))
}

// adoption times how long a policy is unreadable once its operator is gone, and then uninstalls the release.
func adoption(p *standin.PolicyController) {
	c := p.Cluster
	p.RemoveOperator()
	took := timed(func() {
		harness.Eventually(c, "a conversion", func() error {
			_, err := p.Get("v1beta1", "signed")
			return err
		})
	})
	report("policies are readable %v after the operator is gone, with an orphanGrace of 10s", short(took))
	c.Kubectl("delete", p.CRD, "signed").OK()
	p.Helm("uninstall", "--wait").OK()
}
