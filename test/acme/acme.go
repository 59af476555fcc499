// Package acme is the manifests of one made-up operator of widgets. A test on a cluster of its own needs no
// unique names, so it can spell out the text that users read.
package acme

import (
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const (
	// Name is the name of the operator's namespace, of its release and of its cluster-scoped RBAC.
	Name = "acme"
	// Group is the API group of the widgets.
	Group = "acme.example"
	// Widgets is the name of their CRD.
	Widgets = "widgets.acme.example"
	// Finalized is the metadata of an object that has the operator's finalizer.
	Finalized = ", finalizers: [acme.example/clean-up]"
)

var (
	// CRD defines the widgets.
	CRD = manifest.WidgetCRD(Group)
	// Controller is the Deployment "operator", with the rights to control widgets everywhere.
	Controller = manifest.Operator(Name, manifest.Controls(Group))
	// Bundle is the whole operator as its makers would ship it in one file. Its Deployment is "controller-a".
	Bundle = standin.Operator{Name: Name}.Bundle()
	// Chart is the Bundle without its Namespace.
	Chart = Bundle.Without("namespace")
	// Dependent is the widget default/w, which needs the operator to remove its finalizer.
	Dependent = manifest.Widget(Group, "default", "w", Finalized)
)

// Widget is a widget in the operator's namespace.
func Widget(name, metadata string) string { return manifest.Widget(Group, Name, name, metadata) }
