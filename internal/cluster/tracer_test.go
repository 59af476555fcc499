package cluster

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestAFormerOperatorIsRememberedForAWhile(t *testing.T) {
	plain := sample.Operator()
	plain.Marks = nil
	tracer := &Tracer{}
	start := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	for _, step := range []struct {
		at         time.Duration
		runs       bool
		remembered bool
		next       time.Duration
	}{
		{0, true, true, 0},
		{time.Hour, false, true, memory},
		{time.Hour + time.Minute, false, true, memory - time.Minute},
		{time.Hour + memory, false, false, 0},
	} {
		cluster := impact.Cluster{CRDs: []*model.CRD{sample.CRD()}, Rights: sample.Rights("", sample.Controls()), Config: config.Default()}
		if step.runs {
			cluster.Workloads = []model.Workload{plain}
		}
		lineage := impact.NewLineage(cluster)
		lineage.Trace()
		next := tracer.remember(lineage, start.Add(step.at))
		tracer.latest.lineage = lineage
		if remembered := lineage.Recent[plain.Ref()].Has(sample.Group); remembered != step.remembered || next != step.next {
			t.Errorf("at %s: remembered: %t, for %s more", step.at, remembered, next)
		}
	}
}
