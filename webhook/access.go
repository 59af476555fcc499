package webhook

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// may asks the API server whether the request's user may do something.
func (g *Guard) may(ctx context.Context, r *request, attributes authorizationv1.ResourceAttributes) (bool, error) {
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

// mayList has a refusal name only what its user may list. All its answers together take at most a second.
func (g *Guard) mayList(ctx context.Context, r *request) verdict.MayList {
	deadline := time.Now().Add(time.Second)
	return func(crd *crds.CRD, namespace string) bool {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		allowed, _ := g.may(ctx, r, authorizationv1.ResourceAttributes{Verb: "list", Group: crd.Group, Resource: crd.Plural, Namespace: namespace})
		return allowed
	}
}

// mayDelete reports whether the user might delete an object of one of Kubernetes' own kinds.
func (g *Guard) mayDelete(ctx context.Context, r *request, object release.Object) bool {
	resource := object.GuessResource()
	attributes := authorizationv1.ResourceAttributes{Verb: "delete", Group: resource.Group, Resource: resource.Resource, Namespace: object.Namespace, Name: object.Name}
	if object.GroupKind == release.NamespaceKind {
		// The API server authorizes a request to a Namespace within that namespace.
		attributes.Namespace = object.Name
	}
	allowed, err := g.may(ctx, r, attributes)
	return allowed || err != nil
}

// userCanDeleteRelease reports whether the user can do any harm to the release. Whoever may write a record
// in its namespace could be running Helm there; a record elsewhere, as Flux keeps them, proves nothing.
func (g *Guard) userCanDeleteRelease(ctx context.Context, r *request, subject holds.Subject) bool {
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
		{Group: crds.Resource.Group, Resource: crds.Resource.Resource},
	} {
		attributes.Verb = "delete"
		if allowed, err := g.may(ctx, r, attributes); allowed || err != nil {
			return true
		}
	}
	return false
}
