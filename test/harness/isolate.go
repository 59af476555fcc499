package harness

import (
	"os"
	"os/exec"
	"slices"
)

// Isolate runs this program again, with its arguments and one more variable, in a network namespace that
// has only loopback. It returns the exit code. Whatever needs the network must be fetched first.
func Isolate(t T, variable string) int {
	t.Helper()
	cmd := exec.Command("unshare", slices.Concat([]string{"--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$0" "$@"`}, os.Args)...)
	cmd.Env = append(os.Environ(), variable)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("running %s: %v", cmd, err)
	}
	return cmd.ProcessState.ExitCode()
}
