package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Snapshot is what was saved before a removal was allowed. The zero value is none.
type Snapshot struct {
	Name    string
	Objects int
	// Restore is the command that brings the objects back.
	Restore string
	// Missed says why some objects are not in it.
	Missed string
}

// NotRestored is what no snapshot of the server's brings back.
const NotRestored = "That will not bring back what the objects own, such as Secrets and the data on volumes, or anything outside the cluster."

// Lines name the snapshot, the undo, and its limits.
func (s Snapshot) Lines() []text.Advice {
	var lines []text.Advice
	if s.Objects > 0 {
		lines = append(lines,
			text.Advice{Text: fmt.Sprintf("Saved %s as %s. To undo the erasure", text.Count(s.Objects, "object"), s.Name), Command: s.Restore},
			text.Advice{Text: NotRestored})
	}
	if s.Missed != "" {
		lines = append(lines, text.Advice{Text: "Some objects are erased unsaved: " + text.Clip(s.Missed, longestCause)})
	}
	return lines
}

// Notes warn of what an allowed removal leaves: a snapshot, objects without their operator, and webhooks
// without their Service.
func (v *Verdict) Notes(reader Reader) []text.Advice {
	var counted []string
	for _, finding := range v.Findings {
		switch {
		case finding.unmanaged == 0:
		case reader.ListsAll.Has(finding.CRD.Name) && !finding.More:
			counted = append(counted, text.Count(finding.unmanaged, finding.CRD.Kind+" object"))
		default:
			counted = append(counted, finding.CRD.Kind+" objects")
		}
	}
	notes := v.Snapshot.Lines()
	if len(counted) > 0 {
		notes = append(notes, text.Advice{Text: text.Few(counted) + " would be left without their operator. They stay readable and deletable."})
	}
	return append(notes, v.LeftoverNotes()...)
}

// Unmanaged returns the findings that leave objects without their operator.
func (v *Verdict) Unmanaged() []*Finding {
	return slices.DeleteFunc(slices.Clone(v.Findings), func(f *Finding) bool { return f.unmanaged == 0 })
}

// LeftoverNotes are the notes on webhooks alone.
func (v *Verdict) LeftoverNotes() []text.Advice {
	var notes []text.Advice
	for _, left := range v.Leftovers {
		notes = append(notes, text.Advice{
			Text:     left.Title() + " stays, and will refuse requests without its Service. Delete it afterwards",
			Command:  text.Command("kubectl", "delete", strings.ToLower(left.Kind)+"/"+left.Name),
			Optional: true,
		})
	}
	return notes
}
