package ceph

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// A snapshot is an image of its own, cloned from the volume, with one RBD snapshot that further clones
// come from. A plain RBD snapshot could not be cloned once its image was in the trash.
const (
	frozen = "keelson"
	// sourceSuffix names the snapshot that a volume is cloned through.
	sourceSuffix = ".source"
	// From flattenFrom ancestors on, a snapshot is made independent in the background; from flattenFirst
	// on, it is not ready until then. The kernel maps no image with more than 16.
	flattenFrom  = 6
	flattenFirst = 12
)

// CreateSnapshot implements driver.Volumes.
func (v *images) CreateSnapshot(_ context.Context, volume, name string) (snapshot driver.Snapshot, err error) {
	err = v.with(func(_ *rados.Conn, io *rados.IOContext) error {
		snapshot, err = v.snapshot(io, volume, name)
		return err
	})
	return snapshot, err
}

func (v *images) snapshot(io *rados.IOContext, volume, name string) (snapshot driver.Snapshot, err error) {
	if ok, err := hasParent(io, name); err != nil {
		return snapshot, err
	} else if !ok {
		if err := v.cloneLive(io, volume, name); err != nil {
			return snapshot, err
		}
	}
	err = withImage(io, name, func(image *rbd.Image) error {
		have, err := originOf(image, name)
		if err != nil {
			return err
		}
		if have != nil && have.Source != volume {
			return driver.ErrDiffers
		}
		if have == nil {
			if err := errors.Join(ensureSnap(image, frozen), ignoreMissing(removeSnap(io, volume, name))); err != nil {
				return err
			}
			if err := (origin{Name: name, Source: volume}).store(image); err != nil {
				return err
			}
		}
		size, err := image.GetSize()
		if err != nil {
			return err
		}
		created, err := image.GetCreateTimestamp()
		snapshot = driver.Snapshot{Size: int64(size), Created: time.Unix(created.Sec, created.Nsec)}
		return err
	})
	if err != nil {
		return snapshot, err
	}
	return snapshot, v.limitDepth(io, name)
}

// cloneLive clones a volume as it is now, through an RBD snapshot that has the clone's name.
func (v *images) cloneLive(io *rados.IOContext, volume, name string) error {
	if err := withImage(io, volume, func(image *rbd.Image) error { return ensureSnap(image, name) }); err != nil {
		return err
	}
	return v.clone(io, volume, name, name)
}

func (v *images) clone(io *rados.IOContext, parent, snap, name string) error {
	// A clone that was cut short may lack the link to its parent. It has never been handed out.
	if err := removeRemains(io, name); err != nil {
		return err
	}
	return v.withOptions(func(options *rbd.ImageOptions) error {
		// This format lets a parent go to the trash while it has clones.
		if err := options.SetUint64(rbd.ImageOptionCloneFormat, 2); err != nil {
			return err
		}
		return rbd.CloneImage(io, parent, snap, io, name, options)
	})
}

// makeClone makes a volume's image from a snapshot or from another volume.
func (v *images) makeClone(io *rados.IOContext, name string, source driver.Source) error {
	parent := source.Name
	if !source.Snapshot {
		parent = name + sourceSuffix
	}
	cloned, err := hasParent(io, name)
	if err == nil && !cloned && !source.Snapshot {
		_, err = v.snapshot(io, source.Name, parent)
	}
	if err == nil && !cloned {
		err = v.clone(io, parent, frozen, name)
	}
	if err != nil {
		return fmt.Errorf("cloning %s: %w", source.Name, err)
	}
	if source.Snapshot {
		return nil
	}
	return trash(io, parent)
}

// hasParent reports whether a clone has got as far as being linked to its parent, or further.
func hasParent(io *rados.IOContext, name string) (bool, error) {
	if finished, err := isFinished(io, name); finished || err != nil {
		return finished, err
	}
	depth, err := ancestors(io, name)
	return depth > 0, ignoreMissing(err)
}

func isFinished(io *rados.IOContext, name string) (finished bool, err error) {
	err = withImage(io, name, func(image *rbd.Image) error {
		have, err := originOf(image, name)
		finished = have != nil
		return err
	})
	return finished, ignoreMissing(err)
}

func ensureSnap(image *rbd.Image, name string) error {
	if _, err := image.CreateSnapshot(name); link.Errno(err) != syscall.EEXIST {
		return err
	}
	return nil
}

// removeSnap lets go of an RBD snapshot. Ceph keeps its data for as long as it has clones.
func removeSnap(io *rados.IOContext, imageName, snap string) error {
	return withImage(io, imageName, func(image *rbd.Image) error { return image.GetSnapshot(snap).Remove() })
}

func (v *images) limitDepth(io *rados.IOContext, name string) error {
	depth, err := ancestors(io, name)
	if err != nil || depth < flattenFrom {
		return err
	}
	failed := v.chores.start("flatten "+v.pool+"/"+name, func() error {
		return v.with(func(_ *rados.Conn, io *rados.IOContext) error { return withImage(io, name, (*rbd.Image).Flatten) })
	})
	if depth < flattenFirst {
		return nil
	}
	return errors.Join(kit.Waiting(driver.ReasonCopying, "The data is being copied, because it comes from a chain of %d clones", depth), failed)
}

func ancestors(io *rados.IOContext, name string) (int, error) {
	image, err := rbd.OpenImageReadOnly(io, name, rbd.NoSnapshot)
	for depth := 0; err == nil; depth++ {
		parent, missing := image.GetParent()
		if err = errors.Join(ignoreMissing(missing), image.Close()); err != nil || missing != nil {
			return depth, err
		}
		image, err = rbd.OpenImageByIdReadOnly(io, parent.Image.ImageID, rbd.NoSnapshot)
	}
	return 0, err
}

// DeleteSnapshot implements driver.Volumes. The image is erased from the trash once it has no clones.
func (v *images) DeleteSnapshot(_ context.Context, name string) error {
	return ignoreMissing(v.with(func(_ *rados.Conn, io *rados.IOContext) error { return trash(io, name) }))
}
