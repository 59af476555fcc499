// Command tools gets the test cluster's programs where its progress can be seen: go test shows
// nothing until a package is done.
package main

import (
	"flag"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func main() {
	all := flag.Bool("all", false, "also get promtool, Argo CD, Flux and OpenTofu")
	flag.Parse()
	session := harness.NewSession()
	session.Logf("The test cluster's programs are in %s", harness.FindTools(session).Bin)
	if *all {
		harness.Promtool(session)
		harness.FindGitOpsTools(session)
	}
	session.Exit(0)
}
