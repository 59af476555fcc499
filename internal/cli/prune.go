package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/reports"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func (s *session) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune-reports --older-than DURATION",
		Short: "Delete Kyverno reports that hold stale results",
		Long: `Kyverno leaves a result in its report when a policy stops matching. Delete each
report that has a stale result beside a fresh one, so that the next scan
rebuilds it. A report is spared if all its results are old, or if it holds one
that only admission would bring back.

Choose a duration well above Kyverno's scan interval, which is 1h by default.`,
		Example: "  kubectl lifeguard prune-reports --older-than 24h --dry-run\n  kubectl lifeguard prune-reports --older-than 24h -n shop",
		Args:    cobra.NoArgs,
	}
	age := cmd.Flags().Duration("older-than", 0, "The age from which a result is stale, such as 24h")
	return s.asOperation(cmd, "Deleted", func(ctx context.Context, op *operation, _ []string) error {
		if *age <= 0 {
			return errors.New("--older-than needs a positive duration, such as 24h")
		}
		return op.prune(ctx, time.Now().Add(-*age))
	})
}

func (op *operation) prune(ctx context.Context, cutoff time.Time) error {
	policies := reports.Policies{}
	var unreadable error
	err := op.eachObject(ctx, reports.PolicyCRDs, "", func(_ *objects.Client, _ *objects.Packed, policy *objects.Object) {
		unreadable = errors.Join(unreadable, policies.Add(policy))
	})
	if err := errors.Join(err, unreadable); err != nil {
		return err
	}
	var targets []target
	var stale []string
	spared := map[reports.Decision]int{}
	err = op.eachObject(ctx, reports.CRDs, reports.Selector, func(client *objects.Client, listed *objects.Packed, report *objects.Object) {
		if op.scope != "" && report.GetNamespace() == "" {
			return
		}
		if decision := reports.Decide(report, cutoff, policies); decision != reports.Stale {
			spared[decision]++
			return
		}
		targets = op.appendTarget(ctx, targets, client, listed)
		stale = append(stale, objects.Name(report))
	})
	if err != nil {
		return err
	}
	for _, decision := range slices.Sorted(maps.Keys(spared)) {
		op.say("Sparing %s %s.", text.Count(spared[decision], "report"), decision)
	}
	if len(targets) == 0 {
		return op.stop("No Kyverno report needs pruning.")
	}
	op.plan("Save the reports below in a file in this folder.")
	op.plan("Delete %s %s, for the next scan to rebuild: %s", text.Count(len(stale), "report"), reports.Stale, text.Few(stale))
	if err := op.confirm(ctx); err != nil {
		return err
	}
	if err := op.backUp(ctx, "reports", savedOf(targets)); err != nil {
		return err
	}
	op.applyEach(ctx, "Deleting", targets, func(t target, live *objects.Packed) error { return t.deleteExactly(ctx, live) })
	return nil
}

// eachObject visits the objects of those CRDs that exist, in the user's namespace if they named one.
func (op *operation) eachObject(ctx context.Context, crdNames []string, selector string, visit func(*objects.Client, *objects.Packed, *objects.Object)) error {
	for _, name := range crdNames {
		crd, err := op.reader().CRD(ctx, name)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return err
		}
		namespace := ""
		if crd.Namespaced {
			namespace = op.scope
		}
		client := &objects.Client{Clients: op.clients, CRD: crd}
		var unreadable error
		err = client.List(crd.Readable(), namespace).Labelled(selector).Each(ctx, func(listed *objects.Packed) {
			object, err := listed.Unpack()
			if err == nil {
				visit(client, listed, object)
			}
			unreadable = cmp.Or(unreadable, err)
		})
		if err := cmp.Or(err, unreadable); err != nil {
			return fmt.Errorf("listing %s: %w", name, err)
		}
	}
	return nil
}
