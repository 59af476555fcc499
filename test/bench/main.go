// Command bench measures lifeguard beside the real policy-controller, and at cluster scale. With no
// arguments it runs every section.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var sections = []struct {
	name string
	run  func(*harness.Cluster)
}{
	{"rest", rest}, {"guard", guard}, {"scale", scale},
	{"conversion", conversion}, {"plugin", plugin}, {"large", large}, {"dependents", dependents}, {"soak", soak},
}

// sectionVariable is set for the copy of this program that runs one section.
const sectionVariable = "LIFEGUARD_BENCH_SECTION"

func main() {
	session := harness.NewSession()
	if os.Getenv(sectionVariable) == echoSection {
		serveEcho(session)
	}
	chosen := 0
	for _, section := range sections {
		switch {
		case os.Getenv(sectionVariable) == section.name:
			fmt.Printf("\n## %s (%d cores)\n\n", section.name, runtime.NumCPU())
			for _, program := range []string{harness.PolicyController(session), harness.Program(session, "crd-lifeguard"), harness.Program(session, "kubectl-lifeguard")} {
				evict(session, program)
			}
			section.run(harness.Start(session))
			session.Exit(0)
		case os.Getenv(sectionVariable) == "" && (len(os.Args) == 1 || slices.Contains(os.Args[1:], section.name)):
			isolated(session, section.name)
			chosen++
		}
	}
	harness.Check(session, harness.Unless(chosen >= max(1, len(os.Args)-1), "the sections are rest, guard, scale, conversion, plugin, large, dependents and soak"))
	session.Exit(0)
}

// isolated runs a section in a network namespace of its own, because policy-controller listens on
// all addresses. Whatever needs the network is fetched first.
func isolated(t harness.T, section string) {
	harness.FindTools(t)
	harness.PolicyController(t)
	harness.Program(t, "crd-lifeguard")
	harness.Check(t, harness.Unless(harness.Isolate(t, sectionVariable+"="+section) == 0, "the section %s failed", section))
}
