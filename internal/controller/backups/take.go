package backups

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/catalog"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// take returns nil once the Backup is complete. Each step that changes the status ends the reconcile, so that nothing is made
// before it is on record.
func (r backupReconciler) take(ctx context.Context) error {
	switch {
	case r.backup.Spec.Found != nil:
		return r.adoptFound(ctx)
	case len(r.status.Items) == 0:
		return r.begin(ctx)
	}
	if err := r.takeSnapshots(ctx); err != nil {
		return err
	}
	if r.status.Target == "" {
		if err := r.awaitSnapshots(ctx); err != nil {
			return err
		}
		r.status.CompletedAt = new(metav1.Now())
		return nil
	}
	target, err := r.Targets.Usable(ctx, r.status.Target, r.backup.Namespace)
	if errors.Is(err, targets.ErrMissing) || errors.Is(err, targets.ErrNotAllowed) {
		return errors.Join(err, r.Targets.Stop(ctx, r.job(), &r.status.Mover))
	} else if err != nil {
		// A mover that is running may outlast the fault, or a restart of the operator.
		return errors.Join(err, r.Targets.RemoveFailed(ctx, r.job(), &r.status.Mover))
	}
	if i := slices.IndexFunc(r.status.Items, func(item v1alpha1.BackupItem) bool { return item.ResticID == "" }); i >= 0 {
		if err := target.Catalog.Begin(ctx, r.backup.Namespace, r.status.ID); err != nil {
			return err
		}
		return r.save(ctx, target, &r.status.Items[i])
	}
	record := r.record()
	record.CompletedAt = new(metav1.Now().Rfc3339Copy())
	if err := target.Catalog.Add(ctx, record); err != nil {
		return err
	}
	if err := target.Catalog.End(ctx, r.status.ID); err != nil {
		return err
	}
	r.status.CompletedAt = record.CompletedAt.DeepCopy()
	return nil
}

func (r backupReconciler) record() *catalog.Record {
	record := &catalog.Record{Namespace: r.backup.Namespace, Name: r.backup.Name, Policy: r.backup.Spec.Policy, RestorePoint: *r.status.RestorePoint.DeepCopy()}
	for i := range record.Items {
		record.Items[i].VolumeSnapshot = ""
	}
	return record
}

// mendRecord writes the record again if it is damaged itself, or lacks what a verification has found.
func (r backupReconciler) mendRecord(ctx context.Context) error {
	own, err := r.isOwn(ctx)
	if !own || r.status.Target == "" {
		return err
	}
	// A target that cannot be used says so itself.
	if target, unusable := r.Targets.Usable(ctx, r.status.Target, r.backup.Namespace); unusable == nil {
		stored := target.Catalog.Find(r.backup.Namespace, r.status.Origin, r.status.ID)
		if target.Catalog.IsDamaged(r.backup.Namespace, r.status.Origin, r.status.ID) || (stored != nil && !slices.Equal(stored.Damaged(), r.status.Damaged())) {
			return target.Catalog.Add(ctx, r.record())
		}
	}
	return nil
}

func (r backupReconciler) adoptFound(ctx context.Context) error {
	found := r.backup.Spec.Found
	target, err := r.Targets.Listed(ctx, found.Target, r.backup.Namespace)
	if err != nil {
		return err
	}
	records, _ := target.Catalog.In(r.backup.Namespace)
	i := slices.IndexFunc(records, func(record *catalog.Record) bool { return record.ID == found.ID })
	if i < 0 {
		return cmp.Or(r.Delete(ctx, r.backup), kit.Conflict("It is no longer in the target"))
	}
	r.adopt(found.Target, records[i])
	return nil
}

func (r backupReconciler) adopt(target string, record *catalog.Record) {
	r.status.RestorePoint = *record.DeepCopy()
	r.status.Target, r.status.Repository = target, catalog.Repository(record.Origin, record.Namespace)
}

