package orphan

import "time"

// Timer measures how long something has been so. The zero value is stopped.
type Timer struct{ since time.Time }

// Started returns the timer running: from now, unless it runs already.
func (t Timer) Started(now time.Time) Timer {
	if t.since.IsZero() {
		return Timer{since: now}
	}
	return t
}

// Left is how much of a wait remains. For a stopped timer that is all of it.
func (t Timer) Left(wait time.Duration, now time.Time) time.Duration {
	return max(wait-now.Sub(t.Started(now).since), 0)
}

// Sooner returns the shorter of two waits, where 0 means no wait at all.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// RescueLife is how long the annotation of a rescue counts after its value last changed.
const RescueLife = 30 * time.Second

// RescueLease follows the annotation that a running rescue keeps changing. It is timed by the server's
// clock, since the user's may be set otherwise.
type RescueLease struct {
	value   string
	renewed Timer
}

// Seeing returns the lease after the annotation was read with a value.
func (l RescueLease) Seeing(value string, now time.Time) RescueLease {
	if value == l.value {
		return l
	}
	return RescueLease{value: value, renewed: Timer{}.Started(now)}
}

// Left is how long the lease has to run. It has expired if there is an annotation and nothing is left.
func (l RescueLease) Left(now time.Time) (left time.Duration, expired bool) {
	if l.value == "" {
		return 0, false
	}
	left = l.renewed.Left(RescueLife, now)
	return left, left == 0
}
