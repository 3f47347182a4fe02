package cephfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/cephfs/admin"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/kit"
)

// sourceSuffix, after the name of a clone of a volume, names the snapshot through which it is made.
const sourceSuffix = ".source"

// CreateSnapshot implements driver.Volumes. Its entry is written first: only that says where to find it.
func (v *Volumes) CreateSnapshot(ctx context.Context, volume, name string) (driver.Snapshot, error) {
	entry, err := v.entry(ctx, name)
	switch {
	case err != nil:
		return driver.Snapshot{}, err
	case entry != nil && entry.Source != volume:
		return driver.Snapshot{}, driver.ErrDiffers
	case entry != nil && entry.Finished:
		return driver.Snapshot{Size: entry.Size, Created: entry.Created}, nil
	}
	subvolume, err := v.subvolumeOf(ctx, volume)
	if err != nil {
		return driver.Snapshot{}, err
	}
	source, err := v.describe(ctx, subvolume)
	if err != nil {
		return driver.Snapshot{}, err
	}
	entry = &indexEntry{Source: volume, Size: source.Size, Created: time.Now().UTC(), Path: folderOf(name, source)}
	if subvolume != volume {
		entry.Subvolume = subvolume
	}
	if err := v.setEntry(ctx, name, entry); err != nil {
		return driver.Snapshot{}, err
	}
	switch err := v.call(ctx, func(m manager) error {
		return m.CreateSubVolumeSnapshot(m.name, m.groupOf(subvolume), m.nameOf(subvolume), name)
	}); {
	case client.Errno(err) == syscall.EMLINK:
		// Kubernetes never asks to delete a snapshot that was refused, so its entry goes now.
		return driver.Snapshot{}, cmp.Or(v.setEntry(ctx, name, nil), kit.Stalled("TooManySnapshots",
			"The volume %s has as many snapshots as CephFS allows, and a clone needs one too. "+
				"The limit is Ceph's setting mds_max_snaps_per_dir, 100 by default. "+
				"Delete a snapshot of this claim, or raise the setting in the StorageCluster's spec.ceph.config.mds", volume))
	case err != nil && client.Errno(err) != syscall.EEXIST:
		return driver.Snapshot{}, err
	}
	entry.Finished = true
	return driver.Snapshot{Size: entry.Size, Created: entry.Created}, v.setEntry(ctx, name, entry)
}

// DeleteSnapshot implements driver.Volumes. It waits for copies that are being made from the snapshot.
func (v *Volumes) DeleteSnapshot(ctx context.Context, name string) error {
	return v.snapshots.Do(ctx, name, func() error {
		entry, err := v.entry(ctx, name)
		if err != nil || entry == nil {
			return err
		}
		return v.dropSnapshot(ctx, name, entry)
	})
}

// dropSnapshot removes a snapshot, or leaves that to its last view. The caller has the snapshot's turn.
func (v *Volumes) dropSnapshot(ctx context.Context, name string, entry *indexEntry) error {
	if len(entry.Views) > 0 {
		entry.Deleted = true
		return v.setEntry(ctx, name, entry)
	}
	if err := v.call(ctx, func(m manager) error {
		return m.ForceRemoveSubVolumeSnapshot(m.name, m.groupOf(entry.subvolumeOf(entry.Source)), m.nameOf(entry.subvolumeOf(entry.Source)), cmp.Or(entry.Named, name))
	}); client.IgnoreMissing(err) != nil {
		return err
	}
	return v.setEntry(ctx, name, nil)
}

// cloneStatus stands in for go-ceph's, which looks for the cause of a failure where Ceph does not put it.
type cloneStatus struct {
	Status struct {
		State   admin.CloneState `json:"state"`
		Failure struct {
			Message string `json:"error_msg"`
		} `json:"failure"`
	} `json:"status"`
}

// copyOf returns nil once the manager has copied every file.
func (v *Volumes) copyOf(ctx context.Context, source driver.Source, name string, entry *indexEntry) error {
	subvolume := entry.subvolumeOf(name)
	var clone cloneStatus
	err := v.call(ctx, func(m manager) (err error) {
		clone, err = client.NewRead[cloneStatus]("fs clone status", client.Arg("vol_name", m.name),
			client.Arg("group_name", m.group), client.Arg("clone_name", m.nameOf(subvolume))).ViaManager().Get(ctx, v.ceph.Reader)
		return err
	})
	if errors.Is(err, driver.ErrNotFound) {
		err = v.startCopy(ctx, source, name, entry)
	}
	if err != nil {
		return err
	}
	switch clone.Status.State {
	case admin.CloneComplete:
		return v.DeleteSnapshot(ctx, name+sourceSuffix)
	case admin.CloneFailed, "canceled":
		// It was never handed out, and the next call starts again.
		cause := cmp.Or(clone.Status.Failure.Message, string(clone.Status.State))
		return errors.Join(fmt.Errorf("copying %s failed: %s", source.Name, cause),
			v.call(ctx, func(m manager) error {
				return m.ForceRemoveSubVolume(m.name, m.groupOf(subvolume), m.nameOf(subvolume))
			}))
	}
	return kit.Waiting(driver.ReasonCopying, "The files of %s are being copied", source.Name)
}

// snapshotOf returns the snapshot from which the volume of that name is made, and takes one if the source is a volume.
func (v *Volumes) snapshotOf(ctx context.Context, source driver.Source, name string) (string, error) {
	if source.Snapshot {
		return source.Name, nil
	}
	if from, err := v.entry(ctx, source.Name); err != nil {
		return "", err
	} else if from != nil && from.Viewed != "" {
		return from.Viewed, nil
	}
	_, err := v.CreateSnapshot(ctx, source.Name, name+sourceSuffix)
	return name + sourceSuffix, err
}

func (v *Volumes) startCopy(ctx context.Context, source driver.Source, name string, entry *indexEntry) error {
	snapshot, err := v.snapshotOf(ctx, source, name)
	if err != nil {
		return err
	}
	from, err := v.entry(ctx, snapshot)
	if err != nil || from == nil {
		return cmp.Or(err, fmt.Errorf("snapshot %s: %w", snapshot, driver.ErrNotFound))
	}
	if err := v.setEntry(ctx, name, entry); err != nil {
		return err
	}
	return v.call(ctx, func(m manager) error {
		return m.CloneSubVolumeSnapshot(m.name, m.groupOf(from.subvolumeOf(from.Source)), m.nameOf(from.subvolumeOf(from.Source)), snapshot, m.nameOf(entry.subvolumeOf(name)),
			&admin.CloneOptions{TargetGroup: m.group, PoolLayout: m.pools.Data})
	})
}
