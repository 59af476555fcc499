package orphan

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

const grace = 10 * time.Second

var (
	start   = time.Unix(1_000_000, 0)
	present = model.Found("Deployment system/operator")
	absent  = model.NotFound()
	unknown = model.Fact{Reason: "timed out"}
)

// world is a cluster as the controller would read it.
type world struct {
	Facts
	answers map[Read]model.Fact
	timers  Timers
}

// orphaned is a converting CRD with objects, whose Service and operator went a grace period ago.
func orphaned(changes ...func(*world)) *world {
	w := &world{
		Facts:   Facts{CRD: sample.CRD(sample.Converting), MayAdopt: true, FenceAvailable: true, Grace: grace, Now: start.Add(grace)},
		answers: map[Read]model.Fact{ReadService: absent, ReadObjects: present, ReadOperator: absent},
		timers:  Timers{ServiceGone: Timer{}.Started(start)},
	}
	for _, change := range changes {
		change(w)
	}
	return w
}

func (w *world) decide() Decision {
	w.Reads = map[Read]model.Fact{}
	for {
		decision := Decide(w.Facts, w.timers)
		if decision.Needs == NoRead {
			w.timers = decision.Timers
			return decision
		}
		w.Reads[decision.Needs] = w.answers[decision.Needs]
	}
}

func reading(read Read, fact model.Fact) func(*world) {
	return func(w *world) { w.answers[read] = fact }
}

func adopted(w *world) {
	sample.Adopted(w.CRD)
	w.Fenced = true
}

func annotated(value string) func(*world) { return func(w *world) { w.CRD.Adopt = value } }

func TestDecide(t *testing.T) {
	type outcome struct {
		State  State
		Action Action
		Reads  int
	}
	retired := func(w *world) { w.FenceAvailable = false }
	disabled := func(w *world) { w.Disabled = true }
	newLeader := func(w *world) { w.timers = Timers{} }
	for name, tc := range map[string]struct {
		world *world
		want  outcome
	}{
		"orphaned":                    {orphaned(), outcome{Adopted, Adopt, 3}},
		"the fallback is off":         {orphaned(disabled), outcome{AdoptionDeclined, DoNothing, 1}},
		"it went off too early":       {orphaned(disabled, adopted), outcome{AdoptionDeclined, DoNothing, 1}},
		"without a webhook":           {orphaned(func(w *world) { w.CRD.Webhook = nil }), outcome{Healthy, DoNothing, 0}},
		"with a URL":                  {orphaned(func(w *world) { w.CRD.Webhook.Service = nil }), outcome{Healthy, DoNothing, 0}},
		"the Service exists":          {orphaned(reading(ReadService, present)), outcome{Healthy, DoNothing, 1}},
		"within the grace period":     {orphaned(newLeader), outcome{ServiceMissing, DoNothing, 1}},
		"without a grace period":      {orphaned(newLeader, func(w *world) { w.Grace = 0 }), outcome{Adopted, Adopt, 3}},
		"no objects":                  {orphaned(reading(ReadObjects, absent)), outcome{NoObjects, DoNothing, 2}},
		"the operator runs":           {orphaned(reading(ReadOperator, present)), outcome{OperatorRunning, DoNothing, 3}},
		"the Service is unobserved":   {orphaned(reading(ReadService, unknown)), outcome{Unobserved, Refresh, 1}},
		"the objects are unobserved":  {orphaned(adopted, reading(ReadObjects, unknown)), outcome{Unobserved, Refresh, 2}},
		"the operator is unobserved":  {orphaned(reading(ReadOperator, unknown)), outcome{Unobserved, Refresh, 3}},
		"adopt=true":                  {orphaned(annotated("true"), reading(ReadService, present)), outcome{Adopted, Adopt, 0}},
		"adopt=true without a fence":  {orphaned(annotated("true"), retired), outcome{AdoptionDeclined, DoNothing, 0}},
		"adopt=false":                 {orphaned(adopted, annotated("false")), outcome{AdoptionDeclined, HandBack, 1}},
		"adopt=anything":              {orphaned(annotated("yes")), outcome{AdoptionDeclined, DoNothing, 1}},
		"outside apiGroups":           {orphaned(func(w *world) { w.MayAdopt = false }), outcome{AdoptionDeclined, DoNothing, 1}},
		"adopted, under a new leader": {orphaned(adopted, newLeader), outcome{Adopted, Refresh, 2}},
		"adopted, but paused":         {orphaned(adopted, func(w *world) { w.CRD.Adoption.Mode = model.Paused }), outcome{Adopted, Adopt, 2}},
		"the Service is back":         {orphaned(adopted, reading(ReadService, present)), outcome{Healthy, HandBack, 1}},
		"the last object is gone":     {orphaned(adopted, reading(ReadObjects, absent)), outcome{NoObjects, HandBack, 2}},
		"lifeguard is being removed":  {orphaned(adopted, retired), outcome{AdoptionDeclined, HandBack, 1}},
		"another writer took it":      {orphaned(adopted, func(w *world) { w.CRD.Adoption.Overwritten = true }), outcome{BackedOff, HandBack, 1}},
		"backing off":                 {orphaned(func(w *world) { w.BackingOff = true }), outcome{BackedOff, DoNothing, 1}},
	} {
		decision := tc.world.decide()
		if got := (outcome{decision.State, decision.Action, len(tc.world.Reads)}); got != tc.want || decision.Reason == "" {
			t.Errorf("%s: got %+v, want %+v; the reason is %q", name, got, tc.want, decision.Reason)
		}
	}
}

