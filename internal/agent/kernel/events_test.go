package kernel

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestFilesInDev(t *testing.T) {
	dev := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	changes, ended := make(chan struct{}, 100), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		ended <- Events{DevDir: dev, MountInfo: "/proc/self/mountinfo"}.Listen(ctx, func() { changes <- struct{}{} })
	}()
	expect := func(what string) {
		t.Helper()
		select {
		case <-changes:
		case err := <-ended:
			t.Fatal(err)
		case <-time.After(time.Minute):
			t.Fatal("no event for", what)
		}
	}
	expect("the start")
	must(os.Mkdir(filepath.Join(dev, "mapper"), 0o700))
	expect("a new folder")
	must(os.Symlink("../dm-0", filepath.Join(dev, "mapper", "volume")))
	expect("a link in that folder")
	cancel()
	must(<-ended)
}

func TestOtherWritersAreNoEvent(t *testing.T) {
	event := func(mask byte, name string) []byte {
		return append([]byte{1, 0, 0, 0, mask, 0, 0, 0, 0, 0, 0, 0, byte(len(name)), 0, 0, 0}, name...)
	}
	const closedAfterWriting, moved = 0x08, 0x80
	e, null := Events{DevDir: "/dev"}, event(closedAfterWriting, "null\x00\x00\x00\x00")
	if e.concernsADisk(append(null, null...)) {
		t.Error("a write to /dev/null counts")
	}
	if !e.concernsADisk(append(null, event(moved, "sda\x00")...)) {
		t.Error("an event behind such a write is lost")
	}
}
