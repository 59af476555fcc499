package config

import (
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// problems collects every invalid value, so that one run reports them all.
type problems struct{ field.ErrorList }

// require notes a problem unless ok.
func (p *problems) require(ok bool, key *field.Path, value any, why string) {
	if !ok {
		p.ErrorList = append(p.ErrorList, field.Invalid(key, value, why))
	}
}

func (p *problems) duration(key string, value Duration, least, most time.Duration) {
	parsed, err := time.ParseDuration(string(value))
	p.require(err == nil && parsed >= least && parsed <= most, field.NewPath(key), value,
		"must be a duration from "+least.String()+" to "+most.String())
}

func (p *problems) crd(key *field.Path, name string) {
	p.require(isDomain(name, 2), key, name, "must be the name of a CRD, such as widgets.example.com")
}

func isDomain(name string, dots int) bool {
	return len(validation.IsDNS1123Subdomain(name)) == 0 && strings.Count(name, ".") >= dots
}

func (c *Config) validate() error {
	var p problems
	p.require(c.Mode == Enforce || c.Mode == Warn, field.NewPath("mode"), c.Mode, "must be enforce or warn")
	p.duration("orphanGrace", c.OrphanGrace, 0, 24*time.Hour)
	// The API server waits at most 30 s for a webhook, and placing a hold needs the other 5.
	p.duration("verdictTimeout", c.VerdictTimeout, time.Second, 25*time.Second)
	p.duration("snapshotRetention", c.SnapshotRetention, time.Second, 87600*time.Hour)
	p.require(c.SnapshotLimit.Value() > 0, field.NewPath("snapshotLimit"), c.SnapshotLimit, "must be a size, such as 128Mi")
	for i, group := range c.APIGroups {
		p.require(isDomain(group, 1), field.NewPath("apiGroups").Index(i), group, "must be the API group of a CRD, such as example.com")
	}
	for i, r := range c.Releases {
		key := field.NewPath("releases").Index(i)
		p.require(model.Release(r.Namespace, r.Name).Exists(), key, r.owner().String(), "needs the namespace and name of a Helm release")
		p.require(!slices.ContainsFunc(c.Releases[:i], func(o Release) bool { return o.owner().Is(r.owner()) }), key, r.owner().String(), "is listed twice")
		p.require(!r.Ignore || !r.Protect, key.Child("protect"), r.Protect, "cannot go with ignore")
		for j, crd := range r.Controls {
			p.crd(key.Child("controls").Index(j), crd)
			p.require(!slices.Contains(r.DoesNotControl, crd), key.Child("controls").Index(j), crd, "is also in doesNotControl")
		}
		for j, crd := range r.DoesNotControl {
			p.crd(key.Child("doesNotControl").Index(j), crd)
		}
	}
	for i, entry := range c.Bookkeeping {
		key := field.NewPath("bookkeeping").Index(i)
		p.crd(key.Child("crd"), entry.CRD)
		for j, pattern := range entry.Names {
			_, err := path.Match(pattern, "")
			p.require(err == nil, key.Child("names").Index(j), pattern, "must be a name or a glob pattern")
		}
	}
	for i, safe := range c.SafeFinalizers {
		key := field.NewPath("safeFinalizers").Index(i)
		p.crd(key.Child("crd"), safe.CRD)
		p.require(safe.Finalizer != "" && model.IsControllerFinalizer(safe.Finalizer), key.Child("finalizer"), safe.Finalizer,
			"must be an operator's finalizer, not one of Kubernetes' own")
	}
	issuer := c.CertManager.IssuerRef
	p.require(c.CertManager.Enabled || issuer.Name == "", field.NewPath("certManager", "issuerRef", "name"), issuer.Name,
		"needs certManager.enabled")
	return p.ToAggregate()
}
