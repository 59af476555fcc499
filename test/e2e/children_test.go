package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// awaitCollector waits until the garbage collector follows widgets. It looks for new kinds every 30 s.
func (s situation) awaitCollector() {
	s.c.Helper()
	create(s.c, s.widget("probe", ""))
	create(s.c, secret(s.name, "probe", s.childOf("probe")))
	s.c.Kubectl("delete", "widgets."+s.group, "probe", "-n", s.name).OK()
	s.c.AwaitGone("secret/probe", "-n", s.name)
}

// database creates a widget that owns a Secret, and a claim through a StatefulSet and another widget.
func (s situation) database(name, metadata string) {
	s.c.Helper()
	create(s.c, s.widget(name, metadata))
	create(s.c, secret(s.name, name+"-password", s.childOf(name)), s.widget(name+"-replica", s.childOf(name)))
	create(s.c, withMetadata(strings.Replace(workload("StatefulSet", s.name), "name: operator,", "name: "+name+"-pods,", 1), s.childOf(name+"-replica")))
	create(s.c, claim(s.name, name+"-data", childOf(s.c, s.name, "statefulset/"+name+"-pods")))
}

func (s situation) childrenOf(name string) []string {
	return []string{"secret/" + name + "-password", "widgets." + s.group + "/" + name + "-replica", "statefulset/" + name + "-pods", "pvc/" + name + "-data", "-n", s.name}
}

func wantFamilyIn(t *testing.T, dir, label, name string) {
	t.Helper()
	saved := backedUp(t, dir, label)
	wantEqual(t, []string{name, name + "-data", name + "-password", name + "-pods", name + "-replica", "widgets.family.example"}, slices.Sorted(maps.Keys(saved)))
	wantEqual[any](t, map[string]any{"password": "b25seS1oZXJl"}, saved[name+"-password"].Object["data"])
}

func TestWhatAnObjectOwnsIsNamedSavedAndKept(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "family")
	s.install([]string{s.crd()})
	crd := "widgets." + s.group
	own := ", finalizers: [" + s.group + "/clean-up]"
	s.awaitCollector()
	const identities = "{range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp} {end}"

	t.Log("rescue keeps the children, and restore attaches them again")
	s.database("kept", own)
	before := s.get(identities, s.childrenOf("kept")...)
	dir := t.TempDir()
	c.Kubectl("delete", crd, "kept", "-n", s.name, "--wait=false").OK()
	c.In(dir).WithInput("y\n").Plugin("rescue", crd).OK("detach it so that it stays", "1 PersistentVolumeClaim object (family/kept-data)", "family/kept-password", "Cleared 1")
	wantFamilyIn(t, dir, "rescue", "kept")

	t.Log("--cascade lets them go")
	s.database("cascaded", own)
	cascaded := t.TempDir()
	c.In(cascaded).Plugin("rescue", crd, "cascaded", "-n", s.name, "--cascade", "--yes").
		OK("which Kubernetes then deletes", "family/cascaded-data", "holds no volume's data", "kubectl patch persistentvolume family-cascaded-data")
	wantFamilyIn(t, cascaded, "rescue", "cascaded")
	c.AwaitGone(s.childrenOf("cascaded")...)

	wantEqual(t, before, s.get(identities, s.childrenOf("kept")...))
	c.Plugin("restore", "-f", backupFile(t, dir, "rescue"), "--yes").OK("attached to its owner again", "Created 1, skipped 5, failed 0")
	wantEqual(t, before, s.get(identities, s.childrenOf("kept")...))
	owner := s.get("{.metadata.uid}", crd+"/kept")
	wantEqual(t, owner+" "+owner, s.get("{.items[*].metadata.ownerReferences[*].uid}", "secret/kept-password", crd+"/kept-replica"))

	t.Log("drain names and saves all that goes")
	drained := t.TempDir()
	c.In(drained).Plugin("drain", s.name, "-n", s.name, "--yes").
		OK("Kubernetes then deletes what they own", "family/kept-data", "family/kept-password", "family/kept-pods", "1 volume claim will be deleted")
	wantFamilyIn(t, drained, "drain", "kept")
	c.AwaitGone(s.childrenOf("kept")...)
	c.Plugin("restore", "-f", backupFile(t, drained, "drain"), "--yes").OK("Created 5", "only if its volume was kept")

	t.Log("In a Terminating Namespace nothing can be kept")
	s.database("doomed", own)
	c.Kubectl("patch", "pvc/doomed-data", "-n", s.name, "-p", `{"metadata":{"finalizers":["example.com/in-use"]}}`).OK()
	c.Kubectl("patch", "pvc/doomed-data", "-n", s.name, "--type=json", "-p", `[{"op":"replace","path":"/metadata/ownerReferences/0","value":`+
		`{"apiVersion":"`+s.group+`/v1","kind":"Widget","name":"doomed","uid":"`+s.get("{.metadata.uid}", crd+"/doomed")+`"}}]`).OK()
	c.Kubectl("delete", "namespace", s.name, "--wait=false").OK()
	c.Plugin("rescue", crd, "--dry-run").OK("cannot be kept", "family/doomed-data", "kubectl patch persistentvolume", `"Retain"`)
}

