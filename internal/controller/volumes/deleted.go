package volumes

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// deletedReconciler works on one DeletedVolume. It restores the volume, and reports on the erasing, which is the trash
// controller's work.
type deletedReconciler struct {
	*controller
	object *v1alpha1.DeletedVolume
}

func (c *controller) setupDeletedVolumes(mgr manager.Manager) error {
	loop := &kit.Loop[*v1alpha1.DeletedVolume, deletedReconciler]{
		Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, PerObject: time.Second,
		New:   func() *v1alpha1.DeletedVolume { return &v1alpha1.DeletedVolume{} },
		Begin: func(v *v1alpha1.DeletedVolume) deletedReconciler { return deletedReconciler{c, v} },
		Run:   deletedReconciler.reconcile,
	}
	inParent := watch.Listed(mgr, &v1alpha1.DeletedVolumeList{}, func(parent client.Object) client.ListOption {
		return client.MatchingLabels{v1alpha1.LabelOwner: keyOf(parent)}
	})
	edited := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	return watch.NewController(mgr).For(&v1alpha1.DeletedVolume{}).
		Watches(&v1alpha1.Pool{}, inParent, edited).
		Watches(&v1alpha1.Filesystem{}, inParent, edited).
		Complete(loop)
}

func (r deletedReconciler) reconcile(ctx context.Context, report *kit.Report) {
	kind, name := v1alpha1.BlockVolume, r.object.Spec.Volume.Pool
	if fs := r.object.Spec.Volume.Filesystem; fs != "" {
		kind, name = v1alpha1.FileVolume, fs
	}
	parent, err := r.Systems.Parent(ctx, kind, name)
	if err == nil && parent.Trash == nil {
		err = kit.Stalled("NotOffered", "The driver of %s %s has no trash. Delete this object", parent.Kind, name)
	}
	if !report.Require("find the Pool or Filesystem", err) {
		return
	}
	state := r.trashOf(keyOf(parent.Object))
	r.object.Status.Expires = new(metav1.NewTime(parent.TrashPolicy.Expiry(r.object).Truncate(time.Second)))
	report.Advise("check the request", checkPurge(r.object.Spec))
	if report.Require("restore", r.restore(ctx, parent, state)) && report.Require("erase", r.reportErasing(parent, state)) {
		report.Summarize(restorableUntil(r.object, parent))
	}
}

func checkPurge(spec v1alpha1.DeletedVolumeSpec) error {
	switch {
	case spec.Purge != "" && spec.Purge != spec.Volume.ID:
		return kit.Stalled("PurgeRefused", "spec.purge must be %s, the ID of this volume", spec.Volume.ID)
	case spec.Purge != "" && spec.Volume.Held:
		return kit.Stalled("PurgeRefused", "Snapshots or clones share this volume's data. It is erased when the last of them is")
	}
	return nil
}

// restore waits for the old PersistentVolume to go, since its deletion would put the volume back in the trash.
func (r deletedReconciler) restore(ctx context.Context, parent *systems.Parent, state *trashState) error {
	volume := r.object.Spec.Volume
	if r.object.Spec.RestoreTo == nil || volume.Erasing {
		return nil
	}
	pv := &corev1.PersistentVolume{}
	switch err := r.Reader.Get(ctx, client.ObjectKey{Name: volume.Name}, pv); {
	case apierrors.IsNotFound(err):
		if err := r.bringBack(ctx, parent, state); err != nil {
			return err
		}
	case err != nil:
		return err
	case pv.Annotations[v1alpha1.AnnotationRestoredFrom] != string(r.object.UID):
		return kit.Waiting("Restoring", "Waiting for the old PersistentVolume %s to go", pv.Name)
	}
	if err := r.Delete(ctx, r.object); err != nil {
		return err
	}
	return kit.Waiting("Restored", "The volume is back, as PersistentVolume %s", volume.Name)
}

func (r deletedReconciler) bringBack(ctx context.Context, parent *systems.Parent, state *trashState) error {
	if err := state.notServing(); err != nil && !parent.TrashPolicy.Paused {
		return err
	}
	release, err := state.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	was, to := r.object.Spec.Volume, r.object.Spec.RestoreTo
	// Only a PersistentVolume with the policy Delete puts its volume in the trash. If the volume has left the
	// trash already, it may since have had one with Retain.
	policy := corev1.PersistentVolumeReclaimRetain
	if _, err := parent.Volumes.Get(ctx, was.Name); errors.Is(err, driver.ErrNotFound) {
		policy = cmp.Or(parent.Class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	} else if err != nil {
		return err
	}
	err = parent.Trash.Restore(ctx, driver.Deleted{ID: was.ID, Name: was.Name})
	if errors.Is(err, driver.ErrNotFound) {
		return kit.Stalled("Erased", "The volume has been erased and cannot be restored")
	} else if err != nil {
		return err
	}
	volume, err := parent.Volumes.Get(ctx, was.Name)
	if err != nil {
		return err
	}
	if err := parent.Volumes.Rebind(ctx, was.Name, *to); err != nil {
		return err
	}
	claim := driver.Claim{Namespace: to.Namespace, Name: to.Name, FSType: was.FSType, Raw: was.VolumeMode == corev1.PersistentVolumeBlock}
	for _, mode := range was.AccessModes {
		claim.AccessModes = append(claim.AccessModes, string(mode))
	}
	return r.Client.Create(ctx, parent.PersistentVolume(driver.Claimed{Volume: volume, Name: was.Name, Claim: claim}, policy, r.object.UID))
}

func (r deletedReconciler) reportErasing(parent *systems.Parent, state *trashState) error {
	volume := r.object.Spec.Volume
	if !volume.Erasing && !parent.TrashPolicy.Due(r.object, time.Now()) {
		return nil
	}
	if err := state.whyNotErased(r.object); err != nil {
		return err
	}
	if volume.ErasedPercent > 0 {
		return kit.Waiting("Erasing", "The volume is being erased: %d%% done", volume.ErasedPercent)
	}
	return kit.Waiting("Erasing", "The volume is being erased")
}

func restorableUntil(volume *v1alpha1.DeletedVolume, parent *systems.Parent) string {
	switch {
	case volume.Spec.Volume.Held:
		return "Can be restored; kept at least while snapshots or clones share its data"
	case parent.TrashPolicy.Paused:
		return "Can be restored; kept at least while its " + parent.Kind + " is paused"
	}
	return "Can be restored until " + volume.Status.Expires.UTC().Format(time.RFC3339)
}
