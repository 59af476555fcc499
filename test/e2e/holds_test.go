package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// stalledHelm is a run of helm uninstall that has stopped just before some of its requests.
type stalledHelm struct {
	resume func()
	done   chan harness.Result
}

// stallUninstall starts an uninstall, and returns once it is about to delete an object whose path ends so.
func stallUninstall(t *testing.T, release harness.Release, suffix string) stalledHelm {
	t.Helper()
	proxied, proxy := viaProxy(release.Cluster)
	arrived := make(chan struct{})
	resumed := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	proxy.Inject(t, harness.On(http.MethodDelete, suffix, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		arrive()
		<-resumed
		forward.ServeHTTP(w, r)
	}))
	stalled := stalledHelm{resume: sync.OnceFunc(func() { close(resumed) }), done: make(chan harness.Result, 1)}
	t.Cleanup(stalled.resume)
	release.Cluster = proxied
	go func() { stalled.done <- release.Helm("uninstall") }()
	select {
	case <-arrived:
	case result := <-stalled.done:
		t.Fatalf("Helm ended before it got to %s:\n%s", suffix, result.Output)
	}
	return stalled
}

func (s stalledHelm) finish() harness.Result {
	s.resume()
	return <-s.done
}

func TestAnUpgradeDoesNotLiftTheHoldOfAHelmAtWork(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s, release := guardedWidgets(c, "lifted", configMap("dropped"))
		stalled := stallUninstall(t, release, "/deployments/operator")
		release.Chart = chart(c, s.name, s.name, s.crd(), s.controller(), emptyWebhookConfiguration(s.name), configMap("settings")).Chart
		release.Helm("upgrade").OK()
		c.Kubectl("get", "configmap/dropped", "-n", s.name).Fails("NotFound")
		census := release.Census()
		stalled.finish().Fails("would be erased")
		census.Intact()
	})
}

func TestTwoRefusedAttemptsAtOnceAreBothHeld(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		_, release := guardedWidgets(c, "twice")
		census := release.Census()
		stalled := stallUninstall(t, release, "/deployments/operator")
		release.Helm("uninstall").Fails("would be erased")
		stalled.finish().Fails("would be erased")
		census.Intact()
	})
}

func TestASecondAttemptDoesNotStopAnAllowedOneHalfway(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("second"))
		release := s.install([]string{kept(s.crd()), s.controller(), configMap("settings")})
		c.AwaitGuarded(s.name, s.name)
		census := release.Census().Without("CustomResourceDefinition")
		first := stallUninstall(t, release, "/deployments/operator")
		create(c, s.widget("late", finalized))
		release.Helm("uninstall").OK("that is still deleting", s.name+"/late").Omits("Delete first")
		first.finish()
		census.AwaitGone()
	})
}

func TestDeletesByHandWorkOnceHelmHasEnded(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("byhand"))
		release := s.install([]string{shipped(s.crd()), s.controller(), emptyWebhookConfiguration(s.name), configMap("parent"), s.widget("own", finalized)})
		create(c, s.widget("child", childOf(c, s.name, "configmap/parent")+finalized))
		c.AwaitGuarded(s.name, s.name)
		refusal := release.Helm("uninstall").Fails()
		c.Kubectl(append(printed(t, refusal, "kubectl delete widgets"), "--wait=false")...).OK()
		c.Kubectl(printed(t, refusal, "kubectl delete configmap")...).OK()
		c.Kubectl("delete", "deployment/operator", "-n", s.name).OK()
		// Helm 3 deletes webhook configurations last and unseen, so those wait for most of a minute.
		if strings.HasSuffix(t.Name(), string(harness.Helm4)) {
			harness.Eventually(t, "the hold to end", func() error { return c.Kubectl("delete", "validatingwebhookconfiguration/"+s.name).Err() })
		}
	})
}

func TestHistoryIsPrunedStraightAfterARefusal(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s, release := guardedWidgets(c, "pruned")
		release.Helm("upgrade").OK()
		release.Helm("uninstall").Fails("would be erased")
		release.Helm("upgrade", "--history-max=2").OK()
		c.Kubectl("get", "secret/sh.helm.release.v1."+s.name+".v1", "-n", s.name).Fails("NotFound")
	})
}

func TestAReleaseThatWasTakenOverIsRefusedWhole(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("taken"))
		old := chart(c, s.name, "old-"+s.name, s.crd(), s.controller(), emptyWebhookConfiguration(s.name), secret(s.name, "only-old", ""))
		old.Helm("install").OK()
		create(c, s.widget("w", finalized))
		successor := chart(c, s.name, s.name, s.crd(), s.controller(), emptyWebhookConfiguration(s.name))
		successor.Helm("install", "--take-ownership").OK()
		c.AwaitGuarded(s.name, s.name)
		harness.Eventually(t, "the old release to be unguarded", func() error { return harness.Unless(!c.IsGuarded(s.name, old.Name), "it is guarded") })
		oldCensus := old.Census()
		census := successor.Census()

		c.Plugin("check", old.Name, "-n", s.name).Fails("has taken over", "Delete only the old record")
		c.Plugin("drain", old.Name, "-n", s.name, "--yes").Exits(2, "none was deleted")
		refusal := old.Helm("uninstall").Fails("Release "+s.name+"/"+s.name+" has taken over").Omits("drain", "Delete first")
		oldCensus.Intact()
		c.Kubectl(printed(t, refusal, "kubectl delete secrets")...).OK()
		old.Helm("status").Fails("not found")
		census.Intact()
	})
}

