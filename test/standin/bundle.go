package standin

import (
	"slices"
	"strings"
)

// Manifest is one object of a source, under a key by which tests pick it.
type Manifest struct{ Key, YAML string }

// Bundle is the manifests of a source, in their order.
type Bundle []Manifest

func (b Bundle) String() string {
	var documents []string
	for _, manifest := range b {
		documents = append(documents, manifest.YAML)
	}
	return strings.Join(documents, "---\n")
}

// Only returns the manifests of some keys, in that order.
func (b Bundle) Only(keys ...string) Bundle {
	var picked Bundle
	for _, key := range keys {
		picked = append(picked, b[slices.IndexFunc(b, func(manifest Manifest) bool { return manifest.Key == key })])
	}
	return picked
}

// Without leaves some keys out.
func (b Bundle) Without(keys ...string) Bundle {
	return slices.DeleteFunc(slices.Clone(b), func(manifest Manifest) bool { return slices.Contains(keys, manifest.Key) })
}

// With adds a manifest at the end.
func (b Bundle) With(key, manifest string) Bundle {
	return append(slices.Clone(b), Manifest{key, manifest})
}

// Replace changes a text wherever it stands.
func (b Bundle) Replace(old, replacement string) Bundle {
	changed := slices.Clone(b)
	for i := range changed {
		changed[i].YAML = strings.ReplaceAll(changed[i].YAML, old, replacement)
	}
	return changed
}

// WithMetadata adds fields to the metadata of some keys, or of all.
func (b Bundle) WithMetadata(fields string, keys ...string) Bundle {
	changed := slices.Clone(b)
	for i, manifest := range changed {
		if len(keys) == 0 || slices.Contains(keys, manifest.Key) {
			changed[i].YAML = strings.Replace(manifest.YAML, "metadata: {", "metadata: {"+fields+", ", 1)
		}
	}
	return changed
}
