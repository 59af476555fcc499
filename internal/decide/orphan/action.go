package orphan

import (
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

const (
	// Recheck is the wait before looking again at what no cache follows, such as pods and claims.
	Recheck = 15 * time.Second
	// fenceLingers covers clients that still hold a view after a hand-back.
	fenceLingers = time.Minute
)

// After a hand-back each replica converts a little longer, for API servers that have not noticed, and
// keeps the whole fence longer still. The difference covers replicas that learn of it at different times.
const (
	ConvertsAfterHandBack = 2 * time.Second
	FencedAfterHandBack   = 5 * time.Second
)

// Action is what to do to a CRD.
type Action int

// The actions.
const (
	DoNothing Action = iota
	// Adopt raises the fence and takes the stanza. For a Terminating CRD, see DecideTerminating.
	Adopt
	// Refresh keeps the fence and the CA of an adoption current.
	Refresh
	HandBack
	LowerFence
)

// Timers are the waits of one CRD. All may be lost: the next leader only waits again.
type Timers struct {
	// ServiceGone runs while the conversion Service is missing.
	ServiceGone Timer
	// HandedBack runs while the fence stands without an adoption.
	HandedBack Timer
}

// withAction adds to a state what to do in it, and moves the timers.
func (d Decision) withAction(facts Facts) Decision {
	switch d.State {
	case Adopted:
		return d.adopting(facts.CRD)
	case Unobserved:
		d.Action = Refresh
		return d
	case Healthy:
		d.Timers.ServiceGone = Timer{}
	case ServiceMissing:
		d.Timers.ServiceGone = d.Timers.ServiceGone.Started(facts.Now)
		d.RequeueAfter = d.Timers.ServiceGone.Left(facts.Grace, facts.Now)
	case OperatorRunning:
		d.RequeueAfter = Recheck
	default:
	}
	return d.lettingGo(facts)
}

func (d Decision) adopting(crd *model.CRD) Decision {
	d.Timers.HandedBack = Timer{}
	d.Action = Adopt
	if crd.AdoptionMode() == model.FullyAdopted {
		d.Action = Refresh
	}
	return d
}

// lettingGo hands the CRD back, and lowers the fence some time later.
func (d Decision) lettingGo(facts Facts) Decision {
	if facts.CRD.NeedsHandBack() && facts.Disabled {
		// The fence stays up for as long as lifeguard converts.
		d.State = AdoptionDeclined
		d.Reason = "it is still adopted, but fallback.enabled is false; run kubectl lifeguard hand-back --all"
		return d
	}
	if facts.CRD.NeedsHandBack() {
		d.Action = HandBack
		d.Timers.HandedBack = Timer{}
		return d
	}
	if !facts.Fenced {
		return d
	}
	lingers := fenceLingers
	if !facts.FenceAvailable {
		lingers = FencedAfterHandBack
	}
	d.Timers.HandedBack = d.Timers.HandedBack.Started(facts.Now)
	left := d.Timers.HandedBack.Left(lingers, facts.Now)
	if left == 0 {
		d.Action = LowerFence
	}
	d.RequeueAfter = Sooner(d.RequeueAfter, left)
	return d
}
