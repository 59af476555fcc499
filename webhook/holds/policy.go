package holds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// policyRefresh is how often each API server picks up edited policies, and a little more.
const policyRefresh = 1100 * time.Millisecond

// policy is lifeguard's ValidatingAdmissionPolicy, which enforces holds where no webhook is called. It
// has no parameter: an API server can stop seeing changes to one after the policy was made again.
type policy struct {
	clients *kube.Clients
	store   *store
	// user is lifeguard's ServiceAccount.
	user  string
	cache *kube.Cache[policyState]

	mu sync.Mutex
	// written are the stamps that the cache last showed, and changed is when each last changed or went.
	written stamps
	changed map[string]time.Time
}

type policyState struct {
	stamps stamps
	// generation also changes when an upgrade of the chart resets the rules.
	generation int64
}

func newPolicy(ctx context.Context, clients *kube.Clients, store *store, user string) *policy {
	source := kube.NewSource(clients.AdmissionregistrationV1().ValidatingAdmissionPolicies(), func(live *registrationv1.ValidatingAdmissionPolicy) policyState {
		state := policyState{generation: live.Generation}
		if len(live.Spec.Validations) > 0 {
			state.stamps = parseStamps(live.Spec.Validations[0].Message)
		}
		return state
	})
	p := &policy{clients: clients, store: store, user: user, cache: source.Named(names.Product).Follow(ctx), changed: map[string]time.Time{}}
	p.cache.OnChange(func(string) { p.noteChanges() })
	return p
}

// noteChanges records when each hold entered the policy, changed in it, or left it.
func (p *policy) noteChanges() {
	p.mu.Lock()
	defer p.mu.Unlock()
	state, _ := p.cache.Get(names.Product)
	maps.DeleteFunc(p.changed, func(_ string, at time.Time) bool { return time.Since(at) > policyRefresh })
	for _, side := range []stamps{p.written, state.stamps} {
		for key := range side {
			if p.written[key] != state.stamps[key] {
				p.changed[key] = time.Now()
			}
		}
	}
	p.written = state.stamps
}

// status says whether a hold is written in the policy, and from when every API server knows so.
func (p *policy) status(key string) (written bool, settled time.Time) {
	p.noteChanges()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.written[key] != "", p.changed[key].Add(policyRefresh)
}

// mayEnforce reports whether an API server may still enforce a hold that the store no longer has.
func (p *policy) mayEnforce(key string) bool {
	written, settled := p.status(key)
	return written || time.Now().Before(settled)
}

// sync writes the current holds into the policy. The holds are read after the policy and the write
// has its resourceVersion, so replicas cannot undo each other.
func (p *policy) sync(ctx context.Context) (rendered stamps, written bool, err error) {
	client := p.clients.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	fill := func(live *registrationv1.ValidatingAdmissionPolicy) error {
		all, err := p.store.read(ctx)
		if err == nil {
			rendered = render(&live.Spec, all, p.user)
		}
		return err
	}
	written, err = kube.Edit(ctx, client, names.Product, fill)
	if apierrors.IsNotFound(err) {
		err = p.create(ctx, fill)
		written = true
	}
	if err != nil {
		return nil, false, fmt.Errorf("writing the admission policy: %w", err)
	}
	return rendered, written, nil
}

// create makes the policy, as a child of its binding. The server never creates that, so the off switch holds.
func (p *policy) create(ctx context.Context, fill func(*registrationv1.ValidatingAdmissionPolicy) error) error {
	admission := p.clients.AdmissionregistrationV1()
	binding, err := admission.ValidatingAdmissionPolicyBindings().Get(ctx, names.Product, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if binding.DeletionTimestamp != nil {
		return errors.New("its binding is being deleted")
	}
	apiVersion := registrationv1.SchemeGroupVersion.String()
	owner := metav1.OwnerReference{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicyBinding", Name: binding.Name, UID: binding.UID}
	created := &registrationv1.ValidatingAdmissionPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: "ValidatingAdmissionPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: names.Product, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       registrationv1.ValidatingAdmissionPolicySpec{MatchConstraints: &registrationv1.MatchResources{}},
	}
	if err := fill(created); err != nil {
		return err
	}
	body, err := json.Marshal(created)
	if err != nil {
		return err
	}
	// RBAC can limit an apply to one name, but not a create.
	_, err = admission.ValidatingAdmissionPolicies().Patch(ctx, names.Product, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: names.Product})
	return err
}

// dropManagedFields gives up lifeguard's fields, which would fail a server-side apply of its own chart.
func (p *policy) dropManagedFields(ctx context.Context) error {
	return kube.DropManagedFields[*registrationv1.ValidatingAdmissionPolicy](ctx, p.clients.AdmissionregistrationV1().ValidatingAdmissionPolicies(), names.Product)
}

// enforce returns once the API servers enforce what the store has under key, which may be nothing.
func (p *policy) enforce(ctx context.Context, key string, required bool) error {
	rendered, written, err := p.sync(ctx)
	if apierrors.IsNotFound(err) && !required {
		return nil
	}
	if err != nil {
		return err
	}
	// The canary speaks for one API server. The others get the same time to catch up.
	_, settled := p.status(key)
	if written {
		settled = time.Now().Add(policyRefresh)
		_ = p.dropManagedFields(ctx) // The leader tries again.
	}
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return !time.Now().Before(settled) && p.isEnforced(ctx, key, rendered[key], settled), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the admission policy: %w", err)
	}
	return nil
}

// release returns once the API servers have let go of what the store no longer has under some keys.
func (p *policy) release(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if err := p.enforce(ctx, key, false); err != nil {
			return err
		}
	}
	return nil
}

// isEnforced reports whether the policy in force has a stamp under key, or none for "". Without a canary, a
// policy that is bound is taken to be in force one more refresh after it has settled.
func (p *policy) isEnforced(ctx context.Context, key, stamp string, settled time.Time) bool {
	switch err := p.deleteCanary(ctx); {
	case err == nil:
		return stamp == ""
	case apierrors.IsNotFound(err):
		return stamp == "" || time.Since(settled) >= policyRefresh && p.checkBound(ctx) == nil
	default:
		return isCanaryDenial(err) && parseStamps(err.Error())[key] == stamp
	}
}

// check returns an error unless the API server enforces the policy.
func (p *policy) check(ctx context.Context) error {
	switch err := p.deleteCanary(ctx); {
	case err == nil:
		return cmp.Or(p.checkBound(ctx), errors.New("the API server does not enforce lifeguard's admission policy"))
	case apierrors.IsNotFound(err):
		return p.checkBound(ctx)
	case isCanaryDenial(err):
		return nil
	default:
		return fmt.Errorf("trying the admission policy: %w", err)
	}
}

// checkBound returns an error unless the policy and its binding exist.
func (p *policy) checkBound(ctx context.Context) error {
	admission := p.clients.AdmissionregistrationV1()
	if _, err := admission.ValidatingAdmissionPolicies().Get(ctx, names.Product, metav1.GetOptions{}); err != nil {
		return err
	}
	_, err := admission.ValidatingAdmissionPolicyBindings().Get(ctx, names.Product, metav1.GetOptions{})
	return err
}

// deleteCanary is the dry run that the policy denies, with the stamps of its holds.
func (p *policy) deleteCanary(ctx context.Context) error {
	canaries := p.clients.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	return canaries.Delete(ctx, names.Canary, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
}

func isCanaryDenial(err error) bool { return strings.Contains(err.Error(), canaryPrefix) }
