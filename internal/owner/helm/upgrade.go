package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Upgrade is a pending revision: one run of helm upgrade or helm rollback.
type Upgrade struct {
	model.Manifest
	// Action completes "refused to".
	Action string
	// crds has the document of each CRD in the manifest.
	crds map[string]string
}

// body is what an upgrade needs of a workload, a Service, a role, a binding or a CRD, or of a List of them.
type body struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec struct {
		Template struct {
			Metadata struct {
				Labels map[string]string `json:"labels"`
			} `json:"metadata"`
			Spec struct {
				ServiceAccountName string `json:"serviceAccountName"`
				ServiceAccount     string `json:"serviceAccount"`
			} `json:"spec"`
		} `json:"template"`
		// Selector is a map of labels only in a Service.
		Selector map[string]any `json:"selector"`
		Ports    []struct {
			Port int32 `json:"port"`
		} `json:"ports"`
		Conversion *apiextensionsv1.CustomResourceConversion `json:"conversion"`
	} `json:"spec"`
	Rules           []rbacv1.PolicyRule     `json:"rules"`
	AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`
	RoleRef         rbacv1.RoleRef          `json:"roleRef"`
	Subjects        []rbacv1.Subject        `json:"subjects"`
}

// Upgrade parses what a pending record says of workloads and their rights.
func (r *Record) Upgrade(contents Contents) (Upgrade, error) {
	u := Upgrade{Action: "upgrade " + r.Owner().Title(), crds: map[string]string{}}
	if r.Info.Status == PendingRollback {
		u.Action = "roll back " + r.Owner().Title()
	}
	u.Release = r.Owner()
	u.Objects = model.Listed(slices.Concat(contents.Deleted, contents.Kept)...)
	u.Shipped = contents.ShippedCRDs
	for _, document := range contents.documents {
		if document.crd != "" {
			u.crds[document.crd] = document.source
		}
		if !document.grantsOrRuns {
			continue
		}
		bodies, err := parseBodies(document.source)
		if err != nil {
			return Upgrade{}, fmt.Errorf("%w: a workload, Service, role or binding in it %w", ErrCorrupt, err)
		}
		for _, each := range bodies {
			u.add(each)
		}
	}
	return u, nil
}

func (u *Upgrade) add(object body) {
	ref := model.ObjectRef{GroupKind: object.GroupVersionKind().GroupKind(), Name: object.Metadata.Name}
	if !strings.HasPrefix(ref.Kind, "Cluster") {
		ref.Namespace = cmp.Or(object.Metadata.Namespace, u.Release.Namespace)
	}
	pod := object.Spec.Template
	switch {
	case ref.IsWorkload():
		u.Workloads = append(u.Workloads, model.Workload{
			Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Running: true, PodLabels: pod.Metadata.Labels,
			Ties:           model.Ties{Marks: model.Marks{{Owner: u.Release}}},
			ServiceAccount: cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.ServiceAccount, "default"),
		})
	case ref.GroupKind == model.ServiceKind:
		u.Services = append(u.Services, object.service(ref))
	case ref.Group != rbacv1.GroupName:
	case strings.HasSuffix(ref.Kind, "Binding"):
		u.RBAC.Bindings = append(u.RBAC.Bindings, model.Binding{NamespacedName: ref.NamespacedName(), RoleRef: object.RoleRef, Subjects: object.Subjects})
	default:
		u.RBAC.Roles = append(u.RBAC.Roles, model.Role{NamespacedName: ref.NamespacedName(), Rules: object.Rules, Aggregation: object.AggregationRule})
	}
}

func (b body) service(ref model.ObjectRef) model.ManifestService {
	service := model.ManifestService{NamespacedName: ref.NamespacedName(), Selector: map[string]string{}}
	for key, value := range b.Spec.Selector {
		service.Selector[key] = fmt.Sprint(value)
	}
	for _, port := range b.Spec.Ports {
		service.Ports = append(service.Ports, port.Port)
	}
	return service
}

// Converter returns the conversion Service that the manifest gives a CRD, which may be none. It parses the
// CRD only now, because its schema is large.
func (u Upgrade) Converter(crd string) types.NamespacedName {
	bodies, _ := parseBodies(u.crds[crd])
	for _, object := range bodies {
		conversion := object.Spec.Conversion
		if object.Metadata.Name != crd || conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
			continue
		}
		if service := conversion.Webhook.ClientConfig.Service; service != nil {
			return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
		}
	}
	return types.NamespacedName{}
}

func parseBodies(source string) ([]body, error) {
	if err := checkSize(source); err != nil {
		return nil, err
	}
	var object body
	var list struct {
		Items []body `json:"items"`
	}
	// The parser's own error would quote the document.
	if sigsyaml.Unmarshal([]byte(source), &object) != nil {
		return nil, errNotAnObject
	}
	if object.Metadata.Name != "" {
		return []body{object}, nil
	}
	if sigsyaml.Unmarshal([]byte(source), &list) != nil {
		return nil, errNotAnObject
	}
	return list.Items, nil
}
