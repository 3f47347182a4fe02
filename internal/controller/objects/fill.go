package objects

import (
	"context"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/mover/bucketfs"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/kit"
)

func (r bucketReconciler) job() string { return "fill-" + string(r.bucket.UID) }

func (r bucketReconciler) isAnnotated() bool {
	return r.bucket.Annotations[v1alpha1.AnnotationRestore] != ""
}

// fill puts the objects of a Backup into a bucket that asks for them and is empty. It returns nil once that is settled.
func (r bucketReconciler) fill(ctx context.Context, store *v1alpha1.ObjectStore, state driver.BucketState) error {
	request, restore := targets.RequestOfBucket(r.bucket), r.bucket.Status.Restore
	if restore != nil && restore.Annotated && restore.Outcome != "" && request != "" && !r.isAnnotated() {
		// The end of a restore by annotation is no reason to follow the dataSourceRef, even if the Backup had no objects.
		restore.Request, restore.Annotated = string(request), false
	}
	if restore != nil && restore.Request != string(request) {
		if err := r.stopFilling(ctx); err != nil {
			return err
		}
		restore, r.bucket.Status.Restore = nil, nil
	}
	switch {
	case request == "":
		return nil
	case restore == nil:
		return r.chooseSource(ctx, request, store, state)
	case restore.Outcome != "":
		return r.Targets.Settle(ctx, r.job(), &restore.Mover)
	}
	target, err := r.Targets.Usable(ctx, restore.Source.Target, r.bucket.Namespace)
	if err != nil {
		return err
	}
	result, err := r.Targets.Run(ctx, target, &restore.Mover, targets.Job{
		Name: r.job(), Step: "Restoring from Backup " + restore.Source.Backup, Repository: restore.Source.Repository, ReadsOnly: true,
		Prepare: func(context.Context) (targets.Work, error) {
			return targets.Work{Order: order.Order{Restore: &order.Restore{
				Form: v1alpha1.FormObjects, ResticID: restore.Source.ResticID, Bucket: targets.LocationOf(store, r.bucket, state),
			}}}, nil
		},
	})
	if result == nil {
		return err
	}
	restore.Outcome = v1alpha1.Restored
	return targets.ErrRemoving
}

// isEmpty also counts a bucket that holds only a part of a restore.
func (r bucketReconciler) isEmpty(ctx context.Context, store *v1alpha1.ObjectStore, state driver.BucketState) (bool, error) {
	h, system, err := r.findCluster(ctx, store)
	if err != nil || state.Objects == 0 {
		return true, err
	}
	endpoint, err := r.endpointOf(ctx, store, h, system)
	if err != nil {
		return false, err
	}
	location := targets.LocationOf(store, r.bucket, state)
	location.URL = endpoint.URL + "/" + r.bucket.S3Name()
	bucket, err := bucketfs.Open(location, endpoint.Client)
	if err != nil {
		return false, err
	}
	return bucket.IsUnfinished(ctx)
}

// chooseSource records its choice before anything is restored.
func (r bucketReconciler) chooseSource(ctx context.Context, request targets.Request, store *v1alpha1.ObjectStore, state driver.BucketState) error {
	restore := &v1alpha1.BucketRestore{Request: string(request), Annotated: r.isAnnotated(), Outcome: v1alpha1.RestoreNotEmpty}
	if empty, err := r.isEmpty(ctx, store, state); err != nil {
		return err
	} else if empty {
		found, err := r.Targets.FindForBucket(ctx, request, r.bucket.Namespace)
		if err != nil {
			return err
		} else if restore.Outcome = v1alpha1.RestoreNoBackup; found != nil {
			restore.Outcome, restore.Source = "", &found.RestoreSource
		}
	}
	if r.bucket.Status.Restore = restore; restore.Outcome == "" {
		return kit.Waiting(targets.ReasonMoving, "Restoring from Backup %s", restore.Source.Backup)
	}
	return nil
}

func (r bucketReconciler) stopFilling(ctx context.Context) error {
	if restore := r.bucket.Status.Restore; restore != nil && restore.Source != nil {
		return r.Targets.Stop(ctx, r.job(), &restore.Mover)
	}
	return nil
}
