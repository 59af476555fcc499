package harness

import (
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Release is a Helm release of a chart folder.
type Release struct {
	Cluster         *Cluster
	Namespace, Name string
	Chart           string
	// Values are --set arguments that every install and upgrade gets.
	Values []string
}

// NewRelease writes a chart whose one template is a manifest, and installs nothing yet.
func (c *Cluster) NewRelease(namespace, name, manifest string) Release {
	c.Helper()
	dir := path.Join("releases", namespace, name)
	c.Write(dir+"/templates/all.yaml", manifest)
	description := c.Write(dir+"/Chart.yaml", "{apiVersion: v2, name: fixture, version: 0.1.0}")
	return Release{Cluster: c, Namespace: namespace, Name: name, Chart: filepath.Dir(description)}
}

// Helm runs a Helm command on the release.
func (r Release) Helm(verb string, args ...string) Result {
	r.Cluster.Helper()
	words := []string{verb, r.Name}
	if verb == "install" || verb == "upgrade" {
		words = append(words, r.Chart, "--create-namespace")
		for _, value := range r.Values {
			words = append(words, "--set", value)
		}
	}
	return r.Cluster.Helm(append(append(words, args...), "-n", r.Namespace)...)
}

// Status is the status of the newest revision.
func (r Release) Status() string {
	r.Cluster.Helper()
	var status struct{ Info struct{ Status string } }
	Check(r.Cluster, json.Unmarshal([]byte(r.Helm("status", "-o", "json").OK().Stdout), &status))
	return status.Info.Status
}

// Override annotates every record of the release.
func (r Release) Override(value string) {
	r.Cluster.Helper()
	r.Cluster.Kubectl("annotate", "--overwrite", "secrets,configmaps", "-n", r.Namespace, "-l", "owner=helm,name="+r.Name, "crd-lifeguard.io/allow-delete="+value).OK()
}

// Census identifies the live objects of a release, or of any manifest.
type Census struct {
	release  Release
	manifest string
	// UIDs are by kind and name. An object that is being deleted has its timestamp appended.
	UIDs map[string]string
	// exempt kinds are not looked at.
	exempt []string
}

// Census records the release's objects as they are now.
func (r Release) Census() Census {
	r.Cluster.Helper()
	return newCensus(r, r.Cluster.Helm("get", "manifest", r.Name, "-n", r.Namespace).OK().Stdout)
}

// CensusOf records the objects of a manifest as they are now.
func (c *Cluster) CensusOf(manifest string) Census {
	c.Helper()
	return newCensus(Release{Cluster: c}, manifest)
}

func newCensus(r Release, manifest string) Census {
	r.Cluster.Helper()
	census := Census{release: r, manifest: manifest}
	census.UIDs = census.Now()
	Check(r.Cluster, Unless(len(census.UIDs) > 0, "none of the objects exists"))
	return census
}

// Now returns those of the objects that still exist.
func (c Census) Now() map[string]string {
	c.release.Cluster.Helper()
	// The template's first half serves a list, and its second a single object.
	const line = `{{.kind}}/{{.metadata.name}} {{.metadata.uid}}{{with .metadata.deletionTimestamp}}@{{.}}{{end}}{{"\n"}}`
	listed := c.release.Cluster.WithInput(c.manifest).Kubectl("get", "-f", "-", "--namespace="+c.release.Namespace, "--ignore-not-found",
		"-o", "go-template={{if .items}}{{range .items}}"+line+"{{end}}{{else if .metadata.name}}"+line+"{{end}}")
	// kubectl goes on past an object whose CRD is gone.
	if !listed.Says("no matches for kind") {
		listed.OK()
	}
	uids := map[string]string{}
	for object := range strings.Lines(listed.Stdout) {
		name, uid, _ := strings.Cut(strings.TrimSpace(object), " ")
		uids[name] = uid
	}
	return c.filter(uids)
}

// Without leaves some kinds out of the census.
func (c Census) Without(kinds ...string) Census {
	c.exempt = kinds
	c.UIDs = c.filter(maps.Clone(c.UIDs))
	return c
}

func (c Census) filter(uids map[string]string) map[string]string {
	maps.DeleteFunc(uids, func(name, _ string) bool { return slices.Contains(c.exempt, path.Dir(name)) })
	return uids
}

// Lost returns the kinds and names of the objects that are gone, replaced or being deleted, in order.
func (c Census) Lost() []string {
	c.release.Cluster.Helper()
	now := c.Now()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.UIDs)), func(name string) bool { return now[name] == c.UIDs[name] })
}

// Intact requires that every object still has its UID, and that the release, if any, is deployed.
func (c Census) Intact() {
	t := c.release.Cluster
	t.Helper()
	now := c.Now()
	if !maps.Equal(now, c.UIDs) {
		lost := maps.Clone(c.UIDs)
		maps.DeleteFunc(lost, func(name, uid string) bool { return now[name] == uid })
		t.Fatalf("these are lost: %v", lost)
	}
	if c.release.Name == "" {
		return
	}
	if status := c.release.Status(); status != "deployed" {
		t.Fatalf("release %s is %s, want deployed", c.release.Name, status)
	}
}

// AwaitGone waits until none of the objects and no record is left.
func (c Census) AwaitGone() {
	t := c.release.Cluster
	t.Helper()
	Eventually(t, "the objects of "+c.release.Name+" to go", func() error {
		left := c.Now()
		return Unless(len(left) == 0, "left: %v", left)
	})
	if c.release.Name != "" {
		c.release.Helm("status").Fails("not found")
	}
}
