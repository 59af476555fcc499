package dependents

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
)

// A small first page usually settles the matter. Later pages trade round trips against memory.
const (
	firstPage = 20
	laterPage = 2000
)

// Dependent is an object that would come to harm.
type Dependent struct {
	Namespace string
	Name      string
	UID       types.UID
	Harm      Harm
	Deleting  bool
	// OwnsClaim means that the object counts only because a volume claim would go with it.
	OwnsClaim bool
	// Owner would make the object again, so it is the one to delete.
	Owner *metav1.OwnerReference
	// Release is another Helm release that manages the object.
	Release release.ID
}

// Finding is the outcome of the search in one CRD. It is present if there are dependents.
type Finding struct {
	Stake
	observe.Fact
	Dependents []Dependent
	// More means that the search stopped before the end of the list.
	More bool
	// ClaimsUnknown means that the objects could be listed, but not whether they own volume claims.
	ClaimsUnknown bool
	// Idle counts the unharmed objects that would be left without their operator.
	Idle int
}

// Harm is all that the dependents would come to or, if the search failed, could.
func (f Finding) Harm() Harm {
	if f.State == observe.Unobserved {
		return f.Possible()
	}
	var harm Harm
	for _, dependent := range f.Dependents {
		harm |= dependent.Harm
	}
	return harm
}

// Depth says how far a search goes once it has found dependents.
type Depth bool

// The depths.
const (
	FirstFound Depth = false
	Every      Depth = true
)

// Search lists the metadata of each stake's objects, live, until ctx ends. It calls claims only if an
// object that would be erased has no other reason to count.
func Search(ctx context.Context, clients *kube.Clients, stakes []Stake, depth Depth, claims func() *owned.ClaimOwners) []Finding {
	findings := make([]Finding, len(stakes))
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for i, stake := range stakes {
		group.Go(func() error {
			findings[i] = Finding{Stake: stake, Fact: observe.Fact{State: observe.Absent}}
			if stake.CRD.Established && stake.Possible()&^stake.Accepted != 0 {
				findings[i].search(ctx, clients, depth, claims)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are findings.
	return findings
}

func (f *Finding) search(ctx context.Context, clients *kube.Clients, depth Depth, claims func() *owned.ClaimOwners) {
	source := clients.MetadataOf(f.CRD.Readable(), f.namespace()).Paged(laterPage).FirstPage(firstPage)
	var err error
	f.More, err = source.Until(ctx,
		func(object *metav1.PartialObjectMetadata) { f.add(object, claims) },
		func() bool { return depth == FirstFound && len(f.Dependents) > 0 })
	switch {
	case apierrors.IsNotFound(err) && crds.IsGone(ctx, clients, f.CRD.Name):
	case err != nil:
		f.Fact, f.ClaimsUnknown = observe.Failed(err), false
	case len(f.Dependents) > 0 && (depth == FirstFound || !f.ClaimsUnknown):
		f.Fact, f.ClaimsUnknown = observe.Fact{State: observe.Present}, false
	}
}

func (f *Finding) add(object *metav1.PartialObjectMetadata, claims func() *owned.ClaimOwners) {
	harm, exempt := f.harmTo(object), f.exemption(object)
	if harm == 0 && exempt == 0 && f.controls.Holds(object.Namespace, object.Name) {
		f.Idle++
	}
	ownsClaim := false
	if harm&exempt&Erased&^f.Accepted != 0 {
		switch claim := claims().Of(object); claim.State {
		case observe.Present:
			exempt, ownsClaim = 0, true
		case observe.Unobserved:
			f.Fact, f.ClaimsUnknown = claim, true
		case observe.Absent:
		}
	}
	harm &^= exempt
	if harm&^f.Accepted == 0 {
		return
	}
	dependent := Dependent{
		Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		Harm: harm, Deleting: object.DeletionTimestamp != nil, OwnsClaim: ownsClaim,
		Owner: metav1.GetControllerOf(object),
	}
	if dependent.Owner == nil && len(object.OwnerReferences) > 0 {
		dependent.Owner = &object.OwnerReferences[0]
	}
	if id := release.Of(object); id != f.removal.Release {
		dependent.Release = id
	}
	f.Dependents = append(f.Dependents, dependent)
}
