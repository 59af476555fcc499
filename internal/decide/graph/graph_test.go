package graph_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

var widgetKind = schema.GroupKind{Group: "example.com", Kind: "Widget"}

// object has its name as its UID.
func object(name string, owners ...types.UID) graph.Object {
	return graph.Object{Name: name, UID: types.UID(name), Owners: owners}
}

func with(o graph.Object, change func(*graph.Object)) graph.Object {
	change(&o)
	return o
}

// family has one object for each kind of edge, and "root" and "stranger" as owners that are not in it.
func family() *graph.Graph {
	g := graph.New()
	for _, o := range []graph.Object{
		with(object("content"), func(o *graph.Object) { o.Namespace = "namespace" }),
		with(object("instance"), func(o *graph.Object) { o.GroupKind = widgetKind }),
		with(object("child", "root"), func(o *graph.Object) { o.Controller = "root" }),
		with(object("grandchild", "child", "root"), func(o *graph.Object) { o.Controller = "child" }),
		with(object("namespace", "child"), func(o *graph.Object) { o.GroupKind = model.NamespaceKind }),
		with(object("crd", "content"), func(o *graph.Object) { o.GroupKind, o.Defines = model.CRDKind, widgetKind }),
		object("shared", "root", "stranger"),
		object("below-shared", "shared"),
		with(object("leaving"), func(o *graph.Object) { o.Deleting = true }),
		object("half-left", "leaving", "stranger"),
		with(object("installed", "stranger"), func(o *graph.Object) { o.Installer = "application" }),
		object("chicken", "egg"),
		object("egg", "chicken"),
	} {
		g.Add(o)
	}
	return g
}

func names(objects []*graph.Object) string {
	var all []string
	for _, o := range objects {
		all = append(all, o.Name)
	}
	return strings.Join(all, " ")
}

func TestWhatGoesAlong(t *testing.T) {
	for name, tc := range map[string]struct {
		deleted, orphaning []types.UID
		want               string
	}{
		"owners, Namespaces and CRDs":          {deleted: []types.UID{"root"}, want: "child grandchild namespace content crd instance"},
		"an object with its last owner":        {deleted: []types.UID{"child"}, want: "namespace content crd instance"},
		"an owner that is being deleted":       {deleted: []types.UID{"stranger"}, want: "half-left installed"},
		"an orphaning owner":                   {deleted: []types.UID{"root"}, orphaning: []types.UID{"root"}},
		"an installer, whatever owners remain": {deleted: []types.UID{"application"}, want: "installed"},
		"a circle":                             {deleted: []types.UID{"egg"}, want: "chicken"},
	} {
		if got := names(family().Along(tc.deleted, sets.New(tc.orphaning...))); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAboveIsTheReverseOfBelow(t *testing.T) {
	g := family()
	all := slices.Concat(g.Waves()...)
	for _, upper := range all {
		below := g.Below([]types.UID{upper.UID})
		for _, lower := range all {
			if isAbove := g.Above([]*graph.Object{lower})[upper.UID] != nil; upper != lower && isAbove != slices.Contains(below, lower) {
				t.Errorf("%s above %s is %t, but below it are: %s", upper.Name, lower.Name, isAbove, names(below))
			}
		}
	}
	if got := names(g.Below([]types.UID{"root"})); got != "child grandchild shared namespace below-shared content crd instance" {
		t.Errorf("below the root: %s", got)
	}
}

func TestOnlyControllerReferencesAreFollowedToWhatIsControlled(t *testing.T) {
	if got := names(family().Controlled([]types.UID{"root"})); got != "child grandchild" {
		t.Error(got)
	}
}

func TestEachObjectIsCreatedAfterAllAboveIt(t *testing.T) {
	var waves []string
	for _, wave := range family().Waves() {
		waves = append(waves, names(wave))
	}
	const want = "child shared leaving installed | grandchild namespace below-shared half-left | content | crd | instance | chicken egg"
	if got := strings.Join(waves, " | "); got != want {
		t.Error(got)
	}
}
