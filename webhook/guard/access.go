package guard

import (
	"context"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// may asks the API server whether the request's user may do something.
func (g *Guard) may(ctx context.Context, r *webhook.Request, attributes authorizationv1.ResourceAttributes) (bool, error) {
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range r.UserInfo.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := g.Clients.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: &attributes, User: r.UserInfo.Username, Groups: r.UserInfo.Groups, UID: r.UserInfo.UID, Extra: extra,
		},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// readerOf asks which of a verdict's objects the user may list, since a refusal names no others. All
// the questions together take at most a second.
func (g *Guard) readerOf(ctx context.Context, r *webhook.Request, v *verdict.Verdict) verdict.Reader {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	mayList := func(resource schema.GroupResource, namespace string) bool {
		allowed, _ := g.may(ctx, r, authorizationv1.ResourceAttributes{Verb: "list", Group: resource.Group, Resource: resource.Resource, Namespace: namespace})
		return allowed
	}
	reader := verdict.Reader{ListsAll: sets.New[string](), ListsIn: sets.New[verdict.Listing](), RemoveOwner: owner.RemovalAdvice}
	shown, _ := v.Shown()
	for _, finding := range slices.Concat(shown, v.Unmanaged()) {
		if mayList(finding.CRD.Readable().GroupResource(), metav1.NamespaceAll) {
			reader.ListsAll.Insert(finding.CRD.Name)
			continue
		}
		for _, listing := range finding.FirstListings() {
			if mayList(finding.CRD.Readable().GroupResource(), listing.Namespace) {
				reader.ListsIn.Insert(listing)
			}
		}
	}
	for _, resource := range v.AlongResources() {
		if mayList(resource, metav1.NamespaceAll) {
			reader.ListsAll.Insert(resource.String())
		}
	}
	return reader
}

// mayDelete reports whether the user might delete an object.
func (g *Guard) mayDelete(ctx context.Context, r *webhook.Request, object model.ObjectRef) bool {
	resource := model.NewKinds(g.Inventory.CRDs.All()).Resource(object)
	attributes := authorizationv1.ResourceAttributes{Verb: "delete", Group: resource.Group, Resource: resource.Resource, Namespace: object.Namespace, Name: object.Name}
	if object.GroupKind == model.NamespaceKind {
		// The API server authorizes a request to a Namespace within that namespace.
		attributes.Namespace = object.Name
	}
	allowed, err := g.may(ctx, r, attributes)
	return allowed || err != nil
}

// userCanDeleteRelease reports whether the user can do any harm to the release. Whoever may write a record
// in its namespace could be running Helm there; a record elsewhere, as Flux keeps them, proves nothing.
func (g *Guard) userCanDeleteRelease(ctx context.Context, r *webhook.Request, subject holds.Subject) bool {
	namespace := subject.Release.Namespace
	if subject.RecordNamespace == namespace {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, attributes := range []authorizationv1.ResourceAttributes{
		{Group: "apps", Resource: "deployments", Namespace: namespace},
		{Group: "apps", Resource: "statefulsets", Namespace: namespace},
		{Group: "apps", Resource: "daemonsets", Namespace: namespace},
		{Resource: "services", Namespace: namespace},
		{Group: kube.CRDResource.Group, Resource: kube.CRDResource.Resource},
	} {
		attributes.Verb = "delete"
		if allowed, err := g.may(ctx, r, attributes); allowed || err != nil {
			return true
		}
	}
	return false
}
