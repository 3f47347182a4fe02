package ceph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/internal/writer"
)

// Delete implements driver.Volumes.
func (v *images) Delete(_ context.Context, name string) error {
	return ignoreMissing(v.with(func(conn *rados.Conn, io *rados.IOContext) error {
		image, err := writer.Of(io, name)
		if err != nil {
			return err
		}
		attachment, err := image.Attachment()
		switch {
		case attachment != nil:
			return fmt.Errorf("%w: it is attached to node %s", driver.ErrInUse, attachment.Node)
		case err == nil:
			err = v.fenceHolder(conn, image)
		}
		if ignoreMissing(err) != nil {
			return err
		}
		// A clone that was abandoned half-way leaves the snapshot that it was being made through.
		return errors.Join(trash(io, name+sourceSuffix), trash(io, name))
	}))
}

// trash moves an image to the trash, where the core decides how long it stays.
func trash(io *rados.IOContext, name string) error {
	if err := io.SetPoolFullTry(); err != nil {
		return err
	}
	err := rbd.GetImage(io, name).Trash(0)
	if link.Errno(err) == syscall.ENOENT {
		return removeRemains(io, name)
	}
	return err
}

func isSnapshotImage(name string) bool {
	return strings.HasPrefix(name, "snap-") || (strings.HasPrefix(name, "pvc-") && strings.HasSuffix(name, sourceSuffix))
}

// Trash implements driver.BlockVolumes. It also starts to erase deleted snapshots that nothing needs any
// more. What an administrator has put in the trash is left alone.
func (v *images) Trash(context.Context) (deleted []driver.Deleted, err error) {
	err = v.with(func(_ *rados.Conn, io *rados.IOContext) error {
		entries, err := rbd.GetTrashList(io)
		if err != nil {
			return err
		}
		var errs []error
		for _, entry := range entries {
			snapshot := isSnapshotImage(entry.Name)
			if !snapshot && !strings.HasPrefix(entry.Name, "pvc-") {
				continue
			}
			volume, err := v.describeDeleted(io, entry)
			switch {
			case err != nil:
				errs = append(errs, err)
			case !snapshot:
				deleted = append(deleted, volume)
			case !volume.Held:
				errs = append(errs, v.erase(entry.Id))
			}
		}
		return errors.Join(errs...)
	})
	return deleted, err
}

func (v *images) describeDeleted(io *rados.IOContext, entry rbd.TrashInfo) (driver.Deleted, error) {
	volume := driver.Deleted{ID: entry.Id, Name: entry.Name, At: entry.DeletionTime}
	if v.chores.isRunning(v.eraseChore(entry.Id)) {
		volume.Erasing = true
		return volume, nil
	}
	image, err := rbd.OpenImageByIdReadOnly(io, entry.Id, rbd.NoSnapshot)
	if link.Errno(err) == syscall.ENOENT {
		volume.Erasing = true
		return volume, nil
	} else if err != nil {
		return volume, err
	}
	size, sizeErr := image.GetSize()
	from, originErr := originOf(image, entry.Name)
	children, childrenErr := image.ListChildrenAttributes()
	volume.Size, volume.Held = int64(size), len(children) > 0
	if from != nil {
		volume.Claim = from.Claim
	}
	return volume, errors.Join(sizeErr, originErr, childrenErr, image.Close())
}

// Restore implements driver.BlockVolumes. Ceph refuses an image that it has begun to erase.
func (v *images) Restore(_ context.Context, volume driver.Deleted) error {
	return v.with(func(_ *rados.Conn, io *rados.IOContext) error {
		entries, err := rbd.GetTrashList(io)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(entries, func(entry rbd.TrashInfo) bool { return entry.Id == volume.ID }) {
			return rbd.TrashRestore(io, volume.ID, volume.Name)
		}
		return withImage(io, volume.Name, func(*rbd.Image) error { return nil })
	})
}

// Erase implements driver.BlockVolumes.
func (v *images) Erase(_ context.Context, volume driver.Deleted) error { return v.erase(volume.ID) }

func (v *images) eraseChore(id string) string { return "erase " + v.pool + "/" + id }

func (v *images) erase(id string) error {
	return v.chores.start(v.eraseChore(id), func() error {
		return ignoreMissing(v.with(func(_ *rados.Conn, io *rados.IOContext) error {
			if err := errors.Join(io.SetPoolFullTry(), dropSnaps(io, id)); ignoreMissing(err) != nil {
				return err
			}
			return rbd.TrashRemove(io, id, true)
		}))
	})
}

// dropSnaps removes the RBD snapshots that Keelson made of an image in the trash. One that an
// administrator made keeps the image from being erased.
func dropSnaps(io *rados.IOContext, id string) error {
	entries, err := rbd.GetTrashList(io)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(entry rbd.TrashInfo) bool { return entry.Id == id }) {
		return driver.ErrNotFound
	}
	image, err := rbd.OpenImageById(io, id, rbd.NoSnapshot)
	if err != nil {
		return err
	}
	snaps, err := image.GetSnapshotNames()
	errs := []error{err}
	for _, snap := range snaps {
		if snap.Name == frozen || isSnapshotImage(snap.Name) {
			errs = append(errs, ignoreMissing(image.GetSnapshot(snap.Name).Remove()))
		}
	}
	return errors.Join(append(errs, image.Close())...)
}
