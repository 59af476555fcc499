// Package version reports which build is running.
package version

// Version is set by the linker in release builds.
var Version = "dev"
