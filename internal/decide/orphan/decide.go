// Package orphan decides what to do about a CRD whose operator may be gone: whether to adopt it or hand
// it back, whether its deletion may go on, and whether a finalizer may be removed.
package orphan

import (
	"cmp"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// State is what lifeguard makes of a CRD. The names are Event reasons and metric labels.
type State string

// The states. Only in Adopted and DeletionPaused may lifeguard take the conversion stanza, and Unobserved
// leaves it as it is. In every other state the stanza is the operator's.
const (
	Healthy         State = "Healthy"
	ServiceMissing  State = "ServiceMissing"
	NoObjects       State = "NoObjects"
	OperatorRunning State = "OperatorRunning"
	Adopted         State = "Adopted"
	// DeletionPaused is Adopted for a Terminating CRD whose objects would go unsaved, or take volumes along.
	DeletionPaused   State = "DeletionPaused"
	AdoptionDeclined State = "AdoptionDeclined"
	BackedOff        State = "BackedOff"
	Unobserved       State = "Unobserved"
)

// States are all of them.
var States = []State{Healthy, ServiceMissing, NoObjects, OperatorRunning, Adopted, DeletionPaused, AdoptionDeclined, BackedOff, Unobserved}

// Read is a live read. A decision asks for one only when it needs it.
type Read int

// The reads.
const (
	NoRead Read = iota
	// ReadService is whether the conversion Service exists.
	ReadService
	// ReadObjects is whether the CRD has any object.
	ReadObjects
	// ReadOperator is whether a workload runs the CRD's operator.
	ReadOperator
)

// Facts are what the state of a CRD rests on.
type Facts struct {
	CRD *model.CRD
	// Reads has the outcome of each read that was asked for.
	Reads map[Read]model.Fact
	// MayAdopt is false outside the configured API groups.
	MayAdopt bool
	// Disabled means that the fallback is off, so the server may write no CRD.
	Disabled bool
	// FenceAvailable is false once lifeguard is being removed. Without a fence no view is safe.
	FenceAvailable bool
	// Fenced means that the fence covers the CRD.
	Fenced bool
	// BackingOff means that another writer recently undid an adoption.
	BackingOff bool
	// Grace is how long the Service must have been missing.
	Grace time.Duration
	Now   time.Time
}

// Decision is the state of a CRD, and what to do about it.
type Decision struct {
	// Needs is a read to make before deciding again. Unless it is NoRead, nothing else is set.
	Needs Read

	State  State
	Reason string
	Action Action
	// Timers replace those that the decision was given.
	Timers       Timers
	RequeueAfter time.Duration
}

// Decide classifies a CRD, and says what follows from that.
func Decide(facts Facts, timers Timers) Decision {
	decision := classify(facts, timers)
	if decision.Needs != NoRead {
		return decision
	}
	decision.Timers = timers
	return decision.withAction(facts)
}

func in(state State, reason string) Decision { return Decision{State: state, Reason: reason} }

func classify(facts Facts, timers Timers) Decision {
	crd := facts.CRD
	_, hasService := crd.Service()
	service, serviceRead := facts.Reads[ReadService]
	switch {
	case !crd.Converts():
		return in(Healthy, "it needs no conversion webhook")
	case crd.AdoptionRequested():
		return cmp.Or(objection(facts), in(Adopted, "a user or a rescue asks for it"))
	case !hasService:
		return in(Healthy, "its conversions go to a URL")
	case !serviceRead:
		return Decision{Needs: ReadService}
	case service.State == model.Present:
		return in(Healthy, "its conversion Service exists")
	case crd.Adopt != "":
		// Any other value than true is read as the cautious one.
		return in(AdoptionDeclined, "its adopt annotation is not true")
	case objection(facts).State != "":
		return objection(facts)
	case service.State == model.Unobserved:
		return in(Unobserved, "reading its conversion Service: "+service.Reason)
	case crd.Adoption == nil && timers.ServiceGone.Left(facts.Grace, facts.Now) > 0:
		return in(ServiceMissing, "its conversion Service is missing")
	}
	return classifyWithoutService(facts)
}

// objection is the state of a CRD that cannot be adopted even on request, or the zero value.
func objection(facts Facts) Decision {
	switch {
	case facts.Disabled:
		return in(AdoptionDeclined, "it needs a conversion webhook, but fallback.enabled is false")
	case !facts.FenceAvailable || !facts.MayAdopt:
		return in(AdoptionDeclined, "lifeguard's write fence is removed or retired")
	case facts.BackingOff || facts.CRD.Adoption != nil && facts.CRD.Adoption.Overwritten:
		return in(BackedOff, "another writer changes its conversion stanza")
	}
	return Decision{}
}

// classifyWithoutService gives the state of a CRD whose Service has been gone for the grace period.
func classifyWithoutService(facts Facts) Decision {
	objects, objectsRead := facts.Reads[ReadObjects]
	operator, operatorRead := facts.Reads[ReadOperator]
	orphaned := in(Adopted, "its conversion Service and its operator are gone")
	switch {
	case !objectsRead:
		return Decision{Needs: ReadObjects}
	case objects.State == model.Unobserved:
		return in(Unobserved, "listing its objects: "+objects.Reason)
	case objects.State == model.Absent:
		return in(NoObjects, "its conversion Service is missing, but it has no objects")
	case facts.CRD.Adoption != nil:
		return orphaned
	case !operatorRead:
		return Decision{Needs: ReadOperator}
	case operator.State == model.Unobserved:
		return in(Unobserved, "looking for its operator: "+operator.Reason)
	case operator.State == model.Present:
		return in(OperatorRunning, "its conversion Service is missing, but "+operator.Reason+" still runs")
	}
	return orphaned
}
