//go:build slow

package e2e

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// tightLevel has three seats, and answers every request beyond those with 429.
const tightLevel = `apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: tight}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
`

func TestLargeReleasesEndWholeOrGoneWhenLifeguardIsThrottled(t *testing.T) {
	for _, helm := range helms {
		t.Run(string(helm), func(t *testing.T) {
			c := harness.Start(t).Using(helm)
			c.InstallPair("")
			install := func(name string) (situation, harness.Release) {
				s := newSituation(c, name)
				release := s.install([]string{s.crd(), numberedCRDs(s.group, 14), operator(s.name, writes(s.group, "*")),
					emptyWebhookConfiguration(s.name), numberedConfigMaps(60)})
				c.AwaitGuarded(s.name, s.name)
				return s, release
			}
			s, used := install("used")
			create(c, s.widget("w", ""))
			_, unused := install("unused")
			usedCensus, unusedCensus := used.Census(), unused.Census()

			c.Apply(documents(tightLevel, flowSchema("tight", "tight", names.Product, names.Product)))
			harness.Eventually(t, "lifeguard to be throttled", func() error {
				return harness.Unless(c.APIServerMetric(dispatchedRequests, ofFlowSchema("tight")) > 0, "none of its requests is in the tight level")
			})
			used.Helm("uninstall").Fails("refused to uninstall")
			usedCensus.Intact()
			unused.Helm("uninstall").OK()
			unusedCensus.AwaitGone()
			if c.APIServerMetric(rejectedRequests, ofFlowSchema("tight")) == 0 {
				t.Error("lifeguard never got a 429, so the test shows nothing")
			}
		})
	}
}
