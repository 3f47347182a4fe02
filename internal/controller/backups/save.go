package backups

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// save takes the next step in storing one item.
func (r backupReconciler) save(ctx context.Context, target *targets.Target, item *v1alpha1.BackupItem) error {
	job := targets.Job{Name: r.job(), Step: "Saving the " + item.String(), Repository: r.status.Repository,
		Prepare: func(ctx context.Context) (targets.Work, error) { return r.prepareSave(ctx, item) },
	}
	if item.Group != 0 {
		var err error
		if err = r.checkSnapshot(ctx, item); errors.Is(err, kit.Cause(reasonSnapshotGone)) {
			return r.giveUp(ctx, *item, "a VolumeSnapshot was deleted before it had been saved")
		} else if err == nil {
			job.Temporary, err = r.temporaryFor(ctx, item)
		}
		if err != nil {
			return err
		}
	} else if has, err := r.stillHas(ctx, item); err != nil {
		return err
	} else if !has {
		return r.leaveOut(*item)
	}
	if failure := r.status.Mover.Failure; isHopeless(failure, time.Now()) {
		return r.giveUp(ctx, *item, failure.Message)
	}
	result, err := r.Targets.Run(ctx, target, &r.status.Mover, job)
	if result == nil {
		return err
	}
	if result.Skipped != "" {
		skip(&r.status.RestorePoint, *item, result.Skipped)
	}
	item.ResticID = result.ResticID
	r.status.BytesRead += result.BytesRead
	r.status.BytesUploaded += result.BytesUploaded
	return targets.ErrRemoving
}

// viewOf returns the read-only volume through which a job reads an item's snapshot.
func (r backupReconciler) viewOf(item *v1alpha1.BackupItem) handle.Handle {
	// The handle was written from one that had been parsed.
	h, _ := handle.Parse(item.Volume)
	h.Name = handle.Name("view of "+item.Name+" for "+r.job(), false)
	return h
}

func (r backupReconciler) prepareSave(ctx context.Context, item *v1alpha1.BackupItem) (work targets.Work, err error) {
	kind := "claim="
	if item.IsBucket() {
		kind = "bucket="
	}
	save := &order.Save{Form: item.Form, Live: item.Group == 0, Tags: []string{r.tag(), "backup=" + r.backup.Name, kind + item.Name}}
	work = targets.Work{Order: order.Order{Save: save}, Mounts: item.Form != v1alpha1.FormFiles}
	var base string
	if save.Parent, base, err = r.parentOf(ctx, item); err != nil {
		return work, err
	}
	switch {
	case item.IsBucket():
		save.Bucket, err = r.locationOf(ctx, item.Name)
	case item.Group == 0:
		work.Volumes = make([]mover.Volume, 1)
		work.Volumes[0], err = r.liveVolume(ctx, item)
	default:
		if work.Volumes, save.Image, err = r.lendSnapshot(ctx, item); err == nil {
			save.Image.Base = base
		}
	}
	return work, err
}

// parentOf returns the restic snapshot of the item's last backup, and the name of the snapshot that it was saved from if that
// has been kept. After damage it returns neither, so that everything is read again.
func (r backupReconciler) parentOf(ctx context.Context, item *v1alpha1.BackupItem) (resticID, base string, _ error) {
	h, err := r.historyOf(ctx, r.backup.Namespace, r.backup.Spec.Policy, r.status.Target)
	for _, earlier := range h.complete {
		was := earlier.Status.Item(item.Name, item.IsBucket())
		switch {
		case was == nil:
			continue
		case was.Damage != "" || was.Volume != item.Volume:
			return "", "", err
		case was.VolumeSnapshot == "":
			return was.ResticID, "", err
		}
		snapshot, parseErr := targets.SnapshotOf(&earlier.Status.RestorePoint, was)
		return was.ResticID, snapshot.Name, cmp.Or(err, parseErr)
	}
	return "", "", err
}

