package e2e

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// situation is a release named like its namespace, around a CRD in a group of its own.
type situation struct {
	c *harness.Cluster
	// name is the release's and its namespace's.
	name, group string
}

func newSituation(c *harness.Cluster, name string) situation {
	c.Helper()
	create(c, namespace(name))
	return situation{c: c, name: name, group: name + ".example"}
}

func (s situation) widget(name, metadata string) string {
	return widget(s.group, s.name, name, metadata)
}

func (s situation) crd() string { return widgetCRD(s.group) }

func (s situation) controller() string { return operator(s.name, controls(s.group)) }

// childOf returns the metadata of an object that a widget owns.
func (s situation) childOf(widget string) string {
	return childOf(s.c, s.name, "widgets."+s.group+"/"+widget)
}

func (s situation) ownFinalizer() string { return ", finalizers: [" + s.group + "/clean-up]" }

// install installs the release, then creates the objects.
func (s situation) install(manifests []string, objects ...string) harness.Release {
	s.c.Helper()
	release := chart(s.c, s.name, s.name, manifests...)
	release.Helm("install").OK()
	if len(objects) > 0 {
		create(s.c, objects...)
	}
	return release
}

func (s situation) get(path string, objects ...string) string {
	s.c.Helper()
	return s.c.Kubectl(slices.Concat([]string{"get", "-o", "jsonpath=" + path, "-n", s.name}, objects)...).OK().Stdout
}

// finalize does the operator's clean-up of a widget.
func (s situation) finalize(name string) {
	s.c.Helper()
	s.c.Kubectl("patch", "widgets."+s.group, name, "-n", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
}

// remove starts the deletion of some objects in the situation's namespace.
func (s situation) remove(args ...string) {
	s.c.Helper()
	s.c.Kubectl(append([]string{"delete", "--wait=false", "-n", s.name}, args...)...).OK()
}

// stick creates objects, and starts their deletion.
func (s situation) stick(manifests ...string) {
	s.c.Helper()
	create(s.c, manifests...)
	s.c.WithInput(documents(manifests...)).Kubectl("delete", "--wait=false", "-f", "-").OK()
}

// guardedWidgets installs an operator with a webhook configuration, and one widget that depends on it.
func guardedWidgets(c *harness.Cluster, prefix string, more ...string) (situation, harness.Release) {
	c.Helper()
	s := newSituation(c, unique(prefix))
	release := s.install(append([]string{s.crd(), s.controller(), emptyWebhookConfiguration(s.name), configMap("settings")}, more...), s.widget("w", finalized))
	c.AwaitGuarded(s.name, s.name)
	return s, release
}
