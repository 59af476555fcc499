//go:build slow

package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const (
	dispatchedRequests = "apiserver_flowcontrol_dispatched_requests_total"
	rejectedRequests   = "apiserver_flowcontrol_rejected_requests_total"
)

// flowSchema sends a ServiceAccount's requests to a priority level, ahead of every schema but the exempt ones.
func flowSchema(name, level, namespace, account string) string {
	return fmt.Sprintf(`apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: %s}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: %s}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: %s, name: %s}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
`, name, level, namespace, account)
}

// ofFlowSchema is the label of a FlowSchema's samples in the API server's metrics.
func ofFlowSchema(name string) string { return fmt.Sprintf("flow_schema=%q", name) }

func numberedConfigMaps(count int) string {
	return fmt.Sprintf("{{ range until %d }}\n---\n%s{{ end }}", count, configMap(`"c{{ . }}"`))
}

// readMeanwhile has the ServiceAccount default/bystander read until the returned function is called. Its requests
// have a FlowSchema of their own, so that the metrics show them apart, in the level of every ServiceAccount.
func readMeanwhile(t *testing.T, c *harness.Cluster) (stop func()) {
	t.Helper()
	c.Apply(flowSchema("bystander", "workload-low", "default", "bystander"))
	c.Kubectl("create", "rolebinding", "bystander", "--clusterrole=view", "--serviceaccount=default:bystander").OK()
	read := func() error {
		return c.Kubectl("get", "--raw=/api/v1/namespaces/default/configmaps", "--as=system:serviceaccount:default:bystander").Err()
	}
	harness.Eventually(t, "the bystander's rights", read)
	ctx, cancel := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			if err := read(); err != nil {
				t.Error(err)
			}
		}, 200*time.Millisecond)
	})
	return func() {
		cancel()
		reading.Wait()
	}
}

// Helm sends the deletes of one kind all at once, and each keeps a seat in the API server while it waits for
// lifeguard. A ServiceAccount, unlike an administrator, has only the seats of its priority level.
func TestLargeUninstallByAServiceAccountHoldsUpNoOtherController(t *testing.T) {
	const configMaps = 400
	for _, helm := range helms {
		t.Run(string(helm), func(t *testing.T) {
			c := harness.Start(t).Using(helm)
			c.InstallPair("")
			s := newSituation(c, "fair")
			release := s.install([]string{s.crd(), s.controller(), numberedConfigMaps(configMaps)})
			c.AwaitGuarded(s.name, s.name)
			c.Kubectl("create", "clusterrolebinding", "runner", "--clusterrole=cluster-admin", "--serviceaccount=default:runner").OK()
			stop := readMeanwhile(t, c)

			before := c.APIServerMetric(dispatchedRequests, ofFlowSchema(names.Product))
			release.Helm("uninstall", "--kube-as-user=system:serviceaccount:default:runner").OK()
			stop()
			c.AwaitGone("configmaps,deployments,secrets", "-n", s.name)
			c.AwaitGone("crd", "widgets."+s.group)

			if calls := c.APIServerMetric(dispatchedRequests, ofFlowSchema(names.Product)) - before; calls == 0 || calls >= configMaps {
				t.Errorf("lifeguard made %.0f requests in its own priority level, want some, but not one for each delete", calls)
			}
			if c.APIServerMetric(dispatchedRequests, ofFlowSchema("bystander")) == 0 {
				t.Error("the metrics do not show the bystander's requests")
			}
			// The API server rejects a request that finds its queue full, or that has waited in it for 15 s.
			for _, label := range []string{ofFlowSchema("bystander"), ofFlowSchema(names.Product), `reason="time-out"`} {
				if rejected := c.APIServerMetric(rejectedRequests, label); rejected > 0 {
					t.Errorf("the API server rejected %.0f requests with %s", rejected, label)
				}
			}
		})
	}
}
