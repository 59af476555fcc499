package impact

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Reach says how far an object is believed. A tenant can run an operator in their own namespace, and
// write any marks and owner references on it.
type Reach int

// The reaches, the most trusted first.
const (
	// Wide is a CRD, a conversion Service, an operator with rights beyond its namespace, and all above those.
	Wide Reach = iota + 1
	// Confined is any other operator, its Namespace, and what is above it in that namespace.
	Confined
	// Claimed is what only the marks of something Confined lead to.
	Claimed
)

// builtInOwners are the other kinds of Kubernetes that are known as owners, and whether they are
// namespaced. They are never read, so nothing above them is known.
var builtInOwners = map[schema.GroupKind]bool{
	model.ConfigMapKind:                                   true,
	model.SecretKind:                                      true,
	model.ServiceAccountKind:                              true,
	{Group: rbacv1.GroupName, Kind: "Role"}:               true,
	{Group: rbacv1.GroupName, Kind: "RoleBinding"}:        true,
	{Group: rbacv1.GroupName, Kind: "ClusterRole"}:        false,
	{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}: false,
}

// Lineage is the operators and CRDs of a cluster, and all that could take one along: their owners at any
// depth, what installed them, and their Namespaces. It goes upwards, so it needs only the kinds that it meets.
type Lineage struct {
	Cluster
	Kinds model.Kinds
	// defined has the kind of each CRD, by its name.
	defined map[string]schema.GroupKind

	// roots are where it starts, and reach has those and all above them.
	roots, reach map[model.ObjectRef]Reach
	// traced has the nodes of reach in a fixed order, and known has all that was read.
	traced []model.Node
	known  map[model.ObjectRef]model.Node
	// allInstallers are those that were read, and applications has some of them by name.
	allInstallers []model.Node
	applications  map[string][]model.Node
	// listed has the outcome for each custom kind that was asked for.
	listed map[schema.GroupKind]model.Fact
	// added has the objects of those kinds.
	added map[schema.GroupKind][]model.Node
	// deployers has, for each namespace with Applications, where its ServiceAccounts may install workloads.
	deployers map[string]operator.Scope
}

// NewLineage finds the roots. Call Trace and Add in turn, until Trace asks for nothing more.
func NewLineage(cluster Cluster) *Lineage {
	cluster.knownWriters = cluster.Rights.Writers(cluster.Workloads, cluster.Config)
	l := &Lineage{
		Cluster:      cluster,
		Kinds:        model.NewKinds(cluster.CRDs),
		defined:      map[string]schema.GroupKind{},
		roots:        map[model.ObjectRef]Reach{},
		known:        make(map[model.ObjectRef]model.Node, len(cluster.CRDs)+len(cluster.Namespaces)+len(cluster.Services)+len(cluster.Workloads)),
		applications: map[string][]model.Node{},
		listed:       map[schema.GroupKind]model.Fact{},
		added:        map[schema.GroupKind][]model.Node{},
		deployers:    map[string]operator.Scope{},
	}
	cluster.eachNode(func(node model.Node) { l.known[node.ObjectRef] = node })
	for kind, crd := range l.Kinds {
		l.defined[crd.Name] = kind
	}
	covered := slices.DeleteFunc(slices.Clone(cluster.CRDs), func(crd *model.CRD) bool { return !cluster.Config.Covers(crd.Group) })
	for _, crd := range covered {
		l.addRoot(crd.Node(), Wide)
	}
	converters := cluster.converters(covered)
	for _, service := range converters {
		l.addRoot(service.Node(), Wide)
	}
	signed := cluster.signed()
	for _, candidate := range cluster.writers() {
		scope := append(candidate.MayControl(covered), cluster.finalized(candidate, signed)...)
		switch {
		case !scope.IsWithin(candidate.Namespace):
			l.addRoot(candidate.Node(), Wide)
		case len(scope) > 0:
			l.addRoot(candidate.Node(), Confined)
		}
	}
	for i := range cluster.Workloads {
		if anySelects(converters, &cluster.Workloads[i]) {
			l.addRoot(cluster.Workloads[i].Node(), Wide)
		}
	}
	return l
}

func (l *Lineage) addRoot(node model.Node, reach Reach) {
	if !l.Config.For(node.Marks.Release()).Ignore {
		l.roots[node.ObjectRef] = reach
	}
}

// Add gives the objects of a kind that Trace asked for, or the fact that they are unobserved.
func (l *Lineage) Add(kind schema.GroupKind, nodes []model.Node, listed model.Fact) {
	l.listed[kind] = listed
	l.added[kind] = nodes
	if model.IsInstaller(kind) {
		l.allInstallers = append(l.allInstallers, nodes...)
	}
	for _, node := range nodes {
		l.known[node.ObjectRef] = node
		if kind != model.ApplicationKind {
			continue
		}
		l.applications[node.Name] = append(l.applications[node.Name], node)
		if _, found := l.deployers[node.Namespace]; !found {
			l.deployers[node.Namespace] = l.Rights.Deployers(node.Namespace)
		}
	}
}

// After returns the lineage as it is once some objects have been deleted.
func (l *Lineage) After(gone sets.Set[model.ObjectRef]) *Lineage {
	after := NewLineage(l.Without(gone))
	for kind, nodes := range l.added {
		after.Add(kind, nodes, l.listed[kind])
	}
	after.Trace()
	return after
}

