package text

import (
	"os/exec"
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
