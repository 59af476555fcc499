// Command tools gets the test cluster's programs where its progress can be seen: go test shows
// nothing until a package is done. Arguments name more programs to get, in that order.
package main

import (
	"os"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func main() {
	session := harness.NewSession()
	session.Logf("The test cluster's programs are in %s", harness.FindTools(session).Bin)
	for _, name := range os.Args[1:] {
		switch name {
		case "node":
			harness.ReleaseTools(session)
			harness.PolicyController(session)
		case "promtool":
			harness.Promtool(session)
		case "gitops":
			harness.FindGitOpsTools(session)
		default:
			session.Fatalf("%q is none of node, promtool and gitops", name)
		}
	}
	session.Exit(0)
}