// locatorOf returns nil unless a job can read the item's snapshot without a volume.
func (r backupReconciler) locatorOf(ctx context.Context, item *v1alpha1.BackupItem) (driver.SnapshotLocator, *systems.Parent, error) {
	h := r.viewOf(item)
	parent, err := r.Systems.Parent(ctx, h.Kind, h.Parent)
	if err != nil || item.Form != v1alpha1.FormImage {
		return nil, nil, err
	}
	locator, _ := parent.Volumes.(driver.SnapshotLocator)
	return locator, parent, nil
}

// temporaryFor returns the volumes that lendSnapshot makes.
func (r backupReconciler) temporaryFor(ctx context.Context, item *v1alpha1.BackupItem) ([]handle.Handle, error) {
	if locator, _, err := r.locatorOf(ctx, item); locator != nil || err != nil {
		return nil, err
	}
	return []handle.Handle{r.viewOf(item)}, nil
}

// lendSnapshot gives a job an item's snapshot as a volume, or tells it how to open the snapshot itself.
func (r backupReconciler) lendSnapshot(ctx context.Context, item *v1alpha1.BackupItem) ([]mover.Volume, *order.Image, error) {
	snapshot, parseErr := targets.SnapshotOf(&r.status.RestorePoint, item)
	locator, parent, err := r.locatorOf(ctx, item)
	if err := cmp.Or(parseErr, err); err != nil {
		return nil, nil, err
	} else if locator == nil {
		view, err := r.volumes.View(ctx, r.viewOf(item), snapshot)
		return []mover.Volume{view}, &order.Image{}, err
	}
	mount, keys := driver.Mount{Parent: snapshot.Parent, Name: snapshot.Name, Access: map[string]string{}}, &corev1.Secret{}
	if mount.Context, err = locator.LocateSnapshot(ctx, snapshot.Name); err != nil {
		return nil, nil, err
	}
	err = r.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: owned.ParentOf(snapshot).String()}, keys)
	for name, value := range keys.Data {
		mount.Access[name] = string(value)
	}
	return nil, &order.Image{Driver: parent.Handle.Object.Spec.Driver, Snapshot: mount}, err
}

func (r backupReconciler) liveVolume(ctx context.Context, item *v1alpha1.BackupItem) (mover.Volume, error) {
	pv, err := r.volumeOf(ctx, client.ObjectKey{Namespace: r.backup.Namespace, Name: item.Name})
	if err != nil || pv.Spec.CSI == nil {
		return mover.Volume{}, cmp.Or(err, kit.Conflict("The %s has got another volume", item))
	}
	return mover.Volume{Role: mover.Source, Handle: owned.HandleOf(pv), Size: item.Size, Attributes: maps.Clone(pv.Spec.CSI.VolumeAttributes), Live: true}, nil
}

// locationOf takes only the keys from the Bucket's Secret, which the namespace's owner could edit.
func (r backupReconciler) locationOf(ctx context.Context, name string) (*remote.Location, error) {
	key := client.ObjectKey{Namespace: r.backup.Namespace, Name: name}
	bucket, store, keys := &v1alpha1.Bucket{}, &v1alpha1.ObjectStore{}, &corev1.Secret{}
	if err := r.Client.Get(ctx, key, bucket); err != nil {
		return nil, err
	} else if ready := kit.Condition(bucket, v1alpha1.ConditionReady); !kit.IsTrue(bucket, v1alpha1.ConditionReady) {
		return nil, kit.Waiting("BucketNotReady", "Bucket %s is not ready: %s", name, ready.Message)
	}
	err := cmp.Or(r.Client.Get(ctx, client.ObjectKey{Name: bucket.Spec.Store}, store), r.Client.Get(ctx, key, keys))
	return targets.LocationOf(store, bucket, driver.BucketState{
		AccessKey: string(keys.Data["AWS_ACCESS_KEY_ID"]), SecretKey: string(keys.Data["AWS_SECRET_ACCESS_KEY"]), Region: string(keys.Data["AWS_REGION"]),
	}), err
}
