package impact

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Guarded is what the guard must be told about: whose removal might harm a custom resource. What is only
// Claimed is kept apart, since nothing that a tenant writes may make a request of others fail in an outage.
type Guarded struct {
	Releases, ClaimedReleases []model.Owner
	// Namespaces are the Releases' own, and those in which their workloads run.
	Namespaces []string
	// OperatorNamespaces are those, and all others that hold an operator or an owner of one.
	OperatorNamespaces []string
	// FormerNamespaces are those that an operator has just left. Replicas remember different ones.
	FormerNamespaces []string
	// Owners are the objects that would take an operator or a CRD along.
	Owners, ClaimedOwners []model.Node
	// Workloads are the operators, and Applications are Argo CD's names for those that installed some.
	Workloads    []model.Node
	Applications []model.Owner
	Kinds        model.Kinds
}

// Guarded works that out. What a release ships is only in its record, so every workload that may write
// a custom resource counts.
func (l *Lineage) Guarded() Guarded {
	guarded := Guarded{Kinds: l.Kinds, FormerNamespaces: slices.Sorted(maps.Keys(l.formerHomes(&model.Change{})))}
	operatorNamespaces := sets.New[string]()
	for _, node := range l.traced {
		reach := l.reach[node.ObjectRef]
		if release := node.Marks.Release(); !l.Config.For(release).Ignore {
			guarded.addRelease(release, reach == Wide || reach == Confined && release.Namespace == node.Namespace)
		}
		switch {
		case node.GroupKind == model.NamespaceKind && reach != Claimed:
			operatorNamespaces.Insert(node.Name)
		case l.roots[node.ObjectRef] != 0 && node.IsWorkload():
			guarded.Workloads = append(guarded.Workloads, node)
			if mark := node.Marks.Of(model.ApplicationOwner); len(l.installers(node, mark)) > 0 {
				guarded.Applications = append(guarded.Applications, mark.Owner)
			}
		case !IsJudgedOwner(node.ObjectRef):
		case reach == Claimed:
			guarded.ClaimedOwners = append(guarded.ClaimedOwners, node)
		default:
			guarded.Owners = append(guarded.Owners, node)
		}
	}
	guarded.Releases = model.Distinct(guarded.Releases)
	guarded.ClaimedReleases = model.Distinct(guarded.ClaimedReleases)
	guarded.Applications = model.Distinct(guarded.Applications)
	guarded.Namespaces = l.namespacesOf(guarded.Releases)
	guarded.OperatorNamespaces = sets.List(operatorNamespaces.Insert(guarded.Namespaces...))
	return guarded
}

func (g *Guarded) addRelease(release model.Owner, believed bool) {
	if believed {
		g.Releases = append(g.Releases, release)
	} else {
		g.ClaimedReleases = append(g.ClaimedReleases, release)
	}
}

// IsJudgedOwner reports whether the deletion of an object can be refused for what it would take along.
// A person may always delete a workload, and a HelmRelease is judged by its release record.
func IsJudgedOwner(ref model.ObjectRef) bool {
	return !isClusterKind(ref) && ref.GroupKind != model.HelmReleaseKind
}

func (l *Lineage) namespacesOf(releases []model.Owner) []string {
	namespaces := sets.New[string]()
	titles := sets.New[string]()
	for _, release := range releases {
		namespaces.Insert(release.Namespace)
		titles.Insert(release.Title())
	}
	for _, workload := range l.Workloads {
		if titles.Has(workload.Marks.Release().Title()) {
			namespaces.Insert(workload.Namespace)
		}
	}
	return sets.List(namespaces)
}