// Trace goes up from the roots as far as it can, and returns the CRDs whose objects it needs to go further.
func (l *Lineage) Trace() []*model.CRD {
	l.reach = maps.Clone(l.roots)
	missing := sets.New[*model.CRD]()
	for queue := slices.Collect(maps.Keys(l.roots)); len(queue) > 0; queue = queue[1:] {
		node := l.known[queue[0]]
		above, unread := l.above(node)
		missing.Insert(unread...)
		for _, parent := range above {
			reach, believed := reachAbove(node, l.reach[node.ObjectRef], parent)
			if earlier, seen := l.reach[parent.ObjectRef]; believed && (!seen || reach < earlier) {
				l.reach[parent.ObjectRef] = reach
				l.known[parent.ObjectRef] = parent.Node
				queue = append(queue, parent.ObjectRef)
			}
		}
	}
	l.traced = nil
	for _, ref := range slices.SortedFunc(maps.Keys(l.reach), model.CompareRefs) {
		l.traced = append(l.traced, l.known[ref])
	}
	return missing.UnsortedList()
}

// parent is a node that could take another along.
type parent struct {
	model.Node
	byOwnerReference bool
}

// reachAbove is the reach that a node gives its parent. Nothing can confirm an owner reference that
// leaves a tenant's namespace.
func reachAbove(node model.Node, reach Reach, above parent) (_ Reach, believed bool) {
	atHome := node.Namespace != "" && (above.Namespace == node.Namespace || above.ObjectRef == model.NamespaceRef(node.Namespace))
	if reach == Wide || atHome {
		return reach, true
	}
	return Claimed, !above.byOwnerReference || node.Namespace == ""
}

// above returns a node's parents, and the CRDs of those that have not been read. It leaves out an owner
// of such a kind until then.
func (l *Lineage) above(node model.Node) (parents []parent, unread []*model.CRD) {
	if namespace, found := l.known[model.NamespaceRef(node.Namespace)]; found {
		parents = append(parents, parent{Node: namespace})
	}
	for _, reference := range node.OwnerReferences {
		if crd := l.unread(model.KindOf(reference)); crd != nil {
			unread = append(unread, crd)
		} else if owner, state := l.owner(node, reference); state == model.Present {
			parents = append(parents, parent{Node: owner, byOwnerReference: true})
		}
	}
	for _, mark := range node.Marks {
		ref, _ := mark.Owner.Object()
		if crd := l.unread(ref.GroupKind); crd != nil {
			unread = append(unread, crd)
		}
		for _, installer := range l.installers(node, mark) {
			parents = append(parents, parent{Node: installer})
		}
	}
	return parents, unread
}

// unread returns the CRD of a kind whose objects are still to be read, if lifeguard may read them.
func (l *Lineage) unread(kind schema.GroupKind) *model.CRD {
	crd := l.Kinds[kind]
	if _, asked := l.listed[kind]; asked || crd == nil || !crd.Established || len(crd.Served) == 0 {
		return nil
	}
	if !l.Config.Covers(kind.Group) && !model.IsInstaller(kind) {
		return nil
	}
	return crd
}

// owner looks an owner reference up. Where the kind is not read, the reference itself must do.
func (l *Lineage) owner(node model.Node, reference metav1.OwnerReference) (model.Node, model.State) {
	ref := model.ObjectRef{GroupKind: model.KindOf(reference), Name: reference.Name}
	namespaced, isKnownKind := isNamespaced(l.Kinds, ref)
	// The garbage collector ignores a namespaced owner of a cluster-scoped object.
	if !isKnownKind || namespaced && node.Namespace == "" {
		return model.Node{}, model.Unobserved
	}
	if namespaced {
		ref.Namespace = node.Namespace
	}
	if owner, found := l.known[ref]; found && owner.UID == reference.UID {
		return owner, model.Present
	}
	if l.isRead(ref) {
		return model.Node{}, model.Absent
	}
	return model.Node{ObjectRef: ref, Ties: model.Ties{UID: reference.UID}}, model.Present
}

func isNamespaced(kinds model.Kinds, ref model.ObjectRef) (namespaced, isKnownKind bool) {
	if crd := kinds[ref.GroupKind]; crd != nil {
		return crd.Namespaced, true
	}
	if isClusterKind(ref) {
		return ref.IsWorkload() || ref.GroupKind == model.ServiceKind, true
	}
	namespaced, isKnownKind = builtInOwners[ref.GroupKind]
	return namespaced, isKnownKind
}

// isRead reports whether the lineage has every object of a kind.
func (l *Lineage) isRead(ref model.ObjectRef) bool {
	return isClusterKind(ref) || l.listed[ref.GroupKind].State == model.Present
}

// isClusterKind reports whether a Cluster has every object of a kind.
func isClusterKind(ref model.ObjectRef) bool {
	return ref.IsWorkload() || ref.GroupKind == model.ServiceKind || ref.GroupKind == model.CRDKind || ref.GroupKind == model.NamespaceKind
}

// installers returns the objects that a mark may name.
func (l *Lineage) installers(node model.Node, mark model.Mark) []model.Node {
	ref, _ := mark.Owner.Object()
	if ref.GroupKind == model.ApplicationKind && ref.Namespace == "" {
		return slices.DeleteFunc(slices.Clone(l.applications[ref.Name]), func(application model.Node) bool {
			return !l.deploys(application.Namespace, node.ObjectRef)
		})
	}
	if installer, found := l.known[ref]; found {
		return []model.Node{installer}
	}
	return nil
}

// deploys reports whether the Argo CD that installed an object could run in a namespace. Its marks leave
// its own namespace out, and a tenant can make an Application of any name in theirs.
func (l *Lineage) deploys(namespace string, ref model.ObjectRef) bool {
	return namespace == ref.Namespace || l.deployers[namespace].Has(ref.Namespace, ref.Name)
}
