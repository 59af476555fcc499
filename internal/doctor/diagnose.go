package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// A deletion that is younger than this may simply be under way.
const namespacePatience = time.Minute

// diagnose reads nothing: it turns the survey into findings.
func (s *survey) diagnose() *Report {
	slices.SortFunc(s.report.Findings, func(a, b *Finding) int { return cmp.Compare(a.Text, b.Text) })
	now := time.Now()
	for _, name := range s.backends() {
		if s.broken(name) {
			s.diagnoseService(name)
		}
	}
	s.diagnoseBundles(now)
	for _, p := range s.patients {
		s.diagnoseConversion(p, now)
		s.diagnoseObjects(p)
		if p.awaitsRepair() {
			s.diagnoseDeletion(p)
		}
	}
	for _, api := range s.apiServices {
		if api.fault != "" && !s.broken(api.service) {
			finding := s.report.add(APIServiceDown, "The server of APIService "+api.name+" does not answer: "+text.Clip(api.fault, 200))
			finding.Effects = []Node{s.apiServiceNode(api)}
			finding.fix("If its server is gone for good", text.Command("kubectl", "delete", "apiservice/"+api.name))
		}
	}
	for _, namespace := range s.terminating {
		if !s.explained.Has(namespace.Name) && now.Sub(namespace.DeletionTimestamp.Time) > namespacePatience {
			s.diagnoseNamespace(namespace)
		}
	}
	for _, record := range s.releases {
		if id := record.KeptAs(); record.Status() == release.Uninstalling {
			finding := s.report.add(ReleaseStuck, "Release "+id.String()+" is in uninstalling: unless Helm is still at work, it cannot be upgraded")
			finding.fix("Finish the uninstall", text.In(id.Namespace, "helm", "uninstall", id.Name))
			finding.fix("Or bring it back", text.In(id.Namespace, "helm", "rollback", id.Name, strconv.Itoa(record.Revision())))
		}
	}
	s.report.conclude()
	return s.report
}

// diagnoseConversion covers what a broken Service does not explain.
func (s *survey) diagnoseConversion(p *patient, now time.Time) {
	if observe.IsUnlistedVersion(p.failure) {
		finding := s.report.add(UnlistedVersion, "CRD "+p.Name+" has objects stored in a version that it no longer lists; no conversion can help")
		finding.Effects = append([]Node{{Text: text.Clip(p.failure.Error(), 300)}}, s.unlistable(p)...)
		finding.fix("Add that version back to spec.versions", text.Command("kubectl", "edit", "crd/"+p.Name))
		finding.fix("Then rewrite the objects in the storage version", text.Command("kubectl", "get", p.Name, "-A", "-o", "json")+" | kubectl replace -f -")
		return
	}
	if p.Damage != nil {
		s.report.unobserved("the adoption of "+p.Name, p.Damage)
	}
	if name, _ := p.Service(); !p.Converts() || s.broken(name) {
		return
	}
	var finding *Finding
	switch fault := backend.BundleFault(p.Webhook.CABundle, now); {
	case p.Adoption.Mode() == stanza.Paused:
		return
	case p.Adoption != nil:
		finding = s.report.add(AdoptedByRequest, "Lifeguard converts for CRD "+p.Name+" in place of its own webhook")
		finding.fix("Once its webhook works again", text.Command("kubectl", "lifeguard", "hand-back", p.Name))
	case fault != "":
		finding = s.report.add(BadCA, "CRD "+p.Name+" "+fault)
	case p.failure != nil:
		cause, words := conversionCause(p.failure)
		finding = s.report.add(cause, "CRD "+p.Name+" "+words)
		finding.Effects = []Node{{Text: text.Clip(p.failure.Error(), 300)}}
	default:
		return
	}
	finding.Effects = append(finding.Effects, s.crdNode(p, finding))
	if p.Adoption == nil {
		finding.fix("Repair its operator, or have lifeguard convert for it", adoptCommand(p))
	}
}

func (s *survey) diagnoseObjects(p *patient) {
	if !p.shown && p.finalized > 0 && p.operator.State == observe.Absent {
		finding := s.report.add(NoController, "No running workload is seen to control "+p.Name)
		finding.Latent, finding.Effects = len(p.stuck) == 0, s.finalizerNodes(p, finding)
	}
	if len(p.views) > 0 {
		finding := s.report.add(StoredViews, fmt.Sprintf("%s of %s stored as a view, with the original in an annotation: %s",
			text.Count(len(p.views), "object"), p.Name, text.Few(p.views)))
		finding.fix("Put the originals back", text.Command("kubectl", "lifeguard", "restore", "--views", p.Name))
	}
	if len(p.deletedViews) > 0 {
		finding := s.report.add(StoredViews, fmt.Sprintf("%s of %s may be stored as a view, with the original in an annotation: %s",
			text.Count(len(p.deletedViews), "object"), p.Name, text.Few(p.deletedViews)))
		finding.fix("Let the deletion finish; if the operator is gone", text.Command("kubectl", "lifeguard", "rescue", p.Name))
	}
}

