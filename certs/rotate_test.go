package certs

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestAPairIsServedOnlyOnceEveryCallerTrustsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var published []byte
		r := &Rotator{Store: &Store{namespace: "ns"}, Published: func(bundle []byte) bool { return bytes.Equal(bundle, published) }}
		secret := &corev1.Secret{}
		step := func(after time.Duration, want stage) state {
			t.Helper()
			time.Sleep(after)
			current, readErr := readState(secret)
			next, reached, err := r.advance(t.Context(), current, r.selfManaged)
			if readErr != nil || err != nil || reached != want {
				t.Fatalf("got reached %q (%v, %v), want %q", reached, readErr, err, want)
			}
			if reached != "" {
				r.stableSince = time.Time{}
			}
			next.writeTo(secret)
			if _, err := (pair{next.serving.cert, next.serving.key, next.bundle()}).load(Host("ns")); err != nil {
				t.Fatalf("after reached %q: %v", reached, err)
			}
			return next
		}
		first := step(0, "issued")
		step(200*24*time.Hour, "")
		staged := step(50*24*time.Hour, "trusting the next CA")
		step(time.Hour, "")
		published = staged.bundle()
		step(0, "")
		second := step(overlap, "serving the next pair")
		if second.serving.equal(first.serving) || !cmp.Equal(second.bundle(), published) {
			t.Error("the pair did not change, or the bundle did")
		}
		step(0, "")
		if last := step(overlap, "dropped the previous CA"); !cmp.Equal(last.bundle(), second.serving.ca) {
			t.Error("the previous CA is still trusted")
		}
		step(2*validity, "issued")
	})
}
