package verdict

import (
	"slices"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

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
	notes := slices.Concat(v.Snapshot.Lines(), v.unknownNote())
	if len(counted) > 0 {
		notes = append(notes, text.Advice{Text: text.Few(counted) + " would be left without their operator. They stay readable and deletable."})
	}
	return append(notes, v.LeftoverNotes()...)
}

// unknownNote warns of a failed read that the override has accepted.
func (v *Verdict) unknownNote() []text.Advice {
	if v.Failure != NoFailure || v.cause.Reason == "" {
		return nil
	}
	return []text.Advice{{Text: "Not all that this removal erases is known, so some objects may be erased unsaved: " + text.Clip(v.cause.Reason, longestCause)}}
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
			Text:     left.Title() + " stays, and will refuse requests without its Service. To delete it afterwards, unsaved",
			Command:  text.Command("kubectl", "delete", strings.ToLower(left.Kind)+"/"+left.Name),
			Optional: true,
		})
	}
	return notes
}
