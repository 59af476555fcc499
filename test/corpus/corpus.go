// Package corpus loads multi-version CRDs with sample objects.
package corpus

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Entry is NAME.yaml, and the objects of NAME.samples.yaml if there is one.
type Entry struct {
	CRD     *apiextensionsv1.CustomResourceDefinition
	Samples []*objects.Object
}

// Own is the project's fixtures.
func Own(t harness.T) []Entry { return load(t, harness.Path("test", "fixtures", "crds")) }

// Real is the CRDs below the folder that CRD_CORPUS names, or none if it is not set.
func Real(t harness.T) []Entry {
	if dir := os.Getenv("CRD_CORPUS"); dir != "" {
		return load(t, dir)
	}
	return nil
}

func load(t harness.T, dir string) (entries []Entry) {
	t.Helper()
	harness.Check(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".yaml") || strings.HasSuffix(path, ".samples.yaml") {
			return err
		}
		var entry Entry
		manifest, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := yaml.Unmarshal(manifest, &entry.CRD); err != nil {
			return err
		}
		samples, err := os.ReadFile(strings.TrimSuffix(path, ".yaml") + ".samples.yaml")
		if err == nil {
			entry.Samples, err = objectsOf(samples)
		}
		entries = append(entries, entry)
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
	harness.Check(t, harness.Unless(len(entries) > 0, "there are no CRDs in %s", dir))
	return entries
}

func objectsOf(file []byte) ([]*objects.Object, error) {
	all, err := manifests.Read(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	unpacked := make([]*objects.Object, len(all))
	for i, object := range all {
		if unpacked[i], err = object.Open().Unpack(); err != nil {
			return nil, err
		}
	}
	return unpacked, nil
}
