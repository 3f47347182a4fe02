package rbd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	librbd "github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/kit"
)

func (v *Volumes) CreateSnapshot(ctx context.Context, volume, name string) (snapshot driver.Snapshot, err error) {
	err = v.jobs.copying.do(ctx, func() error {
		return v.with(ctx, func(p images.Pool) (err error) {
			snapshot, err = v.snapshot(ctx, p, volume, name)
			return err
		})
	})
	return snapshot, err
}

func (v *Volumes) snapshot(ctx context.Context, p images.Pool, volume, name string) (snapshot driver.Snapshot, err error) {
	done, err := v.memory.names.Take(ctx, name)
	if err != nil {
		return snapshot, err
	}
	defer done()
	if err := finishMove(p, name); err != nil {
		return snapshot, err
	}
	cloned, err := p.IsCloned(name)
	if err == nil && !cloned {
		if err = v.memory.volumes.Do(ctx, volume, func() error { return v.cut(p, volume, name) }); err == nil {
			err = p.Clone(volume, name, name)
		}
	}
	if err != nil {
		return snapshot, err
	}
	var ancestors []images.Link
	if err := p.Edit(name, func(image *librbd.Image) error {
		origin, err := p.Freeze(image, volume, images.Origin{Name: name, Source: volume})
		if err != nil || origin.Source != volume {
			return cmp.Or(err, driver.ErrDiffers)
		}
		size, sizeErr := image.GetSize()
		taken, takenErr := origin.TimeTaken(image)
		snapshot = driver.Snapshot{Size: int64(size), Created: taken}
		ancestors, err = p.Ancestors(image)
		return cmp.Or(sizeErr, takenErr, err)
	}); err != nil {
		return snapshot, err
	}
	v.relieveCrowded(ancestors)
	return snapshot, v.limitDepth(ancestors)
}

// CutSnapshot implements driver.SnapshotCutter. It does not queue behind other snapshots, since applications are waiting.
func (v *Volumes) CutSnapshot(ctx context.Context, volume, name string) error {
	return v.with(ctx, func(p images.Pool) error {
		return v.memory.volumes.Do(ctx, volume, func() error { return v.cut(p, volume, name) })
	})
}

// LocateSnapshot implements driver.SnapshotLocator.
func (v *Volumes) LocateSnapshot(ctx context.Context, name string) (map[string]string, error) {
	image, err := v.Get(ctx, name)
	return image.Context, err
}

// DropCut implements driver.SnapshotCutter.
func (v *Volumes) DropCut(ctx context.Context, volume, name string) error {
	return client.IgnoreMissing(v.with(ctx, func(p images.Pool) error {
		return v.memory.volumes.Do(ctx, volume, func() error { return p.RemoveSnapshot(volume, name) })
	}))
}

// cut makes the RBD snapshot from which a snapshot's image is cloned, and gives it the same name.
func (v *Volumes) cut(p images.Pool, volume, name string) error {
	return p.Edit(volume, func(image *librbd.Image) error {
		have, listErr := image.GetSnapshotNames()
		id, idErr := image.GetId()
		exists := slices.ContainsFunc(have, func(s librbd.SnapInfo) bool { return s.Name == name })
		if err := cmp.Or(listErr, idErr); err != nil || exists {
			return err
		}
		if len(have) >= v.limits.most {
			return v.awaitRelief(id, kit.Waiting(driver.ReasonCopying, "The volume has %d RBD snapshots, and the kernel can use "+
				"at most %d. Earlier snapshots are being moved to make room", len(have), images.KernelSnapshots))
		}
		return images.EnsureSnapshot(image, name)
	})
}

// cloneSource makes a volume's image from a snapshot, or from another volume through a snapshot that is then deleted.
func (v *Volumes) cloneSource(ctx context.Context, p images.Pool, name string, source driver.Source) error {
	parent := source.Name
	if !source.Snapshot {
		parent = name + images.SourceSuffix
	}
	cloned, err := p.IsCloned(name)
	if err == nil && !cloned && !source.Snapshot {
		_, err = v.snapshot(ctx, p, source.Name, parent)
	}
	if err == nil && !cloned {
		if err = v.cloneSnapshot(p, parent, name); client.IsMissing(err) {
			// The image of a snapshot is missing for a moment when it is moved.
			err = v.memory.names.Do(ctx, parent, func() error {
				if err := finishMove(p, parent); err != nil {
					return err
				}
				return v.cloneSnapshot(p, parent, name)
			})
		}
	}
	if err != nil {
		return fmt.Errorf("cloning %s: %w", source.Name, err)
	} else if source.Snapshot {
		return nil
	}
	return v.trashSnapshot(ctx, p, parent)
}

// cloneSnapshot waits for a snapshot of a crowded volume to be moved, which its first clone would prevent.
func (v *Volumes) cloneSnapshot(p images.Pool, snapshot, name string) error {
	if err := p.Read(snapshot, func(image *librbd.Image) error {
		ancestors, err := p.Ancestors(image)
		if err != nil || len(ancestors) == 0 || ancestors[0].Position < v.limits.mostCloned {
			return err
		}
		origin, originErr := images.OriginOf(image, snapshot)
		clone, cloneErr := p.AnyClone(image)
		if err := cmp.Or(originErr, cloneErr); err != nil || origin == nil || clone != nil {
			return err
		}
		v.memory.cloned.Remove(snapshot)
		return v.awaitRelief(ancestors[0].ID,
			kit.Waiting(driver.ReasonCopying, "The volume has many snapshots, so its latest changes are being copied first"))
	}); err != nil {
		return err
	}
	return p.Clone(snapshot, images.Frozen, name)
}

// limitDepth flattens the image that a snapshot's volume was cloned from. That one copy shortens the chain of
// all of the volume's snapshots, those still to come included.
func (v *Volumes) limitDepth(ancestors []images.Link) error {
	if len(ancestors) < images.FlattenFrom {
		return nil
	}
	link := ancestors[1]
	failed := v.jobs.flattens.Start(v.job(link.ID, func(_ context.Context, p images.Pool) error {
		return v.flatten(p, link.ID, link.Name)
	}))
	if len(ancestors) < images.FlattenFirst {
		return nil
	}
	return errors.Join(kit.Waiting(driver.ReasonCopying,
		"The data is being copied, because it comes from a chain of %d clones", len(ancestors)), failed)
}

// flatten also looks after the image's parent, which may be in the trash and lose its last clone.
func (v *Volumes) flatten(p images.Pool, id, name string) error {
	err := p.Flatten(id, name)
	v.memory.trash.RemoveIf(func(_ string, known trashed) bool { return known.clone != nil && known.clone.ID == id })
	v.sweepSoon()
	return err
}

// DeleteSnapshot implements driver.Snapshots. The image is erased from the trash once it has no clones.
func (v *Volumes) DeleteSnapshot(ctx context.Context, name string) error {
	return client.IgnoreMissing(v.jobs.copying.do(ctx, func() error {
		return v.with(ctx, func(p images.Pool) error {
			defer v.sweepSoon()
			return v.trashSnapshot(ctx, p, name)
		})
	}))
}

func (v *Volumes) trashSnapshot(ctx context.Context, p images.Pool, name string) error {
	return v.memory.names.Do(ctx, name, func() error {
		if err := p.Trash(name); err != nil {
			return err
		}
		return cancelMove(p, name)
	})
}
