package guard

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
)

// namespacedHookKinds are sure to reach the hooks webhook. Any other kind may be cluster-scoped.
var namespacedHookKinds = []string{"Job", "Pod", "ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding"}

// expect is the hold for the requests that follow a write. others are the releases, beside its own,
// that the manifest's objects name.
func (g *Guard) expect(u *uninstall, others []model.Owner) holds.Entry {
	if u.unreadable != nil {
		return holds.ExpectAnything(u.subject)
	}
	registered, _ := g.Inventory.Guard.Get(names.Product)
	return holds.Expect(holds.Write{
		Subject: u.subject, Stored: u.after, Record: u.Record, Contents: u.Contents,
		Registered: slices.DeleteFunc(append([]model.Owner{u.subject.Release}, others...), func(id model.Owner) bool {
			return !registration.CoversObjectsOf(registered, id)
		}),
		ReachesWebhook: func(hook helm.Hook) bool {
			return slices.Contains(namespacedHookKinds, hook.Kind) && registration.CoversHooksIn(registered, hook.Namespace)
		},
		ResourceOf: model.NewKinds(g.Inventory.CRDs.All()).Resource,
	})
}
