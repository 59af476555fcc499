package model

import "testing"

func TestAnAbsentOwnerEqualsNothing(t *testing.T) {
	release := Release("ns", "name")
	for name, tc := range map[string]struct {
		a, b Owner
		want bool
	}{
		"the same release":         {release, Release("ns", "name"), true},
		"another namespace":        {release, Release("other", "name"), false},
		"another kind of owner":    {release, Owner{Kind: "application", Namespace: "ns", Name: "name"}, false},
		"absent and present":       {Owner{}, release, false},
		"both absent":              {Owner{}, Owner{}, false},
		"a name that Helm refuses": {Release("ns", "--all"), Release("ns", "--all"), false},
	} {
		if got := tc.a.Is(tc.b); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	if got := Distinct([]Owner{{}, release, {}, release}); len(got) != 1 || !got[0].Is(release) {
		t.Errorf("got %v", got)
	}
}
