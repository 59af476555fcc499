//go:build slow

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestStoryATerminatingCRDThatCannotBeReadIsNotAdopted(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.plain("oldest", "old"))
	s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) {
		crd.Spec.Versions[0].Served = false
		crd.Spec.Versions[2].Served = false
	})
	stored := s.stored()
	s.deleteOrphaned("old")
	c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/adopt=true").OK()
	c.AwaitEvent(s.name, "DeletionPaused", "cannot be read in any served version")
	const serve = `[{"op":"replace","path":"/spec/versions/0/served","value":true}]`
	finding := wantFinding(t, c, "DeletionPaused", s.name, "cannot be saved", serve)
	c.Plugin("rescue", s.name, "--yes").Fails(serve)
	s.wantNotAdopted()
	wantEqual(t, stored, s.stored())

	finding.follow("Serve the version").OK()
	c.AwaitGone("crd", s.name)
	wantSameContent(t, stored, savedByServer(t, c, s.name))
}

func TestStoryATerminatingCRDWithAnObjectTooLargeToSaveWaitsForARescue(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	noise := make([]byte, 1100<<10)
	_, _ = rand.Read(noise)
	huge := s.plain("oldest", "huge")
	harness.Check(t, unstructured.SetNestedField(huge.Object, base64.StdEncoding.EncodeToString(noise), "spec", "notes"))
	s.store(huge, s.plain("current", "small"))
	stored := s.stored()
	s.deleteOrphaned("huge")
	c.AwaitEvent(s.name, "DeletionPaused", "too large for a snapshot")
	wantEqual(t, stored, s.stored())

	dir := t.TempDir()
	c.In(dir).Plugin("rescue", s.name, "--yes").OK("Cleared 2")
	c.AwaitGone("crd", s.name)
	wantSameContent(t, stored, backedUp(t, dir, "rescue"))
}

func TestStoryTheServerLeavesATerminatingCRDWhoseObjectOwnsAClaim(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	for _, fill := range []func(s *subject){
		func(s *subject) { s.store(s.plain("oldest", "db")) },
		func(s *subject) { s.store(s.sample("oldest", "db"), s.plain("current", "other")) },
	} {
		s := gadgets(c)
		fill(s)
		create(c, claim(s.namespace, "data", childOf(c, s.namespace, s.at("v1alpha1")+"/db")))
		stored := s.stored()
		s.deleteOrphaned("db")
		c.AwaitEvent(s.name, "DeletionPaused", "volume claims would go with its objects, such as "+s.namespace+"/data")
		wantFinding(t, c, "DeletionPaused", s.namespace+"/data", "kubectl lifeguard rescue "+s.name)
		s.wantNotAdopted()
		c.Plugin("rescue", s.name, "db", "-n", s.namespace, "--yes").Exits(2, "To save and free them all: kubectl lifeguard rescue "+s.name)
		wantEqual(t, stored, s.stored())

		dir := t.TempDir()
		c.In(dir).Plugin("rescue", s.name, "--yes").OK("detach it so that it stays", "failed 0")
		c.AwaitGone("crd", s.name)
		wantSameContent(t, stored, backedUp(t, dir, "rescue"))
		c.Kubectl("get", "pvc/data", "-n", s.namespace, "-o", "yaml").OK().Omits("ownerReferences", "deletionTimestamp")
	}
}
