package main

import (
	"os"
	"path/filepath"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// profilesVariable names the folder for the server's profiles. Without it none are taken.
const profilesVariable = "BENCH_PROFILES"

// saveProfiles saves the server's live heap, and then its CPU profile while some work is repeated.
func saveProfiles(t harness.T, pprofPort int, work func()) {
	dir := os.Getenv(profilesVariable)
	if dir == "" {
		return
	}
	harness.Check(t, os.MkdirAll(dir, 0o750))
	save := func(name, path string) {
		profile, err := harness.GetLocal(pprofPort, "/debug/pprof/"+path)
		harness.Check(t, err)
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(profile), 0o600))
	}
	save("heap.pprof", "heap?gc=1")

	saved := make(chan struct{})
	go func() {
		defer close(saved)
		save("cpu.pprof", "profile?seconds=10")
	}()
	for {
		select {
		case <-saved:
			report("the server's heap.pprof and cpu.pprof are in %s", dir)
			return
		default:
			work()
		}
	}
}
