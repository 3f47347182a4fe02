// Package contents reads one of Keelson's block snapshots for a backup, and tells where it has data and what has changed.
package contents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/delta"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
)

// cut is the RBD snapshot that holds the data of one of Keelson's snapshots.
type cut struct {
	imageID string
	snapID  uint64
}

// cutOf returns the RBD snapshot from which a snapshot's image was cloned, which is on its volume or on an archive. An image
// that has been flattened has the data itself.
func cutOf(p images.Pool, snapshot string) (found cut, err error) {
	err = p.Read(snapshot, func(image *rbd.Image) error {
		parent, err := images.Parent(image)
		if err != nil {
			return err
		} else if parent != nil && int64(parent.Image.PoolID) == p.IO.GetPoolID() && parent.Image.PoolNamespace == p.Namespace {
			found = cut{parent.Image.ImageID, parent.Snap.ID}
			return nil
		}
		id, idErr := image.GetId()
		snapID, snapErr := image.GetSnapID(images.Frozen)
		found = cut{id, snapID}
		return cmp.Or(idErr, snapErr)
	})
	return found, err
}

// checkStill is for after reading. Ceph gives no error for an RBD snapshot that is removed while it is read.
func (c cut) checkStill(p images.Pool, snapshot string) error {
	now, err := cutOf(p, snapshot)
	if err == nil && now != c {
		err = fmt.Errorf("the snapshot %s was moved while it was read: %w", snapshot, driver.ErrNotFound)
	}
	return err
}

// With opens a snapshot for as long as use takes. It writes nothing, not even a watch.
func With(p images.Pool, snapshot string, use func(driver.OpenSnapshot) error) error {
	c, err := cutOf(p, snapshot)
	if err != nil {
		return err
	}
	return cmp.Or(p.ReadByID(c.imageID, func(image *rbd.Image) error {
		if err := image.SetSnapByID(c.snapID); err != nil {
			return err
		}
		size, err := image.GetSize()
		if err != nil {
			return err
		}
		return use(&openSnapshot{c, p, image, size})
	}), c.checkStill(p, snapshot))
}

// openSnapshot has the image of a cut open at that RBD snapshot.
type openSnapshot struct {
	cut
	pool  images.Pool
	image *rbd.Image
	size  uint64
}

func (s *openSnapshot) Size() int64 { return int64(s.size) }

func (s *openSnapshot) ReadAt(into []byte, offset int64) (int, error) {
	n, err := s.image.ReadAt(into, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, fmt.Errorf("reading the snapshot at byte %d: %w", offset, err)
	}
	return n, err
}

func (s *openSnapshot) ListData(ctx context.Context, found func(offset, length int64)) (err error) {
	const window = 16 << 30
	for start := uint64(0); start < s.size && err == nil; start += window {
		err = cmp.Or(ctx.Err(), s.image.DiffIterate(rbd.DiffIterateConfig{
			Offset: start, Length: min(window, s.size-start), IncludeParent: rbd.IncludeParent, WholeObject: rbd.DisableWholeObject,
			Callback: func(offset, length uint64, _ int, _ any) int {
				found(int64(offset), int64(length))
				return 0
			},
		}))
	}
	return err
}

func (s *openSnapshot) ListChanges(ctx context.Context, base string, found func(offset, length int64)) error {
	older, err := cutOf(s.pool, base)
	if err == nil && (older.imageID != s.imageID || older.snapID >= s.snapID) {
		return fmt.Errorf("%s is no earlier snapshot of the same image: %w", base, driver.ErrNotFound)
	} else if err == nil {
		err = cmp.Or(s.listSince(ctx, older, found), older.checkStill(s.pool, base))
	}
	if client.IsMissing(err) {
		return fmt.Errorf("%w: %w", driver.ErrNotFound, err)
	}
	return err
}

func (s *openSnapshot) listSince(ctx context.Context, older cut, found func(offset, length int64)) error {
	prefix, prefixErr := rbdclass.ObjectPrefix(s.pool.IO, s.imageID)
	dataPool, poolErr := s.image.GetDataPoolID()
	if err := cmp.Or(prefixErr, poolErr); err != nil {
		return err
	}
	return s.pool.InOther(dataPool, func(data *rados.IOContext) error {
		return delta.List(ctx, delta.Source{Image: s.image, Data: data, Prefix: prefix}, older.snapID, s.snapID, found)
	})
}
