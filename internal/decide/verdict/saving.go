package verdict

import (
	"fmt"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Need says whether an object goes into a snapshot, and how much rests on that.
func (f *Finding) Need(effect impact.Effect) model.Need {
	erased, counts := effect.Harm.Has(model.Erased), f.Counts(effect)
	switch {
	case !erased && (!f.takesPrecaution || !effect.LosesOperator):
		return model.NotSaved
	case (effect.Derived || effect.Bookkeeping) && !counts:
		return model.SavedLast
	case !erased:
		return model.Precaution
	case counts && f.acceptedFor(effect).Has(model.Erased):
		return model.MustBeSaved
	}
	return model.SavedIfItFits
}

// MostNeed is the highest need that some object may have.
func (f *Finding) MostNeed() model.Need {
	mayErase := f.possible().Has(model.Erased)
	switch {
	case mayErase && (f.accepted | f.acceptedAlong).Has(model.Erased):
		return model.MustBeSaved
	case mayErase:
		return model.SavedIfItFits
	case f.takesPrecaution && f.MayLoseOperator():
		return model.Precaution
	}
	return model.NotSaved
}

// AcceptsUnsaved reports whether objects may be erased that cannot be saved at all.
func (f *Finding) AcceptsUnsaved() bool {
	if f.accepted.Has(model.Erased) {
		return f.accepted.Has(model.Unsaved)
	}
	return f.acceptedAlong.Has(model.Unsaved)
}

// MaySave reports whether any object might go into a snapshot.
func (f *Finding) MaySave() bool {
	seenAll := f.searched && !f.More && f.listFailure == nil
	return f.CRD.Established && f.MostNeed() != model.NotSaved && (f.toSave || !seenAll)
}

// IsErasedWith reports whether Kubernetes itself erases objects of the kind once a CRD or a Namespace is deleted.
func (f *Finding) IsErasedWith(deleted model.Node) bool {
	if !f.CRD.Established || f.MostNeed() <= model.Precaution {
		return false
	}
	return deleted.GroupKind == model.CRDKind && deleted.Name == f.CRD.Name || deleted.GroupKind == model.NamespaceKind && f.CRD.Namespaced
}

// Snapshot is what was saved before a removal was allowed. The zero value is none.
type Snapshot struct {
	Name    string
	Objects int
	// Erases means that the removal erases some of the objects. Otherwise the snapshot is a precaution.
	Erases bool
	// Restore is the command that brings the objects back.
	Restore string
	// Missed says why some erased objects are not in it, and Unprotected why some that should stay are not.
	Missed, Unprotected string
	// GoesOn means that the precaution is still being taken.
	GoesOn bool
}

// NotRestored is what no snapshot of the server's brings back.
const NotRestored = "That will not bring back Secrets, workloads or other built-in objects that they own, the data on volumes, or anything outside the cluster."

// ownedScope says where the server looks for the custom resources that erased objects own.
const ownedScope = "Of the custom resources that they own, it has only those in the operator's API groups, in the kinds that it may write by name, " +
	"and in Namespaces that are deleted too."

// Lines name the snapshot, the undo, and its limits.
func (s Snapshot) Lines() []text.Advice {
	var lines []text.Advice
	saved := fmt.Sprintf("Saved %s as %s", text.Count(s.Objects, "object"), s.Name)
	switch {
	case s.Objects > 0 && s.Erases:
		lines = append(lines, text.Advice{Text: saved + ". To undo the erasure", Command: s.Restore}, text.Advice{Text: NotRestored}, text.Advice{Text: ownedScope})
	case s.Objects > 0:
		lines = append(lines, text.Advice{Text: saved + ", as a precaution. If any go missing", Command: s.Restore}, text.Advice{Text: NotRestored})
	}
	if s.GoesOn {
		lines = append(lines, text.Advice{Text: "The operator's objects are still being saved as " + s.Name + ", as a precaution. It will lack any that are deleted meanwhile."})
	}
	if s.Missed != "" {
		lines = append(lines, text.Advice{Text: "Some objects are erased unsaved: " + text.Clip(s.Missed, longestCause)})
	}
	if s.Unprotected != "" {
		lines = append(lines, text.Advice{Text: "Not all of the operator's objects could be saved as a precaution: " + text.Clip(s.Unprotected, longestCause)})
	}
	return lines
}
