package doctor

import (
	"cmp"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// backends are the Services that CRDs, admission webhooks and APIServices depend on.
func (s *clusterState) backends() []types.NamespacedName {
	found := sets.New[types.NamespacedName]()
	for _, crd := range s.kinds {
		if name, named := crd.Service(); named {
			found.Insert(name)
		}
	}
	for _, configuration := range s.configurations {
		for _, webhook := range configuration.Webhooks {
			if name, named := webhook.Service(); named {
				found.Insert(name)
			}
		}
	}
	for _, api := range s.apiServices {
		if api.Service.Name != "" {
			found.Insert(api.Service)
		}
	}
	return slices.SortedFunc(slices.Values(found.UnsortedList()), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
}

func (s *clusterState) broken(name types.NamespacedName) bool { return s.health[name] > backend.Up }

// diagnoseService makes one finding of a Service that does not answer, and of all that hangs on it.
func (s *clusterState) diagnoseService(name types.NamespacedName) {
	var finding *Finding
	if s.health[name] == backend.Missing {
		finding = s.report.add(ServiceMissing, fmt.Sprintf("Service %s is missing", name))
	} else {
		finding = s.report.add(NoEndpoints, fmt.Sprintf("Service %s has no ready endpoints", name))
		finding.decide("See why its pods are not ready", text.In(name.Namespace, "kubectl", "get", "pods,deployments"))
	}
	finding.Latent = true
	s.addWebhooks(finding, name)
	for _, crd := range s.kinds {
		if service, named := crd.Service(); named && service == name {
			s.addCRD(finding, crd, name)
		}
	}
	for _, api := range s.apiServices {
		if api.Service == name {
			finding.Latent = false
			finding.Effects = append(finding.Effects, s.apiServiceNode(api))
			if s.health[name].Dead() {
				finding.decide("If its server is gone for good, delete it unsaved", text.Command("kubectl", "delete", "apiservice/"+api.Name))
			}
		}
	}
}

func (s *clusterState) addWebhooks(finding *Finding, name types.NamespacedName) {
	for _, configuration := range s.configurations {
		dead := slices.DeleteFunc(slices.Clone(configuration.Webhooks), func(w backend.Webhook) bool {
			service, named := w.Service()
			return !named || service != name
		})
		if len(dead) == 0 {
			continue
		}
		node := Node{Text: configuration.Ref() + " is dead, and lets requests pass unchecked"}
		if slices.ContainsFunc(dead, backend.Webhook.FailsClosed) {
			node.Text = configuration.Ref() + " is dead, and refuses every request that it matches"
		}
		for _, crd := range s.kinds {
			if len(crd.blocks) > 0 && slices.ContainsFunc(dead, func(w backend.Webhook) bool { return w.Blocks(crd.CRD, registrationv1.Update) }) {
				node.Effects = append(node.Effects, Node{Text: "finalizers cannot be removed from " + crd.Name})
			}
		}
		finding.Latent = false
		finding.Effects = append(finding.Effects, node)
		switch {
		case configuration.Object.GetName() == names.Fence:
			finding.decide("If lifeguard is gone for good", "kubectl lifeguard hand-back --all")
		case !s.health[name].Dead():
		case len(dead) == len(configuration.Webhooks) || configuration.Object.GetName() == names.Product:
			finding.decide("If its server is gone for good, delete it unsaved", text.Command("kubectl", "delete", configuration.Ref()))
		default:
			finding.decide("Remove its dead webhooks", text.Command("kubectl", "edit", configuration.Ref()))
		}
	}
}

func (s *clusterState) addCRD(finding *Finding, crd *kindStatus, name types.NamespacedName) {
	if crd.objects == 0 && crd.failure == nil {
		finding.Effects = append(finding.Effects, Node{Text: "CRD " + crd.Name + " cannot convert, but has no objects"})
		return
	}
	finding.Latent = false
	finding.Effects = append(finding.Effects, s.crdNode(crd, finding))
	// Only where the operator runs, or a common name such as "webhook" would point at a stranger's Service.
	for _, other := range s.services {
		if s.health[name] == backend.Missing && other.Name == name.Name && other.Namespace == crd.operatorNamespace {
			finding.decide("A Service of that name is in namespace "+other.Namespace+". If it is the one meant",
				text.Command("kubectl", "patch", "crd/"+crd.Name, "--type=merge", "-p",
					fmt.Sprintf(`{"spec":{"conversion":{"webhook":{"clientConfig":{"service":{"namespace":%q}}}}}}`, other.Namespace)))
			return
		}
	}
	switch {
	case crd.AdoptionMode() == model.Paused:
		// The failure is lifeguard's own doing, and has a finding of its own.
	case crd.Adoption != nil && crd.failure != nil:
		finding.decide("Lifeguard adopted it but does not answer. Start lifeguard, or", text.Command("kubectl", "lifeguard", "hand-back", crd.Name))
	case crd.Adoption != nil:
		finding.decide("Reinstall its operator, or give rescue the names of the objects to delete. To save the objects meanwhile", crd.Node().Target().Command("backup"))
	case s.health[name] == backend.Missing:
		finding.decide("Reinstall its operator, or install crd-lifeguard, which converts for it", "")
	default:
		adviseOnConversion(crd, finding)
	}
}

// adviseOnConversion advises an adoption only where the operator is seen to be gone. One that runs would read views, which
// lack the fields that do not fit, and would act on those.
func adviseOnConversion(crd *kindStatus, finding *Finding) {
	if crd.operator.State == model.Absent {
		finding.decide("No operator is seen to run. Reinstall it or, if it is stopped for good, have lifeguard convert for the CRD",
			text.Command("kubectl", "annotate", "crd/"+crd.Name, names.Adopt+"=true"))
		return
	}
	finding.decide("Repair its operator's webhook. Lifeguard cannot stand in while the operator may run, which would then read objects with fields missing", "")
}

func (s *clusterState) apiServiceNode(api backend.APIService) Node {
	return Node{Text: "APIService " + api.Name + " is unavailable, so discovery is partial, and its kinds could not be examined", Effects: s.namespaceNodes(nil)}
}

// diagnoseBundles finds admission webhooks whose Service is up but whose CA cannot work.
func (s *clusterState) diagnoseBundles() {
	for _, configuration := range s.configurations {
		for _, webhook := range configuration.Webhooks {
			name, _ := webhook.Service()
			if fault := backend.BundleFault(webhook.ClientConfig.CABundle, s.now); fault != "" && len(webhook.Rules) > 0 && !s.broken(name) {
				s.report.add(BadCA, configuration.Ref()+" "+fault).decide("Renew its server's certificate, and its caBundle", "")
				break
			}
		}
	}
}
