package task

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/mover/device"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func statOf(t *testing.T, path string) (stat unix.Stat_t) {
	t.Helper()
	must(t, unix.Lstat(path, &stat))
	return stat
}

func TestACopyOfBlocksIsExactAndThin(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
	data := make([]byte, 10*device.ChunkSize+1<<20)
	for _, offset := range []int{0, device.Grain - 1, 3*device.Grain + 5, device.ChunkSize - 100, len(data) - 200} {
		_, err := rand.Read(data[offset : offset+200])
		must(t, err)
	}
	must(t, os.WriteFile(from, data, 0o600), os.WriteFile(to, nil, 0o600), os.Truncate(to, device.ChunkSize))
	if err := copyBlocks(t.Context(), from, to, &progress{out: io.Discard}); err == nil {
		t.Error("the source went into a smaller target")
	}
	must(t, os.Truncate(to, int64(len(data))), copyBlocks(t.Context(), from, to, &progress{out: io.Discard}))
	got, err := os.ReadFile(to)
	if must(t, err); !bytes.Equal(got, data) {
		t.Error("the copy differs")
	}
	if used := statOf(t, to).Blocks * 512; used > 8*device.Grain {
		t.Errorf("the copy takes %d bytes", used)
	}
}

func TestACopyOfFilesKeepsLinksAttributesAndHoles(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	in := filepath.Join
	must(t, os.WriteFile(in(from, "a"), []byte("text"), 0o640), os.Link(in(from, "a"), in(from, "--b\n")), unix.Mkfifo(in(from, "fifo"), 0o600),
		unix.Setxattr(in(from, "a"), "user.colour", []byte("red"), 0), os.WriteFile(in(from, "sparse"), nil, 0o600), os.Truncate(in(from, "sparse"), 64<<20),
		os.WriteFile(in(to, ".a.partial"), nil, 0o600))
	var said strings.Builder
	must(t, copyFiles(t.Context(), from, to, &progress{out: &said}))
	value := make([]byte, 3)
	_, err := unix.Getxattr(in(to, "--b\n"), "user.colour", value)
	entries, listErr := os.ReadDir(to)
	must(t, err, listErr)
	if a, sparse := statOf(t, in(to, "a")), statOf(t, in(to, "sparse")); a.Nlink != 2 || string(value) != "red" || sparse.Blocks > 8 || len(entries) != 4 {
		t.Errorf("%d links, the attribute %q, %d blocks in the hole, and the entries %v", a.Nlink, value, sparse.Blocks, entries)
	}
	if !strings.Contains(said.String(), "% copied\n") {
		t.Errorf("the progress was %q", &said)
	}
}

func TestACheckFindsASpareSuperblock(t *testing.T) {
	device := filepath.Join(t.TempDir(), "device")
	must(t, os.WriteFile(device, nil, 0o600), os.Truncate(device, 64<<20), exec.Command("mkfs.ext4", "-q", device).Run())
	file, err := os.OpenFile(device, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(make([]byte, 2048), 0)
	must(t, err, file.Close())
	var said strings.Builder
	if err := check(device, &said); err != nil || exec.Command("e2fsck", "-fn", device).Run() != nil {
		t.Errorf("the filesystem is not sound: %v\n%s", err, &said)
	}
}
