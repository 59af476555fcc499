package holds

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// policyRefresh is how often each API server picks up edited policies, and a little more.
const policyRefresh = 1100 * time.Millisecond

// history says since when the admission policy has had each generation of the holds. A dry run speaks for one API server
// only. The others are taken to have an edit once a policyRefresh has passed.
type history struct {
	historyMu sync.Mutex
	// edits grow in both generation and time. All but the first are younger than a policyRefresh.
	edits []edit
	// uid and specGeneration tell an edit of the policy's spec from one of its metadata or its status.
	uid            types.UID
	specGeneration int64
	// confirmed is the highest generation that a dry run has shown to be in force.
	confirmed int64
}

type edit struct {
	generation int64
	seen       time.Time
}

func (h *history) notePolicy(live *admissionPolicy) {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	generation := generationOf(live)
	switch isLater := len(h.edits) > 0 && generation > h.edits[len(h.edits)-1].generation; {
	case live.UID == h.uid && isLater:
	case live.UID == h.uid && live.Generation == h.specGeneration:
		return
	default:
		// The policy was made again, edited by someone else or repaired, so nothing earlier speaks for it.
		h.edits, h.confirmed = nil, 0
	}
	h.uid, h.specGeneration = live.UID, live.Generation
	h.edits = append(h.edits, edit{generation: generation, seen: time.Now()})
	for len(h.edits) > 1 && time.Since(h.edits[1].seen) > policyRefresh {
		h.edits = h.edits[1:]
	}
}

// generation is that of the holds in the policy.
func (h *history) generation() int64 {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	if len(h.edits) == 0 {
		return 0
	}
	return h.edits[len(h.edits)-1].generation
}

// settlesAt returns when every API server has a generation or a later one, if the policy has that yet.
func (h *history) settlesAt(generation int64) (at time.Time, written bool) {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	i := slices.IndexFunc(h.edits, func(e edit) bool { return e.generation >= generation })
	if i < 0 {
		return time.Time{}, false
	}
	return h.edits[i].seen.Add(policyRefresh), true
}

// isSettled reports whether a generation is known to be in force everywhere.
func (h *history) isSettled(generation int64) bool {
	at, written := h.settlesAt(generation)
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	return written && !time.Now().Before(at) && h.confirmed >= generation
}

func (h *history) confirm(generation int64) {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	h.confirmed = max(h.confirmed, generation)
}
