package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/delta"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
)

// Keelson's images have no object map, so Ceph asks the OSDs about each object that an image could have. The default is ten
// at a time.
var manyAtOnce = client.Option{Name: "rbd_concurrent_management_ops", Value: "64"}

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

// checkStill is for after a listing. Ceph gives no error for an RBD snapshot that is removed while it is read.
func (c cut) checkStill(p images.Pool, snapshot string) error {
	now, err := cutOf(p, snapshot)
	if err == nil && now != c {
		err = fmt.Errorf("the snapshot %s was moved while it was read: %w", snapshot, driver.ErrNotFound)
	}
	return err
}

func inPoolOf(ctx context.Context, m driver.Mount, work func(images.Pool) error) error {
	err := withCluster(ctx, m, func(conn *rados.Conn) error {
		p := images.Pool{Conn: conn, Name: m.Context[access.ContextPool], Namespace: m.Context[access.ContextNamespace]}
		var err error
		if p.IO, err = conn.OpenIOContext(p.Name); err != nil {
			return err
		}
		defer p.IO.Destroy()
		p.IO.SetNamespace(p.Namespace)
		return work(p)
	}, manyAtOnce)
	if client.IsMissing(err) {
		return fmt.Errorf("%w: %w", driver.ErrNotFound, err)
	}
	return err
}

// ListData implements driver.ChangeLister.
func (Driver) ListData(ctx context.Context, m driver.Mount, found func(offset, length int64)) error {
	return inPoolOf(ctx, m, func(p images.Pool) error {
		c, err := cutOf(p, m.Name)
		if err != nil {
			return err
		}
		return cmp.Or(p.ReadByID(c.imageID, func(image *rbd.Image) error {
			if err := image.SetSnapByID(c.snapID); err != nil {
				return err
			}
			size, err := image.GetSize()
			const window = 16 << 30
			for start := uint64(0); start < size && err == nil; start += window {
				err = cmp.Or(ctx.Err(), image.DiffIterate(rbd.DiffIterateConfig{
					Offset: start, Length: min(window, size-start), IncludeParent: rbd.IncludeParent, WholeObject: rbd.DisableWholeObject,
					Callback: func(offset, length uint64, _ int, _ any) int {
						found(int64(offset), int64(length))
						return 0
					},
				}))
			}
			return err
		}), c.checkStill(p, m.Name))
	})
}

// ListChanges implements driver.ChangeLister.
func (Driver) ListChanges(ctx context.Context, m driver.Mount, base string, found func(offset, length int64)) error {
	return inPoolOf(ctx, m, func(p images.Pool) error {
		older, olderErr := cutOf(p, base)
		newer, newerErr := cutOf(p, m.Name)
		if err := cmp.Or(olderErr, newerErr); err != nil {
			return err
		} else if older.imageID != newer.imageID || older.snapID >= newer.snapID {
			return fmt.Errorf("%s is no earlier snapshot of the same image: %w", base, driver.ErrNotFound)
		}
		return cmp.Or(p.ReadByID(newer.imageID, func(image *rbd.Image) error {
			prefix, prefixErr := rbdclass.ObjectPrefix(p.IO, newer.imageID)
			dataPool, poolErr := image.GetDataPoolID()
			if err := cmp.Or(prefixErr, poolErr); err != nil {
				return err
			}
			return p.InOther(dataPool, func(data *rados.IOContext) error {
				return delta.List(ctx, delta.Source{Image: image, Data: data, Prefix: prefix}, older.snapID, newer.snapID, found)
			})
		}), older.checkStill(p, base), newer.checkStill(p, m.Name))
	})
}
