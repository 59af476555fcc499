package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var restoreCommand = regexp.MustCompile(`kubectl lifeguard (restore snapshot-[0-9a-f-]+)`)

// undo runs the restore that a removal has printed.
func undo(c *harness.Cluster, removal harness.Result) harness.Result {
	c.Helper()
	removal.OK("To undo the erasure", "That will not bring back")
	return c.Plugin(append(strings.Fields(restoreCommand.FindStringSubmatch(removal.Output)[1]), "--yes")...)
}

// noise is text that does not compress.
func noise(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.Read(random)
	return base64.StdEncoding.EncodeToString(random)
}

func TestAnErasureByMistakeIsUndoneWithOneCommand(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		p := guardedPolicyController(c)
		before := specs(c.Stored(p.Group, "clusterimagepolicies"))
		p.Override("erase")
		p.Stop()
		uninstall := p.Helm("uninstall").OK("Saved 1 object as snapshot-")
		c.AwaitEvent("sh.helm.release.v1."+p.Name+".v1", "Overridden", "kubectl lifeguard restore snapshot-")
		c.AwaitGone("crd", p.CRD)
		c.Plugin("restore").OK("Before admin went on to uninstall release " + p.Namespace + "/" + p.Name).
			// The policy was saved once more when its deletion began.
			Omits("2 objects of " + p.CRD)

		// The conversion webhook is still gone.
		undo(c, uninstall).OK("Created 2")
		wantEqual(t, before, specs(c.Stored(p.Group, "clusterimagepolicies")))
		awaitReadable(c, p, "signed")
		p.Install()
		wantNothingOfLifeguards(c, p.CRD)
		p.AwaitFinalizer("signed")
		wantEqual(t, before, specs(c.Stored(p.Group, "clusterimagepolicies")))
	})
}

func TestAnErasedNamespaceComesBackWithoutItsOverride(t *testing.T) {
	c, _ := shared(t)
	o := newOperator(c, "erased")
	applyOperator(o, o.Bundle())
	create(c, widget(o.Group(), o.Name, "at-home", ""), claim(o.Name, "data", ""))
	c.Kubectl("annotate", "namespace", o.Name, "crd-lifeguard.io/allow-delete=erase").OK()
	c.Kubectl("delete", "namespace", o.Name).Fails("And with them 1 PersistentVolumeClaim ("+o.Name+"/data)",
		"kubectl lifeguard backup namespace/"+o.Name, "allow-delete=erase-unsaved")
	c.Kubectl("delete", "pvc/data", "-n", o.Name).OK()
	deletion := c.Kubectl("delete", "namespace", o.Name).OK("Saved 1 object")
	undo(c, deletion).OK("Created 2")
	c.Kubectl("get", "namespace/"+o.Name, o.CRD()+"/at-home", "-n", o.Name, "-o", "yaml").OK("9007199254740993").Omits("allow-delete")
}

func TestObjectsOfADeletedCRDComeBackAttachedToWhatTheyOwned(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("hanging"))
	crd := "widgets." + s.group
	create(c, s.crd(), s.widget("w", ", finalizers: ["+s.group+"/clean-up]"))
	create(c, claim(s.name, "data", s.childOf("w")), secret(s.name, "password", s.childOf("w")))
	c.Kubectl("patch", crd, "w", "-n", s.name, "--subresource=status", "--type=merge", "-p", `{"status":{"done":true}}`).OK()
	children := c.CensusOf(documents(claim(s.name, "data", ""), secret(s.name, "password", "")))
	c.Kubectl("annotate", "crd", crd, "crd-lifeguard.io/allow-delete=erase").OK()
	c.Kubectl("delete", "crd", crd).Fails("PersistentVolumeClaim", "erase-unsaved")
	c.Kubectl("annotate", "--overwrite", "crd", crd, "crd-lifeguard.io/allow-delete=erase-unsaved").OK()
	c.Kubectl("delete", "crd", crd, "--wait=false").OK()

	dir := t.TempDir()
	c.In(dir).Plugin("rescue", crd, "--yes", "--ignore-unobserved").OK()
	c.AwaitGone("crd", crd)
	c.In(dir).Plugin("restore", "-f", "lifeguard-rescue-*.yaml", "--yes").OK("Created 2", "attached to its owner again")
	children.Intact()
	wantEqual(t, "true", s.get("{.status.done}", crd+"/w"))
	for _, child := range []string{"pvc/data", "secret/password"} {
		wantEqual(t, s.get("{.metadata.uid}", crd+"/w"), s.get("{.metadata.ownerReferences[0].uid}", child))
	}
	c.Kubectl("delete", "crd", crd).Fails("would be erased")
}

