package model

// State is the outcome of a live read.
type State int

// Unobserved is the zero value, so a read that was never made proves nothing.
const (
	Unobserved State = iota
	Absent
	Present
)

func (s State) String() string {
	return [...]string{"unobserved", "absent", "present"}[s]
}

// MarshalText gives the state's name in JSON and YAML.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Fact is a state with what was seen, or with why nothing could be. It keeps "not known" apart from
// "not there".
type Fact struct {
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	// PublicReason is the Reason of an unobserved fact for any reader. An error can name objects.
	PublicReason string `json:"-"`
	// Passing means that the read failed for a cause that tends to pass, such as a time-out.
	Passing bool `json:"-"`
}

// Found is the fact that something is present, with a name for it.
func Found(what string) Fact { return Fact{State: Present, Reason: what} }

// NotFound is the fact that a live read found nothing.
func NotFound() Fact { return Fact{State: Absent} }
