package verdict

import (
	"fmt"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Explain says what would be lost, and then gives the ways on, the least destructive first.
func (v *Verdict) Explain(reader Reader) []text.Advice {
	lines := v.Remaining(reader)
	if value := v.Override.Value; value != "" && model.AcceptedBy(value) == 0 {
		lines = append(lines, text.Advice{Text: fmt.Sprintf("%s=%s was ignored: it takes true, erase or erase-unsaved.", names.AllowDelete, text.Clip(value, 20))})
	}
	switch {
	case v.Failure == StillSaving:
	case v.IsPassing():
		lines = append(lines, text.Advice{Text: "That may pass, so try again. If it does not, find the cause", Command: "kubectl lifeguard doctor"})
	case v.IsUnguarded():
		// The server would not act on an override.
		lines = slices.Concat(lines, v.backupAdvice(), v.waysToDelete(reader))
	default:
		lines = slices.Concat(lines, v.waysToKeep(), v.waysToDelete(reader), v.waysToErase())
	}
	return append(lines, v.Unprotectable...)
}

// waysToKeep leave the objects where they are.
func (v *Verdict) waysToKeep() []text.Advice {
	var lines []text.Advice
	if v.Has(model.Present) {
		lines = append(lines, v.Advice...)
	}
	if command := v.annotateCRDs(v.KeepCRDs); v.KeepCRDs != "" && command != "" {
		lines = append(lines, text.Advice{Text: "To keep the CRDs and their objects", Command: command})
	}
	cannotStay := func(f *Finding) bool { return !f.canStay() }
	if v.Failure != NoFailure || v.Override.Holder.Name == "" || slices.ContainsFunc(v.open(), cannotStay) {
		return lines
	}
	if v.Override.Value != model.OverrideStrand && (!v.PreDeleteHookRuns || v.SkipHooks != "") {
		lines = append(lines, text.Advice{Text: "To remove only the operator, and keep the objects", Command: v.annotate(model.OverrideStrand)})
		lines = slices.Concat(lines, v.waitCaveat(), v.postDeleteCaveat())
	}
	if v.PreDeleteHookRuns && v.SkipHooks != "" {
		lines = append(lines, text.Advice{Text: "A pre-delete hook may delete the objects. To keep them, " + v.SkipHooks + "."})
	}
	return lines
}

// waitCaveat warns that Helm may wait for a CRD that lifeguard keeps.
func (v *Verdict) waitCaveat() []text.Advice {
	if !slices.ContainsFunc(v.open(), func(f *Finding) bool { return f.keepable }) {
		return nil
	}
	return []text.Advice{{Text: "Then uninstall without --wait, which is the default of Terraform and Flux. With it, Helm waits for the kept CRDs until it times out."}}
}

// postDeleteCaveat warns of a hook that starts too late to be refused.
func (v *Verdict) postDeleteCaveat() []text.Advice {
	if !v.PostDeleteHookRuns || v.PreDeleteHookRuns {
		return nil
	}
	return []text.Advice{{Text: "A post-delete hook may delete the objects all the same, after lifeguard has saved them. To be sure that they stay, " + v.SkipHooks + "."}}
}

// waysToDelete have the operator clean up after the objects.
func (v *Verdict) waysToDelete(reader Reader) []text.Advice {
	if !v.Has(model.Present) || len(v.Successors) > 0 {
		return nil
	}
	shown, _ := v.Shown()
	lines := v.drainAdvice(shown)
	for _, finding := range shown {
		deletable := slices.DeleteFunc(slices.Clone(finding.visibleTo(reader)), func(d *Dependent) bool { return !finding.MayDelete(d) })
		lines = append(lines, obstacles(finding.CRD, deletable, reader)...)
	}
	if slices.ContainsFunc(shown, func(f *Finding) bool { return f.CRD.BuiltIn && len(f.Dependents) > 0 }) {
		lines = append(lines, text.Advice{Text: "Do not delete a built-in object for this. Have the operator release it first, " +
			"or take its finalizer off afterwards with the plugin's command rescue."})
	}
	return lines
}

// drainAdvice gives the drain of the removal's target. An upgrade that drops no workload has no target, so each kind gets a line.
func (v *Verdict) drainAdvice(shown []*Finding) []text.Advice {
	const caveat = ", which may destroy what they stand for"
	canDrain := func(f *Finding) bool { return slices.ContainsFunc(f.Dependents, f.MayDelete) }
	if v.Target.Argument != "" && slices.ContainsFunc(v.Findings, canDrain) {
		return []text.Advice{{Text: "To save and delete them all" + caveat, Command: v.Target.Command("drain")}}
	}
	var lines []text.Advice
	for _, finding := range shown {
		if canDrain(finding) {
			lines = append(lines, text.Advice{Text: "To save and delete every " + finding.CRD.Kind + " object" + caveat, Command: finding.CRD.Node().Target().Command("drain")})
		}
	}
	return lines
}

// waysToErase give the least override that lets the objects go.
func (v *Verdict) waysToErase() []text.Advice {
	harm := v.Harm()
	erasesAnyway := slices.ContainsFunc(v.open(), func(f *Finding) bool { return !f.canStay() })
	if !harm.Has(model.Erased) && !erasesAnyway && !v.PreDeleteHookRuns {
		return nil
	}
	harm |= model.Erased
	command := v.annotate(harm.Override())
	if onCRDs := v.annotateCRDs(names.AllowDelete + "=" + harm.Override()); v.Override.OnCRDs && onCRDs != "" {
		command = onCRDs
	}
	switch {
	case command == "":
		return nil
	case !harm.Has(model.Unsaved):
		return []text.Advice{{Text: "To erase them, after a snapshot that lacks the Secrets and workloads which they own", Command: command}}
	}
	return append(v.backupAdvice(), text.Advice{Text: "To erase them with no promise of an undo, volume claims included", Command: command})
}

func (v *Verdict) backupAdvice() []text.Advice {
	if v.Target.Argument == "" {
		return nil
	}
	return []text.Advice{{Text: "To save the objects in a file, without any volume's data", Command: v.Target.Command("backup")}}
}

// annotate is the command that sets the override. It is empty if only the CRDs can take one.
func (v *Verdict) annotate(value string) string {
	if v.Override.Holder.Name == "" {
		return ""
	}
	return text.In(v.Override.Holder.Namespace, "kubectl", "annotate", "--overwrite", v.Override.Holder.Argument(), names.AllowDelete+"="+value)
}

// annotateCRDs is the command that annotates the CRDs which go and stand in the way. It is empty if
// there are none.
func (v *Verdict) annotateCRDs(annotation string) string {
	standing := v.open()
	if v.Failure == CannotSave {
		standing = v.Findings
	}
	var crds []string
	for _, finding := range standing {
		if finding.Goes {
			crds = append(crds, finding.CRD.Node().Argument())
		}
	}
	if len(crds) == 0 {
		return ""
	}
	return text.Command(slices.Concat([]string{"kubectl", "annotate", "--overwrite"}, crds, []string{annotation})...)
}
