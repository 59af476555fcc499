package holds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

type admissionPolicy = registrationv1.ValidatingAdmissionPolicy

// policy is lifeguard's ValidatingAdmissionPolicy, which enforces the holds. It has no parameter: an API server can
// stop seeing changes to one after the policy was made again.
type policy struct {
	mirror[*admissionPolicy]
	history
	clients *kube.Clients
	store   *store
	// user is lifeguard's ServiceAccount.
	user   string
	syncs  *kube.Shared[struct{}]
	trials *kube.Shared[trial]
}

func newPolicy(ctx context.Context, clients *kube.Clients, store *store, user string, pace *pace) *policy {
	policies := clients.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	p := &policy{clients: clients, store: store, user: user}
	p.mirror = mirror[*admissionPolicy]{client: policies, name: names.Product, pace: pace, onCopy: p.notePolicy}
	p.syncs = kube.NewShared(func() (struct{}, error) { return struct{}{}, p.syncOnce(ctx) })
	p.trials = kube.NewShared(func() (trial, error) { return timed(ctx, pace, p.tryCanary) })
	p.follow(kube.NewSource(policies, kube.Whole[*admissionPolicy]).Named(names.Product).Follow(ctx), names.Product)
	return p
}

// sync returns once the policy has the stored holds, or later ones.
func (p *policy) sync(ctx context.Context) error {
	_, err := p.syncs.Do(ctx)
	return err
}

// syncOnce never writes an older generation over a newer one, and its write has the policy's resourceVersion. So
// replicas cannot undo each other.
func (p *policy) syncOnce(ctx context.Context) error {
	stored := p.store.state()
	live, found := p.get()
	if !found {
		return p.create(ctx, stored)
	}
	if generationOf(live) > stored.generation {
		return nil
	}
	changed := live.DeepCopy()
	render(&changed.Spec, stored, p.user)
	if equality.Semantic.DeepEqual(live.Spec, changed.Spec) {
		return nil
	}
	return p.update(ctx, changed)
}

// create makes the policy, as a child of its binding. The server never creates that, so the off switch holds.
func (p *policy) create(ctx context.Context, stored *state) error {
	return p.write(ctx, "", func(ctx context.Context) (*admissionPolicy, error) {
		admission := p.clients.AdmissionregistrationV1()
		binding, err := admission.ValidatingAdmissionPolicyBindings().Get(ctx, names.Product, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading its binding: %w", err)
		}
		if binding.DeletionTimestamp != nil {
			return nil, errors.New("its binding is being deleted")
		}
		apiVersion := registrationv1.SchemeGroupVersion.String()
		owner := metav1.OwnerReference{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicyBinding", Name: binding.Name, UID: binding.UID}
		created := &admissionPolicy{
			TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicy"},
			ObjectMeta: metav1.ObjectMeta{Name: names.Product, OwnerReferences: []metav1.OwnerReference{owner}},
			Spec:       registrationv1.ValidatingAdmissionPolicySpec{MatchConstraints: &registrationv1.MatchResources{}},
		}
		render(&created.Spec, stored, p.user)
		body, err := json.Marshal(created)
		if err != nil {
			return nil, err
		}
		// RBAC can limit an apply to one name, but not a create.
		return admission.ValidatingAdmissionPolicies().Patch(ctx, names.Product, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: names.Product})
	})
}

// dropManagedFields gives up lifeguard's fields, which would fail a server-side apply of its own chart.
func (p *policy) dropManagedFields(ctx context.Context) error {
	if live, found := p.get(); !found || !kube.HasOurManagedFields(live) {
		return nil
	}
	return kube.DropManagedFields(ctx, p.client, names.Product)
}