func TestObjectsThatLostHelmsMarksAreHeldToo(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s, release := guardedWidgets(c, "unmarked", secret("{{ .Release.Namespace }}", "key", ""))
		census := release.Census()
		c.Kubectl("label", "-n", s.name, "secret/key", "clusterrole/"+s.name, "app.kubernetes.io/managed-by-").OK()
		c.Kubectl("annotate", "-n", s.name, "crd/widgets."+s.group, "deployment/operator", "meta.helm.sh/release-name-").OK()
		release.Helm("uninstall").Fails("would be erased and undeletable")
		census.Intact()
	})
}

func TestAHookWithAGeneratedNameDoesNotRun(t *testing.T) {
	c, _ := shared(t)
	for kind, apiVersion := range map[string]string{"ConfigMap": "v1", "ClusterRole": "rbac.authorization.k8s.io/v1"} {
		prefix := unique("wipe") + "-"
		// Helm 4 applies its hooks, which takes a name.
		s, release := guardedWidgets(c.Using(harness.Helm3), "generated", fmt.Sprintf(
			"apiVersion: %s\nkind: %s\nmetadata: {generateName: %s, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: hook-failed}}\n", apiVersion, kind, prefix))
		census := release.Census()
		release.Helm("uninstall").Fails("would be erased", "holds its objects")
		c.Kubectl("get", kind, "-n", s.name).OK().Omits(prefix)
		census.Intact()
	}
}

func TestTheRefusalNamesAHookThatHelmDeletedBeforeItAsked(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s, release := guardedWidgets(c, "replaced", annotated(configMap("shared"), `helm.sh/hook: "pre-install,pre-delete"`))
		refusal := release.Helm("uninstall").Fails("Helm deleted the hook ConfigMap/shared")
		c.WithInput(c.Helm(printed(t, refusal, "helm get hooks")...).OK().Stdout).Kubectl("create", "-n", s.name, "-f", "-").OK()
	})
}

func TestHelm39NeitherPurgesNorRunsHooksAfterARefusal(t *testing.T) {
	// Its discovery takes a request for each API group, of which the shared cluster has hundreds.
	c := alone(t)
	c.InstallLifeguard(quickValues)
	c = c.Using(harness.Helm39)
	s, release := guardedWidgets(c, "helm39", annotated(configMap("post-delete-ran"), "helm.sh/hook: post-delete"))
	release.Helm("upgrade").OK()
	census := release.Census()
	history := release.Helm("history").OK().Stdout
	for _, flags := range [][]string{nil, {"--no-hooks"}, {"--keep-history"}, {"--wait", "--timeout=3s"}} {
		release.Helm("uninstall", flags...).Fails("would be erased")
		census.Intact()
		wantEqual(t, history, release.Helm("history").OK().Stdout)
		c.Kubectl("get", "configmap/post-delete-ran", "-n", s.name).Fails("NotFound")
	}
	release.Helm("upgrade", "--history-max=2").OK()
	release.Override("erase")
	release.Helm("uninstall").OK()
	release.Helm("status").Fails("not found")
	c.Kubectl("get", "configmap/post-delete-ran", "-n", s.name).OK()
}

func TestNoCommandInALongRefusalIsCut(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c.Using(harness.Helm3), unique("long"))
	manifests := []string{}
	dependents := []string{namespace(s.name + "-a"), namespace(s.name + "-b")}
	for _, kind := range []string{"A", "B", "C", "D", "E"} {
		manifests = append(manifests, harness.SchemalessCRD(s.group, strings.ToLower(kind)+"widgets", kind+"Widget"))
		for i := range 6 {
			object := widget(s.group, s.name+"-"+"ab"[i/3:i/3+1], fmt.Sprintf("w%d-%s", i, strings.Repeat("x", 90)), "")
			dependents = append(dependents, strings.Replace(object, "Widget", kind+"Widget", 1))
		}
	}
	release := s.install(manifests, dependents...)
	c.AwaitGuarded(s.name, s.name)
	refusal := release.Helm("uninstall").Fails("Delete first")
	c.Kubectl(append(printed(t, refusal, "kubectl annotate"), "--dry-run=server")...).OK()
	for _, match := range printedCommand.FindAllStringSubmatch(refusal.Output, -1) {
		if words := strings.Fields(match[1]); words[1] == "delete" {
			c.Kubectl(append(words[1:], "--dry-run=server")...).OK()
		}
	}
}

func TestLifeguardsChartCanBeAppliedUnderAHold(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	s, release := guardedWidgets(c, "reapplied")
	c.Kubectl("label", "configmap/settings", "-n", s.name, "app.kubernetes.io/managed-by-").OK()
	census := release.Census()
	stalled := stallUninstall(t, release, "/deployments/operator")
	for manifest := range strings.SplitSeq(c.Helm("get", "manifest", "crd-lifeguard", "-n", "crd-lifeguard").OK().Stdout, "\n---\n") {
		if strings.Contains(manifest, "kind: ValidatingAdmissionPolicy\n") {
			c.Apply(manifest, "--field-manager=helm")
		}
	}
	// The server writes the hold's rules again, and the API server takes a second to notice either.
	time.Sleep(2 * time.Second)
	harness.Eventually(t, "the hold", func() error {
		return harness.Unless(c.Kubectl("delete", "configmap/settings", "-n", s.name, "--dry-run=server").Code == 1, "it is not in force")
	})
	stalled.finish().Fails("would be erased")
	census.Intact()
}
