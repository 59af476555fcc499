// Package recording keeps the writes that real tools send to remove one small operator. Tests on a real cluster check
// that the tools still send them, and the simulation replays them.
package recording

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Placeholder stands for the operator's name in a recording.
const Placeholder = "NAME"

// Write is one request that changes something.
type Write struct {
	// Verb is create, update, patch, apply or delete.
	Verb string
	// Resource is, for example, "deployments.apps".
	Resource        string
	Namespace, Name string
	// Propagation and GracePeriod are the options of a delete, as far as it states them.
	Propagation, GracePeriod string
	// Status is that of a Helm release record.
	Status string
}

// Step is the writes that a tool sends at once. It waits for all their answers before its next step.
type Step []Write

// Run is all the steps of one command.
type Run []Step

// Tool is the runs of one program, by title.
type Tool map[string]Run

// Title names the run of a command in which the API server refuses every write of one class.
func Title(command string, refused Class) string {
	if refused == Nothing {
		return command
	}
	return command + ", " + string(refused) + " refused"
}

func (w Write) String() string {
	line := w.Verb + " " + w.Resource + " " + path.Join(w.Namespace, w.Name)
	for _, option := range [][2]string{{"propagation", w.Propagation}, {"grace", w.GracePeriod}, {"status", w.Status}} {
		if option[1] != "" {
			line += " " + option[0] + "=" + option[1]
		}
	}
	return line
}

// For returns the write for an operator of some name.
func (w Write) For(operator string) Write {
	w.Namespace = strings.ReplaceAll(w.Namespace, Placeholder, operator)
	w.Name = strings.ReplaceAll(w.Name, Placeholder, operator)
	return w
}

// together starts the line of a write that is sent at the same time as the one above it.
const together = "& "

func (r Run) String() string {
	var text strings.Builder
	for _, step := range r {
		for i, write := range step {
			if i > 0 {
				text.WriteString(together)
			}
			text.WriteString(write.String() + "\n")
		}
	}
	return text.String()
}

func fileOf(tool string) string { return harness.Path("test", "sim", "testdata", tool+".txt") }

// Load reads a tool's file.
func Load(tool string) (Tool, error) {
	content, err := os.ReadFile(fileOf(tool))
	if err != nil {
		return nil, err
	}
	runs := Tool{}
	var title string
	for line := range strings.Lines(string(content)) {
		line, isTogether := strings.CutPrefix(strings.TrimSpace(line), together)
		switch {
		case line == "" || strings.HasPrefix(line, "#"):
			continue
		case strings.HasPrefix(line, "["):
			title = strings.Trim(line, "[]")
			continue
		case !isTogether || len(runs[title]) == 0:
			runs[title] = append(runs[title], nil)
		}
		write, err := parseWrite(line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fileOf(tool), err)
		}
		step := &runs[title][len(runs[title])-1]
		*step = append(*step, write)
	}
	return runs, nil
}

func parseWrite(line string) (Write, error) {
	words := strings.Fields(line)
	if len(words) < 3 {
		return Write{}, fmt.Errorf("%q lacks a verb, a resource or a name", line)
	}
	w := Write{Verb: words[0], Resource: words[1], Name: words[2]}
	if namespace, name, found := strings.Cut(w.Name, "/"); found {
		w.Namespace, w.Name = namespace, name
	}
	options := map[string]*string{"propagation": &w.Propagation, "grace": &w.GracePeriod, "status": &w.Status}
	for _, word := range words[3:] {
		key, value, _ := strings.Cut(word, "=")
		if options[key] == nil {
			return Write{}, fmt.Errorf("%q has the unknown option %q", line, key)
		}
		*options[key] = value
	}
	return w, nil
}

const header = `# The writes of %s on an operator named NAME, in order. A line with & is sent together with the one above.
# To record them again, run the test named ...Recorded in test/e2e or test/gitops with -update.
`

// save writes a tool's file.
func (t Tool) save(tool string) error {
	content := fmt.Sprintf(header, tool)
	for _, title := range slices.Sorted(maps.Keys(t)) {
		content += "\n[" + title + "]\n" + t[title].String()
	}
	return os.WriteFile(fileOf(tool), []byte(content), 0o600)
}
