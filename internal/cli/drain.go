package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const includeSharedFlag = "include-shared"

type drainOptions struct {
	timeout       time.Duration
	includeShared bool
}

// deletable returns the findings with only those dependents that drain deletes.
func (o drainOptions) deletable(v *verdict.Verdict) []*verdict.Finding {
	var findings []*verdict.Finding
	for _, whole := range v.Findings {
		finding := *whole
		finding.Dependents = slices.DeleteFunc(slices.Clone(whole.Dependents), func(d *verdict.Dependent) bool {
			return whole.CRD.BuiltIn || !whole.MayDelete(d) && !o.includeShared
		})
		if len(finding.Dependents) > 0 {
			findings = append(findings, &finding)
		}
	}
	return findings
}

func (s *session) drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain TARGET",
		Short: "Save and delete an operator's dependents while it still runs",
		Long: `Save the custom resources that depend on a target, delete them, and wait until
the operator has cleaned up after them. The target can then be removed.

` + subjectHelp + `

What the objects own goes with them, and is saved too. The operator may destroy
whatever they stand for. The backup brings back only objects, never a volume's
data. It never deletes a built-in object, such as a Service or a Node.`,
		Example:           "  kubectl lifeguard drain policy-controller -n cosign-system --dry-run\n  kubectl lifeguard drain kustomization/cert-manager -n flux-system",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.complete(s.releaseNames),
	}
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "How long to wait for the operator")
	shared := cmd.Flags().Bool(includeSharedFlag, false, "Also delete the objects that a workload which stays may control")
	ignoreUnobserved := addIgnoreUnobserved(cmd)
	return s.asOperation(cmd, "Deleted", func(ctx context.Context, op *operation, args []string) error {
		return op.drain(ctx, args[0], drainOptions{timeout: *timeout, includeShared: *shared}, &removalSet{operation: op, roots: cluster.Roots{}, ignoreUnobserved: *ignoreUnobserved})
	})
}

func (op *operation) drain(ctx context.Context, name string, options drainOptions, removed *removalSet) error {
	about, err := op.findSubject(ctx, name)
	if err != nil {
		return err
	}
	cfg, err := op.serverConfig(ctx)
	if err != nil {
		return err
	}
	judge := pipeline.NewJudge(ctx, op.reader(), cfg.IgnoringNone())
	judge.Depth = pipeline.Every
	// An override says that the harm is accepted, not that there is nothing to drain.
	judge.IgnoresOverrides = true
	first := op.judge(ctx, judge, about, true)
	v := first.Verdict
	if !v.Complete() {
		op.explain("", v.Explain(readerOf(v)))
		return fmt.Errorf("not all dependents of %s could be observed, so none was deleted", first.title())
	}
	if !v.Harmful() {
		return op.stop("Nothing depends on %s, so it can be removed.", first.title())
	}
	if len(v.Successors) > 0 {
		op.explain("", v.Explain(readerOf(v)))
		return fmt.Errorf("these objects depend on release %s by now, so none was deleted", v.Successors[0])
	}
	removed.crds, err = judge.CRDs(ctx)
	if err != nil {
		return err
	}
	findings := options.deletable(v)
	if len(findings) == 0 {
		op.explainLeft(v)
		return exitProblem
	}
	// From here on the UIDs stand for the dependents, so that the verdict need not stay in memory.
	next := afterDrain(about, first)
	crds, err := op.planDrain(ctx, findings, removed)
	if err != nil {
		return err
	}
	if err := op.deleteDependents(ctx, crds, removed); err != nil || len(op.outcome.Failed) > 0 {
		return err
	}
	return op.awaitDrained(ctx, options.timeout, next, func() judged { return op.judge(ctx, judge, about, true) })
}

// explainLeft says what still depends on the target, and the ways on.
func (op *operation) explainLeft(v *verdict.Verdict) {
	op.explain("", v.Explain(readerOf(v)))
	isShared := func(f *verdict.Finding) bool { return !f.CRD.BuiltIn && len(f.Survivors()) > 0 }
	if slices.ContainsFunc(v.Findings, isShared) && v.Target.Argument != "" {
		op.advise("", "If you know that they are all yours", v.Target.Command("drain")+" --"+includeSharedFlag)
	}
}

// afterDrain says how to go on. Flux would install again what helm uninstall removes.
func afterDrain(about subject, v judged) text.Advice {
	const drained = "Nothing depends on it any more. "
	switch manager := v.Subject.Marks.Main(); {
	case about.record != nil && (manager.Exists() || about.record.ByFlux()):
		return text.Advice{Text: drained + "To uninstall it, remove its HelmRelease."}
	case about.record != nil:
		return text.Advice{Text: drained + "To uninstall it, which deletes all its own objects", Command: helm.UninstallCommand(about.record.StorageID())}
	case manager.Syncs():
		return text.Advice{Text: drained + "To remove it, take it out of the source of " + manager.Title() + "."}
	}
	return text.Advice{Text: drained + "To delete it, with whatever else it holds or owns, unsaved", Command: text.In(about.node.Namespace, "kubectl", "delete", about.node.Argument())}
}

