package orphan

import (
	"fmt"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// retrySaving is the wait after an object was found that cannot be saved. Each try reads all of them.
const retrySaving = 10 * time.Minute

// Saving is how the attempt to save all objects of a CRD went.
type Saving int

// The outcomes.
const (
	NotTried Saving = iota
	AllSaved
	// TooLarge means that some object fits in no snapshot.
	TooLarge
	// Unreadable means that no served version can be listed.
	Unreadable
)

// Terminating is what is known of a Terminating CRD that is to be adopted. Its deletion goes on, and
// takes every object, as soon as they convert to the storage version.
type Terminating struct {
	CRD *model.CRD
	// Claims says whether its objects own volume claims. It is nil until it was read.
	Claims *model.Fact
	Saving Saving
}

// Step is what to do next about a Terminating CRD.
type Step int

// The steps. After the first two, decide again.
const (
	ReadClaims Step = iota + 1
	SaveObjects
	// LetDeletionGoOn adopts the CRD fully.
	LetDeletionGoOn
	// AdoptPaused adopts it without the conversion to the storage version.
	AdoptPaused
	// Wait leaves it as it is.
	Wait
)

// Plan is a step and, for one that keeps the deletion from going on, why and until when.
type Plan struct {
	Step         Step
	Reason       string
	RequeueAfter time.Duration
}

// DecideTerminating returns the next step. A deletion goes on only once every object is saved, and none
// owns a volume claim.
func DecideTerminating(t Terminating) Plan {
	crd := t.CRD
	switch {
	case crd.AllowDelete == model.OverrideEraseUnsaved:
		return Plan{Step: LetDeletionGoOn}
	case crd.Rescue != "":
		return waitBeforeSaving(crd, "kubectl lifeguard rescue is saving its objects")
	case t.Claims == nil:
		return Plan{Step: ReadClaims}
	case t.Claims.State == model.Present:
		return waitBeforeSaving(crd, ClaimObjection(*t.Claims)+"; kubectl lifeguard rescue keeps them")
	case t.Claims.State == model.Unobserved:
		return waitBeforeSaving(crd, ClaimObjection(*t.Claims))
	}
	return afterSaving(crd, t.Saving)
}

// waitBeforeSaving adopts only on request, and then paused, so that the objects can at least be read.
func waitBeforeSaving(crd *model.CRD, reason string) Plan {
	plan := Plan{Step: Wait, Reason: reason, RequeueAfter: Recheck}
	if crd.Adoption == nil && crd.AdoptionRequested() {
		plan.Step = AdoptPaused
	}
	return plan
}

func afterSaving(crd *model.CRD, saving Saving) Plan {
	const pausing = "converting to its other versions first, to save its objects"
	switch {
	case saving == NotTried:
		return Plan{Step: SaveObjects}
	case saving == AllSaved:
		return Plan{Step: LetDeletionGoOn}
	case saving == TooLarge:
		return Plan{Wait, "an object is too large for a snapshot; save and free them all with kubectl lifeguard rescue", retrySaving}
	case !crd.ServesBesideStorage():
		return Plan{Wait, "its objects cannot be read in any served version, so they cannot be saved; see kubectl lifeguard doctor", retrySaving}
	case crd.Adoption == nil:
		return Plan{AdoptPaused, pausing, time.Second}
	}
	// The API server has yet to notice the paused adoption.
	return Plan{Wait, pausing, time.Second}
}

// ClaimObjection says why objects must stay for the sake of volume claims, or is "" if they need not.
func ClaimObjection(claims model.Fact) string {
	switch claims.State {
	case model.Present:
		return "volume claims would go with its objects, such as " + claims.Reason
	case model.Unobserved:
		return "cannot tell whether its objects own volume claims: " + claims.Reason
	default:
		return ""
	}
}

// ServeStoredCommand serves a version in which objects may be stored, and that is not served. It is ""
// if there is none.
func ServeStoredCommand(crd *model.CRD) string {
	for i, version := range crd.Versions {
		if slices.Contains(crd.Stored, version) && !slices.Contains(crd.Served, version) {
			patch := fmt.Sprintf(`[{"op":"replace","path":"/spec/versions/%d/served","value":true}]`, i)
			return text.Command("kubectl", "patch", "crd/"+crd.Name, "--type=json", "-p", patch)
		}
	}
	return ""
}
