package e2e

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestRestoreTakesWhateverKubectlCreateTakes(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("inputs"))
	crd := "widgets." + s.group
	create(c, s.crd(), s.widget("a", ", labels: {team: payments}"), s.widget("b", ""), s.widget("c", ""))
	want := specs(c.Stored(s.group, "widgets"))
	get := func(args ...string) string {
		return c.Kubectl(append([]string{"get", crd, "-n", s.name}, args...)...).OK().Stdout
	}
	list := get("-o", "yaml")
	a := get("a", "-o", "json")
	b := get("b", "-o", "json")
	rest := get("c", "-o", "json")
	folder := filepath.Dir(c.Write(s.name+"/a.json", a))
	c.Write(s.name+"/README.md", "not a manifest")
	second := c.Write(s.name+"/b.json", b)
	third := c.Write(s.name+"/below/c.json", rest)
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	t.Cleanup(server.Close)

	for _, tc := range []struct {
		stdin string
		args  []string
	}{
		{list, []string{"-f", "-"}},
		{a + b + rest, []string{"-f", "-"}},
		{a, []string{"-f", "-", "-f", second, "-f", third, "-f", second}},
		{"", []string{"-f", folder, "-R"}},
		{"", []string{"-f", filepath.Join(folder, "*.json"), "-f", server.URL + "/below/c.json"}},
	} {
		c.Kubectl("delete", crd, "--all", "-n", s.name).OK()
		c.WithInput(tc.stdin).Plugin(append([]string{"restore", "--yes"}, tc.args...)...).OK("Created 3, skipped 0, failed 0")
		wantEqual(t, want, specs(c.Stored(s.group, "widgets")))
		wantEqual(t, "payments", get("a", "-o", "jsonpath={.metadata.labels.team}"))
	}

	fresh := situation{c: c, name: unique("fresh"), group: unique("fresh") + ".example"}
	generated := strings.Replace(fresh.widget("x", ""), "name: x", "generateName: x-", 1)
	c.WithInput(documents(generated, fresh.crd(), namespace(fresh.name))).Plugin("restore", "-f", "-", "--yes").OK("Created 3")
}

func TestRestoreNeverCallsAPartASuccess(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("partial"))
	create(c, s.crd(), s.widget("probe", ""))
	restore := func(file string) harness.Result { return c.WithInput(file).Plugin("restore", "-f", "-", "--yes") }
	good := s.widget("good", "")
	for cause, file := range map[string]string{
		"labels":                  documents(good, s.widget("bad", ", labels: {team: payments, version: 2}")),
		"is not UTF-8":            documents(good, s.widget("bad", ", annotations: {by: Andr\xe9}")),
		"already set":             good + s.widget("bad", ""),
		"twice":                   documents(good, strings.Replace(good, "size", "other", 1)),
		"standard input: its hea": "# crd-lifeguard snapshot, format 1, objects: 2\n" + good,
		"holds no object":         "# nothing\n",
	} {
		restore(file).Exits(2, cause, "Nothing was created")
	}
	wantEqual(t, []string{s.name + "/probe"}, slices.Collect(maps.Keys(c.Stored(s.group, "widgets"))))

	child := s.widget("child", ", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: old}]")
	parent := withMetadata(configMap("parent"), "namespace: "+s.name)
	restore(documents(child, parent+"unknown: 1\n")).Fails("its owner, configmap parent, could not be created", "Created 0")
	restore(documents(child, parent)).OK("Created 2")
	wantEqual(t, s.get("{.metadata.uid}", "configmap/parent"), s.get("{.metadata.ownerReferences[0].uid}", "widgets."+s.group+"/child"))
	restore(s.widget("waif", ", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: old}]")).OK("without its owner configmap gone")
}

var uidLine = regexp.MustCompile(`(?m)^  uid: .*\n`)

func TestAViewIsRestoredAsItsOriginalOrNotAtAll(t *testing.T) {
	c, _ := shared(t)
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
	wantFinding(t, c, "StoredViews", s.namespace+"/viewed", "kubectl lifeguard restore --views "+s.name)
	uid := s.get("v1beta1", "viewed").GetUID()
	c.Plugin("restore", "--views", s.name, "--yes").OK("Restored 1")
	wantEqual(t, want, specs(s.stored()))
	wantEqual(t, uid, s.get("v1beta1", "viewed").GetUID())
	c.Plugin("doctor").Omits(s.name)
}
