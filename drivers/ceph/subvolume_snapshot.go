package ceph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// CreateSnapshot implements driver.Volumes. Its entry is written first: only that says where to find it.
func (v *subvolumes) CreateSnapshot(_ context.Context, volume, name string) (driver.Snapshot, error) {
	entry, err := v.entry(name)
	switch {
	case err != nil:
		return driver.Snapshot{}, err
	case entry != nil && entry.Source != volume:
		return driver.Snapshot{}, driver.ErrDiffers
	case entry != nil && entry.Finished:
		return driver.Snapshot{Size: entry.Size, Created: entry.Created}, nil
	}
	subvolume, err := v.locate(volume)
	if err != nil {
		return driver.Snapshot{}, err
	}
	source, err := v.describe(subvolume)
	if err != nil {
		return driver.Snapshot{}, err
	}
	entry = &indexEntry{Source: volume, Size: source.Size, Created: time.Now().UTC()}
	if subvolume != volume {
		entry.Subvolume = subvolume
	}
	if err := v.setEntry(name, entry); err != nil {
		return driver.Snapshot{}, err
	}
	switch err := v.run(link.Command{Prefix: "fs subvolume snapshot create", Subvolume: subvolume, Snapshot: name}); {
	case link.Errno(err) == syscall.EMLINK:
		// Kubernetes never asks to delete a snapshot that was refused, so its entry goes now.
		return driver.Snapshot{}, cmp.Or(v.setEntry(name, nil), kit.Stalled("TooManySnapshots",
			"The volume %s has as many snapshots as CephFS allows, and a clone needs one too. The limit is Ceph's setting mds_max_snaps_per_dir, 100 by default. "+
				"Delete a snapshot of this claim, or raise the setting in the StorageCluster's spec.ceph.config.mds", volume))
	case err != nil && link.Errno(err) != syscall.EEXIST:
		return driver.Snapshot{}, err
	}
	entry.Finished = true
	return driver.Snapshot{Size: entry.Size, Created: entry.Created}, v.setEntry(name, entry)
}

// DeleteSnapshot implements driver.Volumes. It waits for copies that are being made from the snapshot.
func (v *subvolumes) DeleteSnapshot(_ context.Context, name string) error {
	entry, err := v.entry(name)
	if err != nil || entry == nil {
		return err
	}
	if err := v.run(link.Command{Prefix: "fs subvolume snapshot rm", Subvolume: entry.subvolumeOf(entry.Source), Snapshot: name, Force: true}); ignoreMissing(err) != nil {
		return err
	}
	return v.setEntry(name, nil)
}

type cloneStatus struct {
	Status struct {
		State   string `json:"state"`
		Failure struct {
			Message string `json:"error_msg"`
		} `json:"failure"`
	} `json:"status"`
}

// copyOf returns nil once the manager has copied every file.
func (v *subvolumes) copyOf(ctx context.Context, source driver.Source, name string, entry *indexEntry) error {
	subvolume := entry.subvolumeOf(name)
	clone, err := link.Decode[cloneStatus](v.call(link.Command{Prefix: "fs clone status", Clone: subvolume}))
	if errors.Is(err, driver.ErrNotFound) {
		err = v.startCopy(ctx, source, name, entry)
	}
	if err != nil {
		return err
	}
	switch clone.Status.State {
	case "complete":
		return v.DeleteSnapshot(ctx, name+sourceSuffix)
	case "failed", "canceled":
		// It was never handed out, and the next call starts again.
		return errors.Join(fmt.Errorf("copying %s failed: %s", source.Name, cmp.Or(clone.Status.Failure.Message, clone.Status.State)),
			v.run(link.Command{Prefix: "fs subvolume rm", Subvolume: subvolume, Force: true}))
	}
	return kit.Waiting(driver.ReasonCopying, "The files of %s are being copied", source.Name)
}

func (v *subvolumes) startCopy(ctx context.Context, source driver.Source, name string, entry *indexEntry) error {
	snapshot := source.Name
	if !source.Snapshot {
		snapshot = name + sourceSuffix
		if _, err := v.CreateSnapshot(ctx, source.Name, snapshot); err != nil {
			return err
		}
	}
	from, err := v.entry(snapshot)
	if err != nil || from == nil {
		return cmp.Or(err, fmt.Errorf("snapshot %s: %w", snapshot, driver.ErrNotFound))
	}
	if err := v.setEntry(name, entry); err != nil {
		return err
	}
	return v.run(link.Command{
		Prefix: "fs subvolume snapshot clone", Subvolume: from.subvolumeOf(from.Source), Snapshot: snapshot,
		Target: entry.subvolumeOf(name), TargetGroup: subvolumeGroup, Layout: v.pools.data.name,
	})
}
