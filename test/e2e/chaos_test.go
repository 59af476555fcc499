//go:build slow

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

var (
	chaosSteps = flag.Int("chaos-steps", 70, "how many random steps TestChaos takes")
	chaosSeed  = flag.Uint64("chaos-seed", 1, "the seed of TestChaos")
)

// chaos is one operator's life under random faults, and what its users have been promised.
type chaos struct {
	t         *testing.T
	c         *harness.Cluster
	lifeguard *harness.Lifeguard
	p         *standin.PolicyController
	random    *rand.Rand

	down      bool
	liftFault func()
	installed bool
	// living are the specs of the policies that nobody deleted, by name.
	living map[string]any
	// abandoned are the policies whose finalizer only lifeguard can have removed.
	abandoned map[string]any
	outcomes  map[string]int
}

func TestChaos(t *testing.T) {
	c := alone(t)
	p := newPolicyController(c)
	x := &chaos{
		t: t, c: c, p: p, lifeguard: c.InstallLifeguard(safeValues(p) + "verdictTimeout: 4s\n"), random: rand.New(rand.NewPCG(*chaosSeed, 0)),
		living: map[string]any{}, abandoned: map[string]any{}, outcomes: map[string]int{},
	}
	steps := []func() string{
		x.installOrUpgrade, x.uninstall, x.uninstall, x.uninstall, x.uninstall, x.override, x.bystander,
		x.upgradeAway, x.deleteManifest, x.deleteOwner,
		x.create, x.write, x.write, x.remove, x.remove, x.remove, x.disturb, x.disturb, x.disturb,
	}
	x.installOrUpgrade()
	for step := range *chaosSteps {
		p.Cluster = c.Using(helms[x.random.IntN(len(helms))])
		outcome := steps[x.random.IntN(len(steps))]()
		x.outcomes[outcome]++
		t.Logf("step %d: %s", step, outcome)
		x.checkPolicies()
	}
	x.abandonAll()
	t.Logf("outcomes: %v", x.outcomes)
	for _, outcome := range []string{
		"uninstall refused", "upgrade refused", "manifest refused", "owner refused",
		"create done", "write done", "delete done", "written while adopted", "freed after a snapshot",
	} {
		if x.outcomes[outcome] == 0 {
			t.Errorf("the outcome %q never came up, so this run showed little", outcome)
		}
	}

	// It can always be removed, and leaves nothing behind.
	x.heal()
	x.lifeguard.Retire()
	wantNothingOfLifeguards(c, p.CRD)
	c.Helm("uninstall", "crd-lifeguard", "-n", "crd-lifeguard", "--no-hooks", "--wait").OK()
	x.checkPolicies()
}

// abandonAll ends the run with the operator gone. Lifeguard must then let each policy be written, and
// save it and remove its finalizer once it is deleted.
func (x *chaos) abandonAll() {
	x.heal()
	if !x.installed {
		x.installOrUpgrade()
	}
	x.until("create done", x.create)
	x.override()
	x.c.AwaitAdopted(x.p.CRD, true)
	for len(x.living) > 0 {
		x.until("write done", x.write)
		x.outcomes["written while adopted"]++
		x.checkPolicies()
		x.until("delete done", x.remove)
	}
	harness.Eventually(x.t, "lifeguard to remove the finalizers", func() error {
		x.checkPolicies()
		return harness.Unless(len(x.abandoned) == 0, "%d policies are left", len(x.abandoned))
	})
}

// until repeats a step, which picks its version at random, until it has the wanted outcome.
func (x *chaos) until(want string, step func() string) {
	harness.Eventually(x.t, want, func() error {
		got := step()
		return harness.Unless(got == want, "%s", got)
	})
}

func (x *chaos) healthy() bool { return !x.down && x.liftFault == nil }

func (x *chaos) heal() {
	if x.liftFault != nil {
		x.liftFault()
		x.liftFault = nil
	}
	if x.down {
		x.lifeguard.Restart()
		x.down = false
	}
}

func (x *chaos) disturb() string {
	if !x.healthy() {
		x.heal()
		return "healed"
	}
	switch choice := x.random.IntN(12); {
	case choice == 0:
		x.c.RestartAPIServer()
		return "API server restarted"
	case choice < 4:
		x.lifeguard.Kill()
		x.down = true
		return "lifeguard killed"
	}
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(x.random.Uint64(), 0))
	x.liftFault = x.lifeguard.Proxy.Inject(x.t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		mu.Lock()
		choice := random.IntN(25)
		mu.Unlock()
		if codes := []int{403, 409, 429, 500}; choice < len(codes) {
			harness.Status(codes[choice])(w, r, forward)
			return
		} else if choice == len(codes) {
			time.Sleep(300 * time.Millisecond)
		}
		forward.ServeHTTP(w, r)
	})
	return "faults injected"
}

