package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func finalizersOf(c *harness.Cluster, object string) string {
	c.Helper()
	return c.Kubectl("get", object, "-o", "jsonpath={.metadata.finalizers}{.metadata.deletionTimestamp}").OK().Stdout
}

func TestAnOperatorsFinalizerOnABuiltInObjectCounts(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("proxy"))
		release := s.install([]string{s.crd(), operator(s.name, controls(s.group), writes("", "services"))})
		create(c, withMetadata(emptyService("default", s.name), ", finalizers: [services."+s.group+"/proxy]"),
			withMetadata(emptyService(s.name, "anothers"), ", finalizers: [unrelated.test/proxy]"))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		release.Helm("uninstall").Fails("1 Service object would be undeletable: default/"+s.name, "Do not delete a built-in object").Omits("kubectl delete", "drain")
		c.Plugin("drain", s.name, "-n", s.name, "--yes").Fails("Do not delete a built-in object").Omits("Plan")
		census.Intact()
		c.Plugin("rescue", "svc/"+s.name, "--yes").Fails("still runs as Deployment " + s.name + "/operator")

		release.Override("true")
		release.Helm("uninstall").OK()
		dir := t.TempDir()
		c.In(dir).Plugin("rescue", "svc/"+s.name, "--yes").OK("These stay, without it", "Cleared 0, changed 1 that stay")
		wantEqual(t, "", finalizersOf(c, "service/"+s.name))
		wantEqual(t, []string{"services." + s.group + "/proxy"}, backedUp(t, dir, "rescue")[s.name].GetFinalizers())
	})
}

func TestAnOperatorWithoutACRDIsGuardedByItsName(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("balancer"))
	release := s.install([]string{operator(s.name, writes("networking.k8s.io", "ingresses")), emptyWebhookConfiguration(s.name)})
	create(c, ingress(s.name, "unnamed", ", finalizers: [ingress.elsewhere.test/resources]"))
	c.Plugin("check", s.name, "-n", s.name).OK("it looks after no CRD")
	wantEqual(t, false, c.IsGuarded(s.name, s.name))

	create(c, ingress(s.name, "web", ", finalizers: ["+s.name+".vendor.test/resources]"))
	c.AwaitGuarded(s.name, s.name)
	census := release.Census()
	release.Helm("uninstall").Fails("1 Ingress object would be undeletable: " + s.name + "/web")
	c.Kubectl("delete", "namespace", s.name).Fails("1 Ingress object would be undeletable")
	census.Intact()
	c.Kubectl("patch", "ingress/web", "-n", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
	harness.Eventually(t, "it to be no operator", func() error { return harness.Unless(!c.IsGuarded(s.name, s.name), "it is guarded") })
	release.Helm("uninstall").OK()
}

// neighbour installs another controller of the situation's widgets, with rights everywhere, and returns its namespace.
func (s situation) neighbour(image string) string {
	other := s.name + "-other"
	create(s.c, namespace(other), strings.Replace(operator(other, controls(s.group)), "image: none", "image: "+image, 1))
	return other
}

func TestAWorkloadThatStaysMayLookAfterTheObjects(t *testing.T) {
	t.Parallel()
	for name, survivor := range map[string]func(s situation){
		"a second instance": func(s situation) {
			s.neighbour("none:2")
			create(s.c, widget(s.group, "default", "w", finalized))
		},
		"another program in the object's namespace": func(s situation) { create(s.c, widget(s.group, s.neighbour("other"), "w", finalized)) },
		"a pod that a RoleBinding binds there": func(s situation) {
			app := s.name + "-app"
			create(s.c, namespace(app), widget(s.group, app, "w", finalized))
			s.c.Apply(documents(clusterRole(app, controls(s.group)), binding("RoleBinding", app, app), "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: operator}\n",
				strings.Replace(cleanUpPod, "spec: {", "spec: {serviceAccountName: operator, ", 1)), "-n", app)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := shared(t)
			s := newSituation(c, unique("survived"))
			release := s.beside(s.controller())
			survivor(s)
			c.AwaitGuarded(s.name, s.name)
			c.Plugin("drain", s.name, "-n", s.name, "--yes").OK("Nothing depends on")
			release.Helm("uninstall").OK().Omits("crd-lifeguard")
		})
	}
}

