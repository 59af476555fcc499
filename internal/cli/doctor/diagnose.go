package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// diagnose turns what was read into findings. It reads nothing itself.
func (s *clusterState) diagnose() *Report {
	unavailable := slices.DeleteFunc(slices.Clone(s.apiServices), func(api backend.APIService) bool { return api.Fault == "" })
	for _, gap := range backend.Unexplained(s.gaps, unavailable) {
		s.report.unobserved(gap.Name, gap.Fact)
	}
	slices.SortStableFunc(s.report.Findings, func(a, b *Finding) int { return cmp.Compare(a.Text, b.Text) })
	for _, name := range s.backends() {
		if s.broken(name) {
			s.diagnoseService(name)
		}
	}
	s.diagnoseBundles()
	for _, k := range s.kinds {
		before := len(s.report.Findings)
		s.diagnoseConversion(k)
		s.diagnoseBlocks(k)
		s.diagnoseViews(k)
		switch {
		case k.awaitsRepair():
			s.diagnoseDeletion(k)
		case k.Terminating && s.isOverdue(k.DeletedAt) && k.failure == nil && len(k.blocks) == 0 && len(s.report.Findings) == before:
			s.report.add(CRDStuck, "CRD "+k.Name+" is stuck in Terminating, although no object is seen to hold it").
				decide("Its conditions say what the API server waits for", text.Command("kubectl", "describe", "crd/"+k.Name))
		}
	}
	for _, api := range unavailable {
		if !s.broken(api.Service) {
			finding := s.report.add(APIServiceDown, "The server of APIService "+api.Name+" does not answer: "+text.Clip(api.Fault, 200))
			finding.Effects = []Node{s.apiServiceNode(api)}
			finding.decide("If its server is gone for good, delete it unsaved", text.Command("kubectl", "delete", "apiservice/"+api.Name))
		}
	}
	for _, namespace := range s.terminating {
		if s.isOverdue(namespace.DeletionTimestamp.Time) {
			s.diagnoseNamespace(namespace)
		}
	}
	s.diagnoseReleases()
	s.report.conclude()
	return s.report
}

func (s *clusterState) diagnoseReleases() {
	for _, record := range s.releases {
		if record.Status() != helm.Uninstalling {
			continue
		}
		id := record.StorageID()
		finding := s.report.add(ReleaseStuck, "Release "+id.String()+" is in uninstalling: unless Helm is still at work, it cannot be upgraded")
		if record.ByFlux() {
			finding.decide("Flux retries the uninstall by itself. See what stops it", text.In(id.Namespace, "kubectl", "lifeguard", "check", id.Name))
			continue
		}
		finding.decide("Finish the uninstall, which deletes the rest of its objects", helm.UninstallCommand(id))
		finding.decide("Or bring it back", text.In(id.Namespace, "helm", "rollback", id.Name, strconv.Itoa(record.Revision())))
	}
}

// diagnoseConversion finds the faults of a CRD's conversion that no broken Service explains.
func (s *clusterState) diagnoseConversion(crd *kindStatus) {
	if kube.IsUnlistedVersion(crd.failure) {
		finding := s.report.add(UnlistedVersion, "CRD "+crd.Name+" has objects stored in a version that it no longer lists; no conversion can help")
		finding.Effects = append([]Node{{Text: text.Clip(crd.failure.Error(), 300)}}, s.unlistable(crd)...)
		finding.decide("Add that version back to spec.versions, with its schema", text.Command("kubectl", "edit", "crd/"+crd.Name))
		finding.decide("Then save the objects. Until a conversion webhook converts that version, writing one can drop its fields",
			crd.Node().Target().Command("backup"))
		return
	}
	if crd.AdoptionErr != nil {
		s.report.unobserved("the adoption of "+crd.Name, kube.Unobserved(crd.AdoptionErr))
	}
	if name, _ := crd.Service(); !crd.Converts() || s.broken(name) {
		return
	}
	var finding *Finding
	switch fault := backend.BundleFault(crd.Webhook.CABundle, s.now); {
	case crd.AdoptionMode() == model.Paused:
		return
	case crd.Adoption != nil:
		finding = s.report.add(AdoptedByRequest, "Lifeguard converts for CRD "+crd.Name+" in place of its own webhook")
		finding.decide("Once its webhook works again", text.Command("kubectl", "lifeguard", "hand-back", crd.Name))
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
		adviseOnConversion(crd, finding)
	}
}

func (s *clusterState) diagnoseViews(crd *kindStatus) {
	if len(crd.views) > 0 {
		finding := s.report.add(StoredViews, fmt.Sprintf("%s of %s stored as a view, with the original in an annotation: %s",
			text.Count(len(crd.views), "object"), crd.Name, text.Few(crd.views)))
		finding.fix("Put the originals back", text.Command("kubectl", "lifeguard", "restore", "--views", crd.Name))
	}
	if len(crd.deletedViews) > 0 {
		finding := s.report.add(StoredViews, fmt.Sprintf("%s of %s may be stored as a view, with the original in an annotation: %s",
			text.Count(len(crd.deletedViews), "object"), crd.Name, text.Few(crd.deletedViews)))
		finding.decide("Let the deletion finish; if the operator is gone", text.Command("kubectl", "lifeguard", "rescue", crd.Name))
	}
}

// diagnoseDeletion says why lifeguard does not let the deletion of a CRD go on, if anything stops it.
func (s *clusterState) diagnoseDeletion(crd *kindStatus) {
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
	s.adviseRescue(crd, "Save and free the objects, and keep what they own", finding)
}

// crdNode is what a broken conversion does to a CRD.
func (s *clusterState) crdNode(crd *kindStatus, finding *Finding) Node {
	node := Node{Text: "CRD " + crd.Name + " cannot convert, so its objects cannot be read in every version"}
	if crd.Adoption != nil && crd.failure == nil {
		node.Text = "CRD " + crd.Name + " is adopted by lifeguard: its objects are readable, and writes are fenced"
	}
	node.Effects = s.abandonedNodes(crd, finding)
	if crd.failure != nil {
		node.Effects = append(node.Effects, s.unlistable(crd)...)
	}
	return node
}
