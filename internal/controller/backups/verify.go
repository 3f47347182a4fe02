package backups

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/kit"
)

// verify takes the next step of the verification that has been asked for, if any.
func (r backupReconciler) verify(ctx context.Context) error {
	v := r.status.Verification
	if !isVerifying(r.backup) {
		if v != nil && v.EndedAt == nil {
			// The request has been withdrawn.
			r.status.Verification, r.status.Mover.Ended, r.status.Mover.Failure = nil, true, nil
		}
		return r.Targets.Settle(ctx, r.job(), &r.status.Mover)
	}
	if request := r.backup.Annotations[v1alpha1.AnnotationVerify]; v == nil || v.Request != request {
		r.status.Verification = &v1alpha1.Verification{Request: request, StartedAt: metav1.Now()}
		r.status.Mover.Ended, r.status.Mover.Failure = true, nil
		return kit.Waiting(targets.ReasonMoving, "Starting a verification")
	}
	target, err := r.Targets.Usable(ctx, r.status.Target, r.backup.Namespace)
	switch {
	case keepsFailing(r.status.Mover.Failure):
		v.EndedAt, v.Failure = new(metav1.Now()), r.status.Mover.Failure.Message
		r.status.Mover.Ended, r.status.Mover.Failure = true, nil
		return targets.ErrRemoving
	case err != nil:
	case v.Steps == 0:
		err = r.checkRepository(ctx, target)
	case int(v.Steps) <= len(r.status.Items):
		err = r.tryRestore(ctx, target, &r.status.Items[v.Steps-1])
	default:
		if err = r.Targets.Settle(ctx, r.job(), &r.status.Mover); err == nil {
			v.EndedAt, v.Passed = new(metav1.Now()), len(r.status.Damaged()) == 0
		}
		return err
	}
	if err != nil {
		return err
	}
	v.Steps++
	return targets.ErrRemoving
}

// checkRepository marks the damaged items of every Backup in the repository, and clears the marks of those that have healed.
// It leaves another cluster's repository alone.
func (r backupReconciler) checkRepository(ctx context.Context, target *targets.Target) error {
	if own, err := r.isOwn(ctx); !own || err != nil {
		return err
	}
	all, err := r.sharingRepository(ctx)
	if err != nil {
		return err
	}
	// An unfinished Backup counts too, since it may have built on data that is about to be taken out.
	all = slices.DeleteFunc(all, (*v1alpha1.Backup).IsErasing)
	check := &order.Check{}
	for _, b := range all {
		for _, item := range b.Status.Items {
			if item.ResticID != "" {
				check.ResticIDs = append(check.ResticIDs, item.ResticID)
			}
		}
	}
	before := r.status.Mover.DeepCopy()
	result, err := r.Targets.Run(ctx, target, &r.status.Mover, targets.Job{
		Name: r.job(), Step: "Checking the repository", Repository: r.status.Repository, Prunes: true,
		Prepare: func(context.Context) (targets.Work, error) {
			return targets.Work{Order: order.Order{Check: check}}, nil
		},
	})
	if result == nil {
		return err
	}
	for _, other := range all {
		marked := other.DeepCopy()
		if other.UID != r.backup.UID && markMissing(marked.Status.Items, result.Damaged) {
			err = errors.Join(err, r.Client.Status().Patch(ctx, marked, client.MergeFromWithOptions(other, client.MergeFromWithOptimisticLock{})))
		}
	}
	if err != nil {
		// The job stays, so that its result is read again.
		r.status.Mover = *before
		return err
	}
	markMissing(r.status.Items, result.Damaged)
	r.found(result.Found)
	return nil
}

// markMissing takes the first characters of each damaged restic snapshot, and reports whether it has changed anything.
func markMissing(items []v1alpha1.BackupItem, damaged []string) (changed bool) {
	for i, item := range items {
		missing := slices.ContainsFunc(damaged, func(prefix string) bool { return strings.HasPrefix(item.ResticID, prefix) })
		if missing && item.Damage == "" {
			items[i].Damage, changed = v1alpha1.DamageMissing, true
		} else if !missing && item.Damage == v1alpha1.DamageMissing {
			items[i].Damage, changed = "", true
		}
	}
	return changed
}

