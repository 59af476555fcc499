package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// findTargets works out from the arguments what there is to free.
func (r *rescue) findTargets(ctx context.Context) error {
	if len(r.arguments) == 0 {
		r.request.Mandate = orphan.Everything
		return r.sweepCluster(ctx)
	}
	kind, named, err := r.parseArguments(ctx)
	if err != nil {
		return err
	}
	switch {
	case kind.GroupKind() == model.NamespaceKind && slices.ContainsFunc(named, r.namespaceGoes):
		if len(named) > 1 {
			return errors.New("name one Namespace at a time, or give --all")
		}
		r.request.Mandate = orphan.OneNamespace
		return r.sweepNamespace(ctx, named[0])
	case kind.GroupKind() == model.CRDKind && len(named) == 1:
		// What holds a CRD is its objects.
		if kind = r.crdNamed(named[0]); kind == nil {
			return fmt.Errorf("there is no CRD %s", named[0])
		}
		named = nil
	case r.live && !kind.BuiltIn:
		return errors.New("--live is for built-in objects. A custom resource that you name is deleted")
	}
	r.request.Mandate = orphan.OneKind
	return r.addKind(kind, named, r.scope).prepareAlone(ctx)
}

func (r *rescue) crdNamed(name string) *model.CRD {
	if i := slices.IndexFunc(r.crds, func(crd *model.CRD) bool { return crd.Name == name }); i >= 0 {
		return r.crds[i]
	}
	return nil
}

// parseArguments reads RESOURCE NAME... or RESOURCE/NAME..., as kubectl does.
func (r *rescue) parseArguments(ctx context.Context) (kind *model.CRD, named []string, err error) {
	resource, _, withNames := strings.Cut(r.arguments[0], "/")
	named = r.arguments[1:]
	if withNames {
		named = nil
		for _, argument := range r.arguments {
			name, sameResource := strings.CutPrefix(argument, resource+"/")
			if !sameResource || name == "" {
				return nil, nil, fmt.Errorf("%q is not %s/NAME; rescue takes one resource at a time, or --all", argument, resource)
			}
			named = append(named, name)
		}
	}
	if crd := r.crdNamed(resource); crd != nil {
		return crd, named, nil
	}
	mapping, err := r.mappingOf(ctx, resource)
	if err != nil {
		return nil, nil, err
	}
	return cmp.Or(r.crdNamed(mapping.Resource.GroupResource().String()), mapping.Described()), named, nil
}