func TestAnObjectThatTwoControllersMayWriteIsNeverDeletedUnasked(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("gateway"))
	release := s.beside(s.controller(), widget(s.group, "default", "theirs", finalized), s.widget("ours", ""))
	other := s.neighbour("other")
	c.AwaitGuarded(s.name, s.name)
	census := release.Census()
	release.Helm("uninstall").Fails("default/theirs", "Deployment "+other+"/operator stays, and may control some of them").Omits("kubectl delete", "drain")
	census.Intact()
	c.Plugin("drain", s.name, "-n", s.name, "--yes").Fails("drain " + s.name + " -n " + s.name + " --include-shared")
	wantEqual(t, `["example.com/clean-up"]`, finalizersOf(c, "widgets."+s.group+"/theirs"))
	c.Plugin("drain", s.name, "-n", s.name, "--include-shared", "--dry-run").OK("Delete 1 Widget object: default/theirs")
}

func TestRescueOfANamespaceAndOfEverything(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "doomed")
	create(c, s.crd())
	elsewhere := situation{c: c, name: "default", group: s.group}
	elsewhere.stick(elsewhere.widget("w", s.ownFinalizer()), ingress("default", "web", ", finalizers: [add-on.test/clean-up]"))
	create(c, withMetadata(emptyService("default", "live"), s.ownFinalizer()), withMetadata(configMap("unknown"), "namespace: doomed, finalizers: [add-on.test/clean-up]"))
	s.blockNamespace()

	c.Plugin("rescue", "namespace/default").OK("nothing to rescue")
	c.Plugin("rescue", "ns/doomed", "--dry-run").OK("1 volume claim will be deleted: doomed/data", "Retain", "Nothing shows whose add-on.test/clean-up is").Omits("default/")
	dir := t.TempDir()
	c.In(dir).WithInput("y\n").Plugin("rescue", "namespace/doomed").OK("Namespace doomed is gone", "Cleared 7, skipped 0")
	wantEqual(t, []string{"data", "doomed", "unknown", "w", "web", "widgets." + s.group}, slices.Sorted(maps.Keys(backedUp(t, dir, "rescue"))))
	wantEqual(t, 2, len(backedUp(t, dir, "webhooks")))
	wantEqual(t, 1, len(c.Stored(s.group, "widgets")))

	skipped := c.Plugin("rescue", "--all", "--yes").Fails("Cleared 1,", "Finalizer add-on.test/clean-up stays on 1 Ingress object (default/web)")
	wantEqual(t, 0, len(c.Stored(s.group, "widgets")))
	wantEqual(t, `["doomed.example/clean-up"]`, finalizersOf(c, "service/live"))
	c.Kubectl(append(printed(t, skipped, "kubectl lifeguard rescue"), "--yes")...).OK("Cleared 1,")
	c.Plugin("rescue", "--all").OK("nothing to rescue")

	c.Plugin("doctor").OK("deleting would hang for 1 object", "kubectl lifeguard rescue services --live", "Healthy")
	c.Plugin("rescue", "services", "--live", "--yes").OK("Cleared 0, changed 1 that stay")
	wantEqual(t, "", finalizersOf(c, "service/live"))

	proxied, proxy := viaProxy(c)
	proxy.Inject(t, harness.On(http.MethodGet, "/ingresses", harness.Status(http.StatusForbidden)))
	proxy.Inject(t, harness.On(http.MethodGet, "/secrets", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
			t.Error("Secrets were read whole")
		}
		forward.ServeHTTP(w, r)
	}))
	proxied.Plugin("doctor").Exits(2, "Could not examine the objects of ingresses.networking.k8s.io: HTTP 403").Omits("Healthy")
	proxied.Plugin("rescue", "--all").Fails("ingresses.networking.k8s.io: these could not be searched")
}
