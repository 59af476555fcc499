package operator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Candidate is a workload, with its rights and with what the configuration says of its release.
type Candidate struct {
	model.Workload
	grants      grants
	corrections config.Release
}

// Candidates looks the workloads up once, for questions about any number of CRDs.
func (r Rights) Candidates(workloads []model.Workload, cfg *config.Config) []Candidate {
	candidates := make([]Candidate, len(workloads))
	for i, workload := range workloads {
		candidates[i] = Candidate{Workload: workload, grants: r.of(&workload), corrections: cfg.For(workload.Marks.Release())}
	}
	return candidates
}

// Writers is Candidates without the workloads that could control nothing, which in a large cluster are nearly all.
func (r Rights) Writers(workloads []model.Workload, cfg *config.Config) []Candidate {
	var writers []Candidate
	for i := range workloads {
		granted, corrections := r.of(&workloads[i]), cfg.For(workloads[i].Marks.Release())
		if len(granted) > 0 || len(corrections.Controls) > 0 {
			writers = append(writers, Candidate{Workload: workloads[i], grants: granted, corrections: corrections})
		}
	}
	return writers
}

// Control is what a workload has to do with the objects of one CRD.
type Control struct {
	// Sure are the objects that it controls.
	Sure Scope
	// Possible are those, and the ones that it controls if its Owner turns out to ship the CRD.
	Possible Scope
	// MaintainsCRD means that it may write this very CRD, as a conversion webhook does to inject its CA.
	MaintainsCRD bool
}

// Control says which objects of a CRD the workload controls. shipped says whether what installed the
// workload also ships the CRD.
//
// The workload must be able to write the resource itself. Unless the CRD is shipped with it, the rule
// must also name the API group, and the workload must be able to write some status there: a mere client
// of an API reports no status.
func (c Candidate) Control(crd *model.CRD, shipped model.State) Control {
	if slices.Contains(c.corrections.DoesNotControl, crd.Name) {
		return Control{}
	}
	if slices.Contains(c.corrections.Controls, crd.Name) {
		return Control{Sure: everywhere, Possible: everywhere}
	}
	control := Control{Possible: c.grants.writable(crd, anyRule), MaintainsCRD: c.grants.writesCRD(crd)}
	switch {
	case shipped == model.Present:
		control.Sure = control.Possible
	case len(control.Possible) > 0 && c.grants.writesStatus(crd.Group):
		control.Sure = c.grants.writable(crd, namingGroup)
	}
	if shipped == model.Absent {
		control.Possible = control.Sure
	}
	return control
}

// MayControl returns the objects of any of the CRDs that the workload may control. Lifeguard itself may
// write some, and is no operator.
func (c Candidate) MayControl(crds []*model.CRD) Scope {
	if c.ServiceAccount == names.Product || len(c.grants) == 0 && len(c.corrections.Controls) == 0 {
		return nil
	}
	var scope Scope
	for _, crd := range crds {
		if len(c.corrections.Controls) > 0 || c.grants.reach(crd.Group) {
			scope = append(scope, c.Control(crd, model.Unobserved).Possible...)
		}
	}
	return scope
}

// TakesOver returns the objects of a CRD that the workload looks after once another has gone. A mere
// client of an API, which reports no status, is no heir to its controller. Nor is a sibling, which has run
// beside a controller that has its rights by name, for its wildcard rights.
func (c Candidate) TakesOver(from Candidate, crd *model.CRD, isSibling bool) Scope {
	declared := slices.Contains(c.corrections.Controls, crd.Name)
	if !declared && !crd.BuiltIn && from.grants.writesStatus(crd.Group) && !c.grants.writesStatus(crd.Group) && c.Ref() != from.Ref() {
		return nil
	}
	if isSibling && !declared && !crd.BuiltIn && from.WritesByName(crd) && !c.WritesByName(crd) {
		return nil
	}
	return c.Control(crd, model.Unobserved).Possible
}

// MayRepoint reports whether the workload may write a CRD itself, as an operator does that sets its own conversion.
func (c Candidate) MayRepoint(crd *model.CRD) bool {
	definitions := &model.CRD{Group: model.CRDKind.Group, Plural: "customresourcedefinitions"}
	return c.grants.writable(definitions, anyRule).Has(metav1.NamespaceNone, crd.Name)
}

// WritesByName reports whether a rule that names a CRD's API group lets the workload write some of its objects.
func (c Candidate) WritesByName(crd *model.CRD) bool {
	return len(c.grants.writable(crd, namingGroup)) > 0
}

// WrittenGroups returns the API groups that the workload's write rules name, by the namespace in which
// they hold, or "" for all.
func (c Candidate) WrittenGroups() map[string][]string {
	groups := map[string][]string{}
	for _, granted := range c.grants {
		for _, rule := range granted.rules {
			groups[granted.namespace] = append(groups[granted.namespace], rule.APIGroups...)
		}
	}
	return groups
}

// User is the name under which the workload calls the API server.
func (c Candidate) User() string { return serviceaccount.MakeUsername(c.Namespace, c.ServiceAccount) }

// Operates reports whether the workload is surely the CRD's operator.
func (c Control) Operates() bool { return len(c.Sure) > 0 || c.MaintainsCRD }

// Running returns a running workload whose rights, or the configuration, show it to be the CRD's operator.
func Running(candidates []Candidate, crd *model.CRD) (model.Workload, bool) {
	for _, candidate := range candidates {
		if candidate.Running && candidate.Control(crd, model.Unobserved).Operates() {
			return candidate.Workload, true
		}
	}
	return model.Workload{}, false
}

// Suspect is a running workload that may be a CRD's operator. Velero's has only wildcard rights.
type Suspect struct {
	Candidate
	// Scope is the objects that it may control.
	Scope Scope
}

// Suspects returns the running workloads that may control some of a CRD's objects. Lifeguard itself,
// in serverNamespace, may write some and is no operator.
func Suspects(candidates []Candidate, crd *model.CRD, serverNamespace string) []Suspect {
	var suspects []Suspect
	for _, candidate := range candidates {
		isLifeguard := candidate.Namespace == serverNamespace && candidate.ServiceAccount == names.Product
		scope := candidate.Control(crd, model.Unobserved).Possible
		if candidate.Running && !isLifeguard && len(scope) > 0 {
			suspects = append(suspects, Suspect{Candidate: candidate, Scope: scope})
		}
	}
	return suspects
}

// Stopped returns the workloads that are scaled to 0, and that would be Suspects if they ran.
func Stopped(candidates []Candidate, crd *model.CRD) []Suspect {
	var stopped []Suspect
	for _, candidate := range candidates {
		scope := candidate.Control(crd, model.Unobserved).Possible
		if !candidate.Running && candidate.ServiceAccount != names.Product && len(scope) > 0 {
			stopped = append(stopped, Suspect{Candidate: candidate, Scope: scope})
		}
	}
	return stopped
}

// WithPods adds to the workloads those running pods for whose ServiceAccount no running workload stands.
func WithPods(workloads, pods []model.Workload) []model.Workload {
	account := func(w model.Workload) types.NamespacedName {
		return types.NamespacedName{Namespace: w.Namespace, Name: w.ServiceAccount}
	}
	represented := sets.New[types.NamespacedName]()
	for _, workload := range workloads {
		if workload.Running {
			represented.Insert(account(workload))
		}
	}
	all := slices.Clone(workloads)
	for _, pod := range pods {
		if pod.Running && !represented.Has(account(pod)) {
			represented.Insert(account(pod))
			all = append(all, pod)
		}
	}
	return all
}
