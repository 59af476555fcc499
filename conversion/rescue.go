package conversion

import (
	"context"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
)

// expireRescue removes the annotation of a rescue that has stopped renewing it, and reports whether it
// did. It times the changes of the value by its own clock, since the user's may be set otherwise.
func (c *Controller) expireRescue(ctx context.Context, crd *crds.CRD, file *caseFile, again *soonest) (bool, error) {
	if crd.Rescue != file.rescue {
		file.rescue, file.rescueRenewed = crd.Rescue, time.Time{}
	}
	if crd.Rescue == "" || !again.elapsed(&file.rescueRenewed, orphan.RescueLife) {
		return false, nil
	}
	_, err := kube.Edit(ctx, c.Clients.CRDs, crd.Name, func(live *apiextensionsv1.CustomResourceDefinition) error {
		if live.Annotations[names.Rescue] == crd.Rescue {
			delete(live.Annotations, names.Rescue)
		}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("ending an abandoned rescue of %s: %w", crd.Name, err)
	}
	return true, nil
}
