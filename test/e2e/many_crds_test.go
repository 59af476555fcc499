//go:build slow

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func numberedCRDs(group string, count int) string {
	crds := make([]string, count)
	for i := range crds {
		crds[i] = harness.SchemalessCRD(group, fmt.Sprintf("things%d", i), fmt.Sprintf("Thing%d", i))
	}
	return documents(crds...)
}

// Helm deletes all the CRDs at once, and each of those deletes is judged again.
func TestLargeReleaseOf100EmptyCRDsLeavesNothingOnASlowAPIServer(t *testing.T) {
	c := harness.Start(t)
	lifeguard := c.InstallPair("")
	lifeguard.SetRoundTrip(200 * time.Millisecond)
	for _, helm := range helms {
		s := newSituation(c.Using(helm), string(helm))
		release := s.install([]string{numberedCRDs(s.group, 100), operator(s.name, writes(s.group, "*")), emptyWebhookConfiguration(s.name)})
		c.AwaitEstablished()
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()

		release.Helm("uninstall").OK().Omits("crd-lifeguard")
		census.AwaitGone()
	}
}
