package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// diagnose turns what was read into findings. It reads nothing itself.
func (s *clusterState) diagnose(now time.Time) *Report {
	slices.SortStableFunc(s.report.Findings, func(a, b *Finding) int { return cmp.Compare(a.Text, b.Text) })
	for _, name := range s.backends() {
		if s.broken(name) {
			s.diagnoseService(name)
		}
	}
	s.diagnoseBundles(now)
	for _, crd := range s.crds {
		s.diagnoseConversion(crd, now)
		s.diagnoseObjects(crd)
		if crd.awaitsRepair() {
			s.diagnoseDeletion(crd)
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
		if !s.explained.Has(namespace.Name) && model.IsOverdue(namespace.DeletionTimestamp.Time, now) {
			s.diagnoseNamespace(namespace)
		}
	}
	for _, record := range s.releases {
		if id := record.StorageID(); record.Status() == helm.Uninstalling {
			finding := s.report.add(ReleaseStuck, "Release "+id.String()+" is in uninstalling: unless Helm is still at work, it cannot be upgraded")
			if record.ByFlux() {
				finding.fix("Flux retries the uninstall by itself. See what stops it", text.In(id.Namespace, "kubectl", "lifeguard", "check", id.Name))
				continue
			}
			finding.fix("Finish the uninstall", helm.UninstallCommand(id))
			finding.fix("Or bring it back", text.In(id.Namespace, "helm", "rollback", id.Name, strconv.Itoa(record.Revision())))
		}
	}
	s.report.conclude()
	return s.report
}

// diagnoseConversion finds the faults of a CRD's conversion that no broken Service explains.
func (s *clusterState) diagnoseConversion(crd *crdStatus, now time.Time) {
	if kube.IsUnlistedVersion(crd.failure) {
		finding := s.report.add(UnlistedVersion, "CRD "+crd.Name+" has objects stored in a version that it no longer lists; no conversion can help")
		finding.Effects = append([]Node{{Text: text.Clip(crd.failure.Error(), 300)}}, s.unlistable(crd)...)
		finding.fix("Add that version back to spec.versions", text.Command("kubectl", "edit", "crd/"+crd.Name))
		finding.fix("Then rewrite the objects in the storage version", text.Command("kubectl", "get", crd.Name, "-A", "-o", "json")+" | kubectl replace -f -")
		return
	}
	if crd.AdoptionErr != nil {
		s.report.unobserved("the adoption of "+crd.Name, crd.AdoptionErr)
	}
	if name, _ := crd.Service(); !crd.Converts() || s.broken(name) {
		return
	}
	var finding *Finding
	switch fault := backend.BundleFault(crd.Webhook.CABundle, now); {
	case crd.AdoptionMode() == model.Paused:
		return
	case crd.Adoption != nil:
		finding = s.report.add(AdoptedByRequest, "Lifeguard converts for CRD "+crd.Name+" in place of its own webhook")
		finding.fix("Once its webhook works again", text.Command("kubectl", "lifeguard", "hand-back", crd.Name))
	case fault != "":
		finding = s.report.add(BadCA, "CRD "+crd.Name+" "+fault)
	case crd.failure != nil:
		cause, words := conversionCause(crd.failure)
		finding = s.report.add(cause, "CRD "+crd.Name+" "+words)
		finding.Effects = []Node{{Text: text.Clip(crd.failure.Error(), 300)}}
	default:
		return
	}
	finding.Effects = append(finding.Effects, s.crdNode(crd, finding))
	if crd.Adoption == nil {
		finding.fix("Repair its operator, or have lifeguard convert for it", adoptCommand(crd))
	}
}

func (s *clusterState) diagnoseObjects(crd *crdStatus) {
	if !crd.shown && crd.finalized > 0 && crd.operator.State == model.Absent {
		finding := s.report.add(NoController, "No running workload is seen to control "+crd.Name)
		finding.Latent = len(crd.stuck) == 0
		finding.Effects = s.finalizerNodes(crd, finding)
	}
	if len(crd.views) > 0 {
		finding := s.report.add(StoredViews, fmt.Sprintf("%s of %s stored as a view, with the original in an annotation: %s",
			text.Count(len(crd.views), "object"), crd.Name, text.Few(crd.views)))
		finding.fix("Put the originals back", text.Command("kubectl", "lifeguard", "restore", "--views", crd.Name))
	}
	if len(crd.deletedViews) > 0 {
		finding := s.report.add(StoredViews, fmt.Sprintf("%s of %s may be stored as a view, with the original in an annotation: %s",
			text.Count(len(crd.deletedViews), "object"), crd.Name, text.Few(crd.deletedViews)))
		finding.fix("Let the deletion finish; if the operator is gone", text.Command("kubectl", "lifeguard", "rescue", crd.Name))
	}
}

// diagnoseDeletion says why lifeguard does not let the deletion of a CRD go on, if anything stops it.
func (s *clusterState) diagnoseDeletion(crd *crdStatus) {
	var reasons []Node
	switch crd.claims.State {
	case model.Present:
		reasons = append(reasons, Node{Text: "volume claims would go with its objects, such as " + crd.claims.Reason})
	case model.Unobserved:
		reasons = append(reasons, Node{Text: "whether its objects own volume claims is unobserved: " + text.Clip(crd.claims.Reason, 200)})
	case model.Absent:
	}
	unreadable := crd.unlistable && !crd.ServesBesideStorage()
	if unreadable {
		reasons = append(reasons, Node{Text: "its objects cannot be read in any served version, so they cannot be saved"})
	}
	if len(reasons) == 0 && !crd.unlistable {
		return
	}
	if len(reasons) == 0 {
		reasons = []Node{{Text: "its objects are not saved yet; if lifeguard has tried, an Event on the CRD says why"}}
	}
	finding := s.report.add(DeletionPaused, "CRD "+crd.Name+" is stuck in Terminating, and repairing its conversion would erase its objects")
	finding.Effects = reasons
	if unreadable {
		finding.fix("Serve the version that they are stored in", orphan.ServeStoredCommand(crd.CRD))
	}
	finding.fix("Save and free the objects, and keep what they own", text.Command("kubectl", "lifeguard", "rescue", crd.Name))
}

func (s *clusterState) diagnoseNamespace(namespace *corev1.Namespace) {
	finding := s.report.add(NamespaceStuck, "Namespace "+namespace.Name+" is stuck in Terminating")
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			finding.Effects = append(finding.Effects, Node{Text: text.Clip(condition.Message, 300)})
		}
	}
	finding.fix("See what is left", text.Command("kubectl", "describe", "namespace/"+namespace.Name))
}

