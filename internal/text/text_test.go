package text

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestAShellSplitsACommandIntoItsWords(t *testing.T) {
	words := []string{"plain/name", "", "two words", "it's", `$(echo x)`, "`echo x`", `a"b\c`, "*", "x;y"}
	got, err := exec.CommandContext(t.Context(), "sh", "-c", Command(append([]string{"printf", "%s|"}, words...)...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestLineDisarmsControlCharacters(t *testing.T) {
	if got := Line("a\nb\x1b[2Jé\u202e"); got != "a b [2Jé " {
		t.Errorf("got %q", got)
	}
}

func TestClipKeepsTheCause(t *testing.T) {
	if got := Clip("wrapped "+strings.Repeat("é", 100)+" the cause", 20); got != "wrapp...éé the cause" {
		t.Errorf("got %q", got)
	}
}

func TestWarningsNeedNoCut(t *testing.T) {
	long := Command("kubectl", "delete", strings.Repeat("x", 235))
	all := []Advice{{Text: strings.Repeat("é", 300)}, {Text: "Too long", Command: long + strings.Repeat("y", 20)}}
	for range 20 {
		all = append(all, Advice{Text: "To delete them", Command: long, Optional: true})
	}
	got := Warnings(append(all, Advice{Text: "Last", Command: "kubectl annotate"}))
	for _, line := range got {
		if length(line) > MaxWarning || strings.Contains(line, "kubectl delete") && line != long {
			t.Errorf("got the line %q", line)
		}
	}
	if length(got...) > maxWarnings || !slices.Contains(got, long) || got[len(got)-1] != "Last: kubectl annotate" {
		t.Errorf("got %d characters in %q", length(got...), got)
	}
}
