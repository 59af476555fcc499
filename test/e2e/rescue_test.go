package e2e

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// savedByServer returns a CRD's objects in the server's snapshots, by name.
func savedByServer(t *testing.T, c *harness.Cluster, crd string) map[string]*objects.Object {
	t.Helper()
	store := backup.Store{Clients: c.Clients, Namespace: "crd-lifeguard"}
	entries, err := store.Entries(t.Context())
	harness.Check(t, err)
	saved := map[string]*objects.Object{}
	for _, entry := range slices.DeleteFunc(entries, func(entry backup.Entry) bool { return !slices.Contains(entry.CRDs, crd) }) {
		all, err := manifests.ReadSnapshot(t.Context(), store, entry.Name)
		harness.Check(t, err)
		for _, object := range unpacked(t, all) {
			if strings.HasSuffix(crd, "."+object.GroupVersionKind().Group) {
				saved[object.GetName()] = object
			}
		}
	}
	return saved
}

func awaitReadable(c *harness.Cluster, p *standin.PolicyController, name string) {
	c.Helper()
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		harness.Eventually(c, name+" to be readable in "+version, func() error {
			_, err := p.Get(version, name)
			return err
		})
	}
}

// wantNothingOfLifeguards looks at the whole CRD: its stanza, annotations and managedFields.
func wantNothingOfLifeguards(c *harness.Cluster, crd string) {
	c.Helper()
	c.AwaitAdopted(crd, false)
	c.Kubectl("get", "crd", crd, "-o", "yaml", "--show-managed-fields").OK().Omits("crd-lifeguard", "/convert/")
}

func TestAnUninstallBeforeLifeguardIsCuredByInstallingIt(t *testing.T) {
	c := alone(t)
	values := quickValues + "safeFinalizers:\n"
	stuck := map[*standin.PolicyController]any{}
	for _, helm := range helms {
		p := newPolicyController(c.Using(helm))
		p.Install()
		p.AddPolicy("signed")
		stuck[p] = c.Stored(p.Group, "clusterimagepolicies")["signed"]["spec"]
		p.Stop()
		p.Helm("uninstall").OK()
		c.Kubectl("delete", p.CRD, "signed").Fails("conversion webhook", `service "webhook" not found`)
		values += "- {crd: " + p.CRD + ", finalizer: " + p.CRD + "}\n"
	}
	c.InstallLifeguard(values)
	for p, spec := range stuck {
		c.AwaitGone("crd", p.CRD)
		saved := savedByServer(t, c, p.CRD)["signed"]
		if saved == nil || saved.GetAPIVersion() != p.Group+"/v1alpha1" {
			t.Fatalf("the snapshot holds %v", saved)
		}
		wantEqual(t, spec, saved.Object["spec"])
		wantEqual(t, 0, len(c.Stored(p.Group, "clusterimagepolicies")))
	}
}

func TestPoliciesOutliveTheirOperatorAndItCanBeReinstalled(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		p := newPolicyController(c)
		p.Values = append(p.Values, "keepCRDs=true")
		p.Install()
		p.AddPolicy("signed")
		p.AddPolicy("bystander")
		c.AwaitGuarded(p.Namespace, p.Name)
		bystander := c.Stored(p.Group, "clusterimagepolicies")["bystander"]
		p.Helm("uninstall").Fails("would be unreadable and undeletable")
		p.Override("true")
		p.Stop()
		p.Helm("uninstall").OK()

		awaitReadable(c, p, "signed")
		c.AwaitEvent(p.CRD, "Adopted", "operator are gone")
		c.Kubectl("delete", p.CRD, "signed").OK()
		c.Plugin("restore").OK("remove safe finalizers from objects of "+p.CRD+" 1 object of", "2 objects of "+p.CRD+" It is a precaution")

		p.Helm("install").OK()
		wantNothingOfLifeguards(c, p.CRD)
		p.Start()
		awaitReadable(c, p, "bystander")
		c.AwaitEvent(p.CRD, "HandedBack", "")
		crd, err := c.Clients.CRDs.Get(t.Context(), p.CRD, metav1.GetOptions{})
		harness.Check(t, err)
		service := crd.Spec.Conversion.Webhook.ClientConfig.Service
		wantEqual(t, p.Namespace+"/webhook"+standin.Path, service.Namespace+"/"+service.Name+*service.Path)
		wantEqual(t, bystander, c.Stored(p.Group, "clusterimagepolicies")["bystander"])
		p.AddPolicy("across-versions")
	})
}

func TestRescueHasTheServerRepairConversionFirst(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.sample("oldest", "old"), s.sample("current", "current"))
	harness.Check(t, s.through("v1beta1").Delete(t.Context(), "current", metav1.DeleteOptions{}))
	c.Apply(documents(namespace(s.home()), emptyService(s.home(), "conversion")))
	s.orphan()
	s.awaitBroken("old")
	old := s.stored()["old"]
	c.WithInput("y\ny\n").Plugin("rescue", s.name).OK("Have lifeguard's server convert", "Cleared 1")
	wantEqual(t, map[string]map[string]any{"old": old}, s.stored())
	wantNothingOfLifeguards(c, s.name)
}
