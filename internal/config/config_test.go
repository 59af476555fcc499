package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAFileAsUsersSaveIt(t *testing.T) {
	want := Default()
	want.Mode = Warn
	want.APIGroups = []string{"a.io"}
	for _, file := range []string{
		"mode: warn\napiGroups: [a.io]",
		"\uFEFF# comment\r\n---\r\n---\r\nmode: warn # why\r\napiGroups:\r\n- a.io\r\n...\r\n--- # end\r\n",
	} {
		got, err := Read(strings.NewReader(file))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", file, err, diff)
		}
	}
}

func TestAnErrorNamesTheKey(t *testing.T) {
	for file, want := range map[string]string{
		"Mode: warn":                      `unknown field "Mode"`,
		"mode: warn\nmode: enforce":       `"mode" already set`,
		"mode: warn\n---\nmode: enforce":  "second document starts at line 3",
		"orphanGrace: 10":                 "orphanGrace",
		"orphanGrace: soon":               `orphanGrace: Invalid value: "soon"`,
		"verdictTimeout: 1m":              "verdictTimeout",
		"apiGroups: ['*']":                "apiGroups[0]",
		"releases: [{name: a}]":           "releases[0]",
		"releases: [{name: a, ignor: 1}]": `"releases[0].ignor"`,
		"releases: [{namespace: b, name: a, controls: [a.b.c], doesNotControl: [a.b.c]}]": "releases[0].controls[0]",
		"bookkeeping: [{crd: a.b.c, names: ['[']}]":                                       "bookkeeping[0].names[0]",
		"safeFinalizers: [{crd: a.b.c, finalizer: foregroundDeletion}]":                   "safeFinalizers[0].finalizer",
		"certManager: {issuerRef: {name: a}}":                                             "needs certManager.enabled",
	} {
		if _, err := Read(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", file, err, want)
		}
	}
}

func TestBuiltInBookkeeping(t *testing.T) {
	for name, want := range map[string]bool{"default": true, "mine": false} {
		if got := Default().IsBookkeeping("backuptargets.longhorn.io", name); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