func (x *chaos) installOrUpgrade() string {
	if x.installed {
		// Nothing that lifeguard suffers may stop an upgrade.
		x.p.Helm("upgrade", "--history-max=3", "--set", "keepCRDs=true").OK()
		return "upgraded"
	}
	// A release is guarded once a running lifeguard has seen it.
	x.heal()
	x.p.Install("--set", "keepCRDs=true")
	x.c.AwaitAdopted(x.p.CRD, false)
	x.c.AwaitGuarded(x.p.Namespace, x.p.Name)
	x.installed = true
	// From here on the operator may be the one that finalizes them.
	clear(x.abandoned)
	return "installed"
}

func (x *chaos) uninstall() string {
	if !x.installed {
		return x.installOrUpgrade()
	}
	census := x.p.Census()
	remaining := len(x.stored())
	uninstall := x.p.Helm("uninstall")
	switch {
	case uninstall.Code == 0:
		x.installed = false
		x.p.Stop()
		census.Without("CustomResourceDefinition").AwaitGone()
		if len(x.living) > 0 {
			x.t.Fatalf("the uninstall was allowed with policies %v", slices.Collect(maps.Keys(x.living)))
		}
		return "uninstall allowed"
	case x.down:
		// In an outage webhook configurations can go, and an upgrade brings them back.
		census.Without("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration").Intact()
		x.installOrUpgrade()
		return "uninstall failed closed"
	case x.healthy() && remaining == 0:
		x.t.Fatalf("a harmless uninstall was refused:\n%s", uninstall.Output)
	}
	census.Intact()
	uninstall.Fails("crd-lifeguard refused to uninstall")
	return "uninstall refused"
}

func (x *chaos) override() string {
	if !x.installed {
		return x.create()
	}
	x.heal()
	x.p.Override("true")
	x.p.Stop()
	x.p.Helm("uninstall").OK()
	x.installed = false
	return "uninstall forced"
}

func (x *chaos) bystander() string {
	release := chart(x.p.Cluster, "bystander", "bystander", configMap("settings"), preDelete(configMap("hook")))
	release.Helm("install").OK()
	release.Helm("uninstall").OK()
	return "bystander unaffected"
}

func (x *chaos) version() string { return []string{"v1alpha1", "v1beta1"}[x.random.IntN(2)] }

func (x *chaos) stored() map[string]map[string]any {
	return x.c.Stored(x.p.Group, "clusterimagepolicies")
}

// attempt runs a write that may fail while the operator is gone, and reports whether it was made.
func (x *chaos) attempt(verb string, write func(policies dynamic.ResourceInterface, version string) error, then func()) string {
	version := x.version()
	if err := write(x.c.Clients.Dynamic.Resource(x.p.Resource(version)), version); err != nil {
		return verb + " failed"
	}
	then()
	return verb + " done"
}

func (x *chaos) create() string {
	name := unique("policy")
	spec := map[string]any{"serial": x.random.Int64()}
	return x.attempt("create", func(policies dynamic.ResourceInterface, version string) error {
		_, err := policies.Create(background, &objects.Object{Object: map[string]any{
			"apiVersion": x.p.Group + "/" + version, "kind": "ClusterImagePolicy", "spec": spec,
			"metadata": map[string]any{"name": name, "finalizers": []any{x.p.CRD}},
		}}, metav1.CreateOptions{})
		return err
	}, func() { x.living[name] = spec })
}

func (x *chaos) anyPolicy() string {
	names := slices.Sorted(maps.Keys(x.living))
	return names[x.random.IntN(len(names))]
}

func (x *chaos) write() string {
	if len(x.living) == 0 {
		return x.create()
	}
	name := x.anyPolicy()
	serial := x.random.Int64()
	return x.attempt("write", func(policies dynamic.ResourceInterface, _ string) error {
		_, err := policies.Patch(background, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"serial":%d}}`, serial), metav1.PatchOptions{})
		return err
	}, func() { x.living[name] = map[string]any{"serial": serial} })
}

func (x *chaos) remove() string {
	if len(x.living) == 0 {
		return x.create()
	}
	name := x.anyPolicy()
	return x.attempt("delete", func(policies dynamic.ResourceInterface, _ string) error {
		return policies.Delete(background, name, metav1.DeleteOptions{})
	}, func() {
		if !x.installed {
			x.abandoned[name] = x.living[name]
		}
		delete(x.living, name)
	})
}

// checkPolicies requires that no surviving policy has changed, and that none was freed unsaved.
func (x *chaos) checkPolicies() {
	x.t.Helper()
	stored := x.stored()
	for name, spec := range x.living {
		policy := &objects.Object{Object: stored[name]}
		wantEqual(x.t, []any{spec, []string{x.p.CRD}, true}, []any{policy.Object["spec"], policy.GetFinalizers(), policy.GetDeletionTimestamp() == nil})
	}
	for name, spec := range x.abandoned {
		if stored[name] == nil {
			wantEqual(x.t, spec, cmp.Or(savedByServer(x.t, x.c, x.p.CRD)[name], &objects.Object{}).Object["spec"])
			x.outcomes["freed after a snapshot"]++
			delete(x.abandoned, name)
		}
	}
}
