package holds

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Release 0.1.0 stored these, so they must stay readable for good.
const (
	releasedSubject = `{"release":{"namespace":"ns","name":"r"},"user":"alice","recordNamespace":"ns","until":"2027-01-02T00:00:30Z",`
	releasedHold    = releasedSubject + `"held":true,"judged":true,"life":34000000000,"hooks":["ns/Job/wipe"],"configurations":true}`
	releasedPending = releasedSubject + `"held":true,"life":30000000000}`
	releasedPass    = releasedSubject + `"clears":["uid"]}`
)

func TestTheReleasedFormat(t *testing.T) {
	open := func(value string) *world {
		w := newWorld(t)
		w.all = decode(map[string]string{subject.Key(): value}, start)
		return w
	}
	hook := func(name string) Request {
		return Request{Action: CreateHook, User: "alice", Kind: "Job", Object: &metav1.ObjectMeta{Namespace: "ns", Name: name}}
	}
	w := open(releasedHold)
	w.wantInPolicy(true)
	w.send(hook("other"), false)
	w.send(hook("wipe"), true)
	w.send(deletion(deployment), true)
	w.wait(33 * time.Second)
	w.send(deletion(deployment), true)
	w.wait(34 * time.Second)
	w.send(deletion(deployment), false)

	w = open(releasedPending)
	w.send(hook("other"), true)
	w.send(deletion(deployment), true)
	if !open(releasedPass).all.allows("alice", "uid") {
		t.Error("the pass allows nothing")
	}
}

func TestANewerReplicasEntriesSurviveAWrite(t *testing.T) {
	old := map[string]string{
		subject.Key(): releasedSubject + `"held":true,"newer":1}`,
		"v2.live":     `{"until":"2027-01-02T00:00:30Z","release":[]}`,
		"v2.lapsed":   `{"until":"2027-01-01T00:00:00Z"}`,
	}
	got, err := encode(decode(old, start), old, start)
	delete(old, "v2.lapsed")
	if diff := cmp.Diff(old, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
