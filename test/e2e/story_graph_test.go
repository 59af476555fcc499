//go:build slow

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// member is one object of a random graph.
type member struct {
	*objects.Object

	client dynamic.ResourceInterface
}

// randomGraph is some Namespaces, CRDs, custom resources and ConfigMaps. Each may have owners among those made before it.
type randomGraph struct {
	c       *harness.Cluster
	dice    *rand.Rand
	name    string
	members []member
}

// add creates an object. A cluster-scoped one can have only cluster-scoped owners, and a namespaced one also those beside it.
func (g *randomGraph) add(resource schema.GroupVersionResource, manifest string) {
	g.c.Helper()
	object := &objects.Object{}
	harness.Check(g.c, yaml.Unmarshal([]byte(manifest), object))
	possible := slices.DeleteFunc(slices.Clone(g.members), func(m member) bool { return m.GetNamespace() != "" && m.GetNamespace() != object.GetNamespace() })
	var owners []metav1.OwnerReference
	for _, i := range g.dice.Perm(len(possible))[:min(len(possible), []int{0, 1, 1, 1, 2}[g.dice.IntN(5)])] {
		owner := possible[i]
		owners = append(owners, metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()})
	}
	object.SetOwnerReferences(owners)
	client := g.c.Clients.Dynamic.Resource(resource).Namespace(object.GetNamespace())
	created, err := client.Create(background, object, metav1.CreateOptions{})
	harness.Check(g.c, err)
	g.members = append(g.members, member{Object: created, client: client})
}

// The kind Root is in a CRD that all graphs share, and that has no owner.
const rootGroup = "roots.example"

func (g *randomGraph) grow() {
	g.c.Helper()
	var namespaces, groups []string
	pick := func(all []string) string { return all[g.dice.IntN(len(all))] }
	for i := range 24 {
		name := fmt.Sprintf("%s-%d", g.name, i)
		roll := g.dice.IntN(10)
		// Each graph starts with two roots, a Namespace and a CRD.
		if start := []int{0, 0, 1, 2}; i < len(start) {
			roll = start[i]
		}
		switch {
		case roll == 0:
			g.add(schema.GroupVersionResource{Group: rootGroup, Version: "v1", Resource: "roots"}, "{apiVersion: "+rootGroup+"/v1, kind: Root, metadata: {name: "+name+"}}")
		case roll == 1:
			namespaces = append(namespaces, name)
			g.add(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, namespace(name))
		case roll == 2 && len(groups) < 2:
			groups = append(groups, name+".example")
			g.add(kube.CRDResource, widgetCRD(name+".example"))
			g.c.AwaitEstablished("widgets." + name + ".example")
		case roll < 7:
			group := pick(groups)
			g.add(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, widget(group, pick(namespaces), name, ""))
		default:
			g.add(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, withMetadata(configMap(name), "namespace: "+pick(namespaces)))
		}
	}
}

// deleteSome deletes one or two custom resources, and returns the names of all that is to go, by the plugin's reckoning.
func (g *randomGraph) deleteSome() sets.Set[string] {
	g.c.Helper()
	custom := slices.DeleteFunc(slices.Clone(g.members), func(m member) bool { return !strings.Contains(m.GetAPIVersion(), ".example") })
	deleted := []member{custom[g.dice.IntN(2)], custom[g.dice.IntN(len(custom))]}[g.dice.IntN(2):]
	roots := cluster.Roots{}
	for _, m := range deleted {
		roots[m.GetUID()] = m.GetNamespace()
	}
	reader := cluster.Reader{Clients: g.c.Clients}
	crds, err := reader.CRDs(background)
	harness.Check(g.c, err)
	family, gaps := reader.Children(background, crds, roots, nil)
	harness.Check(g.c, harness.Unless(len(gaps) == 0, "gaps: %v", gaps))

	going := sets.New[string]()
	for _, child := range family.Children {
		// Kubernetes adds some objects of its own to each Namespace.
		if child.Goes && slices.ContainsFunc(g.members, func(m member) bool { return m.GetUID() == child.UID }) {
			going.Insert(child.Name)
		}
	}
	for _, m := range deleted {
		harness.Check(g.c, kube.IgnoreNotFound(m.client.Delete(background, m.GetName(), metav1.DeleteOptions{})))
		going.Insert(m.GetName())
	}
	return going
}

// gone returns the names of the members that are gone or being deleted.
func (g *randomGraph) gone() sets.Set[string] {
	gone := sets.New[string]()
	for _, m := range g.members {
		live, err := m.client.Get(background, m.GetName(), getLive)
		harness.Check(g.c, kube.IgnoreNotFound(err))
		if err != nil || live.GetDeletionTimestamp() != nil {
			gone.Insert(m.GetName())
		}
	}
	return gone
}

func TestStoryWhatTheGraphNamesIsWhatKubernetesDeletes(t *testing.T) {
	c := alone(t)
	create(c, strings.Replace(harness.SchemalessCRD(rootGroup, "roots", "Root"), "Namespaced", "Cluster", 1))
	c.AwaitEstablished("roots." + rootGroup)
	graphs := make([]*randomGraph, 16)
	for seed := range graphs {
		graphs[seed] = &randomGraph{c: c, dice: rand.New(rand.NewPCG(uint64(seed), 0)), name: fmt.Sprintf("seed%d", seed)}
		graphs[seed].grow()
	}
	last := newSituation(c, "last")
	create(c, last.crd())
	last.awaitCollector()

	named := make([]sets.Set[string], len(graphs))
	going, all := 0, 0
	for seed, g := range graphs {
		named[seed] = g.deleteSome()
		going, all = going+len(named[seed]), all+len(g.members)
	}
	t.Logf("%d of %d objects are to go", going, all)
	for seed, g := range graphs {
		harness.Eventually(t, g.name+" to be collected", func() error {
			left := named[seed].Difference(g.gone())
			return harness.Unless(len(left) == 0, "named, and still there: %v", sets.List(left))
		})
	}
	// Kubernetes waits 5 s before it empties a Namespace.
	time.Sleep(10 * time.Second)
	for seed, g := range graphs {
		wantEqual(t, sets.List(named[seed]), sets.List(g.gone()))
	}
}
