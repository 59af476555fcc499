// Package version reports which build is running.
package version

import (
	"runtime/debug"
	"strings"
)

// linked is set by the linker in release builds.
var linked string

// String is that, or the version of the module that go install has fetched, or "dev".
func String() string {
	if linked != "" {
		return linked
	}
	// Only a module that was fetched has a checksum.
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return "dev"
}
