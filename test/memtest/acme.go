package memtest

import (
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
)

// Install installs the release acme/acme, and then creates objects that are no part of it.
func (c *Cluster) Install(chart []string, objects ...string) *Release {
	c.Helper()
	release := c.Release(acme.Name, acme.Name).Install(chart...)
	c.Apply(objects...)
	return release
}

// InstallBeside installs the release acme/acme beside a CRD of widgets that no release owns.
func (c *Cluster) InstallBeside(chart string, objects ...string) *Release {
	c.Helper()
	c.Apply(acme.CRD)
	return c.Install([]string{chart}, objects...)
}

// ChildOfWidget returns the metadata of an object that a widget in the operator's namespace owns.
func (c *Cluster) ChildOfWidget(name string) string {
	c.Helper()
	return c.ChildOf(acme.Name, acme.Widgets+"/"+name)
}

// Derived creates a Service, and returns the metadata of an object that is derived from it as a scanner's report is.
func (c *Cluster) Derived() string {
	c.Helper()
	c.Apply(manifest.LocalService(acme.Name, "scanned"))
	return c.ChildOf(acme.Name, "service/scanned")
}

// Parented creates the ConfigMap "parent", and returns the metadata of an object that it owns.
func (c *Cluster) Parented() string {
	c.Helper()
	c.Apply(manifest.WithMetadata(manifest.ConfigMap("parent"), "namespace: "+acme.Name))
	return c.ChildOf(acme.Name, "configmap/parent")
}

// DeleteWidget deletes a widget, and does its operator's clean-up.
func (c *Cluster) DeleteWidget(namespace, name string) {
	c.Helper()
	c.Finalize(namespace, acme.Widgets+"/"+name)
	c.Kubectl("delete", acme.Widgets, name, "-n", namespace).OK()
}