func TestTheGracePeriodStartsAnewWhenTheServiceReturns(t *testing.T) {
	w := orphaned(reading(ReadService, present))
	w.decide()
	w.answers[ReadService] = absent
	for _, left := range []time.Duration{grace, grace / 2} {
		if got := w.decide(); got.State != ServiceMissing || got.RequeueAfter != left {
			t.Fatalf("with %s left: got %+v", left, got)
		}
		w.Now = w.Now.Add(grace / 2)
	}
	if got := w.decide(); got.Action != Adopt {
		t.Errorf("got %+v", got)
	}
}

func TestTheFenceLingersAfterAHandBack(t *testing.T) {
	for available, lingers := range map[bool]time.Duration{true: time.Minute, false: FencedAfterHandBack} {
		w := orphaned(reading(ReadService, present))
		w.Fenced = true
		w.FenceAvailable = available
		if got := w.decide(); got.Action != DoNothing || got.RequeueAfter != lingers {
			t.Errorf("at first: got %+v", got)
		}
		w.Now = w.Now.Add(lingers)
		if got := w.decide(); got.Action != LowerFence {
			t.Errorf("after %s: got %+v", lingers, got)
		}
	}
}

func TestARescueLastsWhileItIsRenewed(t *testing.T) {
	var lease RescueLease
	for _, step := range []struct {
		at      time.Duration
		value   string
		left    time.Duration
		expired bool
	}{
		{0, "", 0, false},
		{0, "a", RescueLife, false},
		{RescueLife - time.Second, "a", time.Second, false},
		{RescueLife, "b", RescueLife, false},
		{2 * RescueLife, "b", 0, true},
	} {
		now := start.Add(step.at)
		lease = lease.Seeing(step.value, now)
		if left, expired := lease.Left(now); left != step.left || expired != step.expired {
			t.Errorf("%+v: got %s, %t", step, left, expired)
		}
	}
}

func TestSooner(t *testing.T) {
	for waits, want := range map[[2]time.Duration]time.Duration{{0, 0}: 0, {0, 2}: 2, {3, 0}: 3, {3, 2}: 2} {
		if got := Sooner(waits[0], waits[1]); got != want {
			t.Errorf("%v: got %s", waits, got)
		}
	}
}
