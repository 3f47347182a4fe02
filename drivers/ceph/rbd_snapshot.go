package ceph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/lineage"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// A snapshot is an image of its own, cloned from the volume, with one RBD snapshot that further clones
// come from. A plain RBD snapshot could not be cloned once its image was in the trash.
const (
	frozen = "keelson"
	// sourceSuffix names the snapshot that a volume is cloned through.
	sourceSuffix = ".source"
	// When a snapshot has flattenFrom ancestors, its chain is cut in the background; from flattenFirst on, it is not
	// ready until then. An archive adds two, a clone one, and the kernel maps no image with more than 16.
	flattenFrom  = 6
	flattenFirst = 12
)

// CreateSnapshot implements driver.Volumes.
func (v *images) CreateSnapshot(ctx context.Context, volume, name string) (snapshot driver.Snapshot, err error) {
	err = v.jobs.copying.do(ctx, func() error {
		return v.with(func(_ *rados.Conn, io *rados.IOContext) error {
			snapshot, err = v.snapshot(ctx, io, volume, name)
			return err
		})
	})
	return snapshot, err
}

func (v *images) snapshot(ctx context.Context, io *rados.IOContext, volume, name string) (snapshot driver.Snapshot, err error) {
	done, err := v.memory.names.Take(ctx, name)
	if err != nil {
		return snapshot, err
	}
	defer done()
	if err := v.finishMove(io, name); err != nil {
		return snapshot, err
	}
	if ok, err := hasParent(io, name); err != nil {
		return snapshot, err
	} else if !ok {
		if err := v.memory.volumes.Do(ctx, volume, func() error { return v.cut(io, volume, name) }); err != nil {
			return snapshot, err
		}
		if err := v.clone(io, volume, name, name); err != nil {
			return snapshot, err
		}
	}
	var ancestors []lineage.Image
	err = withImage(io, name, func(image *rbd.Image) error {
		have, err := freeze(io, image, volume, origin{Name: name, Source: volume})
		if err != nil {
			return err
		} else if have.Source != volume {
			return driver.ErrDiffers
		}
		size, sizeErr := image.GetSize()
		taken, takenErr := have.takenOf(image)
		snapshot = driver.Snapshot{Size: int64(size), Created: taken}
		ancestors, err = lineage.Ancestors(io, image)
		return cmp.Or(sizeErr, takenErr, err)
	})
	if err != nil {
		return snapshot, err
	}
	v.relieveCrowded(ancestors)
	return snapshot, v.limitDepth(ancestors)
}

// cut makes the RBD snapshot from which a snapshot's image is cloned, and gives it the same name.
func (v *images) cut(io *rados.IOContext, volume, name string) error {
	return withImage(io, volume, func(image *rbd.Image) error {
		have, listErr := image.GetSnapshotNames()
		id, idErr := image.GetId()
		if err := cmp.Or(listErr, idErr); err != nil || slices.ContainsFunc(have, func(s rbd.SnapInfo) bool { return s.Name == name }) {
			return err
		}
		if len(have) >= mostSnapshots {
			return v.awaitRelief(id, kit.Waiting(driver.ReasonCopying,
				"The volume has %d RBD snapshots, and the kernel can use at most %d. Earlier snapshots are being moved to make room", len(have), lineage.KernelSnapshots))
		}
		return ensureSnap(image, name)
	})
}

// freeze finishes the image of a snapshot, which has been cloned from parent, unless it has been finished. It returns the image's origin.
func freeze(io *rados.IOContext, image *rbd.Image, parent string, want origin) (*origin, error) {
	if have, err := originOf(image, want.Name); have != nil || err != nil {
		return have, err
	}
	if err := errors.Join(ensureSnap(image, frozen), ignoreMissing(removeSnap(io, parent, want.Name))); err != nil {
		return nil, err
	}
	return &want, want.store(image)
}

