package standin

import (
	"fmt"
	"sync"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Member is one release of a Crowd.
type Member struct {
	Operator Operator
	Release  harness.Release
	// Census is the release as it was installed.
	Census harness.Census
}

// Crowd is many operators, each a release of its own, as the teardown of a cluster meets them.
type Crowd []Member

// InstallCrowd installs some operators, with Helm 3 and Helm 4 in turn, and waits until all are guarded.
func InstallCrowd(c *harness.Cluster, size int) Crowd {
	c.Helper()
	helms := []harness.Helm{harness.Helm3, harness.Helm4}
	crowd := make(Crowd, size)
	for i := range crowd {
		o := Operator{Cluster: c.Using(helms[i%len(helms)]), Name: fmt.Sprintf("crowd-%d", i)}
		release := o.Cluster.NewRelease(o.Name, o.Name, o.Bundle().Without("namespace").String())
		release.Helm("install").OK()
		crowd[i] = Member{Operator: o, Release: release, Census: release.Census()}
	}
	for _, member := range crowd {
		c.AwaitGuarded(member.Release.Namespace, member.Release.Name)
	}
	return crowd
}

// AddFinalizingWidgets gives each operator a widget named "w" that is being deleted, and that it never finalizes.
// A verdict waits for such an object for as long as it may, which leaves the least time for its hold.
func (crowd Crowd) AddFinalizingWidgets() {
	for _, member := range crowd {
		o := member.Operator
		o.Cluster.Helper()
		o.AddWidget("w")
		o.Cluster.Kubectl("delete", o.CRD(), "w", "-n", "default", "--wait=false").OK()
	}
}

// Uninstall uninstalls all releases at once, and returns the results in the crowd's order.
func (crowd Crowd) Uninstall() []harness.Result {
	results := make([]harness.Result, len(crowd))
	var running sync.WaitGroup
	for i, member := range crowd {
		running.Go(func() { results[i] = member.Release.Helm("uninstall") })
	}
	running.Wait()
	return results
}
