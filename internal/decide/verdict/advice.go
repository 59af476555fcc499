package verdict

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// deletionAdvice names what the user has to delete: the objects, or what would make them again.
func (v *Verdict) deletionAdvice(crd *model.CRD, all []*Dependent, reader Reader) []text.Advice {
	var lines []text.Advice
	for _, d := range all {
		var line text.Advice
		switch {
		case d.isPlain():
			line = v.deleteFirst(crd, all, d.Namespace)
		case d.Deleting:
			line.Text = "Being deleted already; wait for its finalizers"
			line.Command = text.In(d.Namespace, "kubectl", "wait", "--for=delete", crd.Name+"/"+d.Name)
		case len(d.OwnerReferences) > 0:
			line.Text = "Delete its owner first"
			owner := d.mainOwner()
			line.Command = deleteCommand(d.Namespace, v.isHeld(owner), owner.Argument())
		default:
			line = reader.RemoveOwner(d.Marks.Main())
		}
		line.Optional = true
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
		if len(lines) == shownCommands {
			break
		}
	}
	return lines
}

// isPlain reports whether deleting the object itself is the way to be rid of it.
func (d *Dependent) isPlain() bool {
	return !d.Deleting && len(d.OwnerReferences) == 0 && !d.ComesBack()
}

// ComesBack reports whether the object's Owner would make it again.
func (d *Dependent) ComesBack() bool { return d.Foreign || d.Marks.Main().Syncs() }

// mainOwner is the object's controller, or else its first owner. It has the object's namespace, whatever its scope.
func (d *Dependent) mainOwner() model.ObjectRef {
	i := slices.IndexFunc(d.OwnerReferences, func(reference metav1.OwnerReference) bool { return ptr.Deref(reference.Controller, false) })
	reference := d.OwnerReferences[max(i, 0)]
	return model.ObjectRef{GroupKind: model.KindOf(reference), Namespace: d.Namespace, Name: reference.Name}
}

// isHeld reports whether an object is in the manifest of a refused uninstall, whose hold then refuses its deletion.
func (v *Verdict) isHeld(ref model.ObjectRef) bool {
	return v.ByName.HasAny(model.Listed(ref).UnsortedList()...)
}

// deleteCommand deletes objects, and gets past a hold if they are under one.
func deleteCommand(namespace string, held bool, arguments ...string) string {
	words := append([]string{"kubectl", "delete"}, arguments...)
	if held {
		words = append(words, "--now")
	}
	return text.In(namespace, words...)
}

// deleteFirst deletes the first few plain dependents of a namespace, as many as fit in a warning.
func (v *Verdict) deleteFirst(crd *model.CRD, all []*Dependent, namespace string) text.Advice {
	var advice text.Advice
	words := []string{crd.Name}
	named := 0
	held := false
	for _, d := range all {
		if d.Namespace != namespace || !d.isPlain() {
			continue
		}
		words = append(words, d.Name)
		held = held || v.ByName.Has(model.ObjectRef{GroupKind: crd.GroupKind(), Namespace: namespace, Name: d.Name})
		longer := text.Advice{Text: "Delete first", Command: deleteCommand(namespace, held, words...)}
		if named == shownNames || named > 0 && len(longer.String()) > text.MaxWarning {
			break
		}
		advice = longer
		named++
	}
	return advice
}
