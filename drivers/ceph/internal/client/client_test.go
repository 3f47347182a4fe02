package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/client/clienttest"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// slow takes a second over each command.
type slow struct{ clienttest.Script }

func (s *slow) Send(ctx context.Context, request client.Request) ([]byte, string, error) {
	time.Sleep(time.Second)
	return s.Script.Send(ctx, request)
}

func TestTheOSDMapIsReadOnceForEachEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := &clienttest.Script{Answers: map[string]string{}}
		ceph := client.New(script)
		for _, c := range []struct {
			after        time.Duration
			epoch, dumps int
		}{{0, 7, 1}, {time.Second, 7, 1}, {time.Second, 8, 2}, {time.Second, 3, 3}, {2 * time.Minute, 3, 4}} {
			time.Sleep(c.after)
			script.Answers["osd stat"] = fmt.Sprintf(`{"epoch": %d}`, c.epoch)
			if _, err := ceph.OSDMap(t.Context()); err != nil || len(script.Sent("osd dump")) != c.dumps {
				t.Errorf("%+v: got %d dumps, and %v", c, len(script.Sent("osd dump")), err)
			}
		}
	})
}

func TestAnswersAreCachedByTheWholeCommandUntilAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := &clienttest.Script{Refusals: map[string]syscall.Errno{"refused": syscall.EINVAL}}
		ceph := client.New(script)
		ask := func(after, pool string, want int) {
			t.Helper()
			_, err := client.NewRead[struct{}]("pool get", client.Arg("pool", pool)).Cached(t.Context(), ceph.Reader)
			if got := len(script.Sent("pool get")); err != nil || got != want {
				t.Errorf("%s: %d commands were sent (%v), want %d", after, got, err, want)
			}
		}
		ask("at first", "a", 1)
		ask("asked again", "a", 1)
		ask("for another pool", "b", 2)
		if err := ceph.Do(t.Context(), client.NewWrite("refused"), client.NewWrite("next")); err == nil || script.Sent("next") != nil {
			t.Errorf("a refusal must stop the commands after it, and the error is %v", err)
		}
		ask("after a write", "a", 3)
		time.Sleep(time.Second)
		ask("a second later", "a", 4)
	})
}

func TestACommandReturnsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &slow{}
		ceph := client.New(conn)
		var written atomic.Int64
		ceph.Watch(func(client.Write) { written.Add(1) })
		for name, call := range map[string]func(context.Context) error{
			"a read":  func(ctx context.Context) error { _, err := ceph.Status(ctx); return err },
			"a write": func(ctx context.Context) error { return ceph.DoAll(ctx, client.RemoveRecord("x")) },
		} {
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Millisecond {
				t.Errorf("%s: got %v after %s", name, err, time.Since(began))
			}
			if err := errors.Join(call(ctx), ceph.Use(ctx, nil)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s after the deadline: got %v", name, err)
			}
			cancel()
		}
		if _, err := ceph.Status(t.Context()); err != nil {
			t.Errorf("the next caller got %v", err)
		}
		if synctest.Wait(); written.Load() != 1 || len(conn.Sent("config-key rm")) != 1 {
			t.Errorf("the write that was given up must be noted once it ends, and %d were", written.Load())
		}
	})
}

func TestSilenceIsToldFromRefusal(t *testing.T) {
	const available = `{"available": true}`
	for name, c := range map[string]struct {
		viaManager bool
		stat       string
		code       syscall.Errno
		want       error
		sent       int
	}{
		"the monitors time out": {code: syscall.ETIMEDOUT, want: client.ErrUnreachable, sent: 1},
		"the manager times out": {true, available, syscall.ETIMEDOUT, client.ErrNoManager, 1},
		"there is no manager":   {viaManager: true, want: client.ErrNoManager},
		"the manager refuses":   {true, available, syscall.EBUSY, clienttest.Errno(syscall.EBUSY), 1},
	} {
		script := &clienttest.Script{Answers: map[string]string{"mgr stat": c.stat}, Refusals: map[string]syscall.Errno{"x": c.code}}
		w := client.NewWrite("x")
		if c.viaManager {
			w = w.ViaManager()
		}
		err := client.New(script).Do(t.Context(), w)
		_, refused := errors.AsType[*client.Refusal](err)
		if !errors.Is(err, c.want) || kit.IsWaiting(err) == refused || len(script.Sent("x")) != c.sent {
			t.Errorf("%s: got %v, with %d commands sent", name, err, len(script.Sent("x")))
		}
	}
}

func TestAManagerThatIsLoadingItsModulesIsWaitedFor(t *testing.T) {
	for explanation, waits := range map[string]bool{
		"Module 'volumes' is not enabled/loaded (required by command 'x')": true,
		"operation is not allowed on this subvolume":                       false,
	} {
		script := &clienttest.Script{
			Answers: map[string]string{"mgr stat": `{"available": true}`}, Refusals: map[string]syscall.Errno{"x": syscall.ENOTSUP}, Explanation: explanation,
		}
		// The manager has answered, so it must not be taken for one that hangs.
		if err := client.New(script).Do(t.Context(), client.NewWrite("x").ViaManager()); kit.IsWaiting(err) != waits || errors.Is(err, client.ErrNoManager) {
			t.Errorf("%s: got %v", explanation, err)
		}
	}
}

func TestAFailingClientSendsNothing(t *testing.T) {
	script, damaged := &clienttest.Script{}, errors.New("damaged")
	ceph := client.New(script).Failing(damaged)
	_, readErr := ceph.Records(t.Context())
	for _, err := range []error{readErr, ceph.Do(t.Context(), client.RemoveRecord("x")), ceph.InPool(t.Context(), "p", nil)} {
		if !errors.Is(err, damaged) || script.Sent("config-key rm") != nil {
			t.Errorf("got %v", err)
		}
	}
}

func TestDecodingTakesNumbersThatAreNotFinite(t *testing.T) {
	got, err := client.Decode[struct{ A, B, C float64 }]([]byte(`{"a":inf,"b":2,"c":-nan}`), nil)
	if err != nil || got.B != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := client.Decode[int]([]byte(`{"key":"secret"}`), nil); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestALinkWithoutMonitorsFailsAtOnce(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err = errors.Join(err, listener.Close()); err != nil {
		t.Fatal(err)
	}
	ceph := client.New(client.NewLink())
	ceph.Aim(client.Target{Monitors: []string{listener.Addr().String()}})
	_, err = ceph.MonMap(t.Context())
	if !errors.Is(err, client.ErrUnreachable) || ceph.DownFor() == 0 || ceph.Key() != "" {
		t.Errorf("got %v, down for %s", err, ceph.DownFor())
	}
	if ceph.Close(); ceph.Background().Err() == nil {
		t.Error("background work goes on after Close")
	}
}

func TestAFreshAnswerIsSharedOnlyByThoseWhoWaitedBeforeItWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := &slow{clienttest.Script{Answers: map[string]string{"mgr stat": `{"available": true}`}}}
		ceph := client.New(script)
		answers := make([]*model.PGStates, 17)
		ask := func(i int) {
			var err error
			if answers[i], err = ceph.PGStates(t.Context()); err != nil {
				t.Error(err)
			}
		}
		go ask(0)
		time.Sleep(time.Second / 2)
		for i := 1; i < 16; i++ {
			go ask(i)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		ask(16)
		if sent := len(script.Sent("pg dump")); sent != 3 || answers[0] == answers[1] || answers[1] != answers[15] {
			t.Errorf("%d commands were sent, and the answers are %v", sent, answers)
		}
	})
}
