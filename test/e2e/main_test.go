// Package e2e runs the server, the chart and the plugin against a real API server and real Helm.
package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

var session = harness.NewSession()

func TestMain(m *testing.M) { session.Exit(m.Run()) }

const quickValues = "orphanGrace: 1s\n"

// alone runs a test beside others, on a cluster of its own that has no lifeguard yet.
func alone(t *testing.T) *harness.Cluster {
	t.Helper()
	t.Parallel()
	return harness.Start(t)
}

var helms = []harness.Helm{harness.Helm3, harness.Helm4}

// withEachHelm runs a test on a shared cluster, once for each version of Helm.
func withEachHelm(t *testing.T, test func(t *testing.T, c *harness.Cluster, lifeguard *harness.Lifeguard)) {
	t.Helper()
	t.Parallel()
	for _, helm := range helms {
		t.Run(string(helm), func(t *testing.T) {
			c, lifeguard := shared(t)
			test(t, c.Using(helm), lifeguard)
		})
	}
}

var policyGroups, otherNames atomic.Int32

// unique returns a name that no other test uses.
func unique(prefix string) string { return fmt.Sprintf("%s%d", prefix, otherNames.Add(1)) }

// newPolicyController describes the policy-controller fixture, in a group of its own.
func newPolicyController(c *harness.Cluster) *standin.PolicyController {
	name := fmt.Sprintf("t%d", policyGroups.Add(1)-1)
	return standin.NewPolicyController(c, name, name, "policy."+name+".example")
}

// guardedPolicyController installs the fixture with one policy, named "signed", under lifeguard.
func guardedPolicyController(c *harness.Cluster, args ...string) *standin.PolicyController {
	c.Helper()
	p := newPolicyController(c)
	p.Install(args...)
	p.AddPolicy("signed")
	c.AwaitGuarded(p.Namespace, p.Name)
	return p
}
