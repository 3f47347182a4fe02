package mirror

import (
	"cmp"
	"context"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"
	"github.com/google/uuid"

	"keelson.dev/keelson/drivers/ceph/internal/rbd/delta"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
)

// Release makes a plain image of one that has been mirrored, in or out of the trash. A copy gets the contents of its last
// complete snapshot.
func Release(ctx context.Context, p images.Pool, id string) error {
	isCopy, err := rbdclass.IsCopy(p.IO, id)
	if isCopy {
		err = cmp.Or(lockOutReceiver(p, id), rbdclass.MakeWritable(p.IO, id))
	}
	if err != nil {
		return err
	}
	snapshots, err := rbdclass.MirrorSnapshots(p.IO, id)
	if len(snapshots) == 0 {
		return err
	}
	return p.EditByID(id, func(image *rbd.Image) error {
		info, err := image.GetMirrorImageInfo()
		if err == nil && snapshots[0].Received && !snapshots[0].Complete && len(snapshots) > 1 {
			err = rollBack(ctx, p, id, snapshots[0].ID, snapshots[1].ID, image)
		}
		if err == nil && info.State == rbd.MirrorImageDisabled {
			err = rbdclass.MarkMirrored(p.IO, id, uuid.NewString())
		}
		if err != nil {
			return err
		}
		return image.MirrorDisable(true)
	})
}

// rollBack relies on rbd-mirror writing into the unfinished snapshot, so that the image holds what that holds.
func rollBack(ctx context.Context, p images.Pool, id string, unfinished, complete uint64, target *rbd.Image) error {
	prefix, prefixErr := rbdclass.ObjectPrefix(p.IO, id)
	dataPool, poolErr := target.GetDataPoolID()
	if err := cmp.Or(prefixErr, poolErr); err != nil {
		return err
	}
	return p.ReadByID(id, func(source *rbd.Image) error {
		return p.InOther(dataPool, func(data *rados.IOContext) error {
			return delta.Apply(ctx, delta.Source{Image: source, Data: data, Prefix: prefix}, unfinished, complete, target)
		})
	})
}

// SetAside moves an image that this site has written to the trash, under another name.
func SetAside(ctx context.Context, p images.Pool, name, as string) error {
	id, err := p.ID(name)
	if err != nil {
		return err
	}
	if isOwn, err := isWrittenHere(p, id); err != nil {
		return err
	} else if isOwn {
		if err := Release(ctx, p, id); err != nil {
			return err
		}
		if err := rbd.GetImage(p.IO, name).Rename(as); err != nil {
			return err
		}
	}
	if id, err = p.ID(as); id == "" {
		return err
	}
	if err := p.Edit(as, func(image *rbd.Image) error {
		origin, err := images.StoredOrigin(image)
		if origin == nil {
			return err
		}
		origin.Name = as
		return origin.Store(image)
	}); err != nil {
		return err
	}
	return p.Trash(as)
}

// isWrittenHere is false for a copy, even one that rbd-mirror has only just made.
func isWrittenHere(p images.Pool, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	isCopy, copyErr := rbdclass.IsCopy(p.IO, id)
	snapshots, err := rbdclass.MirrorSnapshots(p.IO, id)
	if len(snapshots) > 0 {
		return !snapshots[0].Received, nil
	}
	return !isCopy, cmp.Or(copyErr, err)
}

// ClaimTrashed moves a copy that rbd-mirror has put in Ceph's trash on to Keelson's. It reports whether that copy was ever whole.
// One that is not Keelson's stays as it is.
func ClaimTrashed(ctx context.Context, p images.Pool, entry rbdclass.TrashEntry) (whole bool, _ error) {
	mark, err := p.OriginByID(entry.ID, entry.Name)
	if whole = mark != nil; err != nil || (!whole && !images.IsGenerated(entry.Name)) {
		return true, err
	}
	if err := Release(ctx, p, entry.ID); err != nil {
		return whole, err
	}
	if !whole {
		err = p.EditByID(entry.ID, images.Origin{Name: entry.Name}.Store)
	}
	if err != nil {
		return whole, err
	}
	return whole, rbdclass.ClaimTrashed(p.IO, entry)
}
