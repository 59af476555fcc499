package e2e

import (
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// aggregateToEdit gives the right to control widgets to all who are bound to edit.
func (s situation) aggregateToEdit() {
	s.c.Helper()
	create(s.c, withMetadata(clusterRole(s.name+"-edit", controls(s.group)), `labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}`))
	harness.Eventually(s.c, "the role to be aggregated", func() error {
		return harness.Unless(s.c.Kubectl("get", "clusterrole/edit", "-o", "yaml").Says(s.group), "it is not")
	})
}

var verdictCases = []struct {
	name  string
	setUp func(s situation) harness.Release
	// refusal is empty for an allowed uninstall, which prints warning or nothing.
	refusal, warning string
	// saves means that an allowed uninstall takes a snapshot, which it names.
	saves bool
	// unguarded releases never reach the webhook.
	unguarded bool
	// configured is a release that the shared cluster's values name.
	configured string
}{
	{name: "kept CRD whose objects have the operator's finalizer", refusal: "1 Widget object would be undeletable: NAME/w",
		setUp: func(s situation) harness.Release {
			return s.install([]string{kept(s.crd()), s.controller()}, s.widget("w", finalized))
		}},
	{name: "kept CRD whose objects have no finalizer", warning: "2 Widget objects would be left without their operator",
		setUp: func(s situation) harness.Release {
			return s.install([]string{kept(s.crd()), s.controller()}, s.widget("w", ""), s.widget("collected", collected))
		}},
	{name: "any other resource policy keeps too",
		setUp: func(s situation) harness.Release {
			return s.install([]string{annotated(s.crd(), "helm.sh/resource-policy: other")}, s.widget("w", ""))
		}},
	{name: "keep only on the live CRD", refusal: "1 Widget object would be erased: NAME/w",
		setUp: func(s situation) harness.Release {
			release := s.install([]string{s.crd()}, s.widget("w", ""))
			s.c.Kubectl("annotate", "crd/widgets."+s.group, "helm.sh/resource-policy=keep").OK()
			return release
		}},
	{name: "CRD inside a List", refusal: "would be erased",
		setUp: func(s situation) harness.Release {
			list := "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(s.crd(), "\n", "\n  ")
			return s.install([]string{list}, s.widget("w", ""))
		}},
	{name: "dependents of another release", refusal: "Uninstall the release that manages it first: helm uninstall app -n NAME",
		setUp: func(s situation) harness.Release {
			release := s.install([]string{s.crd(), s.controller()}, s.widget("probe", ""))
			s.c.Kubectl("delete", "widgets."+s.group, "probe", "-n", s.name).OK()
			chart(s.c, s.name, "app", s.widget("w", "")).Helm("install").OK()
			return release
		}},
	{name: "only derived objects", saves: true,
		setUp: func(s situation) harness.Release {
			return s.install([]string{s.crd(), s.controller()}, s.widget("w", derived(s.c, s.name)))
		}},
	{name: "owned object without a finalizer", refusal: "Delete its owner first: kubectl delete configmap/parent -n NAME",
		setUp: func(s situation) harness.Release {
			return s.install([]string{s.crd(), s.controller()}, s.widget("w", ownedBy(s.c, s.name, "parent")))
		}},
	{name: "derived object that owns a claim through a workload", refusal: "And with them 1 PersistentVolumeClaim (NAME/data) and 1 StatefulSet (NAME/operator)",
		setUp: func(s situation) harness.Release {
			release := s.install([]string{s.crd()}, s.widget("w", derived(s.c, s.name)))
			create(s.c, withMetadata(workload("StatefulSet", s.name), s.childOf("w")))
			create(s.c, claim(s.name, "data", childOf(s.c, s.name, "statefulset/operator")))
			return release
		}},
	{name: "the manifest's own object that owns a claim", refusal: "1 Widget object would be erased: NAME/own",
		setUp: func(s situation) harness.Release {
			release := s.install([]string{shipped(s.crd()), s.controller(), s.widget("own", "")})
			create(s.c, claim(s.name, "data", s.childOf("own")))
			return release
		}},
	{name: "a runner that has the operator's rights through edit", unguarded: true,
		setUp: func(s situation) harness.Release {
			s.aggregateToEdit()
			return s.beside(documents(workload("Deployment", s.name), binding("RoleBinding", s.name, "edit")), s.widget("w", finalized))
		}},
	{name: "owned object with a finalizer", refusal: "Delete its owner first: kubectl delete configmap/parent -n NAME",
		setUp: func(s situation) harness.Release {
			return s.beside(s.controller(), s.widget("w", ownedBy(s.c, s.name, "parent")+finalized))
		}},
	{name: "object that is being deleted", refusal: "kubectl wait --for=delete widgets.NAME.example/w -n NAME",
		setUp: func(s situation) harness.Release {
			release := s.beside(s.controller(), s.widget("w", finalized))
			s.c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name, "--wait=false").OK()
			return release
		}},
	{name: "only the manifest's own object",
		setUp: func(s situation) harness.Release {
			return s.install([]string{shipped(s.crd()), s.controller(), s.widget("own", "")})
		}},
	{name: "the manifest's own object with a finalizer", refusal: "1 Widget object would be undeletable: NAME/own",
		setUp: func(s situation) harness.Release {
			return s.install([]string{shipped(s.crd()), s.controller(), s.widget("own", finalized)})
		}},
	{name: "status and finalizers grants on another operator's objects", unguarded: true,
		setUp: func(s situation) harness.Release {
			return s.beside(operator(s.name, writes(s.group, "widgets/status", "widgets/finalizers")), s.widget("w", finalized))
		}},
	{name: "a client that writes the resource but no status",
		setUp: func(s situation) harness.Release {
			return s.beside(operator(s.name, writes(s.group, "widgets")), s.widget("w", finalized))
		}},
	{name: "wildcard rights and a CRD in crds/", refusal: "would be undeletable",
		setUp: func(s situation) harness.Release {
			return s.install([]string{shipped(s.crd()), localOperator(s.name, writes("*", "*"))}, s.widget("w", finalized))
		}},
	{name: "wildcard rights and someone else's CRD",
		setUp: func(s situation) harness.Release {
			return s.beside(localOperator(s.name, writes("*", "*")), s.widget("w", finalized))
		}},
	{name: "the CRDs' release, with the controller in another", refusal: "1 Widget object would be erased: NAME/w",
		setUp: func(s situation) harness.Release {
			chart(s.c, s.name, "controller", s.controller()).Helm("install").OK()
			return s.install([]string{s.crd()}, s.widget("w", finalized))
		}},
	{name: "the controller's release, with the CRDs in another", refusal: "1 Widget object would be undeletable: NAME/w",
		setUp: func(s situation) harness.Release {
			chart(s.c, s.name, "crds", s.crd()).Helm("install").OK()
			return s.install([]string{s.controller()}, s.widget("w", finalized))
		}},
	{name: "a RoleBinding, with the object in its namespace", refusal: "would be undeletable",
		setUp: func(s situation) harness.Release {
			return s.beside(documents(workload("StatefulSet", s.name), clusterRole(s.name, controls(s.group)), binding("RoleBinding", s.name, s.name)),
				s.widget("w", finalized))
		}},
	{name: "a RoleBinding, with the object elsewhere",
		setUp: func(s situation) harness.Release {
			return s.beside(documents(workload("StatefulSet", s.name), clusterRole(s.name, controls(s.group)), binding("RoleBinding", s.name, s.name)),
				widget(s.group, "default", "w", finalized))
		}},
	{name: "an aggregated role", refusal: "would be undeletable",
		setUp: func(s situation) harness.Release {
			part := strings.Replace(clusterRole(s.name+"-part", controls(s.group)), "metadata: {", "metadata: {labels: {part-of: "+s.name+"}, ", 1)
			whole := strings.Replace(clusterRole(s.name), "rules: []", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: "+s.name+"}}]}", 1)
			return s.beside(documents(workload("DaemonSet", s.name), whole, binding("ClusterRoleBinding", s.name, s.name)), part, s.widget("w", finalized))
		}},
	{name: "the chart's own Namespace holds objects of its kept CRD", refusal: "1 Widget object would be erased: NAME-data/w",
		setUp: func(s situation) harness.Release {
			return s.install([]string{kept(s.crd()), namespace(s.name + "-data")}, widget(s.group, s.name+"-data", "w", ""))
		}},
	{name: "the chart's own Namespace holds its operator, and no objects",
		setUp: func(s situation) harness.Release {
			return s.install([]string{s.crd(), namespace(s.name + "-system"), operator(s.name+"-system", controls(s.group))})
		}},
	{name: "a protected CRD", refusal: "1 Widget object would be unmanaged: NAME/w",
		setUp: func(s situation) harness.Release {
			return s.install([]string{shipped(annotated(s.crd(), `crd-lifeguard.io/protect: "true"`)), s.controller()}, s.widget("w", ""))
		}},
	{name: "configured to be protected", configured: "protected", refusal: "would be unmanaged",
		setUp: func(s situation) harness.Release { return s.beside(s.controller(), s.widget("w", "")) }},
	{name: "configured to be left alone", configured: "ignored", unguarded: true,
		setUp: func(s situation) harness.Release { return s.install([]string{s.crd()}, s.widget("w", "")) }},
	{name: "configured to control", configured: "declared", refusal: "would be undeletable",
		setUp: func(s situation) harness.Release {
			return s.beside(workload("Deployment", s.name), s.widget("w", finalized))
		}},
	{name: "configured not to control", configured: "denied", unguarded: true,
		setUp: func(s situation) harness.Release { return s.beside(s.controller(), s.widget("w", finalized)) }},
}

// The webhook and kubectl lifeguard check must agree on every case. No rule depends on the version of
// Helm, so the cases take turns.
func TestVerdicts(t *testing.T) {
	t.Parallel()
	for i, tc := range verdictCases {
		t.Run(tc.name, func(t *testing.T) {
			c, _ := shared(t)
			name := tc.configured
			if name == "" {
				name = unique("case")
			}
			release := tc.setUp(newSituation(c.Using(helms[i%len(helms)]), name))
			if !tc.unguarded {
				c.AwaitGuarded(name, name)
			}
			check := c.Plugin("check", name, "-n", name)
			if tc.refusal != "" {
				refusal := strings.ReplaceAll(tc.refusal, "NAME", name)
				census := release.Census()
				check.Fails(refusal)
				release.Helm("uninstall").Fails(refusal)
				census.Intact()
				return
			}
			check.OK("allowed", tc.warning)
			if tc.unguarded && c.IsGuarded(name, name) {
				t.Fatal("the release is in the registration")
			}
			switch uninstall := release.Helm("uninstall").OK(tc.warning); {
			case tc.saves:
				uninstall.OK("Saved 1 object")
			case tc.warning == "":
				uninstall.Omits("Warning")
			}
		})
	}
}
