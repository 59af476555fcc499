// Package config is lifeguard's configuration file, which the chart renders from its values.
package config

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/json"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/yamldoc"
)

// Key is where the chart's ConfigMap keeps the file.
const Key = "config.yaml"

// Mode says whether the guard refuses or only reports.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Warn    Mode = "warn"
)

// Config is the whole file. The chart's values document it key by key.
type Config struct {
	Mode              Mode            `json:"mode"`
	OrphanGrace       Duration        `json:"orphanGrace"`
	VerdictTimeout    Duration        `json:"verdictTimeout"`
	SnapshotRetention Duration        `json:"snapshotRetention"`
	SnapshotLimit     Size            `json:"snapshotLimit"`
	APIGroups         []string        `json:"apiGroups"`
	Releases          []Release       `json:"releases"`
	Bookkeeping       []Bookkeeping   `json:"bookkeeping"`
	Fallback          Fallback        `json:"fallback"`
	SafeFinalizers    []SafeFinalizer `json:"safeFinalizers"`
	CertManager       CertManager     `json:"certManager"`

	// LooksEverywhere is set for the plugin, which acts with its caller's rights.
	LooksEverywhere bool `json:"-"`
}

// Duration is a length of time. It is kept as text until validation, which can then name the wrong key.
type Duration string

// Value is the length of a validated Duration.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d))
	return value
}

// Size is a number of bytes, as Kubernetes writes them. Like a Duration, it is kept as text.
type Size string

// Value is the bytes of a validated Size.
func (s Size) Value() int64 {
	quantity, _ := resource.ParseQuantity(string(s))
	return quantity.Value()
}

// Release corrects what lifeguard infers about one release.
type Release struct {
	Namespace      string   `json:"namespace"`
	Name           string   `json:"name"`
	Ignore         bool     `json:"ignore"`
	Protect        bool     `json:"protect"`
	Controls       []string `json:"controls"`
	DoesNotControl []string `json:"doesNotControl"`
}

// Bookkeeping selects objects that an operator makes for itself.
type Bookkeeping struct {
	CRD string `json:"crd"`
	// Names are glob patterns. None means every object.
	Names []string `json:"names"`
}

// Fallback is what the server does for CRDs whose operator is gone: adoption, and the removal of finalizers.
type Fallback struct {
	Enabled bool `json:"enabled"`
}

// SafeFinalizer is a finalizer whose clean-up may be skipped once its operator is gone.
type SafeFinalizer struct {
	CRD       string `json:"crd"`
	Finalizer string `json:"finalizer"`
}

// CertManager has cert-manager issue the serving certificate.
type CertManager struct {
	Enabled   bool `json:"enabled"`
	IssuerRef struct {
		Name  string `json:"name"`
		Kind  string `json:"kind"`
		Group string `json:"group"`
	} `json:"issuerRef"`
}

var builtInBookkeeping = []Bookkeeping{
	{CRD: "settings.longhorn.io"},
	{CRD: "nodes.longhorn.io"},
	{CRD: "engineimages.longhorn.io"},
	{CRD: "instancemanagers.longhorn.io"},
	{CRD: "backuptargets.longhorn.io", Names: []string{"default"}},
	{CRD: "frrconfigurations.frrk8s.metallb.io", Names: []string{"metallb-*"}},
	{CRD: "frrnodestates.frrk8s.metallb.io"},
	{CRD: "updaterequests.kyverno.io"},
	// Scanners' reports, which an object of any kind may own.
	{CRD: "admissionreports.kyverno.io"},
	{CRD: "clusteradmissionreports.kyverno.io"},
	{CRD: "backgroundscanreports.kyverno.io"},
	{CRD: "clusterbackgroundscanreports.kyverno.io"},
	{CRD: "ephemeralreports.reports.kyverno.io"},
	{CRD: "clusterephemeralreports.reports.kyverno.io"},
	{CRD: "policyreports.wgpolicyk8s.io"},
	{CRD: "clusterpolicyreports.wgpolicyk8s.io"},
	{CRD: "reports.openreports.io"},
	{CRD: "clusterreports.openreports.io"},
}

// Default is the configuration of an empty file. The safe finalizers come from the chart alone,
// because it must also grant the right to remove them.
func Default() *Config {
	return &Config{
		Mode: Enforce, OrphanGrace: "10s", VerdictTimeout: "15s", SnapshotRetention: "720h", SnapshotLimit: "128Mi",
		Fallback: Fallback{Enabled: true},
	}
}

// Read parses and validates a file. Its errors name the key.
func Read(r io.Reader) (*Config, error) {
	const configMapLimit = 1 << 20
	data, err := yamldoc.Read(r, configMapLimit)
	if err != nil {
		return nil, err
	}
	documents, err := yamldoc.Split(data)
	if err != nil {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, fmt.Errorf("a second document starts at line %d; keep one", documents[1].Line)
	}
	config := Default()
	for _, document := range documents {
		unknown, err := json.UnmarshalStrict(document.JSON, config)
		if err := errors.Join(append(unknown, err)...); err != nil {
			return nil, err
		}
	}
	return config, config.validate()
}

// Guards reports whether the server looks after an API group.
func (c *Config) Guards(group string) bool {
	return len(c.APIGroups) == 0 || slices.Contains(c.APIGroups, group)
}

// Covers reports whether this program looks at an API group.
func (c *Config) Covers(group string) bool { return c.LooksEverywhere || c.Guards(group) }

// Everywhere returns a configuration that covers every API group, also those that the server does not guard.
func (c *Config) Everywhere() *Config {
	wide := *c
	wide.LooksEverywhere = true
	return &wide
}

// IgnoresSome reports whether some release is left alone.
func (c *Config) IgnoresSome() bool {
	return slices.ContainsFunc(c.Releases, func(release Release) bool { return release.Ignore })
}

// IgnoringNone returns a configuration that leaves no release alone.
func (c *Config) IgnoringNone() *Config {
	all := *c
	all.Releases = slices.Clone(c.Releases)
	for i := range all.Releases {
		all.Releases[i].Ignore = false
	}
	return &all
}

// For returns the corrections for an owner, which may be none.
func (c *Config) For(owner model.Owner) Release {
	for _, release := range c.Releases {
		if owner.Is(release.owner()) {
			return release
		}
	}
	return Release{}
}

// owner is the release that is corrected. Its name is not checked here, but once in validation.
func (r Release) owner() model.Owner {
	return model.Owner{Kind: model.ReleaseOwner, Namespace: r.Namespace, Name: r.Name}
}

// DeclaresController reports whether some release is said to control a CRD, whatever its rights.
func (c *Config) DeclaresController(crd string) bool {
	return slices.ContainsFunc(c.Releases, func(release Release) bool { return slices.Contains(release.Controls, crd) })
}

// IsBookkeeping reports whether an object is its operator's own.
func (c *Config) IsBookkeeping(crd, name string) bool {
	matches := func(entry Bookkeeping) bool {
		return entry.CRD == crd && (len(entry.Names) == 0 || slices.ContainsFunc(entry.Names, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		}))
	}
	return slices.ContainsFunc(builtInBookkeeping, matches) || slices.ContainsFunc(c.Bookkeeping, matches)
}

// SafeFinalizersOf returns the finalizers that the server may remove from a CRD's objects.
func (c *Config) SafeFinalizersOf(crd string) []string {
	var finalizers []string
	for _, safe := range c.SafeFinalizers {
		if safe.CRD == crd {
			finalizers = append(finalizers, safe.Finalizer)
		}
	}
	return finalizers
}