// diagnoseDeletion says why lifeguard does not let the deletion of a CRD go on, if anything stops it.
func (s *survey) diagnoseDeletion(p *patient) {
	var reasons []Node
	switch p.claims.State {
	case observe.Present:
		reasons = append(reasons, Node{Text: "volume claims would go with its objects, such as " + p.claims.Reason})
	case observe.Unobserved:
		reasons = append(reasons, Node{Text: "whether its objects own volume claims is unobserved: " + text.Clip(p.claims.Reason, 200)})
	case observe.Absent:
	}
	unreadable := p.unlistable && !p.ServesBesideStorage()
	if unreadable {
		reasons = append(reasons, Node{Text: "its objects cannot be read in any served version, so they cannot be saved"})
	}
	if len(reasons) == 0 && !p.unlistable {
		return
	}
	if len(reasons) == 0 {
		reasons = []Node{{Text: "its objects are not saved yet; if lifeguard has tried, an Event on the CRD says why"}}
	}
	finding := s.report.add(DeletionPaused, "CRD "+p.Name+" is stuck in Terminating, and repairing its conversion would erase its objects")
	finding.Effects = reasons
	if unreadable {
		finding.fix("Serve the version that they are stored in", orphan.ServeStoredCommand(p.CRD))
	}
	finding.fix("Save and free the objects, and keep what they own", text.Command("kubectl", "lifeguard", "rescue", p.Name))
}

func (s *survey) diagnoseNamespace(namespace *corev1.Namespace) {
	finding := s.report.add(NamespaceStuck, "Namespace "+namespace.Name+" is stuck in Terminating")
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			finding.Effects = append(finding.Effects, Node{Text: text.Clip(condition.Message, 300)})
		}
	}
	finding.fix("See what is left", text.Command("kubectl", "describe", "namespace/"+namespace.Name))
}

// crdNode is what a broken conversion does to a CRD.
func (s *survey) crdNode(p *patient, finding *Finding) Node {
	node := Node{Text: "CRD " + p.Name + " cannot convert, so its objects cannot be read in every version"}
	if p.Adoption != nil && p.failure == nil {
		node.Text = "CRD " + p.Name + " is adopted by lifeguard: its objects are readable, and writes are fenced"
	}
	node.Effects = s.finalizerNodes(p, finding)
	if p.failure != nil {
		node.Effects = append(node.Effects, s.unlistable(p)...)
	}
	return node
}

func (s *survey) finalizerNodes(p *patient, finding *Finding) []Node {
	if p.finalized == 0 || p.operator.State != observe.Absent {
		return nil
	}
	p.shown = true
	finalizers := text.Few(sets.List(p.finalizers))
	if len(p.stuck) == 0 {
		return []Node{{Text: fmt.Sprintf("deleting would hang for %s with finalizer %s", text.Count(p.finalized, "object"), finalizers)}}
	}
	node := Node{
		Text:    fmt.Sprintf("finalizer %s holds %s being deleted: %s", finalizers, text.Count(len(p.stuck), "object"), text.Few(p.stuck)),
		Effects: s.namespaceNodes(p.namespaces),
	}
	if p.Terminating {
		node.Effects = append(node.Effects, Node{Text: "the CRD is stuck in Terminating"})
	}
	finding.fix("Save and release what is being deleted", text.Command("kubectl", "lifeguard", "rescue", p.Name))
	return []Node{node}
}

// unlistable is the effect of objects that the namespace controller cannot list, wherever they are.
func (s *survey) unlistable(p *patient) []Node {
	if !p.Namespaced {
		return nil
	}
	return s.namespaceNodes(nil)
}

// namespaceNodes names the Terminating namespaces among those given, or all for nil.
func (s *survey) namespaceNodes(among sets.Set[string]) []Node {
	var stuck []string
	for _, namespace := range s.terminating {
		if among == nil || among.Has(namespace.Name) {
			stuck = append(stuck, namespace.Name)
		}
	}
	if s.explained.Insert(stuck...); len(stuck) == 0 {
		return nil
	}
	return []Node{{Text: "Namespace stuck in Terminating: " + text.Few(stuck)}}
}
