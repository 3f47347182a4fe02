package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/kit"
)

// Reasons for a Backup that cannot be restored whole.
const (
	reasonDamaged      = "Damaged"
	reasonNotInTarget  = "NotInTarget"
	reasonSnapshotGone = "SnapshotGone"
)

// backupReconciler works on one Backup.
type backupReconciler struct {
	*controller
	backup *v1alpha1.Backup
	status *v1alpha1.BackupStatus
}

// job is the name of all of the Backup's jobs.
func (r backupReconciler) job() string { return "backup-" + string(r.backup.UID) }

// tag is on each of the Backup's restic snapshots.
func (r backupReconciler) tag() string { return order.IDTag + r.status.ID }

func (r backupReconciler) isOwn(ctx context.Context) (bool, error) {
	origin, err := r.Targets.Origin(ctx)
	return r.status.Origin == origin, err
}

func (r backupReconciler) reconcile(ctx context.Context, report *kit.Report) {
	if r.backup.IsErasing() {
		report.Require("erase it", r.erase(ctx))
		return
	}
	if r.status.CompletedAt == nil && !report.Require("take it", r.take(ctx)) {
		return
	}
	report.Advise("delete the snapshots that it no longer needs", r.releaseSnapshots(ctx))
	report.Advise("verify it", r.verify(ctx))
	report.Advise("mend its record", r.mendRecord(ctx))
	report.Require("check it", cmp.Or(r.checkPresent(ctx), r.checkUndamaged()))
	report.Summarize(r.summary(ctx))
}

// checkPresent goes by what the target held when it last answered. Whether it answers now is for its own conditions to say.
func (r backupReconciler) checkPresent(ctx context.Context) error {
	if r.status.Target == "" {
		return r.checkSnapshots(ctx)
	}
	target, err := r.Targets.Listed(ctx, r.status.Target, r.backup.Namespace)
	switch ready := kit.Condition(r.backup, v1alpha1.ConditionReady); {
	case errors.Is(err, targets.ErrMissing) || errors.Is(err, targets.ErrNotAllowed):
		// It is not worth asking again every moment.
		return kit.Stalled("TargetUnusable", "%v", err)
	case err != nil && ready.Reason != reasonNotInTarget:
		return nil
	case err == nil && target.Catalog.Find(r.backup.Namespace, r.status.Origin, r.status.ID) != nil:
		return nil
	case err == nil && r.backup.Spec.Found != nil:
		// It only stood for a record, which the cluster that took it has thinned.
		return cmp.Or(r.Delete(ctx, r.backup), kit.Conflict("It is no longer in the target"))
	}
	return kit.Stalled(reasonNotInTarget, "BackupTarget %s no longer lists this Backup. If the target's url has changed, change it back", r.status.Target)
}

func (r backupReconciler) checkUndamaged() error {
	damaged := r.status.Damaged()
	if len(damaged) == 0 {
		return nil
	}
	cause := ""
	if v := r.status.Verification; v != nil && v.Found != "" {
		cause = " (" + v.Found + ")"
	}
	return kit.Stalled(reasonDamaged, "The target has damaged data of %s%s. The next Backup stores again whatever the namespace still has",
		kit.Names(damaged), cause)
}

func (r backupReconciler) summary(ctx context.Context) string {
	by := ""
	if own, _ := r.isOwn(ctx); !own {
		by = " by another Kubernetes cluster"
	}
	var names, live, unflushed []string
	for _, item := range r.status.Items {
		switch names = append(names, item.String()); item.Consistency {
		case v1alpha1.TakenLive:
			live = append(live, item.String())
		case v1alpha1.TakenSnapshot:
			unflushed = append(unflushed, item.String())
		}
	}
	text := fmt.Sprintf("Taken%s at %s: %s", by, r.status.TakenAt.UTC().Format(time.RFC3339), kit.Names(names))
	for _, note := range []struct {
		words string
		names []string
	}{{"Copied live, and so not from one instant", live}, {"Not flushed, because the node did not answer", unflushed}, {"Left out", r.status.Skipped}} {
		if len(note.names) > 0 {
			text += ". " + note.words + ": " + kit.Names(note.names)
		}
	}
	if v := r.status.Verification; v != nil && v.Failure != "" {
		text += ". It could not be verified: " + v.Failure
	}
	return text
}

