package e2e

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestABackupIsRestoredFromAURLAndNoFieldIsDroppedInSilence(t *testing.T) {
	c, _ := shared(t)
	dir := t.TempDir()
	s := newSituation(c, unique("backup"))
	s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
	create(c, secret(s.name, "password", s.childOf("w")))
	before := specs(c.Stored(s.group, "widgets"))
	c.In(dir).Plugin("backup", s.name, "-n", s.name).OK("Saved 1 CRD and 1 object in ./lifeguard-backup-", s.name+"/password")
	c.Kubectl("delete", "secret/password", "widgets."+s.group+"/w", "-n", s.name).OK()

	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	c.Plugin("restore", "-f", server.URL+"/"+filepath.Base(backupFile(t, dir, "backup")), "--yes").OK("Created 2")
	wantEqual(t, before, specs(c.Stored(s.group, "widgets")))
	wantEqual(t, s.get("{.metadata.uid}", "widgets."+s.group+"/w"), s.get("{.metadata.ownerReferences[0].uid}", "secret/password"))

	unknownField := withMetadata(configMap("settings"), "namespace: "+s.name) + "unknown: 1\n"
	c.WithInput(unknownField).Plugin("restore", "-f", "-", "--yes").Fails(`unknown field "unknown"`, "Created 0")
}

var uidLine = regexp.MustCompile(`(?m)^  uid: .*\n`)

func TestAViewIsRestoredAsItsOriginalOrNotAtAll(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.plain("current", "viewed"), s.plain("current", "bystander"))
	s.orphan()
	s.awaitRescued()
	want := specs(s.stored())
	view := c.Kubectl("get", s.at("v1"), "viewed", "-n", s.namespace, "-o", "yaml").OK("crd-lifeguard.io/original").Stdout
	remove := func() { c.Kubectl("delete", s.at("v1beta1"), "viewed", "-n", s.namespace).OK() }
	restore := func(file string, flags ...string) harness.Result {
		return c.WithInput(file).Plugin(append([]string{"restore", "-f", "-", "--yes"}, flags...)...)
	}
	remove()
	restore(uidLine.ReplaceAllString(view, "")).OK("Created 1")
	wantEqual(t, want, specs(s.stored()))

	remove()
	edited := strings.Replace(view, "\nspec:\n", "\nspec:\n  notes: edited\n", 1)
	restore(edited).Fails("no longer matches the original", "--discard-view-edits")
	restore(strings.Replace(view, `"format":1`, `"format":`, 1)).Fails("is damaged")
	restore(edited, "--discard-view-edits").OK("Created 1")
	wantEqual(t, want, specs(s.stored()))

	t.Log("A view that kubectl created where no fence stands")
	adopted := s
	s = gadgets(c)
	c.WithInput(strings.NewReplacer(adopted.group, s.group, adopted.namespace, s.namespace).Replace(view)).Kubectl("create", "-f", "-").OK()
	delete(want, "bystander")
	if stored := s.stored()["viewed"]["spec"]; objects.Contains(stored, want["viewed"]) {
		t.Fatalf("the view lost nothing: %v", stored)
	}
	finding := wantFinding(t, c, "StoredViews", s.namespace+"/viewed")
	uid := s.get("v1beta1", "viewed").GetUID()
	finding.follow("Put the originals back").OK("Restored 1")
	wantEqual(t, want, specs(s.stored()))
	wantEqual(t, uid, s.get("v1beta1", "viewed").GetUID())
	c.Plugin("doctor").Omits(s.name)
}