// begin waits for the Backup's turn, and records what it is going to hold.
func (r backupReconciler) begin(ctx context.Context) error {
	policy := &v1alpha1.BackupPolicy{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.backup.Namespace, Name: r.backup.Spec.Policy}, policy); apierrors.IsNotFound(err) {
		return kit.Waiting("PolicyMissing", "There is no BackupPolicy %q; this goes on by itself once it has been applied", r.backup.Spec.Policy)
	} else if err != nil {
		return err
	}
	var namesake *catalog.Record
	if policy.Spec.Target != "" {
		target, err := r.Targets.Usable(ctx, policy.Spec.Target, policy.Namespace)
		if err != nil {
			return err
		}
		records, _ := target.Catalog.In(policy.Namespace)
		if i := slices.IndexFunc(records, func(record *catalog.Record) bool { return record.Name == r.backup.Name }); i >= 0 {
			namesake = records[i]
		}
	}
	selected, err := r.contentsOf(ctx, policy)
	if err != nil {
		return err
	}
	point, err := r.plan(ctx, policy, selected)
	if err != nil {
		return err
	}
	// After a disaster, a Backup's own manifest may be applied again beside the claims that it is to fill.
	awaited := slices.ContainsFunc(selected.requests, func(request targets.Request) bool { return request.Names(r.backup) })
	if namesake != nil && (awaited || len(point.Items) == 0) {
		r.adopt(policy.Spec.Target, namesake)
		return nil
	}
	if err := r.awaitTurn(ctx, policy); err != nil {
		return err
	} else if len(point.Items) == 0 {
		return kit.Waiting("NothingToBackUp", "BackupPolicy %s selects nothing that can be backed up yet. %s", policy.Name, kit.Names(point.Skipped))
	}
	point.ID, point.TakenAt = string(r.backup.UID), new(metav1.Now())
	if point.Origin, err = r.Targets.Origin(ctx); err != nil {
		return err
	}
	if r.status.RestorePoint, r.status.Target = point, policy.Spec.Target; r.status.Target != "" {
		r.status.Repository = catalog.Repository(point.Origin, policy.Namespace)
	}
	return kit.Waiting("Snapshotting", "Taking snapshots")
}

func (r backupReconciler) awaitTurn(ctx context.Context, policy *v1alpha1.BackupPolicy) error {
	h, err := r.historyOf(ctx, policy.Namespace, policy.Name, policy.Spec.Target)
	if err == nil && len(h.unfinished) > 0 && h.unfinished[0].UID != r.backup.UID {
		return kit.Waiting(v1alpha1.ReasonQueued, "Waiting for Backup %s to finish", h.unfinished[0].Name)
	}
	return err
}

// stillHas reports whether an item's claim still has its volume, or its Bucket still exists.
func (r backupReconciler) stillHas(ctx context.Context, item *v1alpha1.BackupItem) (bool, error) {
	key := client.ObjectKey{Namespace: r.backup.Namespace, Name: item.Name}
	if item.IsBucket() {
		bucket := &v1alpha1.Bucket{}
		err := r.Client.Get(ctx, key, bucket)
		return err == nil && bucket.DeletionTimestamp == nil, client.IgnoreNotFound(err)
	}
	pv, err := r.volumeOf(ctx, key)
	return err == nil && owned.HandleOf(pv).String() == item.Volume, client.IgnoreNotFound(err)
}

func (c *controller) volumeOf(ctx context.Context, key client.ObjectKey) (*corev1.PersistentVolume, error) {
	claim, pv := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
	if err := c.Client.Get(ctx, key, claim); err != nil {
		return nil, err
	}
	return pv, c.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, pv)
}

// giveUp goes on without an item that cannot be taken. The rest of its group goes too, since a restore would otherwise put claims
// of different instants side by side.
func (r backupReconciler) giveUp(ctx context.Context, failed v1alpha1.BackupItem, why string) error {
	goes := func(item v1alpha1.BackupItem) bool {
		return item.String() == failed.String() || (failed.Group != 0 && item.Group == failed.Group)
	}
	// The storage that has failed may refuse this too. Its snapshots are then still Kubernetes' to delete, or were never taken.
	cleanUp := r.deleteSnapshots(ctx, func(item *v1alpha1.BackupItem) bool { return goes(*item) })
	for _, item := range r.status.Items {
		if goes(item) {
			skip(&r.status.RestorePoint, item, kit.Clip(why, 200))
		}
	}
	r.status.Items, r.status.Incomplete, r.status.Mover.Ended = slices.DeleteFunc(r.status.Items, goes), true, true
	if failure := r.status.Mover.Failure; failure != nil {
		// The next item gets its own tries, but no further half hour for the same cause.
		failure.Count = 0
	}
	r.Events.Eventf(r.backup, nil, corev1.EventTypeWarning, "LeftOut", "Reconcile", "%s", kit.Clip("The "+failed.String()+" is left out: "+why, 1000))
	return errors.Join(cleanUp, kit.Waiting(targets.ReasonMoving, "Going on without the %s", failed))
}

// leaveOut drops an item that has been deleted before its data was taken.
func (r backupReconciler) leaveOut(gone v1alpha1.BackupItem) error {
	skip(&r.status.RestorePoint, gone, "it was deleted meanwhile")
	r.status.Items = slices.DeleteFunc(r.status.Items, func(item v1alpha1.BackupItem) bool { return item.String() == gone.String() })
	r.status.Mover.Ended, r.status.Mover.Failure = true, nil
	return kit.Waiting(targets.ReasonMoving, "The %s has been deleted, and is left out", gone)
}