// planDrain makes the dependents the roots of a removal, shows the plan, and returns their CRDs.
func (op *operation) planDrain(ctx context.Context, findings []*verdict.Finding, removed *removalSet) ([]*model.CRD, error) {
	var crds []*model.CRD
	for _, finding := range findings {
		crds = append(crds, finding.CRD)
		for _, dependent := range finding.Dependents {
			removed.roots[dependent.UID] = dependent.Namespace
		}
	}
	if err := removed.find(ctx); err != nil {
		return nil, err
	}
	op.showDrain(findings, removed.going())
	removed.warnOfVolumes(ctx, removed.going())
	return crds, nil
}

// deleteDependents asks, saves the roots and deletes them.
func (op *operation) deleteDependents(ctx context.Context, crds []*model.CRD, removed *removalSet) error {
	if err := op.confirm(ctx); err != nil {
		return err
	}
	targets, err := op.saveDependents(ctx, crds, removed)
	if err != nil {
		return err
	}
	// Owners go first, or their controllers would make the others again.
	for _, hasOwner := range []bool{false, true} {
		wave := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return len(t.saved.GetOwnerReferences()) > 0 != hasOwner })
		op.applyEach(ctx, "Deleting", wave, func(t target, live *objects.Packed) error { return t.deleteExactly(ctx, live) })
	}
	return nil
}

// saveDependents writes the backup, and returns the dependents that are in it.
func (op *operation) saveDependents(ctx context.Context, crds []*model.CRD, removed *removalSet) ([]target, error) {
	if err := removed.findAgain(ctx, true); err != nil {
		return nil, err
	}
	targets, err := op.readDependents(ctx, crds, removed.roots)
	if err != nil {
		return nil, err
	}
	if len(op.outcome.Failed) > 0 {
		// Deleting the others could take it along, if one of them owns it.
		return nil, errors.New("not every dependent can be saved, so none was deleted")
	}
	children, err := removed.readChildren(ctx, removed.children)
	if err != nil {
		return nil, err
	}
	return targets, op.backUp(ctx, "drain", savedOf(slices.Concat(targets, children)), crds...)
}

func (op *operation) showDrain(findings []*verdict.Finding, children []cluster.Child) {
	op.plan("Save the objects below in a file in this folder.")
	managers := sets.New[string]()
	for _, finding := range findings {
		var all []string
		for _, dependent := range finding.Dependents {
			all = append(all, text.Name(dependent.Namespace, dependent.Name))
			if dependent.ComesBack() {
				managers.Insert(dependent.Marks.Main().Title())
			}
		}
		op.plan("Delete %s: %s", text.Count(len(all), finding.CRD.Kind+" object"), text.Few(all))
	}
	if len(children) > 0 {
		op.plan("Kubernetes then deletes what they own: %s.", describe(children))
	}
	op.plan("Wait for the operator to clean up after them.")
	op.wrap(yellow, "Warning: ", "", "the operator may destroy what these objects stand for, such as volumes, databases or cloud resources. The backup cannot bring those back.")
	if len(managers) > 0 {
		op.wrap(yellow, "Warning: ", "", "these manage some of them, and would create them again: "+text.Few(sets.List(managers)))
	}
}

// readDependents reads whole the objects that the plan showed, and no others.
func (op *operation) readDependents(ctx context.Context, crds []*model.CRD, planned cluster.Roots) ([]target, error) {
	task := progress.Start(ctx, "Reading the objects", 0)
	defer task.End()
	var targets []target
	for _, crd := range crds {
		client := &objects.Client{Clients: op.clients, CRD: crd}
		err := client.List(crd.Readable(), metav1.NamespaceAll).Each(ctx, func(object *objects.Packed) {
			if _, isPlanned := planned[object.UID]; isPlanned {
				task.Step()
				targets = op.appendTarget(ctx, targets, client, object)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", crd.Name, err)
		}
	}
	return targets, nil
}

// appendTarget adds an object's original. One that cannot be saved is reported, and left alone.
func (op *operation) appendTarget(ctx context.Context, targets []target, client *objects.Client, object *objects.Packed) []target {
	original, err := client.Original(ctx, object)
	if err != nil {
		op.record(ref(object), err)
		return targets
	}
	return append(targets, target{Client: client, saved: op.shelf.Add(original)})
}

func (op *operation) awaitDrained(ctx context.Context, timeout time.Duration, next text.Advice, judge func() judged) error {
	deadline := time.Now().Add(timeout)
	reported := -1
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		v := judge()
		if !v.Harmful() {
			op.explain("", []text.Advice{next})
			return nil
		}
		going := 0
		for _, finding := range v.Findings {
			going += len(slices.DeleteFunc(slices.Clone(finding.Dependents), func(d *verdict.Dependent) bool { return !d.Deleting }))
		}
		// What is not even being deleted is new, or has come back, and no wait helps with that.
		if time.Now().After(deadline) || going == 0 && !v.Has(model.Unobserved) {
			op.explainLeft(v.Verdict)
			op.advise("", "If the operator is not running, see", "kubectl lifeguard doctor")
			op.record(v.title(), errors.New(v.Summary()))
			return nil
		}
		if going != reported {
			op.say("Waiting for the operator: %s to go.", text.Count(going, "object"))
			reported = going
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
