package conversion

import (
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// handBacks remembers the last adoption of each CRD, and when this replica saw it end. An API server
// calls lifeguard for an unknown time after a hand-back. The converter and the fence both go by this
// record, and the converter stops first, so nothing is converted without the whole fence.
type handBacks struct {
	mu   sync.RWMutex
	last map[string]lastAdoption
}

type lastAdoption struct {
	id string
	// ended is zero while the CRD is adopted.
	ended time.Time
}

// observe notes the state of a CRD, which is nil if it is gone.
func (h *handBacks) observe(name string, crd *model.CRD, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last, found := h.last[name]
	switch {
	case crd == nil:
		delete(h.last, name)
	case crd.Adoption != nil:
		h.last[name] = lastAdoption{id: crd.Adoption.ID}
	case found && last.ended.IsZero():
		h.last[name] = lastAdoption{id: last.id, ended: now}
	}
}

func (h *handBacks) get(name string) lastAdoption {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.last[name]
}

func (a lastAdoption) endedBefore(moment time.Time) bool {
	return !a.ended.IsZero() && a.ended.Before(moment)
}

// over reports whether an adoption ended too long ago to convert for it.
func (h *handBacks) over(name, id string, now time.Time) bool {
	last := h.get(name)
	return last.id == id && last.endedBefore(now.Add(-orphan.ConvertsAfterHandBack))
}

// fenced returns the adoption for which the whole fence must still stand, or "".
func (h *handBacks) fenced(name string, now time.Time) string {
	last := h.get(name)
	if last.endedBefore(now.Add(-orphan.FencedAfterHandBack)) {
		return ""
	}
	return last.id
}
