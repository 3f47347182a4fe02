package cephfs

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/model"
)

func fsmapOf(t *testing.T, text string) *model.FSMap {
	t.Helper()
	fsmap, err := client.Decode[model.FSMap]([]byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return &fsmap
}

func TestAFilesystemIsKnownByItsMetadataPool(t *testing.T) {
	fsmap := fsmapOf(t, `{"filesystems": [
		{"mdsmap": {"fs_name": "renamed", "metadata_pool": 1}}, {"mdsmap": {"fs_name": "theirs", "metadata_pool": 2}}]}`)
	once := func(name string) *model.Pool {
		return &model.Pool{ID: 3, Applications: map[string]map[string]string{"cephfs": {"metadata": name}}}
	}
	for what, c := range map[string]struct {
		object, name   string
		meta           *model.Pool
		entered, taken bool
	}{
		"new":                         {object: "a", name: "a"},
		"it has its pools":            {object: "a", meta: &model.Pool{ID: 3}, name: "a"},
		"it has another name":         {object: "theirs", meta: &model.Pool{ID: 1}, name: "renamed", entered: true},
		"retained under another name": {object: "a", meta: once("b"), name: "b"},
		"new, and its name is taken":  {object: "theirs", name: "theirs", taken: true},
		"taken while it was retained": {object: "a", meta: once("theirs"), name: "theirs", taken: true},
	} {
		if got := identify(c.object, pool.Set{MetaPool: c.meta}, fsmap); got.name != c.name || (got.entry != nil) != c.entered || got.nameTaken != c.taken {
			t.Errorf("%s: got %+v", what, got)
		}
	}
}

func TestServers(t *testing.T) {
	for _, c := range []struct{ state, damaged, standby, inactive, mayStopA string }{
		{state: "up:active", standby: "my-fs-b"},
		{state: "up:active", standby: "other-b", mayStopA: "no other server"},
		{state: "up:replay", standby: "my-fs-b", inactive: "has taken over"},
		{state: "up:replay", standby: "other-b", inactive: "has taken over", mayStopA: "no other server"},
		{state: "up:active", standby: "my-fs-b", damaged: "0", inactive: "damaged"},
	} {
		fsmap := fsmapOf(t, fmt.Sprintf(`{"standbys": [{"name": %q, "state": "up:standby"}], "filesystems": [{"mdsmap":
			{"damaged": [%s], "info": {"gid": {"name": "my-fs-a", "state": %q}}}}]}`, c.standby, c.damaged, c.state))
		wantError(t, fmt.Sprintf("%+v: the filesystem", c), filesystem{entry: &fsmap.Filesystems[0]}.checkActive(), c.inactive)
		wantError(t, fmt.Sprintf("%+v: the first server", c), MayStopServer(fsmap, "my-fs-a", false), c.mayStopA)
		wantError(t, fmt.Sprintf("%+v: the standby", c), MayStopServer(fsmap, c.standby, false), "")
	}
	fsmap := fsmapOf(t, `{"filesystems": [{"mdsmap": {"in": [0, 1], "info": {
		"1": {"name": "fs-a", "rank": 0, "state": "up:active"}, "2": {"name": "fs-b", "rank": 0, "state": "up:standby-replay"},
		"3": {"name": "fs-c", "rank": 1, "state": "up:active"}}}}]}`)
	wantError(t, "a rank that has a follower", MayStopServer(fsmap, "fs-a", false), "")
	wantError(t, "a rank that has none", MayStopServer(fsmap, "fs-c", false), "no other server")
	wantError(t, "an upgrade with two ranks", MayStopServer(fsmap, "fs-b", true), "down to one active server")
	fsmap = fsmapOf(t, `{"standbys": [{"name": "fs-c", "state": "up:standby"}], "filesystems": [{"mdsmap": {"in": [0, 1], "info": {
		"1": {"name": "fs-a", "rank": 0, "state": "up:active"}, "2": {"name": "fs-b", "rank": 1, "state": "up:rejoin"}}}}]}`)
	wantError(t, "while another rank is taken over", MayStopServer(fsmap, "fs-a", false), "mds.fs-b is not ready")
}

func TestAKeptFilesystemGetsItsPoolsBeforeItsServers(t *testing.T) {
	entry := &fsmapOf(t, `{"filesystems": [{"mdsmap": {"fs_name": "a", "data_pools": [1]}}]}`).Filesystems[0]
	writes := corrections(entry, &model.Pool{ID: 2, Name: "coded"})
	if len(writes) != 3 || writes[0].Prefix() != "fs add_data_pool" || !strings.Contains(writes[2].String(), "joinable") {
		t.Errorf("got %v", writes)
	}
}

func TestWhatIsListed(t *testing.T) {
	index := map[string][]byte{
		"pvc-live":          []byte(`{"finished": true}`),
		"pvc-unfinished":    []byte(`{}`),
		"pvc-vanished":      []byte(`{"finished": true}`),
		"trash/pvc-deleted": []byte(`{}`),
		"snap-of-deleted":   []byte(`{"source": "pvc-deleted", "finished": true}`),
		"snap-of-vanished":  []byte(`{"source": "pvc-vanished", "finished": true}`),
		"snap-unfinished":   []byte(`{"source": "pvc-live"}`),
		"pvc-damaged":       []byte(`{`),
	}
	if got := fmt.Sprint(listed(index, []string{"pvc-live", "pvc-deleted", "theirs"})); got != "[pvc-live snap-of-deleted theirs]" {
		t.Errorf("got %s", got)
	}
	if _, ok := liveEntries(index)["pvc-damaged"]; !ok {
		t.Error("a damaged entry would not keep a retained filesystem from being erased")
	}
}

// wantError takes an empty text to mean no error.
func wantError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (text == "") != (err == nil) || (err != nil && !strings.Contains(err.Error(), text)) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}
