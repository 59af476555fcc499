package memcluster

import (
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// discover answers the paths that name no resource. Clients fall back to this unaggregated form by themselves.
func (c *Cluster) discover(path string) Response {
	switch path = strings.Trim(path, "/"); path {
	case "version":
		return jsonResponse(version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0"})
	case "api":
		return jsonResponse(metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}})
	case "apis":
		return jsonResponse(metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}, Groups: c.groups()})
	}
	_, groupVersion, _ := strings.Cut(path, "/")
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: groupVersion}
	for _, k := range c.kinds() {
		if k.resource.GroupVersion().String() == groupVersion {
			list.APIResources = append(list.APIResources, k.described())
		}
	}
	if len(list.APIResources) == 0 {
		return Response{Err: errNoSuchPath}
	}
	return jsonResponse(list)
}

func (k kind) described() metav1.APIResource {
	described := metav1.APIResource{
		Name: k.resource.Resource, SingularName: strings.ToLower(k.name), Kind: k.name, Namespaced: k.namespaced,
		Verbs: metav1.Verbs{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
	}
	switch {
	case k.crd != nil:
		described.ShortNames = k.crd.Spec.Names.ShortNames
	case k.resource.GroupResource() == crds:
		described.ShortNames = []string{"crd", "crds"}
	case k.resource.GroupResource() == namespaces:
		described.ShortNames = []string{"ns"}
	}
	return described
}

func (c *Cluster) groups() []metav1.APIGroup {
	var groups []metav1.APIGroup
	for _, k := range c.kinds() {
		if k.resource.Group == "" {
			continue
		}
		i := slices.IndexFunc(groups, func(group metav1.APIGroup) bool { return group.Name == k.resource.Group })
		if i < 0 {
			i = len(groups)
			groups = append(groups, metav1.APIGroup{Name: k.resource.Group})
		}
		group := &groups[i]
		served := metav1.GroupVersionForDiscovery{GroupVersion: k.resource.GroupVersion().String(), Version: k.resource.Version}
		if !slices.Contains(group.Versions, served) {
			group.Versions = append(group.Versions, served)
		}
		if len(group.Versions) == 1 || version.CompareKubeAwareVersionStrings(served.Version, group.PreferredVersion.Version) > 0 {
			group.PreferredVersion = served
		}
	}
	return groups
}

// registerAPIService adds the APIService that Kubernetes keeps for every version that it serves itself.
func (c *Cluster) registerAPIService(served schema.GroupVersion) {
	service := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiServices.Group + "/v1", "kind": "APIService",
		"spec":   map[string]any{"group": served.Group, "version": served.Version},
		"status": map[string]any{"conditions": []any{map[string]any{"type": "Available", "status": "True", "reason": "Local"}}},
	}}
	service.SetName(served.Version + "." + served.Group)
	service.SetUID(c.store.newUID())
	_, _ = c.store.swap(apiServerUser, apiServices, nil, service) // It fails only if the APIService exists.
}

// followCRD adds and removes APIServices after a write to a CRD of a group.
func (c *Cluster) followCRD(crdName string) {
	_, group, _ := strings.Cut(crdName, ".")
	served := map[string]bool{}
	for _, k := range c.kinds() {
		if k.resource.Group == group {
			served[k.resource.Version+"."+group] = true
			c.registerAPIService(k.resource.GroupVersion())
		}
	}
	for _, service := range c.store.list(apiServices) {
		if _, itsGroup, _ := strings.Cut(service.GetName(), "."); itsGroup == group && !served[service.GetName()] {
			_, _ = c.store.swap(apiServerUser, apiServices, service, nil) // It fails only if another write removed it.
		}
	}
}

// reviewAccess answers a SubjectAccessReview or a SelfSubjectAccessReview.
func (c *Cluster) reviewAccess(request Request) Response {
	c.mu.Lock()
	allowed := c.authorize
	c.mu.Unlock()
	if request.Resource.Resource == "selfsubjectaccessreviews" {
		review := &authorizationv1.SelfSubjectAccessReview{}
		if err := decodeInto(request.Body, review); err != nil {
			return Response{Err: apierrors.NewBadRequest(err.Error())}
		}
		review.Status.Allowed = allowed(authorizationv1.SubjectAccessReviewSpec{
			User: request.User, Groups: request.Groups, ResourceAttributes: review.Spec.ResourceAttributes,
		})
		return jsonResponse(review)
	}
	review := &authorizationv1.SubjectAccessReview{}
	if err := decodeInto(request.Body, review); err != nil {
		return Response{Err: apierrors.NewBadRequest(err.Error())}
	}
	review.Status.Allowed = allowed(review.Spec)
	return jsonResponse(review)
}
