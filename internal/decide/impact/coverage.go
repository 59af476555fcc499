package impact

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Coverage is who looks after a CRD's objects, and which removals of that the guard judges.
type Coverage struct {
	Operators []model.Workload
	// Installer is that of the first operator that has one, or else the CRD's.
	Installer model.Owner
	// Removals are in the order of removalOrder.
	Removals []string
}

// The removals. The names are part of the plugin's JSON.
const (
	byCRD           = "crd"
	byNamespace     = "namespace"
	byUninstall     = "uninstall"
	byUpgrade       = "upgrade"
	byApplication   = "application"
	byKustomization = "kustomization"
	byOwner         = "owner"
	byPrune         = "prune"
)

var removalOrder = []string{byCRD, byNamespace, byUninstall, byUpgrade, byApplication, byKustomization, byOwner, byPrune}

// Coverage returns a function that says so for a CRD, of a guard that is in force. The guard does not see the
// exempt namespaces.
func (l *Lineage) Coverage(exempt sets.Set[string]) func(*model.CRD) Coverage {
	candidates := l.Rights.Candidates(l.Workloads, l.Config)
	guarded := l.Guarded()
	return func(crd *model.CRD) Coverage {
		var coverage Coverage
		removals := sets.New[string]()
		if l.Has(crd.Node().ObjectRef) {
			removals.Insert(byCRD).Insert(l.removalsOf(crd.Node(), guarded, exempt)...)
		}
		for _, workload := range l.operatorsOf(crd, candidates) {
			coverage.Operators = append(coverage.Operators, workload)
			if !coverage.Installer.Exists() {
				coverage.Installer = l.installerOf(workload.Node())
			}
			if l.Config.Covers(crd.Group) && l.Has(workload.Ref()) {
				removals.Insert(l.removalsOf(workload.Node(), guarded, exempt)...)
			}
		}
		if !coverage.Installer.Exists() {
			coverage.Installer = l.installerOf(crd.Node())
		}
		coverage.Removals = slices.DeleteFunc(slices.Clone(removalOrder), func(name string) bool { return !removals.Has(name) })
		return coverage
	}
}

// operatorsOf returns the running workloads that control a CRD's objects, or convert them.
func (l *Lineage) operatorsOf(crd *model.CRD, candidates []operator.Candidate) []model.Workload {
	converters := l.converters([]*model.CRD{crd})
	var operators []model.Workload
	for _, candidate := range candidates {
		if candidate.Running && (candidate.Control(crd, shippedWith(candidate.Workload, crd)).Operates() || anySelects(converters, &candidate.Workload)) {
			operators = append(operators, candidate.Workload)
		}
	}
	return operators
}

// installerOf returns a node's Owner. A guessed one counts if it exists.
func (l *Lineage) installerOf(node model.Node) model.Owner {
	if len(node.Marks) > 0 && len(l.installers(node, node.Marks[0])) > 0 {
		return node.Marks[0].Owner
	}
	return node.Marks.Main()
}

// removalsOf returns those that are judged, of the removals that would take a node along.
func (l *Lineage) removalsOf(node model.Node, guarded Guarded, exempt sets.Set[string]) []string {
	var removals []string
	if release := node.Marks.Release(); !exempt.Has(release.Namespace) && (release.In(guarded.Releases) || release.In(guarded.ClaimedReleases)) {
		removals = append(removals, byUninstall, byUpgrade)
	}
	parents, _ := l.above(node)
	for _, parent := range parents {
		removal := removalBy(parent.ObjectRef)
		if removal == "" || !l.Has(parent.ObjectRef) || exempt.Has(parent.Namespace) || removal == byNamespace && exempt.Has(parent.Name) {
			continue
		}
		removals = append(removals, removal)
		if model.IsInstaller(parent.GroupKind) && node.IsWorkload() && !exempt.Has(node.Namespace) {
			removals = append(removals, byPrune)
		}
	}
	return removals
}

// removalBy names the deletion of a parent, or gives "" if that is not judged.
func removalBy(parent model.ObjectRef) string {
	switch {
	case parent.GroupKind == model.NamespaceKind:
		return byNamespace
	case parent.GroupKind == model.ApplicationKind:
		return byApplication
	case parent.GroupKind == model.KustomizationKind:
		return byKustomization
	case IsJudgedOwner(parent):
		return byOwner
	}
	return ""
}
