// Command tools gets the test cluster's programs where its progress can be seen: go test shows
// nothing until a package is done.
package main

import "github.com/crd-lifeguard/crd-lifeguard/test/harness"

func main() {
	session := harness.NewSession()
	session.Logf("The test cluster's programs are in %s", harness.FindTools(session).Bin)
	session.Exit(0)
}
