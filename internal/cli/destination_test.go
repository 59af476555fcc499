package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestEveryPrintedCommandLeadsToTheSameCluster(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD, acme.Controller})
		c.Release(acme.Name, "app").Install(acme.Widget("app", ""))
		stick(c, acme.Widget("w", acme.Finalized))
		commands := regexp.MustCompile(`(?m)(?:^ +|: |": ")((?:kubectl|helm) [^"\n]*)`)
		for _, args := range [][]string{
			{"check", acme.Name}, {"check", acme.Name, "-o", "json"}, {"doctor", "--stuck-after=0s"}, {"doctor", "--stuck-after=0s", "-o", "json"},
			{"backup", acme.Name}, {"rescue", acme.Widgets}, {"drain", acme.Name, "--yes", "--timeout=1s"},
		} {
			result := c.Plugin(append(args, "-n", acme.Name, "--context=test", "--lifeguard-namespace=elsewhere")...)
			printed := commands.FindAllStringSubmatch(result.Output, -1)
			if len(printed) == 0 {
				t.Errorf("%s prints no command:\n%s", result.Command, result.Output)
			}
			for _, match := range printed {
				want := " --context=test"
				switch {
				case strings.HasPrefix(match[1], "helm"):
					want = " --kube-context=test"
				case strings.HasPrefix(match[1], "kubectl lifeguard"):
					want += " --lifeguard-namespace=elsewhere"
				}
				if !strings.HasSuffix(match[1], want) || strings.Count(match[1], "context=") != 1 {
					t.Errorf("%s prints %q", result.Command, match[1])
				}
			}
		}
		c.Plugin("rescue", acme.Widgets, "-o", "json").Fails(`"cluster": "context test (http://`)
	})
}
