package helm

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

func TestOnlyAHookThatRunsCodeCanCleanUp(t *testing.T) {
	hookOf := func(group, kind string, event Event) Hook {
		return Hook{ObjectRef: model.ObjectRef{GroupKind: schema.GroupKind{Group: group, Kind: kind}}, Events: []Event{event}}
	}
	account := hookOf("", "ServiceAccount", PreDelete)
	for name, tc := range map[string]struct {
		hooks      []Hook
		startsHook bool
		want       bool
	}{
		"a Job, after its account": {[]Hook{account, hookOf("batch", "Job", PreDelete)}, true, true},
		"a Pod":                    {[]Hook{hookOf("", "Pod", PreDelete)}, true, true},
		"a Pod, with --no-hooks":   {[]Hook{hookOf("", "Pod", PreDelete)}, false, false},
		"a Job after the deletes":  {[]Hook{account, hookOf("batch", "Job", PostDelete)}, true, false},
		"a Job of another group":   {[]Hook{hookOf("example.com", "Job", PreDelete)}, true, false},
	} {
		attempt := Uninstall{Record: &Record{Namespace: "ns", Name: "r"}, Contents: Contents{Hooks: tc.hooks}, StartsHook: tc.startsHook}
		if got := attempt.Removal(nil).PreDeleteHookRuns; got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
