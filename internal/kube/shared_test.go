package kube

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestASharedReadStartsAfterItsCallersAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rounds := 0
		shared := NewShared(func() (time.Time, error) {
			rounds++
			started := time.Now()
			time.Sleep(time.Second)
			return started, nil
		})
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				asked := time.Now()
				if started, err := shared.Do(t.Context()); err != nil || started.Before(asked) {
					t.Errorf("a caller that asked at %s got a read of %s: %v", asked, started, err)
				}
			})
			time.Sleep(90 * time.Millisecond)
		}
		callers.Wait()
		if rounds != 3 {
			t.Errorf("there were %d rounds", rounds)
		}
	})
}
