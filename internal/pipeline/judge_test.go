package pipeline_test

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// newJudge makes a Judge as the plugin does.
func newJudge(c *memtest.Cluster) *pipeline.Judge {
	c.Helper()
	clients, err := kube.Connect(c.Connection())
	harness.Check(c, err)
	return pipeline.NewJudge(c.Context(), cluster.Reader{Clients: clients}, config.Default())
}

// outcome is the part of a verdict that a user acts on.
type outcome struct {
	Refused bool
	// Remaining is what the verdict says of the dependents.
	Remaining []string
}

func allowed(warnings ...string) outcome { return outcome{Remaining: warnings} }

func refused(lines ...string) outcome { return outcome{Refused: true, Remaining: lines} }

// outcomeOf explains a verdict to a user who may list everything.
func outcomeOf(v *verdict.Verdict) outcome {
	reader := verdict.Reader{ListsAll: sets.New(acme.Widgets, "persistentvolumeclaims", "deployments.apps")}
	result := outcome{Refused: v.Refused()}
	for _, line := range v.Remaining(reader) {
		result.Remaining = append(result.Remaining, line.String())
	}
	return result
}

// recordOf is a revision of the release acme/acme.
func recordOf(c *memtest.Cluster, chart ...string) (*helm.Record, helm.Contents) {
	c.Helper()
	record := &helm.Record{Name: acme.Name, Namespace: acme.Name, Revision: 1, Manifest: manifest.Documents(chart...)}
	contents, err := record.Contents()
	harness.Check(c, err)
	return record, contents
}

// deletionOf is a person's deletion of the live object "RESOURCE/NAME".
func deletionOf(c *memtest.Cluster, object string) pipeline.Deletion {
	c.Helper()
	live := c.Get(acme.Name, object)
	return pipeline.Deletion{Node: owner.NodeOf(live.GroupVersionKind().GroupKind(), live)}
}

const (
	erased      = "1 Widget object would be erased: default/w"
	undeletable = "1 Widget object would be undeletable: default/w"
	both        = "1 Widget object would be erased and undeletable: default/w"
)
