package text

import (
	"slices"
	"unicode/utf8"
)

// Once the warnings of a response add up to more than maxWarnings characters, the API server cuts each
// to MaxWarning, and drops those that still do not fit. Other webhooks' warnings count too.
const (
	MaxWarning  = 256
	maxWarnings = 4096
)

// Advice is a sentence, and the command that it introduces, if there is one.
type Advice struct {
	Text    string
	Command string
	// Optional advice is left out where there is no room for all.
	Optional bool
}

// String is the advice on one line.
func (a Advice) String() string {
	if a.Command == "" {
		return Line(a.Text)
	}
	return Line(a.Text + ": " + a.Command)
}

// Lines gives each advice on a line.
func Lines(all []Advice) []string {
	var lines []string
	for _, advice := range all {
		lines = append(lines, advice.String())
	}
	return lines
}

// Warnings gives advice as admission warnings that the API server has no need to cut. A command is
// whole or left out.
func Warnings(all []Advice) []string {
	all = slices.Clone(all)
	for i, advice := range slices.Backward(all) {
		if advice.Optional && length(warnings(all)...) > maxWarnings {
			all = slices.Delete(all, i, i+1)
		}
	}
	return warnings(all)
}

func warnings(all []Advice) []string {
	var lines []string
	for _, advice := range all {
		switch {
		case advice.Command == "" || length(advice.String()) <= MaxWarning:
			lines = append(lines, Clip(advice.String(), MaxWarning))
		case length(advice.Command) <= MaxWarning:
			lines = append(lines, Clip(Line(advice.Text)+":", MaxWarning), Line(advice.Command))
		}
	}
	return lines
}

func length(lines ...string) int {
	total := 0
	for _, line := range lines {
		total += utf8.RuneCountInString(line)
	}
	return total
}