func TestAnOperatorMovesAndEveryObjectKeepsItsUID(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		o := newOperator(c, "moving")
		bundle := o.Bundle().Without("namespace")
		release := chart(c, o.Name, o.Name, bundle.String(), preDelete(cleanUpPod))
		release.Helm("install").OK()
		o.AddWidget("w")
		o.AwaitGuarded()
		census := c.CensusOf(bundle.Only("crd").With("widget", o.Widget("w")).String())
		release.Override("true")
		release.Helm("uninstall").Fails("A pre-delete hook may delete the objects", "--no-hooks")
		release.Helm("uninstall", "--no-hooks").OK("kept CRD " + o.CRD() + " and its objects")
		c.AwaitGone("deployment/controller-a", "crd/gizmos."+o.Group(), "-n", o.Name)

		elsewhere := o.Name + "-new"
		c.Kubectl("annotate", "--overwrite", "crd", o.CRD(), "meta.helm.sh/release-name=renamed", "meta.helm.sh/release-namespace="+elsewhere).OK()
		moved := chart(c, elsewhere, "renamed", bundle.Replace("namespace: "+o.Name+"}", "namespace: "+elsewhere+"}").String())
		moved.Helm("install").OK()
		census.Intact()

		// And on to plain manifests.
		c.AwaitGuarded(elsewhere, "renamed")
		moved.Override("true")
		moved.Helm("uninstall").OK()
		c.Apply(bundle.String(), "--force-conflicts")
		census.Intact()
		o.DeleteWidget("w")
	})
}

func TestALateArrivalIsSavedOrKeepsItsCRD(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		for _, hasClaim := range []bool{false, true} {
			s := newSituation(c, unique("late"))
			release := s.install([]string{s.crd(), preDelete(cleanUpPod)})
			c.AwaitGuarded(s.name, s.name)
			uninstall := uninstallWithHook(s, release, func() {
				create(c, s.widget("late", ""))
				if hasClaim {
					create(c, claim(s.name, "data", s.childOf("late")))
				}
			}).OK("would be erased: "+s.name+"/late", "Saved 1 object")
			if hasClaim {
				uninstall.OK("kept CRD widgets." + s.group)
				c.Kubectl("get", "widgets."+s.group+"/late", "pvc/data", "-n", s.name, "-o", "yaml").OK().Omits("deletionTimestamp")
				continue
			}
			c.AwaitGone("crd", "widgets."+s.group)
			wantEqual(t, 1, len(savedByServer(t, c, "widgets."+s.group)))
		}
	})
}

func TestTheRemoversOwnObjectsAreSavedToo(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("ownsaved"))
	release := s.install([]string{s.crd()}, s.widget("report", derived(c, s.name)))
	upgradeTo(release, s.crd(), s.widget("own", "")).OK()
	c.AwaitGuarded(s.name, s.name)
	wantOnce(t, release.Helm("uninstall").OK(), "Saved 2 objects")
	c.AwaitEvent("sh.helm.release.v1."+s.name+".v2", "Saved", "will not bring back")
}

func TestASnapshotHasWhatComesAfterTheFirstPage(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("paged"))
	manifests := []string{s.crd(), s.widget("zz-report", derived(c, s.name))}
	for i := range 30 {
		manifests = append(manifests, s.widget(fmt.Sprintf("w%02d", i), ""))
	}
	create(c, manifests...)
	crd := "widgets." + s.group
	c.Kubectl("annotate", "crd", crd, "crd-lifeguard.io/allow-delete=erase").OK()

	c.Kubectl("delete", "crd", crd).OK("Saved 31 objects")
	wantEqual(t, 31, len(savedByServer(t, c, crd)))
}

