package holds

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Flux retries a refused uninstall for as long as its HelmRelease is being deleted. A hold stays in the
// admission policy for all that time, so that a retry during an outage cannot take the webhook configurations.

// follows reports whether an entry stays for a HelmRelease, and not by the clock.
func (e Entry) follows() bool { return e.HelmRelease != model.Reference{} }

// follow has a hold stay for a HelmRelease. Such holds leave half of a namespace's room to others.
func (all Entries) follow(key string, helmRelease model.Reference) {
	entry := all[key]
	if !entry.follows() && all.countIn(entry.RecordNamespace) <= maxPerNamespace/2 {
		entry.HelmRelease = helmRelease
		all[key] = entry
	}
}

func (all Entries) helmReleases() []model.Reference {
	var followed []model.Reference
	for _, entry := range all {
		if entry.follows() {
			followed = append(followed, entry.HelmRelease)
		}
	}
	return followed
}

func (all Entries) stopFollowing(helmReleases []model.Reference) {
	for key, entry := range all {
		if slices.Contains(helmReleases, entry.HelmRelease) {
			entry.HelmRelease = model.Reference{}
			all[key] = entry
		}
	}
}
