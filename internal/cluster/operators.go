package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Operators finds the workloads and pods that could be a CRD's operator. It reads RBAC and each
// namespace once, so make one for each decision.
type Operators struct {
	reader      Reader
	config      *config.Config
	rights      func() (operator.Rights, error)
	byNamespace kube.Memo[string, []model.Workload]
}

// Operators starts a search whose shared reads end with ctx.
func (r Reader) Operators(ctx context.Context, cfg *config.Config) *Operators {
	return &Operators{reader: r, config: cfg, rights: kube.Once(func() (operator.Rights, error) { return r.Rights(ctx) })}
}

// Rights says who may write what.
func (o *Operators) Rights() (operator.Rights, error) { return o.rights() }

// Candidates returns all that could control some objects of a CRD, and maybe more.
func (o *Operators) Candidates(ctx context.Context, crd *model.CRD) ([]operator.Candidate, error) {
	rights, err := o.rights()
	if err != nil {
		return nil, err
	}
	namespaces := rights.Namespaces(crd, o.config)
	found := make([][]model.Workload, len(namespaces))
	failures := make([]error, len(namespaces))
	kube.InParallel(len(namespaces), func(i int) {
		found[i], failures[i] = o.workloadsIn(ctx, namespaces[i])
	})
	if err := cmp.Or(failures...); err != nil {
		return nil, fmt.Errorf("listing workloads: %w", err)
	}
	return rights.Candidates(slices.Concat(found...), o.config), nil
}

func (o *Operators) workloadsIn(ctx context.Context, namespace string) ([]model.Workload, error) {
	return o.byNamespace.Get(namespace, func() ([]model.Workload, error) {
		workloads, err := o.reader.Workloads(ctx, namespace)
		if err != nil {
			return nil, err
		}
		pods, err := o.reader.Pods(ctx, namespace)
		return operator.WithPods(workloads, pods), err
	})
}

// Running says whether a workload runs a CRD's operator, and returns that workload.
func (o *Operators) Running(ctx context.Context, crd *model.CRD) (model.Fact, model.Workload) {
	candidates, err := o.Candidates(ctx, crd)
	if err != nil {
		return kube.Unobserved(err), model.Workload{}
	}
	if workload, found := operator.Running(candidates, crd); found {
		return model.Found(workload.String()), workload
	}
	return model.NotFound(), model.Workload{}
}

// Finalizing says whether anything is seen that will see to the finalizers of a CRD's objects. alive
// reads whether a conversion Service counts as a sign of life.
func (o *Operators) Finalizing(ctx context.Context, crd *model.CRD, alive func(context.Context, types.NamespacedName) model.Fact) model.Fact {
	group, err := o.reader.GroupCRDs(ctx, crd.Group)
	if err != nil {
		return kube.Unobserved(err)
	}
	candidates, err := o.Candidates(ctx, crd)
	if err != nil {
		return kube.Unobserved(err)
	}
	var services []model.Fact
	for _, name := range orphan.GroupServices(group, crd.Group) {
		service := alive(ctx, name)
		if service.State == model.Present {
			service = model.Found("Service " + name.String())
		}
		services = append(services, service)
	}
	return orphan.Finalizing(crd, candidates, services)
}

// Suspects returns the running workloads that may control some objects of a CRD. serverNamespace is
// lifeguard's.
func (o *Operators) Suspects(ctx context.Context, crd *model.CRD, serverNamespace string) ([]operator.Suspect, error) {
	candidates, err := o.Candidates(ctx, crd)
	return operator.Suspects(candidates, crd, serverNamespace), err
}
