package pipeline_test

import (
	"net/http"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestTheDeletionOfOneObject(t *testing.T) {
	for name, tc := range map[string]struct {
		object string
		// owned are the objects of the bundle that the ClusterRole "package" owns.
		owned   []string
		orphans bool
		want    outcome
	}{
		"the CRD":                       {object: "crd/widgets.acme.example", want: refused(erased)},
		"a CRD without objects":         {object: "crd/gizmos.acme.example", want: allowed()},
		"the operator's Namespace":      {object: "namespace/acme", want: refused(undeletable)},
		"the object's Namespace":        {object: "namespace/default", want: allowed()},
		"the workload, by a person":     {object: "deployment/controller-a", want: allowed(undeletable)},
		"the Service":                   {object: "service/webhook", want: allowed()},
		"the owner of the workload":     {object: "clusterrole/package", owned: []string{"deployment"}, want: refused(undeletable)},
		"the owner of workload and CRD": {object: "clusterrole/package", owned: []string{"deployment", "crd"}, want: refused(both)},
		"that owner, with orphans":      {object: "clusterrole/package", owned: []string{"deployment", "crd"}, orphans: true, want: allowed()},
		"the owner of a ConfigMap":      {object: "clusterrole/package", owned: []string{"config"}, want: allowed()},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Apply(manifest.ClusterRole("package"), acme.Bundle.String(), acme.Dependent)
				for _, owned := range acme.Bundle.Only(tc.owned...) {
					c.Apply(manifest.WithMetadata(owned.YAML, c.ChildOf("", "clusterrole/package")))
				}
				deletion := deletionOf(c, tc.object)
				deletion.Orphans = tc.orphans
				memtest.WantEqual(c, tc.want, outcomeOf(newJudge(c).Delete(c.Context(), deletion)))
			})
		})
	}
}

func TestClaimsThatCannotBeFollowedAreUnobserved(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("report", c.Derived()), manifest.Secret(acme.Name, "between", ""), manifest.Secret("default", "elsewhere", ""))
		deleteCRD := func() outcome { return outcomeOf(newJudge(c).Delete(c.Context(), deletionOf(c, "crd/"+acme.Widgets))) }
		c.Apply(manifest.Claim("default", "data", c.ChildOf("default", "secret/elsewhere")))
		memtest.WantEqual(c, allowed(), deleteCRD())

		const unknown = "Could not tell whether Widget objects own volume claims: "
		lift := c.Inject(memtest.On(http.MethodGet, "/persistentvolumeclaims", memtest.Status(http.StatusTooManyRequests)))
		memtest.WantEqual(c, refused(unknown+"HTTP 429: listing volume claims: injected fault"), deleteCRD())
		lift()

		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOf(acme.Name, "secret/between")))
		memtest.WantEqual(c, refused(unknown+"following the owners of volume claim acme/data past a Secret: lifeguard lists no Secrets"), deleteCRD())
	})
}

func TestAFileIsJudgedInItsOrder(t *testing.T) {
	bundle := acme.Bundle.With("widget", acme.Dependent)
	for name, tc := range map[string]struct {
		order []string
		want  []outcome
	}{
		"no operator and no CRD":        {[]string{"config"}, nil},
		"the object first":              {[]string{"widget", "namespace", "crd"}, []outcome{allowed(), allowed()}},
		"the object after the CRD":      {[]string{"crd", "widget"}, []outcome{refused(erased)}},
		"the object after its workload": {[]string{"deployment", "widget", "crd"}, []outcome{allowed(undeletable), refused(erased)}},
		"held parts are not judged":     {[]string{"namespace", "deployment", "crd"}, []outcome{refused(undeletable)}},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Apply(bundle.String())
				var refs []model.ObjectRef
				for _, object := range c.Parse(bundle.Only(tc.order...).String()) {
					refs = append(refs, model.ObjectRef{GroupKind: object.GroupVersionKind().GroupKind(), Namespace: object.GetNamespace(), Name: object.GetName()})
				}
				steps, err := newJudge(c).DeleteAll(c.Context(), refs)
				harness.Check(c, err)
				var got []outcome
				for _, step := range steps {
					got = append(got, outcomeOf(step.Verdict))
				}
				memtest.WantEqual(c, tc.want, got)
			})
		})
	}
}
