package kit_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// stuckClient ignores its context, as a call into a C library does.
type stuckClient struct {
	client.Client
	release chan struct{}
}

func (c stuckClient) Get(ctx context.Context, _ client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	<-c.release
	return ctx.Err()
}

func TestWatchdogNoticesAStuckPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dog kit.Watchdog
		stuck := stuckClient{release: make(chan struct{})}
		loop := kit.Loop[*v1alpha1.Pool, int]{
			Client: stuck, Watchdog: &dog, Deadline: time.Minute,
			New: func() *v1alpha1.Pool { return &v1alpha1.Pool{} },
		}
		done := make(chan error)
		go func() {
			_, err := loop.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: "fast"}})
			done <- err
		}()

		time.Sleep(time.Minute + time.Second)
		if err := dog.Check(nil); err != nil {
			t.Errorf("while the pass may still be writing its status: %v", err)
		}
		time.Sleep(time.Minute)
		if err := dog.Check(nil); err == nil || !strings.Contains(err.Error(), "fast") {
			t.Errorf("long after the deadline: %v", err)
		}
		close(stuck.release)
		if err := <-done; err == nil {
			t.Error("the pass hid its time-out")
		}
		if err := dog.Check(nil); err != nil {
			t.Errorf("after the pass ended: %v", err)
		}
	})
}
