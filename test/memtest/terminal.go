package memtest

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// terminal collects what one command shows its user: the API server's warnings, and errors.
type terminal struct {
	t       harness.T
	command string
	// client sends the command's requests.
	client dynamic.Interface

	mu     sync.Mutex
	output strings.Builder
	code   int
}

// startUp is how long a program takes before its first request. Without it, two commands would run at the same instant.
const startUp = 50 * time.Millisecond

func (c *Cluster) newTerminal(program string, args ...string) *terminal {
	c.Helper()
	time.Sleep(startUp)
	out := &terminal{t: c.T, command: program + " " + strings.Join(args, " ")}
	connection := c.Connection()
	connection.WarningHandler = out
	client, err := dynamic.NewForConfig(connection)
	harness.Check(c, err)
	out.client = client
	return out
}

// Write adds to the output.
func (out *terminal) Write(p []byte) (int, error) {
	out.mu.Lock()
	defer out.mu.Unlock()
	return out.output.Write(p)
}

// HandleWarningHeader shows a warning.
func (out *terminal) HandleWarningHeader(_ int, _, text string) {
	_, _ = out.Write([]byte("Warning: " + text + "\n"))
}

// report shows an error, if there is one, and has the command fail. It returns whether there was none.
func (out *terminal) report(err error) (ok bool) {
	if err != nil {
		_, _ = out.Write([]byte("Error: " + err.Error() + "\n"))
		out.code = 1
	}
	return err == nil
}

func (out *terminal) result() harness.Result {
	return harness.Result{Command: out.command, Output: out.output.String(), Code: out.code}.For(out.t)
}

var printedCommand = regexp.MustCompile(`(?m)(?::|^) +kubectl ([^"\n]*)`)

// Follow runs the first kubectl or plugin command in a message that starts with some words, and adds flags to it.
func (c *Cluster) Follow(message harness.Result, start string, flags ...string) harness.Result {
	c.Helper()
	for _, match := range printedCommand.FindAllStringSubmatch(message.Output, -1) {
		if !strings.HasPrefix("kubectl "+match[1], start) {
			continue
		}
		words := append(strings.Fields(match[1]), flags...)
		if words[0] == "lifeguard" {
			return c.Plugin(words[1:]...)
		}
		return c.Kubectl(words...)
	}
	c.Fatalf("no command starts with %q in:\n%s", start, message.Output)
	return harness.Result{}
}