func (r backupReconciler) found(damage string) {
	if v := r.status.Verification; damage != "" {
		v.Found = kit.Clip(strings.TrimPrefix(v.Found+"; "+damage, "; "), 2048)
		r.Events.Eventf(r.backup, nil, corev1.EventTypeWarning, "DamageFound", "Verify", "%s", kit.Clip("In the target, "+damage, 1000))
	}
}

// tryRestore restores an item into scratch space, and compares checksums.
func (r backupReconciler) tryRestore(ctx context.Context, target *targets.Target, item *v1alpha1.BackupItem) error {
	if item.Damage == v1alpha1.DamageMissing {
		return nil
	}
	restore := &order.Restore{Form: item.Form, ResticID: item.ResticID, Verify: true}
	job := targets.Job{Name: r.job(), Step: "Verifying the " + item.String(), Repository: r.status.Repository, ReadsOnly: true}
	if !item.IsBucket() {
		scratch, err := r.scratchFor(ctx, item)
		if err != nil {
			targets.NoteFailure(&r.status.Mover, "NoScratchSpace", "There is no scratch space for the "+item.String()+": "+err.Error())
			return err
		}
		job.Temporary = []handle.Handle{scratch}
	}
	withOriginal := item.Form == v1alpha1.FormImage && item.VolumeSnapshot != "" && r.checkSnapshot(ctx, item) == nil
	if withOriginal {
		view, err := r.temporaryFor(ctx, item)
		if job.Temporary = append(job.Temporary, view...); err != nil {
			return err
		}
	}
	job.Prepare = func(ctx context.Context) (targets.Work, error) {
		work := targets.Work{Order: order.Order{Restore: restore}}
		if item.IsBucket() {
			return work, nil
		}
		scratch, err := r.volumes.Scratch(ctx, job.Temporary[0], item.Size)
		if item.Form == v1alpha1.FormFiles {
			scratch.Role = mover.Restored
		}
		if work.Volumes = []mover.Volume{scratch}; err == nil && withOriginal {
			var view []mover.Volume
			view, restore.Original, err = r.lendSnapshot(ctx, item)
			work.Volumes = append(work.Volumes, view...)
		}
		return work, err
	}
	result, err := r.Targets.Run(ctx, target, &r.status.Mover, job)
	if result == nil {
		return err
	}
	if result.Found != "" {
		item.Damage = v1alpha1.DamageDiffers
		r.found("the " + item.String() + " does not restore as it was saved: " + result.Found)
	} else if withOriginal || item.Form != v1alpha1.FormImage {
		item.Damage = ""
	}
	return nil
}

// scratchFor returns a volume in the Pool or Filesystem of the item's class, or else in the one where the item lay.
func (r backupReconciler) scratchFor(ctx context.Context, item *v1alpha1.BackupItem) (handle.Handle, error) {
	var claim corev1.PersistentVolumeClaim
	h, err := handle.Parse(item.Volume)
	if err := cmp.Or(err, json.Unmarshal(item.Manifest.Raw, &claim)); err != nil {
		return h, err
	}
	class, parameter := &storagev1.StorageClass{}, handle.ParamPool
	if h.Kind == v1alpha1.FileVolume {
		parameter = handle.ParamFilesystem
	}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: ptr.Deref(claim.Spec.StorageClassName, "")}, class); client.IgnoreNotFound(err) != nil {
		return h, err
	}
	h.Parent, h.Name = cmp.Or(class.Parameters[parameter], h.Parent), handle.Name("scratch of "+item.Name+" for "+r.job(), false)
	parent, err := r.Systems.Parent(ctx, h.Kind, h.Parent)
	if err == nil {
		h.Cluster = parent.Handle.Cluster.Name
	}
	return h, err
}
