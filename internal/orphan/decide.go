package orphan

import (
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
)

// The values of the adoption switch.
const (
	AdoptAlways = "true"
	AdoptNever  = "false"
)

// RescueLife is how long the annotation of a rescue counts after its value last changed.
const RescueLife = 30 * time.Second

// State is what lifeguard makes of a CRD. The names are Event reasons and metric labels.
type State string

// Only Adopted and DeletionPaused may take the stanza, and only Unobserved leaves it as it is.
// In every other state the stanza is its owner's.
const (
	Healthy State = "Healthy"
	Adopted State = "Adopted"
	// DeletionPaused is Adopted for a Terminating CRD whose objects would go unsaved, or take volumes along.
	DeletionPaused  State = "DeletionPaused"
	Unobserved      State = "Unobserved"
	InGrace         State = "ServiceMissing"
	Empty           State = "NoObjects"
	OperatorRunning State = "OperatorRunning"
	Declined        State = "AdoptionDeclined"
	Contested       State = "BackedOff"
)

// Observation is what a decision rests on. The live reads are made only when needed.
type Observation struct {
	CRD                        *crds.CRD
	Service, Objects, Operator func() observe.Fact
	// FenceAvailable is false once lifeguard is being removed. Without a fence no view is safe.
	FenceAvailable bool
	// GraceOver means that the Service has been absent for long enough.
	GraceOver func() bool
	// BackingOff means that another writer recently undid an adoption.
	BackingOff bool
}

// Decide returns a CRD's state and the reason for it.
func Decide(o Observation) (State, string) {
	crd, adopted := o.CRD, o.CRD.Adoption != nil
	forced := crd.AdoptionRequested()
	if !crd.Converts() {
		return Healthy, "it needs no conversion webhook"
	}
	service := observe.Fact{State: observe.Absent}
	if _, hasService := crd.Service(); !forced && !hasService {
		return Healthy, "its conversions go to a URL"
	} else if !forced {
		service = o.Service()
	}
	switch {
	case service.State == observe.Present:
		return Healthy, "its conversion Service exists"
	case crd.Adopt != "" && !forced:
		// Any other value is read as the cautious one.
		return Declined, "its adopt annotation is not true"
	case !o.FenceAvailable:
		return Declined, "lifeguard's write fence is removed or retired"
	case crd.Overwritten || o.BackingOff:
		return Contested, "another writer changes its conversion stanza"
	case service.State == observe.Unobserved:
		return Unobserved, "reading its conversion Service: " + service.Reason
	case forced:
		return Adopted, "a user or a rescue asks for it"
	case !adopted && !o.GraceOver():
		return InGrace, "its conversion Service is missing"
	}
	switch objects := o.Objects(); objects.State {
	case observe.Unobserved:
		return Unobserved, "listing its objects: " + objects.Reason
	case observe.Absent:
		return Empty, "its conversion Service is missing, but it has no objects"
	case observe.Present:
	}
	if !adopted {
		switch operator := o.Operator(); operator.State {
		case observe.Unobserved:
			return Unobserved, "looking for its operator: " + operator.Reason
		case observe.Present:
			return OperatorRunning, "its conversion Service is missing, but " + operator.Reason + " still runs"
		case observe.Absent:
		}
	}
	return Adopted, "its conversion Service and its operator are gone"
}
