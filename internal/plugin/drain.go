package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
)

func (s *session) drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain RELEASE",
		Short: "Save and delete a release's dependents while its operator runs",
		Long: `Save the custom resources that depend on a release, delete them, and wait until
the operator has cleaned up after them. The release can then be uninstalled.

What the objects own goes with them, and is saved too. The operator may destroy
whatever they stand for. The backup brings back only objects, never a volume's
data.`,
		Example:           "  kubectl lifeguard drain policy-controller -n cosign-system --dry-run\n  kubectl lifeguard drain policy-controller -n cosign-system",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.complete(s.releaseNames),
	}
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "How long to wait for the operator")
	ignoreUnobserved := addIgnoreUnobserved(cmd)
	return s.changing(cmd, "Deleted", func(ctx context.Context, c *change, args []string) error {
		return c.drain(ctx, args[0], *timeout, &family{change: c, roots: owned.Roots{}, ignoreUnobserved: *ignoreUnobserved})
	})
}

func (c *change) drain(ctx context.Context, name string, timeout time.Duration, family *family) error {
	stored, err := c.findRelease(ctx, release.ID{Namespace: c.namespace, Name: name})
	if err != nil {
		return err
	}
	cfg, _, err := c.serverConfig(ctx)
	if err != nil {
		return err
	}
	// An override says that the harm is accepted, not that there is nothing to drain.
	stored.Annotations = nil
	judge := verdict.NewJudge(ctx, c.reader(), cfg)
	judge.Depth = dependents.Every
	id, v := c.judge(ctx, judge, stored, true)
	if v.Has(observe.Unobserved) {
		c.explain("", v.Explain(listed))
		return fmt.Errorf("not all dependents of %s could be observed, so none was deleted", id)
	}
	if !v.Refused() {
		return c.stop("Nothing depends on %s, so it can be uninstalled.", id)
	}
	if len(v.TakenOverBy) > 0 {
		c.explain("", v.Explain(listed))
		return fmt.Errorf("these objects depend on release %s by now, so none was deleted", v.TakenOverBy[0])
	}
	findings := slices.DeleteFunc(v.Findings, func(f dependents.Finding) bool { return f.State != observe.Present })
	for _, finding := range findings {
		for _, dependent := range finding.Dependents {
			family.roots[dependent.UID] = dependent.Namespace
		}
	}
	if family.crds, err = judge.CRDs(); err != nil {
		return err
	}
	if err := family.find(ctx); err != nil {
		return err
	}
	c.planDrain(findings, family.children)
	family.warnOfVolumes(ctx, family.children)
	if err := c.confirm(ctx); err != nil {
		return err
	}
	targets, err := c.saveDependents(ctx, findings, family)
	if err != nil {
		return err
	}
	// Owners go first, or their controllers would make the others again.
	for _, hasOwner := range []bool{false, true} {
		wave := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return len(t.saved.GetOwnerReferences()) > 0 != hasOwner })
		c.removeEach(ctx, wave, func(t target, live *objects.Object) error { return t.deleteExactly(ctx, live) })
	}
	if len(c.outcome.Failed) > 0 {
		return nil
	}
	return c.awaitDrained(ctx, timeout, stored.KeptAs(), func() *verdict.Verdict { _, v := c.judge(ctx, judge, stored, true); return v })
}

// saveDependents writes the backup, and returns the dependents that are in it.
func (c *change) saveDependents(ctx context.Context, findings []dependents.Finding, family *family) ([]target, error) {
	if err := family.findAgain(ctx, true); err != nil {
		return nil, err
	}
	targets, err := c.readDependents(ctx, findings)
	if err != nil {
		return nil, err
	}
	if len(c.outcome.Failed) > 0 {
		// Deleting the others could take it along, if one of them owns it.
		return nil, errors.New("not every dependent can be saved, so none was deleted")
	}
	children, err := family.read(ctx)
	if err != nil {
		return nil, err
	}
	return targets, c.backUp("drain", savedOf(slices.Concat(targets, children)))
}

func (c *change) planDrain(findings []dependents.Finding, children []owned.Child) {
	c.plan("Save the objects below in a file in this folder.")
	managers := sets.New[string]()
	for _, finding := range findings {
		var all []string
		for _, dependent := range finding.Dependents {
			if all = append(all, text.Name(dependent.Namespace, dependent.Name)); dependent.Release.Valid() {
				managers.Insert(dependent.Release.String())
			}
		}
		c.plan("Delete %s: %s", text.Count(len(all), finding.CRD.Kind+" object"), text.Few(all))
	}
	if len(children) > 0 {
		c.plan("Kubernetes then deletes what they own: %s.", describe(children))
	}
	c.plan("Wait for the operator to clean up after them.")
	c.wrap(yellow, "Warning: ", "", "the operator may destroy what these objects stand for, such as volumes, databases or cloud resources. The backup cannot bring those back.")
	if len(managers) > 0 {
		c.wrap(yellow, "Warning: ", "", "other releases manage some of them, and would create them again: "+text.Few(sets.List(managers)))
	}
}

// readDependents reads whole the objects that the plan showed, and no others.
func (c *change) readDependents(ctx context.Context, findings []dependents.Finding) ([]target, error) {
	var targets []target
	for _, finding := range findings {
		planned := sets.New[types.UID]()
		for _, dependent := range finding.Dependents {
			planned.Insert(dependent.UID)
		}
		client := objects.Client{Dynamic: c.clients.Dynamic, CRD: finding.CRD}
		err := client.Source(finding.CRD.Readable()).Each(ctx, func(object *objects.Object) {
			if planned.Has(object.GetUID()) {
				targets = c.appendTarget(ctx, targets, client, object)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", finding.CRD.Name, err)
		}
	}
	return targets, nil
}

// appendTarget adds an object's original. One that cannot be saved is reported, and left alone.
func (c *change) appendTarget(ctx context.Context, targets []target, client objects.Client, object *objects.Object) []target {
	original, err := client.Original(ctx, object)
	if err != nil {
		c.record(ref(object), err)
		return targets
	}
	original.SetManagedFields(nil)
	return append(targets, target{Client: client, saved: original})
}

func (c *change) awaitDrained(ctx context.Context, timeout time.Duration, id release.ID, judge func() *verdict.Verdict) error {
	deadline, reported := time.Now().Add(timeout), -1
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		v := judge()
		if !v.Refused() {
			c.advise("", "Nothing depends on the release any more. To uninstall it", text.In(id.Namespace, "helm", "uninstall", id.Name))
			return nil
		}
		going := 0
		for _, finding := range v.Findings {
			going += len(slices.DeleteFunc(slices.Clone(finding.Dependents), func(d dependents.Dependent) bool { return !d.Deleting }))
		}
		// What is not even being deleted is new, or has come back, and no wait helps with that.
		if time.Now().After(deadline) || going == 0 && !v.Has(observe.Unobserved) {
			c.explain("", v.Explain(listed))
			c.record("release "+id.String(), fmt.Errorf("%s; if the operator is not running, see kubectl lifeguard doctor", v.Summary()))
			return nil
		}
		if going != reported {
			c.say("Waiting for the operator: %s to go.", text.Count(going, "object"))
			reported = going
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
