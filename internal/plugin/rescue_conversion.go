package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
)

// read returns the doomed objects. Without a webhook they can be read only in the version that they
// are all stored in, so it tries each.
func (r *rescue) read(ctx context.Context) (targets []target, err error) {
	client := objects.Client{Dynamic: r.clients.Dynamic, CRD: r.crd}
	for _, version := range slices.Compact(append([]string{r.crd.Readable().Version}, r.crd.Served...)) {
		var doomed []*objects.Object
		err = client.Source(r.crd.At(version)).Each(ctx, func(object *objects.Object) {
			if r.doomed(object) {
				object.SetManagedFields(nil)
				doomed = append(doomed, object)
			}
		})
		if err == nil {
			for _, object := range doomed {
				targets = r.appendTarget(ctx, targets, client, object)
			}
			return targets, nil
		}
		if !observe.IsConversionFailure(err) {
			break
		}
	}
	return nil, fmt.Errorf("reading %s: %w", r.crd.Name, err)
}

// readOrAdopt has the server repair the conversion first, where the objects cannot be read without.
func (r *rescue) readOrAdopt(ctx context.Context) ([]target, error) {
	targets, err := r.read(ctx)
	if !observe.IsConversionFailure(err) {
		return targets, err
	}
	runs, err := r.serverRuns(ctx)
	if err != nil {
		return nil, err
	}
	if !runs {
		return nil, fmt.Errorf("the objects of %s are stored in more than one version, and cannot be read without a conversion webhook. "+
			"This needs lifeguard's server, which is not running in namespace %s: install its chart, then run this again", r.crd.Name, r.home)
	}
	r.plan("Have lifeguard's server convert for %s during this rescue, so that its objects can be read. The rest of the plan follows then.", r.crd.Name)
	if r.crd.Terminating {
		r.wrap(yellow, "Warning: ", "", "the CRD's deletion then goes on, and takes the objects without finalizers before they can be saved.")
	}
	if err := r.confirm(ctx); err != nil {
		return nil, err
	}
	if err := r.setAdopt(ctx, r.crd, orphan.AdoptAlways); err != nil {
		return nil, err
	}
	r.crd.Adopt = orphan.AdoptAlways
	last := context.DeadlineExceeded
	if wait.PollUntilContextTimeout(ctx, 300*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		crd, err := r.reader().Get(ctx, r.crd.Name)
		if err == nil && crd.Adoption != nil {
			r.crd = crd
			targets, last = r.read(ctx)
		}
		return last == nil || observe.Get(err).State == observe.Absent, nil
	}) != nil {
		return nil, fmt.Errorf("the server did not get %s readable; see its Events: %w", r.crd.Name, last)
	}
	return targets, nil
}
