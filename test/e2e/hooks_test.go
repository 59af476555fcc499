package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const cleanUpPod = `apiVersion: v1
kind: Pod
metadata: {name: clean-up}
spec: {restartPolicy: Never, containers: [{name: clean-up, image: none}]}
`

// uninstallWithHook uninstalls a release whose hook is cleanUpPod. There is no kubelet, so work stands in
// for what the pod does.
func uninstallWithHook(s situation, release harness.Release, work func()) harness.Result {
	s.c.Helper()
	result := make(chan harness.Result, 1)
	go func() { result <- release.Helm("uninstall", "--timeout=1m") }()
	harness.Eventually(s.c, "the hook", func() error { return s.c.Kubectl("get", "pod/clean-up", "-n", s.name).Err() })
	work()
	s.c.Kubectl("patch", "pod/clean-up", "-n", s.name, "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Succeeded"}}`).OK()
	return <-result
}

func TestAPreDeleteHookMayClearTheOperatorsOwnObjects(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, "bookkeeping-"+t.Name()[strings.LastIndex(t.Name(), "/")+1:])
		release := s.install([]string{kept(s.crd()), s.controller(), preDelete(cleanUpPod)},
			s.widget("default-cleared", finalized), s.widget("default-left", finalized), s.widget("volume", finalized))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()

		release.Helm("uninstall").Fails("1 Widget object would be undeletable: " + s.name + "/volume")
		c.Kubectl("get", "pod/clean-up", "-n", s.name).Fails("NotFound")

		s.finalize("volume")
		release.Helm("uninstall", "--no-hooks").Fails("default-left")
		census.Intact()

		// The hook clears only one. The uninstall that was allowed must still not stop halfway.
		c.Plugin("check", s.name, "-n", s.name).OK()
		uninstallWithHook(s, release, func() { s.finalize("default-cleared") }).
			OK("These are left after them", "1 Widget object would be undeletable: "+s.name+"/default-left")
	})
}

func TestAHookThatRunsNoCodeExcusesNothing(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("inert"))
		release := s.install([]string{shipped(s.crd()), s.controller(), s.widget("own", finalized), preDelete(configMap("hook"))})
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		c.Plugin("check", s.name, "-n", s.name).Fails(s.name + "/own")
		release.Helm("uninstall").Fails("1 Widget object would be undeletable: " + s.name + "/own")
		census.Intact()
	})
}

func TestTheOperatorStaysUntilWhatItsHookDeletedIsGone(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, lifeguard *harness.Lifeguard) {
		s := newSituation(c, unique("cleaned"))
		release := s.install([]string{shipped(s.crd()), s.controller(), s.widget("own", finalized), preDelete(cleanUpPod)})
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		uninstallWithHook(s, release, func() {
			c.Kubectl("delete", "widgets."+s.group, "own", "-n", s.name, "--wait=false").OK()
			s.finalizeAtThirdSearch(lifeguard, "own")
		}).OK().Omits("are left")
		census.AwaitGone()
	})
}

func TestAFaultAfterTheHookDoesNotRefuseHalfway(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard("")
	s := newSituation(c, unique("halfway"))
	release := s.install([]string{s.crd(), s.controller(), preDelete(configMap("hook"))}, s.widget("w", ""))
	c.AwaitGuarded(s.name, s.name)
	census := release.Census()
	var reads atomic.Int32
	lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, "/deployments", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if reads.Add(1) == 1 {
			forward.ServeHTTP(w, r)
			return
		}
		harness.Status(http.StatusInternalServerError)(w, r, forward)
	}))
	release.Override("erase")
	release.Helm("uninstall").OK()
	census.AwaitGone()
	wantEqual(t, 2, reads.Load())
}

func TestAReleaseStuckInUninstallingIsJudgedAgain(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("again"))
		release := s.install([]string{kept(s.crd()), s.controller(), preDelete(configMap("INVALID"))})
		c.AwaitGuarded(s.name, s.name)
		release.Helm("uninstall").Fails("INVALID")
		create(c, s.widget("w", finalized))
		release.Helm("uninstall", "--no-hooks").Fails("would be undeletable")
		// Annotating the record must not pass for an attempt, which would be refused.
		release.Override("no")

		c.Kubectl("delete", "deployment/operator", "-n", s.name).OK()
		release.Helm("uninstall", "--no-hooks").OK()
	})
}

func TestAHoldSparesAnotherReleasesHookOfTheSameName(t *testing.T) {
	c, _ := shared(t)
	hooks := []string{preDelete(configMap("clean-up")), preDelete(localService("{{ .Release.Namespace }}", "clean-up"))}
	held := newSituation(c, unique("held"))
	free := newSituation(c, unique("free"))
	first := held.install(append(hooks, held.crd()), held.widget("w", ""))
	second := free.install(append(hooks, free.crd()))
	c.AwaitGuarded(free.name, free.name)
	first.Helm("uninstall").Fails("would be erased")
	second.Helm("uninstall").OK()
}

func TestAClusterScopedHookIsNotCreatedEither(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("far"))
		release := s.install([]string{s.crd(), preDelete(clusterRole(s.name + "-hook"))}, s.widget("w", ""))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		release.Helm("uninstall").Fails("would be erased")
		census.Intact()
		c.Kubectl("get", "clusterrole", s.name+"-hook").Fails("NotFound")

		c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name).OK()
		release.Helm("uninstall").OK()
		c.Kubectl("get", "clusterrole", s.name+"-hook").OK()
	})
}

func TestTheRefusalNamesAdmissionPoliciesThatNothingCanProtect(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("exempt"))
		release := s.install([]string{s.crd(), `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ` + s.name + `}
spec: {policyName: none, validationActions: [Audit]}
`}, s.widget("w", ""))
		c.AwaitGuarded(s.name, s.name)
		release.Helm("uninstall").Fails("ValidatingAdmissionPolicyBinding/"+s.name, "helm rollback "+s.name+" 1 -n "+s.name)
		c.Kubectl("get", "validatingadmissionpolicybinding", s.name).Fails("NotFound")
		release.Helm("rollback", "1").OK()
		c.Kubectl("get", "validatingadmissionpolicybinding", s.name).OK()
	})
}

// A Deployment never gets ready here, so an install that waits for one fails.
func TestAFailedInstallIsCleanedUpUnlessThatErases(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		atomic := []string{"--rollback-on-failure", "--timeout=8s"}
		if strings.HasSuffix(t.Name(), string(harness.Helm3)) {
			atomic[0] = "--atomic"
		}
		stranding := newSituation(c, unique("atomic"))
		create(c, stranding.crd(), stranding.widget("w", finalized))
		release := chart(c, stranding.name, stranding.name, stranding.controller())
		release.Helm("install", atomic...).Fails("has been uninstalled")
		release.Helm("status").Fails("not found")

		erasing := newSituation(c, unique("atomic"))
		create(c, strings.Replace(erasing.crd(), "metadata: {", "metadata: {labels: {app.kubernetes.io/managed-by: Helm}, annotations: {"+
			"meta.helm.sh/release-name: "+erasing.name+", meta.helm.sh/release-namespace: "+erasing.name+"}, ", 1), erasing.widget("w", ""))
		chart(c, erasing.name, erasing.name, erasing.crd(), erasing.controller()).Helm("install", atomic...).Fails("would be erased")
		c.Kubectl("get", "widgets."+erasing.group, "w", "-n", erasing.name).OK()
	})
}
