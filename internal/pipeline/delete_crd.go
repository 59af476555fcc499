package pipeline

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// DeleteCRD judges the deletion of a CRD outside an uninstall. dropped means that an upgrade deletes
// it, and with it the Owner's own objects of that kind. Otherwise those count like any other.
func (j *Judge) DeleteCRD(ctx context.Context, object metav1.Object, dropped bool) *verdict.Verdict {
	removal := model.Removal{
		Change:   model.NewChange(owner.Of(object)),
		Action:   "delete CRD " + object.GetName(),
		Override: overrideOn("crd", object),
	}
	removal.CRDs.Insert(object.GetName())
	crd, err := j.reader.CRD(ctx, object.GetName())
	switch {
	case apierrors.IsNotFound(err), j.config.For(owner.Of(object)).Ignore:
		return verdict.New(removal, nil)
	case err != nil:
		return unknownImpact(removal, err)
	}
	if dropped {
		removal.DroppedKinds = sets.New(crd.GroupKind())
	}
	return j.judge(ctx, removal, []*model.CRD{crd})
}

// overrideOn is the override of a cluster-scoped object.
func overrideOn(kind string, object metav1.Object) model.Override {
	return model.Override{Value: object.GetAnnotations()[names.AllowDelete], Object: kind + "/" + object.GetName()}
}
