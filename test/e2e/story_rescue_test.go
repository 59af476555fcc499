//go:build slow

package e2e

import (
	"maps"
	"slices"
	"testing"
)

func TestStoryRescueOfANamespaceWithSeveralBlockers(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "doomed")
	create(c, s.crd())
	elsewhere := situation{c: c, name: "default", group: s.group}
	elsewhere.stick(elsewhere.widget("w", s.ownFinalizer()), ingress("default", "web", ", finalizers: [add-on.test/clean-up]"))
	create(c, withMetadata(configMap("unknown"), "namespace: doomed, finalizers: [add-on.test/clean-up]"))
	s.blockNamespace()

	c.Plugin("rescue", "ns/doomed", "--dry-run").OK("1 volume claim will be deleted: doomed/data", "Retain", "Nothing shows whose add-on.test/clean-up is").Omits("default/")
	dir := t.TempDir()
	c.In(dir).WithInput("y\n").Plugin("rescue", "namespace/doomed").OK("Namespace doomed is gone", "Cleared 7, skipped 0")
	wantEqual(t, []string{"data", "doomed", "unknown", "w", "web", "widgets." + s.group}, slices.Sorted(maps.Keys(backedUp(t, dir, "rescue"))))
	wantEqual(t, 2, len(backedUp(t, dir, "webhooks")))
	wantEqual(t, 1, len(c.Stored(s.group, "widgets")))
}

func TestStoryRescueDeletesANamedObjectOfAnOlderVersion(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.sample("oldest", "old"), s.sample("current", "bystander"))
	s.orphan()
	s.awaitRescued()
	before := s.stored()
	c.Plugin("rescue", s.name, "old", "-n", s.namespace, "--yes").OK("Cleared 1")
	wantEqual(t, map[string]map[string]any{"bystander": before["bystander"]}, s.stored())
}

func TestStoryTheGarbageCollectorTakesOnlyTheChildrenThatRescueLetsGo(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "family")
	create(c, s.crd())
	s.awaitCollector()
	crd := "widgets." + s.group
	create(c, s.widget("kept", s.ownFinalizer()), s.widget("cascaded", s.ownFinalizer()))
	create(c, claim(s.name, "kept", s.childOf("kept")), claim(s.name, "cascaded", s.childOf("cascaded")))
	census := c.CensusOf(claim(s.name, "kept", ""))

	dir := t.TempDir()
	c.In(dir).Plugin("rescue", crd, "kept", "-n", s.name, "--yes").OK("detach it so that it stays", "family/kept", "Cleared 1")
	c.Plugin("rescue", crd, "cascaded", "-n", s.name, "--cascade", "--yes").OK("which Kubernetes then deletes", "family/cascaded")
	c.AwaitGone("pvc/cascaded", "-n", s.name)
	census.Intact()

	c.Plugin("restore", "-f", backupFile(t, dir, "rescue"), "--yes").OK("attached to its owner again")
	census.Intact()
	wantEqual(t, s.get("{.metadata.uid}", crd+"/kept"), s.get("{.metadata.ownerReferences[*].uid}", "pvc/kept"))
}

// awaitCollector waits until the garbage collector follows widgets. It looks for new kinds every 30 s.
func (s situation) awaitCollector() {
	s.c.Helper()
	create(s.c, s.widget("probe", ""))
	create(s.c, secret(s.name, "probe", s.childOf("probe")))
	s.c.Kubectl("delete", "widgets."+s.group, "probe", "-n", s.name).OK()
	s.c.AwaitGone("secret/probe", "-n", s.name)
}
