package cephfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
)

// A view is a read-only volume that has no subvolume: nodes mount the folder of a snapshot. That snapshot lists its
// views, and outlasts its own deletion until the last of them has gone. A view holds no data of its own, so it does not
// go to the trash, where it would keep one of the few snapshots that CephFS allows.

// ViewsSnapshots implements driver.SnapshotViewer. The manager's copies lose extended attributes, hard links and holes.
func (*Volumes) ViewsSnapshots() {}

// StoredAs implements driver.Mirrorable.
func (v *Volumes) StoredAs(ctx context.Context) (string, error) {
	return NameOf(ctx, v.ceph.Reader, v.fs)
}

// LocateSnapshot implements driver.SnapshotLocator.
func (v *Volumes) LocateSnapshot(ctx context.Context, name string) (map[string]string, error) {
	entry, err := v.entry(ctx, name)
	if entry == nil || entry.Path == "" {
		return nil, cmp.Or(err, fmt.Errorf("snapshot %s: %w", name, driver.ErrNotFound))
	}
	return entry.describeView().Context, nil
}

// errNoView is for a snapshot whose folder was not recorded, and whose volume has been erased since.
var errNoView = errors.New("the snapshot's folder is not known")

// folderOf returns where a snapshot has the files of a volume. Ceph takes it of the folder above them.
func folderOf(snapshot string, volume driver.Volume) string {
	above, files := path.Split(volume.Context[access.ContextPath])
	return path.Join(above, ".snap", snapshot, files)
}

func (e *indexEntry) describeView() driver.Volume {
	return driver.Volume{Size: e.Size, Context: map[string]string{access.ContextPath: e.Path}}
}

// createView writes the view's entry first, so that Delete can always find the snapshot.
func (v *Volumes) createView(ctx context.Context, request driver.VolumeRequest, entry *indexEntry) (driver.Volume, error) {
	snapshot, err := v.snapshotOf(ctx, *request.Source, request.Name)
	if err != nil {
		return driver.Volume{}, err
	}
	view := *entry
	if err := v.snapshots.Do(ctx, snapshot, func() error {
		from, err := v.entry(ctx, snapshot)
		if err != nil || from == nil || (from.Deleted && request.Source.Snapshot && !slices.Contains(from.Views, request.Name)) {
			return cmp.Or(err, fmt.Errorf("snapshot %s: %w", snapshot, driver.ErrNotFound))
		}
		if from.Path == "" {
			volume, err := v.describe(ctx, from.subvolumeOf(from.Source))
			if errors.Is(err, driver.ErrNotFound) {
				return errNoView
			} else if err != nil {
				return err
			}
			from.Path = folderOf(snapshot, volume)
		}
		view.Viewed, view.Path, view.Size = snapshot, from.Path, max(from.Size, request.Size)
		if err := v.setEntry(ctx, request.Name, &view); err != nil || slices.Contains(from.Views, request.Name) {
			return err
		}
		from.Views = append(from.Views, request.Name)
		return v.setEntry(ctx, snapshot, from)
	}); err != nil {
		return driver.Volume{}, err
	}
	// A snapshot that was taken for this view goes with it.
	if err := v.DeleteSnapshot(ctx, request.Name+sourceSuffix); err != nil {
		return driver.Volume{}, err
	}
	view.Finished = true
	return view.describeView(), v.setEntry(ctx, request.Name, &view)
}

// deleteView removes the snapshot too, if only this view has kept it.
func (v *Volumes) deleteView(ctx context.Context, name string, view *indexEntry) error {
	if err := v.snapshots.Do(ctx, view.Viewed, func() error {
		from, err := v.entry(ctx, view.Viewed)
		if from == nil {
			return err
		}
		from.Views = slices.DeleteFunc(from.Views, func(other string) bool { return other == name })
		if from.Deleted || view.Viewed == name+sourceSuffix {
			return v.dropSnapshot(ctx, view.Viewed, from)
		}
		return v.setEntry(ctx, view.Viewed, from)
	}); err != nil {
		return err
	}
	return v.setEntry(ctx, name, nil)
}