// takenOf returns the time at which the snapshot with this origin was taken.
func (o origin) takenOf(image *rbd.Image) (time.Time, error) {
	if !o.Taken.IsZero() {
		return o.Taken, nil
	}
	created, err := image.GetCreateTimestamp()
	return time.Unix(created.Sec, created.Nsec), err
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
func (v *images) makeClone(ctx context.Context, io *rados.IOContext, name string, source driver.Source) error {
	parent := source.Name
	if !source.Snapshot {
		parent = name + sourceSuffix
	}
	cloned, err := hasParent(io, name)
	if err == nil && !cloned && !source.Snapshot {
		_, err = v.snapshot(ctx, io, source.Name, parent)
	}
	if err == nil && !cloned {
		err = v.cloneSnapshot(io, parent, name)
		if link.Errno(err) == syscall.ENOENT {
			// The image of a snapshot is missing for a moment when it is moved.
			err = v.memory.names.Do(ctx, parent, func() error {
				if err := v.finishMove(io, parent); err != nil {
					return err
				}
				return v.cloneSnapshot(io, parent, name)
			})
		}
	}
	if err != nil {
		return fmt.Errorf("cloning %s: %w", source.Name, err)
	}
	if source.Snapshot {
		return nil
	}
	return v.trashSnapshot(ctx, io, parent)
}

// cloneSnapshot waits for a snapshot of a crowded volume to be moved, which its first clone would prevent.
func (v *images) cloneSnapshot(io *rados.IOContext, snapshot, name string) error {
	err := withImageReadOnly(io, snapshot, func(image *rbd.Image) error {
		ancestors, err := lineage.Ancestors(io, image)
		if err != nil || len(ancestors) == 0 || ancestors[0].Position < mostCloned {
			return err
		}
		from, originErr := originOf(image, snapshot)
		clone, cloneErr := anyClone(io, image)
		if err := cmp.Or(originErr, cloneErr); err != nil || from == nil || clone != nil {
			return err
		}
		v.memory.cloned.remove(snapshot)
		return v.awaitRelief(ancestors[0].ID, kit.Waiting(driver.ReasonCopying, "The volume has many snapshots, so its latest changes are being copied first"))
	})
	if err != nil {
		return err
	}
	return v.clone(io, snapshot, frozen, name)
}

// hasParent reports whether a clone has got as far as being linked to its parent, or further.
func hasParent(io *rados.IOContext, name string) (linked bool, err error) {
	err = withImageReadOnly(io, name, func(image *rbd.Image) error {
		have, originErr := originOf(image, name)
		parent, parentErr := lineage.Parent(image)
		linked = have != nil || parent != nil
		return cmp.Or(originErr, parentErr)
	})
	return linked, ignoreMissing(err)
}

func isFinished(io *rados.IOContext, name string) (finished bool, err error) {
	err = withImageReadOnly(io, name, func(image *rbd.Image) error {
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

// limitDepth flattens the image that a snapshot's volume was cloned from. That one copy shortens the chain of
// all of the volume's snapshots, those still to come included.
func (v *images) limitDepth(ancestors []lineage.Image) error {
	if len(ancestors) < flattenFrom {
		return nil
	}
	id := ancestors[1].ID
	failed := v.jobs.flattens.start(v.pool+"/"+id, v.inBackground(func(_ *rados.Conn, io *rados.IOContext) error {
		return v.flatten(io, id, ancestors[1].Name)
	}))
	if len(ancestors) < flattenFirst {
		return nil
	}
	return errors.Join(kit.Waiting(driver.ReasonCopying, "The data is being copied, because it comes from a chain of %d clones", len(ancestors)), failed)
}

// flatten copies into an image what it shares with its parent. Clients that have its clones open need not know.
func (v *images) flatten(io *rados.IOContext, id, name string) error {
	err := withImageID(io, id, rbd.OpenImageById, func(image *rbd.Image) error {
		parent, parentErr := lineage.Parent(image)
		from, originErr := originOf(image, name)
		if err := cmp.Or(parentErr, originErr); err != nil || parent == nil {
			return err
		}
		if from != nil {
			from.Flattened = true
			if err := from.store(image); err != nil {
				return err
			}
		}
		return image.Flatten()
	})
	v.memory.trash.removeIf(func(_ string, known trashed) bool { return known.clone != nil && known.clone.ID == id })
	v.sweepSoon()
	return err
}

// DeleteSnapshot implements driver.Volumes. The image is erased from the trash once it has no clones.
func (v *images) DeleteSnapshot(ctx context.Context, name string) error {
	return ignoreMissing(v.jobs.copying.do(ctx, func() error {
		return v.with(func(_ *rados.Conn, io *rados.IOContext) error {
			defer v.sweepSoon()
			return v.trashSnapshot(ctx, io, name)
		})
	}))
}

func (v *images) trashSnapshot(ctx context.Context, io *rados.IOContext, name string) error {
	return v.memory.names.Do(ctx, name, func() error {
		if err := trash(io, name); err != nil {
			return err
		}
		return cancelMove(io, name)
	})
}
