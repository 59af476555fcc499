package holds

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// In format 2, the end of a key gives the phase.
const (
	partsSuffix   = ".parts"
	cascadeSuffix = ".cascade"
)

// stored is an entry in the ConfigMap. The format is the start of its key.
type stored struct {
	Entry
	Held   bool `json:"held,omitempty"`
	Judged bool `json:"judged,omitempty"`
}

func encodeEntry(entry Entry) (string, error) {
	value, err := json.Marshal(stored{Entry: entry, Held: entry.isHold(), Judged: entry.Phase == Held})
	return string(value), err
}

// decodeEntry reports false for an entry of another format.
func decodeEntry(key, value string) (Entry, bool) {
	var s stored
	if json.Unmarshal([]byte(value), &s) != nil {
		return Entry{}, false
	}
	if s.Release.Name != "" {
		s.Release.Kind = model.ReleaseOwner
	}
	switch {
	case strings.HasSuffix(key, partsSuffix):
		s.Phase = PartsHeld
	case strings.HasSuffix(key, cascadeSuffix):
		s.Phase = Cascading
	case s.Held && s.Judged:
		s.Phase = Held
	case s.Held:
		s.Phase = Pending
		s.AnyHook = s.AnyHook || !s.Counted && len(s.Writes) == 0
	case len(s.DroppedUIDs) > 0:
		s.Phase = Upgrading
	default:
		s.Phase = Passed
	}
	return s.Entry, s.key() == key
}

// decode reads the data of the ConfigMap.
func decode(data map[string]string, now time.Time) Entries {
	all := Entries{}
	for key, value := range data {
		if entry, ok := decodeEntry(key, value); ok {
			all[key] = entry
		}
	}
	all.expire(now)
	return all
}

// encode returns the new data of the ConfigMap. During a rolling upgrade a newer replica's entries may
// hold more than this one can read, so what did not change here stays as it was until it runs out.
func encode(all Entries, old map[string]string, now time.Time) (map[string]string, error) {
	data := map[string]string{}
	for key, value := range old {
		var other struct{ Until time.Time }
		if _, known := decodeEntry(key, value); !known && json.Unmarshal([]byte(value), &other) == nil && now.Before(other.Until) {
			data[key] = value
		}
	}
	for key, entry := range all {
		if before, _ := decodeEntry(key, old[key]); reflect.DeepEqual(before, entry) {
			data[key] = old[key]
			continue
		}
		value, err := encodeEntry(entry)
		if err != nil {
			return nil, err
		}
		data[key] = value
	}
	return data, nil
}
