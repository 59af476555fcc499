package model

import (
	"fmt"
	"testing"
)

func TestWhenAReleaseHasLostItsMarks(t *testing.T) {
	release := Release("ns", "r")
	marked := Marks{{Owner: release}}
	crd := func(marks Marks) (node Node) {
		node.GroupKind, node.Marks = CRDKind, marks
		return node
	}
	service := crd(marked)
	service.GroupKind = ServiceKind
	for name, tc := range map[string]struct {
		nodes []Node
		want  bool
	}{
		"nothing is known":       {nil, false},
		"one CRD still names it": {[]Node{crd(nil), crd(marked)}, false},
		"only a Service does":    {[]Node{crd(nil), service}, true},
		"another has taken over": {[]Node{crd(Marks{{Owner: Release("ns", "other")}})}, true},
	} {
		change := NewChange(release)
		var refs []ObjectRef
		for i, node := range tc.nodes {
			node.Name = fmt.Sprint(i)
			change.Add(node)
			refs = append(refs, node.ObjectRef)
		}
		change.ByName = Listed(refs...)
		if got := change.LostMarksOf(release); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