// abandon removes all that the Backup has in this cluster, and nothing in the target.
func (r backupReconciler) abandon(ctx context.Context) error {
	if err := r.Targets.Stop(ctx, r.job(), &r.status.Mover); err != nil {
		return err
	}
	return r.deleteSnapshots(ctx, func(*v1alpha1.BackupItem) bool { return true })
}

// erase removes the record first, so that no cluster ever lists a Backup whose data has gone.
func (r backupReconciler) erase(ctx context.Context) error {
	own, err := r.isOwn(ctx)
	switch {
	case err != nil:
		return err
	case r.status.Origin != "" && !own:
		return kit.Stalled(v1alpha1.ReasonNotOwn, "Another Kubernetes cluster took this Backup, and only that one can erase it. Remove the annotation %s", v1alpha1.AnnotationErase)
	case r.status.Target == "":
		return cmp.Or(r.Delete(ctx, r.backup), kit.Conflict("It is being deleted"))
	}
	target, err := r.Targets.Usable(ctx, r.status.Target, r.backup.Namespace)
	if errors.Is(err, targets.ErrMissing) {
		return kit.Stalled("TargetMissing", "There is no BackupTarget %q to erase it in. Apply that again, or delete the Backup to remove "+
			"only what it has in this cluster", r.status.Target)
	} else if err != nil {
		return err
	}
	if target.Catalog.Find(r.backup.Namespace, r.status.Origin, r.status.ID) != nil {
		if err := target.Catalog.Remove(ctx, r.backup.Namespace, r.status.ID); err != nil {
			return err
		}
	}
	result, err := r.Targets.Run(ctx, target, &r.status.Mover, targets.Job{
		Name: r.job(), Step: "Erasing", Repository: r.status.Repository, Prunes: true,
		Prepare: func(ctx context.Context) (targets.Work, error) { return r.forgetting(ctx, target) },
	})
	if result == nil {
		return err
	}
	for _, id := range result.Forgotten {
		if err := target.Catalog.End(ctx, id); err != nil {
			return err
		}
	}
	return cmp.Or(r.Delete(ctx, r.backup), kit.Conflict("It has been erased"))
}

// forgetting also erases what Backups have left that were deleted before they were complete.
func (r backupReconciler) forgetting(ctx context.Context, target *targets.Target) (targets.Work, error) {
	// The result names them all, and has little room.
	const most = 50
	all, allErr := r.backupsIn(ctx, r.backup.Namespace)
	others, othersErr := r.sharingRepository(ctx)
	abandoned, err := target.Catalog.Unfinished(ctx, r.backup.Namespace)
	abandoned = slices.DeleteFunc(abandoned, func(id string) bool {
		return slices.ContainsFunc(all, func(b *v1alpha1.Backup) bool { return string(b.UID) == id || b.Status.ID == id })
	})
	damaged := slices.ContainsFunc(others, func(b *v1alpha1.Backup) bool { return b.UID != r.backup.UID && len(b.Status.Damaged()) > 0 })
	forget := &order.Forget{IDs: append(abandoned[:min(len(abandoned), most)], r.status.ID), Prune: !damaged}
	return targets.Work{Order: order.Order{Forget: forget}}, cmp.Or(allErr, othersErr, err)
}

// sharingRepository returns the Backups, of any policy, whose data is in this one's repository.
func (r backupReconciler) sharingRepository(ctx context.Context) ([]*v1alpha1.Backup, error) {
	all, err := r.backupsIn(ctx, r.backup.Namespace)
	return slices.DeleteFunc(all, func(b *v1alpha1.Backup) bool {
		return b.Status.Target != r.status.Target || b.Status.Repository != r.status.Repository
	}), err
}
