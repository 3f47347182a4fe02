//go:build apiserver

package contents

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
)

func TestMain(m *testing.M) { cephtest.MainOnImageLibraries(m) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestASnapshotIsReadWithItsDataAndItsChanges(t *testing.T) {
	const object = 4 << 20
	c := cephtest.Shared(cephtest.Options{})(t)
	c.Mon(t, cephtest.Command{"prefix": "osd pool create", "pool": "fast"})
	must(t, c.Conn.WaitForLatestOSDMap())
	io, err := c.Conn.OpenIOContext("fast")
	must(t, err)
	defer io.Destroy()
	pool := images.Pool{Conn: c.Conn, IO: io, Name: "fast", Data: "fast"}
	must(t, pool.Create("original", object))
	// snapshot edits a volume, and then takes a snapshot as the operator does.
	snapshot := func(volume, name string, edit func(*rbd.Image) error) {
		must(t, pool.Edit(volume, func(image *rbd.Image) error { return errors.Join(edit(image), images.EnsureSnapshot(image, name)) }),
			pool.Clone(volume, name, name),
			pool.Edit(name, func(image *rbd.Image) error { return errorOf(pool.Freeze(image, volume, images.Origin{Name: name})) }))
	}
	write := func(image *rbd.Image, number int64) error {
		return errorOf(image.WriteAt([]byte("data"), number*object+100))
	}
	snapshot("original", "snap-0", func(image *rbd.Image) error {
		return errors.Join(image.Resize(8*object), write(image, 1), write(image, 2))
	})
	must(t, pool.Clone("snap-0", images.Frozen, "clone"))
	snapshot("clone", "snap-1", func(image *rbd.Image) error { return errors.Join(write(image, 3), write(image, 4)) })
	snapshot("clone", "snap-2", func(image *rbd.Image) error {
		return errors.Join(errorOf(image.Discard(2*object, 2*object)), image.Resize(10*object), write(image, 9))
	})
	must(t, pool.Edit("clone", func(image *rbd.Image) error { return write(image, 6) }))

	must(t, With(pool, "snap-2", func(s driver.OpenSnapshot) error {
		objects := map[int64]bool{}
		found := func(offset, _ int64) { objects[offset/object] = true }
		must(t, s.ListChanges(t.Context(), "snap-1", found))
		if got := slices.Sorted(maps.Keys(objects)); !slices.Equal(got, []int64{2, 3, 9}) {
			t.Errorf("the objects %v have changed", got)
		}
		clear(objects)
		must(t, s.ListData(t.Context(), found))
		for number := range s.Size() / object {
			text, want := make([]byte, 4), number == 1 || number == 4 || number == 9
			must(t, errorOf(s.ReadAt(text, number*object+100)))
			if (string(text) == "data") != want || (want && !objects[number]) || objects[6] {
				t.Errorf("object %d holds %q, and those with data are %v", number, text, objects)
			}
		}
		for _, base := range []string{"snap-0", "snap-2", "snap-deleted"} {
			if err := s.ListChanges(t.Context(), base, found); !errors.Is(err, driver.ErrNotFound) {
				t.Errorf("the changes since %s give %v", base, err)
			}
		}
		return nil
	}))
	if With(pool, "snap-2", func(driver.OpenSnapshot) error { return pool.Trash("snap-2") }) == nil {
		t.Error("a snapshot that was deleted meanwhile counts as read")
	}
}
