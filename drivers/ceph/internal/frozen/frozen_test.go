package frozen

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

func decode[T any](t *testing.T, text string) *T {
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWhoIsCalled(t *testing.T) {
	maps := func(quorum string, up int, laggy string) map[name]string {
		return serving(
			decode[model.MonMap](t, `{"quorum": [`+quorum+`], "mons": [{"name": "a", "public_addrs": {"addrvec": [{"addr": "m:1"}]}}]}`),
			decode[model.OSDMap](t, fmt.Sprintf(`{"osds": [{"osd": 3, "up": %d, "public_addr": "o:2/77"}, {"osd": 4, "public_addr": "o:4/78"}]}`, up)),
			decode[model.FSMap](t, `{"standbys": [{"name": "b", "addr": "s:4/9"}], "filesystems": [{"mdsmap": {"info": {"x": {"name": "a", "addr": "s:3/8", "laggy_since": "`+laggy+`"}}}}]}`))
	}
	var w Watch
	start, broken := time.Now(), maps("", 0, "then")
	for _, step := range []struct {
		at      time.Duration
		serving map[name]string
		want    string
	}{
		{0, maps("0", 1, ""), "map[]"},
		{10 * time.Second, broken, "map[m:1:true o:2:true s:3:true]"},
		{11 * time.Second, broken, "map[]"},
		{20 * time.Second, maps("0", 0, ""), "map[o:2:true]"},
		{time.Hour, broken, "map[]"},
	} {
		called := map[string]bool{}
		for _, last := range w.absent(step.serving, start.Add(step.at)) {
			called[last.address] = true
		}
		if got := fmt.Sprint(called); got != step.want {
			t.Errorf("after %s: got %s, want %s", step.at, got, step.want)
		}
	}
}

func TestOnlyAMuteDaemonIsHung(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	mute, busy, ended := listen(), listen(), listen()
	_ = ended.Close()
	go func() {
		if conn, err := busy.Accept(); err == nil {
			_, _ = conn.Write([]byte("ceph v2\n"))
		}
	}()
	served := time.Now()
	hung := call(t.Context(), client.NewLink(), map[name]sighting{
		{"osd", "mute"}: {address: mute.Addr().String(), at: served}, {"osd", "busy"}: {address: busy.Addr().String()}, {"osd", "ended"}: {address: ended.Addr().String()},
	})
	if len(hung) != 1 || hung[0].ID != "mute" || !hung[0].StartedBefore.Before(served) {
		t.Errorf("hung: %v", hung)
	}
}