// crdNode is what a broken conversion does to a CRD.
func (s *clusterState) crdNode(crd *crdStatus, finding *Finding) Node {
	node := Node{Text: "CRD " + crd.Name + " cannot convert, so its objects cannot be read in every version"}
	if crd.Adoption != nil && crd.failure == nil {
		node.Text = "CRD " + crd.Name + " is adopted by lifeguard: its objects are readable, and writes are fenced"
	}
	node.Effects = s.finalizerNodes(crd, finding)
	if crd.failure != nil {
		node.Effects = append(node.Effects, s.unlistable(crd)...)
	}
	return node
}

func (s *clusterState) finalizerNodes(crd *crdStatus, finding *Finding) []Node {
	if crd.finalized == 0 || crd.operator.State != model.Absent {
		return nil
	}
	crd.shown = true
	finalizers := text.Few(sets.List(crd.finalizers))
	if len(crd.stuck) == 0 {
		return []Node{{Text: fmt.Sprintf("deleting would hang for %s with finalizer %s", text.Count(crd.finalized, "object"), finalizers)}}
	}
	node := Node{
		Text:    fmt.Sprintf("finalizer %s holds %s being deleted: %s", finalizers, text.Count(len(crd.stuck), "object"), text.Few(crd.stuck)),
		Effects: s.namespaceNodes(crd.namespaces),
	}
	if crd.Terminating {
		node.Effects = append(node.Effects, Node{Text: "the CRD is stuck in Terminating"})
	}
	finding.fix("Save and release what is being deleted", text.Command("kubectl", "lifeguard", "rescue", crd.Name))
	return []Node{node}
}

// unlistable is the effect of objects that the namespace controller cannot list, wherever they are.
func (s *clusterState) unlistable(crd *crdStatus) []Node {
	if !crd.Namespaced {
		return nil
	}
	return s.namespaceNodes(nil)
}

// namespaceNodes names the Terminating namespaces among those given, or all for nil.
func (s *clusterState) namespaceNodes(among sets.Set[string]) []Node {
	var stuck []string
	for _, namespace := range s.terminating {
		if among == nil || among.Has(namespace.Name) {
			stuck = append(stuck, namespace.Name)
		}
	}
	s.explained.Insert(stuck...)
	if len(stuck) == 0 {
		return nil
	}
	return []Node{{Text: "Namespace stuck in Terminating: " + text.Few(stuck)}}
}
