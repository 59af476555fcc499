//go:build slow

package e2e

import (
	"flag"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

var (
	crowdSize      = flag.Int("crowd-size", 30, "how many releases the tests of a crowd uninstall at once")
	crowdRoundTrip = flag.Duration("crowd-round-trip", time.Second, "how far the API server is from lifeguard in the tests of a crowd")
)

// Each of these tests has the machine to itself, so that the round trip is the only delay.

func TestLargeCrowdOfHarmlessUninstallsAllGo(t *testing.T) {
	c := harness.Start(t)
	lifeguard := c.InstallPair("")
	crowd := standin.InstallCrowd(c, *crowdSize)

	lifeguard.SetRoundTrip(*crowdRoundTrip)
	for _, result := range crowd.Uninstall() {
		if err := result.Err(); err != nil {
			t.Error(err)
		}
	}
	if t.Failed() {
		return
	}
	for _, member := range crowd {
		member.Census.AwaitGone()
	}
}

func TestLargeCrowdOfRefusedUninstallsAllStayWhole(t *testing.T) {
	c := harness.Start(t)
	lifeguard := c.InstallPair("")
	crowd := standin.InstallCrowd(c, *crowdSize)
	crowd.AddFinalizingWidgets()

	lifeguard.SetRoundTrip(*crowdRoundTrip)
	results := crowd.Uninstall()
	for i, member := range crowd {
		if lost := member.Census.Lost(); len(lost) > 0 {
			t.Errorf("%s lost %v:\n%s", member.Release.Name, lost, results[i].Output)
			continue
		}
		results[i].Fails("refused to uninstall")
		wantEqual(t, "deployed", member.Release.Status())
	}
}
