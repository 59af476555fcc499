package guard

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
)

// namespacedHookKinds are sure to reach the hooks webhook. Any other kind may be cluster-scoped.
var namespacedHookKinds = []string{"Job", "Pod", "ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding"}

// namedReleases are those that the objects of a refused uninstall name. Its own is left out if it has lost
// its operator's marks: it is then about to leave the registration, and the hold cannot rely on the webhook.
func namedReleases(u *uninstall, v *verdict.Verdict) []model.Owner {
	named := slices.Clone(v.Successors)
	if !v.LostMarksOf(u.subject.Release) {
		named = append(named, u.subject.Release)
	}
	return named
}

// expectRefused is the hold for an uninstall that a verdict has refused.
func (g *Guard) expectRefused(u *uninstall, v *verdict.Verdict) holds.Entry {
	hold := g.expect(u, namedReleases(u, v)...)
	if helmRelease, found := v.Subject.Marks.Of(model.HelmReleaseOwner).Owner.Object(); found {
		hold.HelmRelease = helmRelease.Reference()
	}
	return hold
}

// expect is the hold for the requests that follow a write. named are the releases that its objects name.
func (g *Guard) expect(u *uninstall, named ...model.Owner) holds.Entry {
	if u.unreadable != nil {
		return holds.ExpectAnything(u.subject)
	}
	registered, _ := g.Inventory.Guard.Get(names.Product)
	return holds.Expect(holds.Write{
		Subject: u.subject, Stored: u.after, Record: u.Record, Contents: u.Contents,
		Registered: slices.DeleteFunc(named, func(id model.Owner) bool {
			return !registration.CoversObjectsOf(registered, id)
		}),
		IsRegistered: func(resource schema.GroupResource) bool { return registration.CoversResource(registered, resource) },
		ReachesWebhook: func(hook helm.Hook) bool {
			return slices.Contains(namespacedHookKinds, hook.Kind) && registration.CoversHooksIn(registered, hook.Namespace)
		},
		ResourceOf: model.NewKinds(g.Inventory.CRDs.All()).Resource,
	})
}
