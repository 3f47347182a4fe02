package controller

import (
	"errors"
	"testing"
	"testing/synctest"

	"keelson.dev/keelson/driver/turns"
)

func TestABurstSharesALockAndLetsOthersIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b bursts
		var locks turns.ByName
		entered := make(chan func(), 2*burstSize)
		join := func() {
			leave, err := b.join(t.Context(), "volume", func() (func(), error) { return locks.Take(t.Context(), "volume") })
			if err != nil {
				t.Error(err)
			}
			entered <- leave
		}
		expect := func(when string, want int) {
			t.Helper()
			if synctest.Wait(); len(entered) != want {
				t.Fatalf("%s, %d callers are at work, and not %d", when, len(entered), want)
			}
		}
		refused := errors.New("busy")
		if _, err := b.join(t.Context(), "volume", func() (func(), error) { return nil, refused }); !errors.Is(err, refused) {
			t.Errorf("a lock that is refused gives %v", err)
		}

		join()
		attached := make(chan func(), 1)
		go func() {
			detach, _ := locks.Take(t.Context(), "volume") // The context outlasts the wait.
			attached <- detach
		}()
		synctest.Wait()
		for range burstSize + 1 {
			go join()
		}
		expect("at first", burstSize)
		for range burstSize - 1 {
			(<-entered)()
		}
		if expect("while one is left", 1); len(attached) > 0 {
			t.Fatal("the lock was released early")
		}
		(<-entered)()
		expect("while another call has the lock", 0)
		(<-attached)()
		expect("after that", 2)
		(<-entered)()
		(<-entered)()
		if len(b.open) > 0 {
			t.Errorf("%v is left", b.open)
		}
	})
}
