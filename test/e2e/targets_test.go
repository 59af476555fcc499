package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// The make targets pick the slow tests by name, so one with another name would never run.
func TestEverySlowTestHasAMakeTarget(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		harness.Check(t, err)
		return string(data)
	}
	var patterns []string
	for _, match := range regexp.MustCompile(`-tags=slow -run='(\^[^']*)'`).FindAllStringSubmatch(read(harness.Path("Makefile")), -1) {
		patterns = append(patterns, match[1])
	}
	files, err := filepath.Glob("*_test.go")
	harness.Check(t, err)
	if len(patterns) == 0 || len(files) == 0 {
		t.Fatalf("found the patterns %q and the files %q", patterns, files)
	}
	picked := regexp.MustCompile(strings.Join(patterns, "|"))
	for _, file := range files {
		source := read(file)
		if !strings.HasPrefix(source, "//go:build slow") {
			continue
		}
		for _, test := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllStringSubmatch(source, -1) {
			if !picked.MatchString(test[1]) {
				t.Errorf("%s: no make target runs %s; its name must match %s", file, test[1], picked)
			}
		}
	}
}
