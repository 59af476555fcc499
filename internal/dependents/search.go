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

// Search lists the metadata of each stake's objects, live, until ctx ends.
func Search(ctx context.Context, clients *kube.Clients, stakes []Stake, depth Depth) []Finding {
	findings := make([]Finding, len(stakes))
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for i, stake := range stakes {
		group.Go(func() error {
			findings[i] = Finding{Stake: stake, Fact: observe.Fact{State: observe.Absent}}
			if stake.CRD.Established && stake.Possible()&^stake.Accepted != 0 {
				findings[i].search(ctx, clients, depth)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are findings.
	return findings
}

func (f *Finding) search(ctx context.Context, clients *kube.Clients, depth Depth) {
	namespace := ""
	if f.Possible() == Undeletable {
		namespace = f.controls.Namespace()
	}
	client := clients.Metadata.Resource(f.CRD.Readable()).Namespace(namespace)
	for options := (metav1.ListOptions{Limit: firstPage}); ; options.Limit = laterPage {
		page, err := client.List(ctx, options)
		if err != nil {
			if !apierrors.IsNotFound(err) || !isGone(ctx, clients, f.CRD) {
				f.Fact = observe.Failed(err)
			}
			return
		}
		for i := range page.Items {
			f.add(&page.Items[i])
		}
		options.Continue = page.Continue
		if f.More = page.Continue != ""; !f.More || depth == FirstFound && f.State == observe.Present {
			return
		}
	}
}

func isGone(ctx context.Context, clients *kube.Clients, crd *crds.CRD) bool {
	_, err := clients.Metadata.Resource(crds.Resource).Get(ctx, crd.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

func (f *Finding) add(object *metav1.PartialObjectMetadata) {
	harm, idle := f.assess(object)
	if idle {
		f.Idle++
	}
	if harm&^f.Accepted == 0 {
		return
	}
	dependent := Dependent{
		Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		Harm: harm, Deleting: object.DeletionTimestamp != nil,
		Owner: metav1.GetControllerOf(object),
	}
	if dependent.Owner == nil && len(object.OwnerReferences) > 0 {
		dependent.Owner = &object.OwnerReferences[0]
	}
	if id := release.Of(object); id != f.removal.Release {
		dependent.Release = id
	}
	f.State = observe.Present
	f.Dependents = append(f.Dependents, dependent)
}
