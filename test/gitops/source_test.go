//go:build gitops

package gitops

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// tool is what differs between Argo CD and Flux.
type tool struct {
	kind, resource, namespace string
	// manifest is the Application or Kustomization of a repository, which installs into a target namespace.
	manifest func(name, target string) string
	// addSource tells the tool of a repository. It may be nil.
	addSource func(c *harness.Cluster, name string)
	// refresh has it see a new commit at once.
	refresh func(c *harness.Cluster, name string)
	// synced is a JSONPath that gives syncedAt once a revision is applied and pruned.
	synced, syncedAt string
}

var bothTools = []tool{argoCD, flux}

// source is a git repository, and the Application or Kustomization of the same name.
type source struct {
	tool
	c        *harness.Cluster
	name     string
	revision string
}

// newSource commits a bundle to a new repository, and installs nothing yet.
func (t tool) newSource(c *harness.Cluster, name string, bundle standin.Bundle) *source {
	c.Helper()
	s := &source{tool: t, c: c, name: name}
	c.Write("git/"+name+"/all.yaml", "")
	s.git("init", "--initial-branch=main")
	s.commit(bundle)
	if t.addSource != nil {
		t.addSource(c, name)
	}
	return s
}

// install has the tool install a bundle, into a namespace of the same name.
func (t tool) install(c *harness.Cluster, name string, bundle standin.Bundle) *source {
	c.Helper()
	s := t.newSource(c, name, bundle)
	c.Apply(t.manifest(name, name))
	s.awaitSynced()
	return s
}

// guardedOperator installs an operator and gives it a widget, named "w".
func (t tool) guardedOperator(o standin.Operator, bundle standin.Bundle) *source {
	o.Cluster.Helper()
	s := t.install(o.Cluster, o.Name, bundle)
	o.AddWidget("w")
	o.AwaitGuarded()
	s.awaitGuarded()
	return s
}

func (s *source) git(args ...string) string {
	s.c.Helper()
	args = append([]string{"-C", filepath.Join(s.c.Dir, "git", s.name), "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)
	return strings.TrimSpace(harness.Run(s.c, s.c.Command("git", args...)).OK().Stdout)
}

// commit adds a ConfigMap, so that no source is ever empty.
func (s *source) commit(bundle standin.Bundle) {
	s.c.Helper()
	bundle = bundle.With("filler", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "+s.name+", namespace: default}\n")
	s.c.Write("git/"+s.name+"/all.yaml", bundle.String())
	s.git("add", ".")
	s.git("commit", "--allow-empty", "-m", "change")
	s.revision = s.git("rev-parse", "HEAD")
}

// push commits a bundle, and does not wait for the sync.
func (s *source) push(bundle standin.Bundle) {
	s.c.Helper()
	s.commit(bundle)
	s.refresh(s.c, s.name)
}

func (s *source) sync(bundle standin.Bundle) {
	s.c.Helper()
	s.push(bundle)
	s.awaitSynced()
}

func (s *source) awaitSynced() {
	s.c.Helper()
	harness.Eventually(s.c, "the sync of "+s.name, func() error {
		if got := s.kubectl("get", "-o", "jsonpath="+s.synced); got.Stdout == fmt.Sprintf(s.syncedAt, s.revision) {
			return nil
		}
		return errors.New(s.kubectl("get", "-o", "jsonpath={.status.conditions} {.status.operationState.message} {.status.sync}").Output)
	})
}

func (s *source) awaitGuarded() {
	s.c.Helper()
	s.c.AwaitRegistered(s.argument(), "-n", s.namespace)
}

// awaitStatus waits until the Application or Kustomization shows a text.
func (s *source) awaitStatus(text string) {
	s.c.Helper()
	harness.Eventually(s.c, "the status of "+s.name, func() error {
		status := s.kubectl("get", "-o", "jsonpath={.status}")
		return harness.Unless(status.Says(text), "it is %s", status.Output)
	})
}

func (s *source) argument() string { return s.resource + "/" + s.name }

// kubectl runs a verb on the Application or Kustomization.
func (s *source) kubectl(verb string, args ...string) harness.Result {
	s.c.Helper()
	return s.c.Kubectl(append([]string{verb, s.argument(), "-n", s.namespace}, args...)...)
}

func (s *source) plugin(command string, args ...string) harness.Result {
	s.c.Helper()
	return s.c.In(harness.TempDir(s.c)).Plugin(append([]string{command, s.argument(), "-n", s.namespace}, args...)...)
}

// awaitEvent waits for one of lifeguard's Events on the Application or Kustomization.
func (s *source) awaitEvent(reason, text string) {
	s.c.Helper()
	awaitEventOn(s.c, s.kind, s.name, reason, text)
}

func awaitEventOn(c *harness.Cluster, kind, name, reason, text string) {
	c.Helper()
	harness.Eventually(c, "Event "+reason+" on "+kind+" "+name, func() error {
		events := c.Kubectl("get", "events", "-A", "--field-selector=involvedObject.kind="+kind+",involvedObject.name="+name+",reason="+reason)
		return harness.Unless(events.Says(text), "%s", events.Output)
	})
}

// wantNoRefusal requires that lifeguard has refused nothing that names an operator.
func wantNoRefusal(o standin.Operator) {
	o.Cluster.Helper()
	for _, line := range loggedOf(o) {
		if strings.Contains(line, `"outcome":"refused"`) {
			o.Cluster.Fatalf("lifeguard refused: %s", line)
		}
	}
}

// removable are the objects of a bundle that a tool removes. Argo CD never deletes a CRD.
func (t tool) removable(bundle standin.Bundle) standin.Bundle {
	if t.kind == argoCD.kind {
		return bundle.Without("crd", "empty crd")
	}
	return bundle
}
