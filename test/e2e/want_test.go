package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func wantEqual[V any](t *testing.T, want, got V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal that says %q", err, text)
	}
}

func wantOnce(t *testing.T, result harness.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if count := strings.Count(result.Output, text); count != 1 {
			t.Fatalf("%s said %q %d times, want once:\n%s", result.Command, text, count, result.Output)
		}
	}
}

// document reads the JSON that a command printed.
func document[T any](t *testing.T, result harness.Result) (parsed T) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(result.Stdout), &parsed))
	return parsed
}

var printedCommand = regexp.MustCompile(`(?m)(?::|^) +((?:kubectl|helm) [^"\n]*)`)

// printed returns the words of the one command in a refusal that starts so.
func printed(t *testing.T, refusal harness.Result, start string) []string {
	t.Helper()
	for _, match := range printedCommand.FindAllStringSubmatch(refusal.Output, -1) {
		if strings.HasPrefix(match[1], start) {
			return strings.Fields(match[1])[1:]
		}
	}
	t.Fatalf("no command starts with %q in:\n%s", start, refusal.Output)
	return nil
}
