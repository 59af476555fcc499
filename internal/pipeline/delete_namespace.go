package pipeline

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// DeleteNamespace judges the deletion of a Namespace, and with it of the operators that run there,
// whoever installed them.
func (j *Judge) DeleteNamespace(ctx context.Context, namespace metav1.Object) *verdict.Verdict {
	removal := model.Removal{
		Change:   model.NewChange(),
		Action:   "delete namespace " + namespace.GetName(),
		Override: overrideOn("namespace", namespace),
	}
	removal.Namespaces.Insert(namespace.GetName())
	// What a chart ships is in its record, a Secret that the server does not read.
	removal.MayShipMore = true

	crds, err := j.crds()
	if err != nil {
		return unknownImpact(removal, err)
	}
	services, err := j.reader.Services(ctx, namespace.GetName())
	if err != nil {
		return unknownImpact(removal, fmt.Errorf("listing Services: %w", err))
	}
	workloads, err := j.reader.Workloads(ctx, namespace.GetName())
	if err != nil {
		return unknownImpact(removal, fmt.Errorf("listing workloads: %w", err))
	}
	for _, part := range impact.Parts(impact.Cluster{Workloads: workloads}, services) {
		if !j.config.For(part.Owner).Ignore {
			removal.Add(part)
			removal.Owners = append(removal.Owners, part.Owner)
		}
	}
	removal.Owners = model.Distinct(removal.Owners)
	return j.judge(ctx, removal, crds)
}
