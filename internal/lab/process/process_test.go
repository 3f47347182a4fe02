package process

import (
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func TestIDNamesOneProcess(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Wait() }()
	id, err := Identify(child.Process.Pid)
	if err != nil || !id.Alive() {
		t.Errorf("got %v, %v", id, err)
	}
	for _, other := range []ID{{}, {id.PID, id.Start + 1, id.Boot}, {id.PID, id.Start, "an earlier boot"}} {
		if other.Alive() {
			t.Errorf("%v counts as alive", other)
		}
	}
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	err = Await(t.Context(), 10*time.Second, func() error {
		if id.Alive() {
			return errors.New("a zombie counts as alive")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestParseStat(t *testing.T) {
	for _, test := range []struct {
		stat  string
		start uint64
		err   error
	}{
		{"7 (a) Z (b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0", 4242, nil},
		{"7 (ending) Z 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 4242 0", 4242, nil},
		{"7 (ended) Z 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0", 0, os.ErrProcessDone},
	} {
		if start, err := parseStat([]byte(test.stat)); start != test.start || !errors.Is(err, test.err) {
			t.Errorf("%s: got %d, %v", test.stat, start, err)
		}
	}
}

func TestParseMounts(t *testing.T) {
	got := ParseMounts(`40 1 0:300 / /my\040volume rw shared:2 master:1 - fuse.keelson  rw,user_id=0
cut short
41 1 0:41 / /sys/fs/fuse/connections rw - fusectl none rw
`)
	want := []Mount{
		{unix.Mkdev(0, 300), "/", "/my volume", "fuse.keelson", []string{"rw", "user_id=0"}},
		{unix.Mkdev(0, 41), "/", "/sys/fs/fuse/connections", "fusectl", []string{"rw"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	if !got[0].IsFUSE() || got[1].IsFUSE() {
		t.Error("only the first is FUSE")
	}
}
