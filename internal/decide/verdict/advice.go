package verdict

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// obstacles say why deleting some dependents would not be the end of them. No line deletes a dependent by itself: that
// would save nothing, and its operator may destroy what it stands for.
func obstacles(crd *model.CRD, all []*Dependent, reader Reader) []text.Advice {
	var lines []text.Advice
	for _, d := range all {
		line := d.obstacle(crd, reader)
		line.Optional = true
		if line.Text != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
		if len(lines) == shownCommands {
			break
		}
	}
	return lines
}

func (d *Dependent) obstacle(crd *model.CRD, reader Reader) text.Advice {
	title := crd.Kind + " " + text.Name(d.Namespace, d.Name)
	switch {
	case d.Deleting:
		return text.Advice{Text: "Being deleted already; wait for its finalizers", Command: text.In(d.Namespace, "kubectl", "wait", "--for=delete", crd.Name+"/"+d.Name)}
	case len(d.OwnerReferences) > 0:
		owner := d.mainOwner()
		return text.Advice{Text: title + " belongs to " + owner.Kind + " " + text.Clip(owner.Name, longestName) + ", whose controller may make it again."}
	case d.ComesBack():
		return reader.RemoveOwner(d.Marks.Main())
	case d.SelfMade:
		return text.Advice{Text: "Only its operator has written " + title + ", and will probably make it again."}
	}
	return text.Advice{}
}

// ComesBack reports whether the object's Owner would make it again.
func (d *Dependent) ComesBack() bool { return d.Foreign || d.Marks.Main().Syncs() }

// mainOwner is the object's controller, or else its first owner.
func (d *Dependent) mainOwner() metav1.OwnerReference {
	i := slices.IndexFunc(d.OwnerReferences, func(reference metav1.OwnerReference) bool { return ptr.Deref(reference.Controller, false) })
	return d.OwnerReferences[max(i, 0)]
}
