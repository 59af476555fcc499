package guard

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// may asks the API server whether the request's user may do something.
func (g *Guard) may(ctx context.Context, r *webhook.Request, attributes authorizationv1.ResourceAttributes) (bool, error) {
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range r.UserInfo.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := g.Access.Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: &attributes, User: r.UserInfo.Username, Groups: r.UserInfo.Groups, UID: r.UserInfo.UID, Extra: extra,
		},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// readerOf asks which of a verdict's objects the user may list, since a refusal names no others. A question that is not
// answered in time counts as a no.
func (g *Guard) readerOf(ctx context.Context, r *webhook.Request, v *verdict.Verdict) verdict.Reader {
	ctx, cancel := context.WithTimeout(ctx, g.Memory.TimeToEnforce())
	defer cancel()
	shown, _ := v.Shown()
	findings := slices.Concat(shown, v.Unmanaged())
	var everywhere []verdict.Listing
	for _, finding := range findings {
		everywhere = append(everywhere, verdict.Listing{CRD: finding.CRD.Name})
	}
	for _, resource := range v.AlongResources() {
		everywhere = append(everywhere, verdict.Listing{CRD: resource.String()})
	}
	reader := verdict.Reader{ListsAll: sets.New[string](), RemoveOwner: owner.RemovalAdvice}
	for listing := range g.listable(ctx, r, everywhere) {
		reader.ListsAll.Insert(listing.CRD)
	}
	var inNamespaces []verdict.Listing
	for _, finding := range findings {
		if !reader.ListsAll.Has(finding.CRD.Name) {
			inNamespaces = append(inNamespaces, finding.FirstListings()...)
		}
	}
	reader.ListsIn = g.listable(ctx, r, inNamespaces)
	return reader
}

// listable returns those listings that the user may make.
func (g *Guard) listable(ctx context.Context, r *webhook.Request, listings []verdict.Listing) sets.Set[verdict.Listing] {
	mayList := make([]bool, len(listings))
	kube.InParallel(len(listings), func(i int) {
		resource := schema.ParseGroupResource(listings[i].CRD)
		attributes := authorizationv1.ResourceAttributes{Verb: "list", Group: resource.Group, Resource: resource.Resource, Namespace: listings[i].Namespace}
		mayList[i], _ = g.may(ctx, r, attributes)
	})
	allowed := sets.New[verdict.Listing]()
	for i, listing := range listings {
		if mayList[i] {
			allowed.Insert(listing)
		}
	}
	return allowed
}

// mayDelete reports whether the user might delete an object.
func (g *Guard) mayDelete(ctx context.Context, r *webhook.Request, object model.ObjectRef) bool {
	resource := g.kinds().Resource(object)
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
func (g *Guard) userCanDeleteRelease(ctx context.Context, c *call) bool {
	namespace := c.Release.Namespace
	if c.Object.Namespace == namespace {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, g.Memory.TimeToEnforce())
	defer cancel()
	for _, attributes := range []authorizationv1.ResourceAttributes{
		{Group: "apps", Resource: "deployments", Namespace: namespace},
		{Group: "apps", Resource: "statefulsets", Namespace: namespace},
		{Group: "apps", Resource: "daemonsets", Namespace: namespace},
		{Resource: "services", Namespace: namespace},
		{Group: kube.CRDResource.Group, Resource: kube.CRDResource.Resource},
	} {
		attributes.Verb = "delete"
		if allowed, err := g.may(ctx, c.review, attributes); allowed || err != nil {
			return true
		}
	}
	return false
}
