package server

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// phase is what a replica observes once a second, for some seconds.
type phase struct {
	seconds     int
	cause       inforce.Cause
	awaitsRules bool
}

func live(leads, converts bool, phases ...phase) (*standing, time.Time) {
	s := &standing{}
	if leads {
		s.leadingSince = start
	}
	now := start
	for _, p := range phases {
		observation := inforce.Observation{State: model.Absent, Answer: inforce.Answer{Cause: p.cause}}
		if p.cause == "" {
			observation.State = model.Present
		}
		if p.cause != inforce.Unreachable && p.cause != inforce.SwitchedOff {
			observation.Mode = config.Enforce
		}
		for range p.seconds {
			now = now.Add(time.Second)
			s.note(observation, p.awaitsRules, converts, now)
		}
	}
	return s, now
}

func TestReadiness(t *testing.T) {
	const leader, follower = true, false
	unreached := func(seconds int) phase { return phase{seconds, inforce.Unreachable, true} }
	rejected := phase{30, inforce.NoRules, true}
	inForce := phase{1, "", false}
	for name, tc := range map[string]struct {
		leads, converts bool
		phases          []phase
		want            readiness
		resigns         bool
	}{
		"a leader that cannot answer yet":    {leads: leader, want: waiting},
		"a new leader":                       {leads: leader, phases: []phase{unreached(9)}, want: onTrial},
		"its follower":                       {leads: follower, phases: []phase{unreached(9)}, want: waiting},
		"a leader that was not reached":      {leads: leader, phases: []phase{unreached(24)}, want: waiting},
		"the end of its turn":                {leads: leader, phases: []phase{unreached(25)}, want: waiting, resigns: true},
		"a follower never gives up":          {leads: follower, phases: []phase{unreached(600)}, want: waiting},
		"in force":                           {leads: follower, phases: []phase{unreached(3), inForce}, want: ready},
		"rules that the cluster rejects":     {leads: leader, phases: []phase{rejected}, want: waiting, resigns: true},
		"the same, with an adopted CRD":      {leads: leader, converts: true, phases: []phase{rejected}, want: ready},
		"an adopted CRD, but unreached":      {leads: follower, converts: true, phases: []phase{unreached(30)}, want: waiting},
		"a policy that is not loaded yet":    {leads: follower, phases: []phase{unreached(30), {4, inforce.Impaired, false}}, want: waiting},
		"a leader that was reached late":     {leads: leader, phases: []phase{unreached(9), {4, inforce.Impaired, false}}, want: onTrial},
		"a restart under an older leader":    {leads: follower, phases: []phase{{6, inforce.Outdated, false}}, want: ready},
		"a restart after the off switch":     {leads: follower, phases: []phase{{6, inforce.SwitchedOff, false}}, want: ready},
		"a short outage of the network":      {leads: leader, phases: []phase{{60, "", false}, {20, inforce.Unreachable, false}}, want: ready},
		"a long one, which a new port cures": {leads: leader, phases: []phase{inForce, {25, inforce.Unreachable, false}}, want: ready, resigns: true},
	} {
		s, now := live(tc.leads, tc.converts, tc.phases...)
		if got, resigns := s.readiness(now), s.turnIsOver(now); got != tc.want || resigns != tc.resigns {
			t.Errorf("%s: got %s, resigns %t; want %s, %t", name, got, resigns, tc.want, tc.resigns)
		}
	}
}
