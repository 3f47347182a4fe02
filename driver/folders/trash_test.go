package folders

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/steward"
)

// rig is a filesystem behind a real steward.
type rig struct {
	*testing.T
	Volumes
	root string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, root: t.TempDir()}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	t.Cleanup(func() { _ = listener.Close() })
	client, server := steward.Client{Address: listener.Addr().String(), Key: steward.NewKey()}, steward.Server{}
	(&steward.Folders{Root: func(string) (string, error) { return r.root, nil }}).Handle(server)
	go func() { _ = server.Serve(listener, client.Key) }()
	r.Volumes = Volumes{Filesystem: "fs", Steward: func(context.Context) (steward.Client, int64, error) { return client, 1 << 30, nil }}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(path, text string) {
	r.Helper()
	path = filepath.Join(r.root, path)
	r.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)))
}

func (r *rig) holds(path, want string) {
	r.Helper()
	if got, err := os.ReadFile(filepath.Join(r.root, path)); err != nil || string(got) != want {
		r.Fatalf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

// make makes the volume pvc-a, with the text in a file.
func (r *rig) make(text string) {
	r.Helper()
	_, err := r.Create(r.Context(), driver.VolumeRequest{Name: "pvc-a", Size: 5, Claim: driver.Claim{Namespace: "shop", Name: "data"}})
	r.must(err)
	r.write("volumes/pvc-a/file", text)
}

func (r *rig) trash(count int) []driver.Deleted {
	r.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		deleted, err := r.Trash(r.Context())
		r.must(err)
		if len(deleted) == count {
			return deleted
		} else if time.Since(start) > 20*time.Second {
			r.Fatalf("the trash has %+v, want %d volumes", deleted, count)
		}
	}
}

func TestADeletedVolumeComesBackUntilItIsErased(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.make("precious")
	r.must(errors.Join(r.Delete(ctx, "pvc-a"), r.Delete(ctx, "pvc-a")))
	deleted := r.trash(1)[0]
	if deleted.Name != "pvc-a" || deleted.Size != 5 || deleted.Claim.Name != "data" || time.Since(deleted.At).Abs() > time.Minute {
		t.Errorf("the trash describes it as %+v", deleted)
	}
	names, listErr := r.List(ctx)
	if _, err := r.Get(ctx, "pvc-a"); !errors.Is(err, driver.ErrNotFound) || len(names) > 0 || listErr != nil {
		t.Errorf("a deleted volume is still found: %v, %v, %v", err, names, listErr)
	}
	r.must(errors.Join(r.Restore(ctx, deleted), r.Restore(ctx, deleted)))
	// An erase that comes late finds nothing.
	r.must(r.Erase(ctx, deleted))
	r.trash(0)
	r.holds("volumes/pvc-a/file", "precious")

	r.must(errors.Join(r.Delete(ctx, "pvc-a"), r.Erase(ctx, deleted)))
	if err := r.Restore(ctx, deleted); !errors.Is(err, driver.ErrNotFound) {
		t.Errorf("restoring an erased volume: %v", err)
	}
	r.trash(0)
	if left, err := os.ReadDir(filepath.Join(r.root, "deleted")); err != nil || len(left) > 0 {
		t.Errorf("erasing has left %v (%v)", left, err)
	}
}

func TestANameCanBeUsedAgain(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.make("first")
	r.must(r.Delete(ctx, "pvc-a"))
	first := r.trash(1)[0]
	r.make("second")
	if err := r.Restore(ctx, first); err == nil || !strings.Contains(err.Error(), "another volume") {
		t.Errorf("restoring over another volume: %v", err)
	}
	r.holds("volumes/pvc-a/file", "second")
	r.must(r.Delete(ctx, "pvc-a"))
	r.trash(2)
	r.must(r.Restore(ctx, first))
	r.must(r.Erase(ctx, r.trash(1)[0]))
	r.trash(0)
	r.holds("volumes/pvc-a/file", "first")
}

func TestAStepThatWasCutShortIsFinished(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.make("precious")
	r.must(r.Delete(ctx, "pvc-a"))
	deleted := r.trash(1)[0]
	live, kept := filepath.Join(r.root, "volumes/pvc-a"), filepath.Join(r.root, "deleted/pvc-a."+deleted.ID)
	// Each time the folder has moved, and the record has not.
	r.must(os.Rename(kept, live))
	r.must(r.Restore(ctx, deleted))
	r.trash(0)
	r.must(os.Rename(live, kept))
	r.must(r.Delete(ctx, "pvc-a"))
	r.must(r.Restore(ctx, r.trash(1)[0]))
	r.holds("volumes/pvc-a/file", "precious")
}

func TestAVolumeFromBeforeTheTrashGoesThere(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.write("volumes/pvc-a/file", "old")
	r.write("records/pvc-a.json", `{"format":1,"filesystem":"fs","name":"pvc-a","size":5,"claim":{"namespace":"shop","name":"data"},"created":"2026-01-02T03:04:05.6Z"}`)
	r.must(r.Delete(ctx, "pvc-a"))
	r.must(r.Restore(ctx, r.trash(1)[0]))
	r.holds("volumes/pvc-a/file", "old")
}

func TestOnlyWhatHasARecordIsErased(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	theirs := []string{"volumes/pvc-theirs/file", "deleted/pvc-theirs.1/file", "deleted/pvc-odd.1/file", "trash/notes/file"}
	for _, path := range theirs {
		r.write(path, "theirs")
	}
	const leftover = "trash/pvc-old.ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	r.write(leftover+"/file", "")
	if err := r.Delete(ctx, "pvc-theirs"); err == nil || !strings.Contains(err.Error(), "no record") {
		t.Errorf("deleting a folder without a record: %v", err)
	}
	r.trash(0)
	r.must(r.Erase(ctx, driver.Deleted{Name: "pvc-theirs", ID: "1"}))
	r.write("deleted/pvc-odd.1.1700000000.json", "{}")
	if deleted, err := r.Trash(ctx); len(deleted) > 0 || err == nil || r.Erase(ctx, driver.Deleted{Name: "pvc-odd", ID: "1"}) == nil {
		t.Errorf("a damaged record is not reported: %v, %v", deleted, err)
	}
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		_, err := r.List(ctx)
		r.must(err)
		if _, err := os.Stat(filepath.Join(r.root, leftover)); err != nil {
			break
		} else if time.Since(start) > 20*time.Second {
			t.Fatal("an erase that a restart has cut short is not finished")
		}
	}
	for _, path := range theirs {
		r.holds(path, "theirs")
	}
}

func TestFullnessOf(t *testing.T) {
	const gib = 1 << 30
	for _, c := range []struct {
		space    steward.Space
		reserved int64
		want     driver.Fullness
	}{
		{steward.Space{}, 0, driver.HasRoom},
		{steward.Space{Total: 100 * gib, Available: 6 * gib}, 0, driver.HasRoom},
		{steward.Space{Total: 100 * gib, Available: gib}, 0, driver.NearlyFull},
		{steward.Space{Total: 100 * gib, Available: gib}, 1, driver.Full},
		{steward.Space{Total: 100 * gib, Available: 1 << 20}, 0, driver.Full},
	} {
		if got := FullnessOf(c.space, c.reserved); got != c.want {
			t.Errorf("%+v with %d%% reserved: got %d, want %d", c.space, c.reserved, got, c.want)
		}
	}
}
