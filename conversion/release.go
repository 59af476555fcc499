package conversion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// releaseFinalizers removes the safe finalizers from objects that are being deleted, once the
// operator has been gone for the grace period. It reports whether the operator is gone.
func (c *Controller) releaseFinalizers(ctx context.Context, crd *crds.CRD, file *caseFile, again *soonest) (bool, error) {
	safe := c.Config.SafeFinalizersOf(crd.Name)
	if len(safe) == 0 || !crd.Established || !c.Config.Covers(crd.Group) {
		return false, nil
	}
	switch operator := c.finalizing(ctx, crd); operator.State {
	case observe.Unobserved:
		return false, fmt.Errorf("looking for the operator of %s: %s", crd.Name, operator.Reason)
	case observe.Present:
		if file.operatorGone = (time.Time{}); c.flagged(file) {
			again.within(recheck)
		}
		return false, nil
	case observe.Absent:
	}
	if !again.elapsed(&file.operatorGone, c.Config.OrphanGrace.Value()) {
		return true, nil
	}
	// Read again: this round may have adopted it, and views are believed by their adoption.
	crd, err := c.reader().Get(ctx, crd.Name)
	if err != nil {
		return true, err
	}
	client := objects.Client{Dynamic: c.Clients.Dynamic, CRD: crd}
	var failures error
	released := 0
	err = inBatches(ctx, client.Source(crd.Readable()), func(batch []*objects.Object) {
		count, err := c.release(ctx, client, batch, safe)
		released, failures = released+count, errors.Join(failures, err)
	})
	if released > 0 {
		c.Metrics.FinalizersReleased.Add(float64(released))
		c.report(crd, corev1.EventTypeNormal, "FinalizersReleased",
			"saved and released "+text.Count(released, "object")+"; see kubectl lifeguard restore")
	}
	return true, errors.Join(err, failures)
}

func (c *Controller) finalizing(ctx context.Context, crd *crds.CRD) observe.Fact {
	all, err := c.reader().Group(ctx, crd.Group)
	if err != nil {
		return observe.Failed(err)
	}
	graph, err := rights.ReadGraph(ctx, c.Clients)
	if err != nil {
		return observe.Failed(err)
	}
	return orphan.Finalizing(ctx, c.Clients, graph, crd, all, func(sibling *crds.CRD) observe.Fact { return orphan.Service(ctx, c.Clients, sibling) })
}

// release goes on past one object's failure, and removes nothing from an object that is not saved.
func (c *Controller) release(ctx context.Context, client objects.Client, batch []*objects.Object, safe []string) (released int, failures error) {
	var stuck []*objects.Object
	for _, object := range batch {
		if object.GetDeletionTimestamp() == nil || !slices.ContainsFunc(object.GetFinalizers(), func(f string) bool { return slices.Contains(safe, f) }) {
			continue
		}
		original, err := client.Original(ctx, object)
		if failures = errors.Join(failures, err); err == nil {
			stuck = append(stuck, original)
		}
	}
	saved, err := c.Snapshots.Save(ctx, client.CRD.Name, stuck)
	failures = errors.Join(failures, err)
	for _, original := range saved {
		err := client.Release(ctx, original, safe, nil)
		if err == nil {
			released++
			continue
		}
		// A validation error can quote the object's content, and this one is logged.
		failures = errors.Join(failures, fmt.Errorf("releasing %s: %s", objects.Name(original), observe.Reason(err)))
	}
	return released, failures
}