func TestAKindThatCannotBeListedStopsARemoval(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("blind"))
	s.install([]string{s.crd()}, s.widget("drained", ""), s.widget("rescued", ""))
	proxied, proxy := viaProxy(c)
	proxy.Inject(t, harness.On(http.MethodGet, s.name+"/persistentvolumeclaims", harness.Status(http.StatusForbidden)))
	for _, command := range [][]string{{"rescue", "widgets." + s.group, "rescued"}, {"drain", s.name}} {
		command = append(command, "-n", s.name, "--yes")
		before := len(c.Stored(s.group, "widgets"))
		proxied.Plugin(command...).Exits(2, "Could not list persistentvolumeclaims: HTTP 403", "unobserved", "--ignore-unobserved")
		wantEqual(t, before, len(c.Stored(s.group, "widgets")))
		proxied.Plugin(append(command, "--ignore-unobserved")...).OK("Could not list persistentvolumeclaims", " 1, skipped 0, failed 0")
	}
}

func TestAnOwnerStaysIfItsChildCannotBeDetached(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("attached"))
	create(c, s.crd(), s.widget("owner", ""), s.widget("free", ""))
	create(c, claim(s.name, "data", s.childOf("owner")))
	proxied, proxy := viaProxy(c)
	proxy.Inject(t, harness.On(http.MethodPatch, "/persistentvolumeclaims/data", harness.Status(http.StatusInternalServerError)))
	proxied.Plugin("rescue", "widgets."+s.group, "owner", "free", "-n", s.name, "--yes").Fails("could not be detached", "Cleared 1, skipped 0, failed 1")
	wantEqual(t, []string{s.name + "/owner"}, slices.Collect(maps.Keys(c.Stored(s.group, "widgets"))))
}

func TestAnObjectThatAnotherOperatorOwnsCounts(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("database"))
		shop := unique("shop") + ".example"
		release := s.install([]string{s.crd(), s.controller()}, widgetCRD(shop), widget(shop, s.name, "shop", ""))
		create(c, s.widget("db", childOf(c, s.name, "widgets."+shop+"/shop")))
		create(c, claim(s.name, "data", s.childOf("db")))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		release.Helm("uninstall").Fails("would be erased: "+s.name+"/db", "Delete its owner first: kubectl delete widget."+shop+"/shop")
		c.Kubectl("delete", "crd/widgets."+s.group).Fails("would be erased: " + s.name + "/db")
		census.Intact()
	})
}

func TestClaimsThatCannotBeFollowedAreUnobserved(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard("apiGroups: [reports.example]")
	s := newSituation(c, "reports")
	release := s.install([]string{s.crd()}, s.widget("report", derived(c, s.name)), secret(s.name, "between", ""), secret("default", "elsewhere", ""))
	c.AwaitGuarded(s.name, s.name)
	remove := []string{"delete", "crd/widgets." + s.group, "--dry-run=server"}
	create(c, claim("default", "data", childOf(c, "default", "secret/elsewhere")))
	c.Kubectl(remove...).OK()

	lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, "/persistentvolumeclaims", harness.Status(http.StatusTooManyRequests)))
	c.Kubectl(remove...).Fails("Could not tell whether Widget objects own volume claims: HTTP 429")
	lift()
	create(c, claim(s.name, "data", childOf(c, s.name, "secret/between")))
	release.Helm("uninstall").Fails("Could not tell whether", "lifeguard lists no Secrets")
}
