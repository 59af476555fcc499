package registration

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

const fenceTimeout = 10 * time.Second

// Fence is the write fence's registration.
type Fence struct{ Setup }

// Available reads live whether the fence can be raised.
func (f *Fence) Available(ctx context.Context) (bool, error) {
	registration, err := f.Clients.Registrations().Get(ctx, names.Fence, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the fence's registration: %w", err)
	}
	return err == nil && adoption.FenceAvailable(registration), nil
}

// Raise returns once the API server enforces the fence on a CRD.
func (f *Fence) Raise(ctx context.Context, crd string) error {
	ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	return kube.RetryUntilDone(ctx, func() error {
		// A fence that the API server cannot reach would refuse every write.
		if err := f.probe(ctx, ""); err != nil {
			return err
		}
		var digest string
		_, err := kube.Edit(ctx, f.Clients.Registrations(), names.Fence, func(live *kube.Registration) error {
			if !adoption.FenceAvailable(live) {
				return errors.New("it is retired")
			}
			digest = f.render(live, append(adoption.Fenced(live), crd))
			return nil
		})
		if err != nil {
			return fmt.Errorf("writing the fence's registration: %w", err)
		}
		return f.probe(ctx, digest)
	})
}

// probe shows which rules are in force. Lifeguard may not write the fenced objects, so a second
// webhook of the same registration refuses a dry run on one of its own, and names them.
func (f *Fence) probe(ctx context.Context, digest string) error {
	_, err := f.Clients.CoreV1().ConfigMaps(f.Namespace).Patch(ctx, names.Holds, types.MergePatchType, []byte("{}"),
		metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), ProbeAnswer+digest) {
		return nil
	}
	return errors.Join(errors.New("the fence is not in force yet"), err)
}

// Lower takes a CRD out of the fence.
func (f *Fence) Lower(ctx context.Context, crd string) error {
	return adoption.Unfence(ctx, f.Clients, crd)
}

// Run keeps the fence's CA and port current until ctx ends. It runs on the leader.
func (f *Fence) Run(ctx context.Context, onTrustChange func(func(string))) {
	loop := kube.NewLoop("fence")
	f.Inventory.Fence.OnChange(loop.Enqueue)
	onTrustChange(loop.Enqueue)
	loop.Enqueue("")
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		cached, found := f.Inventory.Fence.Get(names.Fence)
		if !found || len(f.Endpoint().CABundle) == 0 {
			return 0, nil
		}
		wanted := cached.DeepCopy()
		f.render(wanted, adoption.Fenced(cached))
		if equality.Semantic.DeepEqual(cached, wanted) {
			return 0, nil
		}
		_, err := kube.Edit(ctx, f.Clients.Registrations(), names.Fence, func(live *kube.Registration) error {
			f.render(live, adoption.Fenced(live))
			return nil
		})
		return 0, kube.IgnoreNotFound(err)
	})
}

// render writes the fence's webhooks into a registration, and returns a digest of their rules.
func (f *Fence) render(registration *kube.Registration, crds []string) (digest string) {
	to := f.Endpoint()
	live := registration.Webhooks
	registration.Webhooks = []registrationv1.ValidatingWebhook{newEntry(to, "fence", FencePath, fenceTimeout, adoption.FenceRules(crds)...)}
	sum := sha256.Sum256([]byte(strings.Join(adoption.Fenced(registration), " ")))
	digest = fmt.Sprintf("%x", sum[:8])

	probe := newEntry(to, "probe", ProbePath+digest, fenceTimeout, match.Rule(coreGroup, []string{"configmaps"}, registrationv1.Update))
	probe.NamespaceSelector = selector(oneOf(corev1.LabelMetadataName, f.Namespace))
	// The guard's own dry run is not for this webhook.
	probe.ObjectSelector = selector(noneOf(names.Probe, "true"))
	probe.MatchConditions = []registrationv1.MatchCondition{
		condition("own-dry-run", match.IsDryRun+" && "+match.User+" == "+match.String(names.User(f.Namespace))),
	}
	registration.Webhooks = append(registration.Webhooks, probe)
	keepExemptions(registration.Webhooks, live)
	return digest
}
