package progress

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheFirstLongTaskDraws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal bytes.Buffer
		ctx := To(t.Context(), &terminal)
		short := Start(ctx, "Short", 1)
		time.Sleep(delay / 2)
		short.End()

		long := Start(ctx, "Saving", 3)
		inner := Start(ctx, "Inner", 0)
		long.Step()
		time.Sleep(delay + refresh/2)
		long.Step()
		time.Sleep(refresh)
		inner.End()
		long.End()
		if want := "\r\x1b[KSaving: 1 of 3\r\x1b[KSaving: 2 of 3\r\x1b[K"; terminal.String() != want {
			t.Errorf("got %q, want %q", terminal.String(), want)
		}
	})
}