func TestWhatCannotBeSavedStaysWhereItIs(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard("snapshotLimit: 100Ki\nverdictTimeout: 3s\n")
	erasable := func(name string, size int) (situation, harness.Release, harness.Census) {
		s := newSituation(c, name)
		w := s.widget("w", "") + "noise: " + noise(size) + "\n"
		release := s.install([]string{s.crd(), s.controller()}, w)
		c.AwaitGuarded(name, name)
		release.Override("erase")
		return s, release, c.CensusOf(documents(s.crd(), workload("Deployment", name), w))
	}
	s, release, census := erasable("first", 80_000)
	crd := "crd/widgets." + s.group
	c.Kubectl("annotate", crd, "crd-lifeguard.io/allow-delete=erase").OK()

	t.Log("A kill while saving")
	kill := sync.OnceFunc(lifeguard.Kill)
	var writes atomic.Int32
	lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodPost, "/secrets", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if writes.Add(1) == 1 {
			forward.ServeHTTP(w, r)
			return
		}
		kill()
	}))
	release.Helm("uninstall").Fails()
	lift()
	lifeguard.Restart()
	census.Intact()
	// Helm's deletes did not reach the dead server, so the hold still awaits one of each.
	c.Kubectl("delete", crd).Fails("If it has, try again")

	t.Log("A full quota")
	c.Kubectl("create", "quota", "full", "--hard=secrets=0", "-n", "crd-lifeguard").OK()
	c.Kubectl("patch", "quota", "full", "-n", "crd-lifeguard", "--subresource=status", "--type=merge", "-p", `{"status":{"hard":{"secrets":"0"},"used":{"secrets":"1"}}}`).OK()
	harness.Eventually(t, "the quota", func() error {
		return harness.Unless(c.Kubectl("create", "secret", "generic", "probe", "-n", "crd-lifeguard", "--dry-run=server").Says("exceeded quota"), "it is not in force")
	})
	release.Helm("uninstall").Fails("could not be saved", "quota", "kubectl lifeguard backup first", "allow-delete=erase-unsaved")
	c.Kubectl("delete", "quota", "full", "-n", "crd-lifeguard").OK()
	census.Intact()

	t.Log("A save that outlasts the deadline")
	slow := make(chan struct{})
	lifeguard.Proxy.Inject(t, harness.On(http.MethodPost, "/secrets", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		<-slow
		forward.ServeHTTP(w, r)
	}))
	c.Kubectl("delete", crd).Fails("still being saved")
	census.Intact()
	close(slow)
	c.Kubectl("delete", crd).OK("Saved 1 object")

	t.Log("A snapshotLimit that is full of new snapshots")
	_, release, census = erasable("second", 80_000)
	release.Helm("uninstall").Fails("snapshotLimit is full")
	census.Intact()
	release.Override("erase-unsaved")
	release.Helm("uninstall").OK("Some objects are erased unsaved")

	t.Log("A dead conversion")
	p := guardedPolicyController(c)
	c.Kubectl("annotate", "crd", p.CRD, "crd-lifeguard.io/allow-delete=erase", "crd-lifeguard.io/adopt=false").OK()
	c.Kubectl("patch", "crd", p.CRD, "--type=json", "-p", `[{op: replace, path: /spec/versions/0/storage, value: false}, {op: replace, path: /spec/versions/1/storage, value: true}]`).OK()
	harness.Eventually(t, "an object in the other version", func() error {
		name := unique("policy")
		p.AddPolicy(name)
		return harness.Unless(c.Stored(p.Group, "clusterimagepolicies")[name]["apiVersion"] == p.Group+"/v1beta1", "it is stored as before")
	})
	p.RemoveOperator()
	c.Kubectl("patch", "crd", p.CRD, "--type=merge", "-p", `{"spec":{"names":{"shortNames":["dead"]}}}`).OK()
	harness.Eventually(t, "the caches to be dropped", func() error {
		return harness.Unless(c.Kubectl("get", p.CRD, "--chunk-size=10").Code != 0, "it can be listed")
	})
	c.Kubectl("delete", "crd", p.CRD).Fails("could not be saved", "conversion webhook fails")
	wantEqual(t, false, c.CRD(p.CRD).Terminating)
}

func TestABackupHasTheCRDsTheirObjectsAndWhatThoseOwn(t *testing.T) {
	c, _ := shared(t)
	c = c.In(t.TempDir())
	s := newSituation(c, unique("backup"))
	release := s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
	create(c, secret(s.name, "password", s.childOf("w")))
	census := release.Census()
	before := c.Stored(s.group, "widgets")
	c.Plugin("backup", s.name, "-n", s.name, "--ignore-unobserved").OK("Saved 1 CRD and 1 object in ./lifeguard-backup-", s.name+"/password", "will not bring back")
	c.Plugin("backup", "namespace/default").OK("nothing to save")
	census.Intact()
	wantEqual(t, before, c.Stored(s.group, "widgets"))
	c.Plugin("restore", "-f", "lifeguard-backup-*.yaml", "--dry-run").OK("runs, and will act on the Widget objects as on new ones")

	// Decommission it, and then lose even the Namespace.
	c.Plugin("drain", s.name, "-n", s.name, "--yes", "--ignore-unobserved").OK("helm uninstall " + s.name)
	release.Helm("uninstall").OK()
	census.AwaitGone()
	c.Kubectl("delete", "namespace", s.name).OK()
	c.Plugin("restore", "-f", "lifeguard-backup-*.yaml", "--yes").OK("Created 3")
	wantEqual(t, specs(before), specs(c.Stored(s.group, "widgets")))
	wantEqual(t, s.get("{.metadata.uid}", "widgets."+s.group+"/w"), s.get("{.metadata.ownerReferences[0].uid}", "secret/password"))
}
