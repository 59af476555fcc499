// Package holders reads whose the finalizers on some objects are, for doctor and rescue.
package holders

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Finder reads the cluster live, and each part of it once. Make a new one to look again.
type Finder struct {
	// RuledOut are the workloads that the user knows to be no operator.
	RuledOut []string

	reader          cluster.Reader
	config          *config.Config
	crds            []*model.CRD
	serverNamespace string
	operators       *cluster.Operators
	deadWebhooks    func() ([]string, error)
}

// NewFinder makes one whose shared reads end with ctx. crds are all of the cluster's, and serverNamespace is lifeguard's.
func NewFinder(ctx context.Context, reader cluster.Reader, cfg *config.Config, crds []*model.CRD, serverNamespace string) *Finder {
	return &Finder{
		reader: reader, config: cfg, crds: crds, serverNamespace: serverNamespace, operators: reader.Operators(ctx, cfg),
		deadWebhooks: sync.OnceValues(func() ([]string, error) { return deadWebhooks(ctx, reader.Clients) }),
	}
}

// Operators is the search for workloads that the Finder uses.
func (f *Finder) Operators() *cluster.Operators { return f.operators }

// Concerned are the objects of one kind that a question is about. The zero value has none.
type Concerned struct {
	names      []types.NamespacedName
	finalizers sets.Set[string]
}

// Add adds one.
func (c *Concerned) Add(namespace, name string, finalizers []string) {
	if c.finalizers == nil {
		c.finalizers = sets.New[string]()
	}
	c.names = append(c.names, types.NamespacedName{Namespace: namespace, Name: name})
	c.finalizers.Insert(finalizers...)
}

// IsEmpty reports whether there are none.
func (c *Concerned) IsEmpty() bool { return len(c.names) == 0 }

// For reads the facts for some objects of a kind.
func (f *Finder) For(ctx context.Context, kind *model.CRD, objects Concerned) (*orphan.Holders, error) {
	h := &orphan.Holders{
		Kind: kind, Config: f.config, CRDs: f.crds, RuledOut: f.RuledOut,
		Shipped: map[model.ObjectRef]model.State{}, Operated: sets.New[string](),
	}
	candidates, err := f.operators.Candidates(ctx, kind)
	if err == nil {
		h.Rights, err = f.operators.Rights()
	}
	if err == nil {
		h.Suspects = operator.Suspects(candidates, kind, f.serverNamespace)
		h.Stopped = operator.Stopped(candidates, kind)
		err = f.readOwn(ctx, h, candidates, objects)
	}
	if err == nil {
		err = f.readOthers(ctx, h, objects)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether the operator of %s runs: %w", kind.Name, err)
	}
	return h, nil
}

// readOwn reads what shows the operator of a CRD.
func (f *Finder) readOwn(ctx context.Context, h *orphan.Holders, candidates []operator.Candidate, objects Concerned) error {
	if h.Kind.BuiltIn {
		return nil
	}
	for _, candidate := range candidates {
		if candidate.Running && candidate.Control(h.Kind, model.Unobserved).MaintainsCRD {
			h.Hints = append(h.Hints, candidate.Ref())
		}
	}
	for _, name := range orphan.GroupServices(f.crds, h.Kind.Group) {
		health, err := backend.Inspect(ctx, f.reader.Clients, name)
		if err != nil {
			return err
		}
		if !health.Dead() && health != backend.Stopped {
			h.Hints = append(h.Hints, model.Service{NamespacedName: name}.Node().ObjectRef)
		}
	}
	for _, suspect := range h.Suspects {
		reaches := func(object types.NamespacedName) bool { return suspect.Scope.Has(object.Namespace, object.Name) }
		isOpen := !suspect.Control(h.Kind, model.Unobserved).Sure.Covers(suspect.Scope)
		if !isOpen || !suspect.Scope.IsEverywhere() && !slices.ContainsFunc(objects.names, reaches) {
			continue
		}
		shipped, err := f.reader.Ships(ctx, suspect.Marks.Release(), h.Kind)
		if err != nil {
			return err
		}
		h.Shipped[suspect.Ref()] = shipped
	}
	return nil
}

// readOthers reads what shows the operators of the finalizers that are not the kind's own.
func (f *Finder) readOthers(ctx context.Context, h *orphan.Holders, objects Concerned) (err error) {
	others := objects.finalizers.Clone()
	maps.DeleteFunc(others, func(name string, _ sets.Empty) bool { return h.IsOwn(name) || !model.IsControllerFinalizer(name) })
	for finalizer := range others {
		for _, crd := range h.TiedCRDs(finalizer) {
			switch running, _ := f.operators.Running(ctx, crd); running.State {
			case model.Unobserved:
				return errors.New(running.Reason)
			case model.Present:
				h.Operated.Insert(crd.Name)
			case model.Absent:
			}
		}
	}
	if h.Kind.BuiltIn && len(others) > 0 {
		h.DeadWebhooks, err = f.deadWebhooks()
	}
	return err
}

func deadWebhooks(ctx context.Context, clients *kube.Clients) ([]string, error) {
	dead, _, err := backend.SilentWebhooks(ctx, clients, func(backend.Webhook) bool { return true })
	var webhooks []string
	for _, configuration := range dead {
		webhooks = append(webhooks, configuration.Dead...)
	}
	return webhooks, err
}
