package conversion

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

func TestNoReplicaConvertsOnceAnyHasOpenedTheFence(t *testing.T) {
	handBack := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	replica := func(lag time.Duration) *handBacks {
		h := &handBacks{last: map[string]lastAdoption{}}
		h.observe("crd", &model.CRD{Adoption: &model.Adoption{ID: "id"}}, handBack.Add(-time.Hour))
		if h.fenced("crd", handBack) != "id" || h.over("crd", "id", handBack) {
			t.Fatal("a replica that has not seen the hand-back must go on as before")
		}
		h.observe("crd", &model.CRD{}, handBack.Add(lag))
		// A later change of the CRD does not start the clock again.
		h.observe("crd", &model.CRD{}, handBack.Add(time.Minute))
		return h
	}
	prompt := replica(0)
	late := replica(2 * time.Second)
	for now := handBack; now.Before(handBack.Add(10 * time.Second)); now = now.Add(100 * time.Millisecond) {
		if prompt.fenced("crd", now) == "" && !late.over("crd", "id", now) {
			t.Fatalf("after %v one replica converts and the other does not fence", now.Sub(handBack))
		}
	}
	if prompt.over("crd", "id", handBack.Add(time.Second)) || prompt.fenced("crd", handBack.Add(6*time.Second)) != "" {
		t.Error("it must convert for a moment, and not fence for long")
	}
}
