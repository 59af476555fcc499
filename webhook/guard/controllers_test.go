package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestWhoControlsAnObject(t *testing.T) {
	bound := manifest.Documents(manifest.Workload("StatefulSet", acme.Name), manifest.ClusterRole(acme.Name, manifest.Controls(acme.Group)),
		manifest.Binding("RoleBinding", acme.Name, acme.Name))
	wildcard := manifest.LocalOperator(acme.Name, manifest.Writes("*", "*"))
	const undeletable = "1 Widget object would be undeletable: acme/w"
	wantVerdicts(t, []verdictCase{
		{name: "a runner that has the operator's rights through edit", unguarded: true,
			setUp: installingBeside(manifest.Documents(manifest.Workload("Deployment", acme.Name), manifest.Binding("RoleBinding", acme.Name, "edit")),
				aggregatedRole("edit", "rbac.authorization.k8s.io/aggregate-to-edit"), partOfRole("rbac.authorization.k8s.io/aggregate-to-edit"), finalizedWidget)},
		{name: "any other aggregated role", refusal: undeletable,
			setUp: installingBeside(manifest.Documents(manifest.Workload("DaemonSet", acme.Name), manifest.Binding("ClusterRoleBinding", acme.Name, "whole")),
				aggregatedRole("whole", "part-of-whole"), partOfRole("part-of-whole"), finalizedWidget)},
		{name: "status and finalizers grants on another operator's objects", unguarded: true,
			setUp: installingBeside(manifest.Operator(acme.Name, manifest.Writes(acme.Group, "widgets/status", "widgets/finalizers")), finalizedWidget)},
		{name: "a client that writes the resource but no status",
			setUp: installingBeside(manifest.Operator(acme.Name, manifest.Writes(acme.Group, "widgets")), finalizedWidget)},
		{name: "wildcard rights and a CRD in crds/", refusal: undeletable, setUp: installing([]string{shippedCRD, wildcard}, finalizedWidget)},
		{name: "wildcard rights and someone else's CRD", setUp: installingBeside(wildcard, finalizedWidget)},
		{name: "a RoleBinding, with the object in its namespace", refusal: undeletable, setUp: installingBeside(bound, finalizedWidget)},
		{name: "a RoleBinding, with the object elsewhere", setUp: installingBeside(bound, acme.Dependent)},
	})
}

// aggregatedRole is a ClusterRole as Kubernetes' controller leaves it once partOfRole exists.
func aggregatedRole(name, label string) string {
	return manifest.ClusterRole(name, manifest.Controls(acme.Group)) + fmt.Sprintf("aggregationRule: {clusterRoleSelectors: [{matchLabels: {%s: 'true'}}]}\n", label)
}

func partOfRole(label string) string {
	return manifest.WithMetadata(manifest.ClusterRole("part", manifest.Controls(acme.Group)), "labels: {"+label+": 'true'}")
}

// neighbour is another controller of the widgets, in the namespace "other", with rights everywhere.
func neighbour(image string) string {
	controller := strings.Replace(manifest.Operator("other", manifest.Controls(acme.Group)), "image: none", "image: "+image, 1)
	return manifest.Documents(manifest.Namespace("other"), controller)
}

func TestAWorkloadThatStaysMayLookAfterTheObjects(t *testing.T) {
	inApp := func(source string) string { return manifest.WithMetadata(source, "namespace: app") }
	wantVerdicts(t, []verdictCase{
		{name: "a second instance", setUp: installingBeside(acme.Controller, neighbour("none:2"), acme.Dependent)},
		{name: "another program in the object's namespace",
			setUp: installingBeside(acme.Controller, neighbour("other"), manifest.Widget(acme.Group, "other", "w", manifest.Finalized))},
		{name: "a pod that a RoleBinding binds there",
			setUp: installingBeside(acme.Controller, manifest.Namespace("app"), manifest.Widget(acme.Group, "app", "w", manifest.Finalized),
				manifest.ClusterRole("app", manifest.Controls(acme.Group)), inApp(manifest.Binding("RoleBinding", "app", "app")),
				inApp(strings.Replace(manifest.CleanUpPod, "spec: {", "spec: {serviceAccountName: operator, ", 1)))},
	})
}

func TestNoRefusalAdvisesDeletingAnObjectThatTwoControllersMayWrite(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.InstallBeside(acme.Controller, neighbour("other"), acme.Dependent, acme.Widget("ours", ""))
		census := release.Census()
		release.Uninstall().Fails("default/w", "Deployment other/operator stays, and may control some of them").Omits("kubectl delete widgets", "drain")
		census.Intact()
	})
}
