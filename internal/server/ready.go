package server

import (
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

const (
	// trial is how long a leader that no call has reached says that it is ready, since a Service is routed
	// only to ready pods. The other replicas wait meanwhile, and so does an install.
	trial = 10 * time.Second
	// turn is how long such a leader keeps the Lease. By its end the kubelet has seen the trial fail, so two
	// trials never overlap.
	turn = trial + 15*time.Second
	// patience is how long a replica that is reached waits for the guard to be in force. After that it is ready
	// all the same, because adopted CRDs need its conversions.
	patience = 5 * time.Second
)

// readiness is what /readyz says.
type readiness string

const (
	waiting readiness = "waiting"
	onTrial readiness = "on trial"
	// ready is for good: a replica that left the Service for a passing fault would turn it into an outage.
	ready readiness = "ready"
)

// standing is what a replica has seen of the guard, and when. Its methods read no clock.
type standing struct {
	observation inforce.Observation
	// changed is when the observation last got another cause.
	changed time.Time
	// blocked and unblocked are the last times at which an install had to wait, and had not to.
	blocked, unblocked time.Time
	// leadingSince is zero on a replica that does not lead.
	leadingSince time.Time
	isReady      bool
}

// note takes in an observation. awaitsRules means that the registration has yet to be filled in, and
// converts that some CRD is adopted.
func (s *standing) note(observation inforce.Observation, awaitsRules, converts bool, now time.Time) {
	if s.changed.IsZero() {
		s.blocked = now
	}
	if s.changed.IsZero() || observation.Cause != s.observation.Cause {
		s.changed = now
	}
	s.observation = observation
	if observation.Cause == inforce.Unreachable || awaitsRules && (!converts || !observation.Reached()) {
		s.blocked = now
		return
	}
	s.unblocked = now
	s.isReady = s.isReady || observation.State == model.Present || now.Sub(s.blocked) >= patience
}

func (s *standing) readiness(now time.Time) readiness {
	switch {
	case s.isReady:
		return ready
	case !s.changed.IsZero() && !s.leadingSince.IsZero() && (now.Sub(s.leadingSince) < trial || s.unblocked.After(s.blocked)):
		return onTrial
	}
	return waiting
}

// turnIsOver reports whether a leader should let another replica have a trial. That may be a new one, on a
// port that the API server can reach.
func (s *standing) turnIsOver(now time.Time) bool {
	return !s.leadingSince.IsZero() && s.blocked.After(s.unblocked) && min(now.Sub(s.leadingSince), now.Sub(s.unblocked)) >= turn
}

// observeEvery is the wait between dry runs while nothing changes.
const observeEvery = 10 * time.Second

// pause is the wait before the next dry run. It is short after a change, and while an install waits.
func (s *standing) pause(now time.Time) time.Duration {
	growing := now.Sub(s.changed) / 4
	switch {
	case !s.isReady:
		return min(max(growing, 50*time.Millisecond), time.Second)
	case s.observation.State != model.Present:
		return min(max(growing, time.Second), observeEvery)
	}
	return observeEvery
}
