package memtest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
)

// revision is one record of a release, in Helm's own JSON.
type revision struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	Info      struct {
		Status  helm.Status `json:"status"`
		Deleted string      `json:"deleted"`
	} `json:"info"`
	Manifest string `json:"manifest"`
	Hooks    []hook `json:"hooks"`
	Chart    struct {
		Files []chartFile `json:"files"`
	} `json:"chart"`
}

type chartFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

type hook struct {
	Manifest string   `json:"manifest"`
	Events   []string `json:"events"`
	LastRun  struct {
		Phase     string `json:"phase"`
		StartedAt string `json:"started_at"`
	} `json:"last_run"`
}

// render sorts a chart's manifests into its crds/ folder, its hooks and the rest.
func (r *Release) render(manifests []string) revision {
	next := revision{Name: r.Name, Namespace: r.Namespace}
	for i, source := range manifests {
		switch events := r.c.Parse(source)[0].GetAnnotations()["helm.sh/hook"]; {
		case manifest.IsShipped(source):
			next.Chart.Files = append(next.Chart.Files, chartFile{Name: fmt.Sprintf("crds/%d.yaml", i), Data: []byte(source)})
		case events != "":
			next.Hooks = append(next.Hooks, hook{Manifest: source, Events: strings.Split(events, ",")})
		default:
			next.Manifest += "---\n" + source + "\n"
		}
	}
	return next
}

// copy returns a revision whose hooks can change without changing the original's.
func (rev revision) copy() revision {
	rev.Hooks = slices.Clone(rev.Hooks)
	return rev
}

// EncodeRecord is the value of a record: JSON, gzipped, in base64.
func EncodeRecord(t harness.T, release any) string {
	t.Helper()
	var zipped bytes.Buffer
	zip, err := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	harness.Check(t, err)
	harness.Check(t, json.NewEncoder(zip).Encode(release))
	harness.Check(t, zip.Close())
	return base64.StdEncoding.EncodeToString(zipped.Bytes())
}

// recordOf is the Secret or ConfigMap that stores a revision. Helm builds it anew for each write, which
// wipes any annotation that a user has set.
func (r *Release) recordOf(rev revision) *objects.Object {
	value := EncodeRecord(r.c, rev)
	if r.RecordKind == "Secret" {
		value = base64.StdEncoding.EncodeToString([]byte(value))
	}
	record := &objects.Object{Object: map[string]any{"apiVersion": "v1", "kind": r.RecordKind, "data": map[string]any{helm.DataKey: value}}}
	record.SetName(fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, rev.Version))
	record.SetNamespace(r.RecordNamespace)
	record.SetLabels(map[string]string{"owner": "helm", "name": r.Name, "status": string(rev.Info.Status), "version": strconv.Itoa(rev.Version)})
	return record
}
