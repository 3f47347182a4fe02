package controller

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
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// deletedPass is one pass over a DeletedVolume. It restores the volume, and reports on the erasing, which is the
// trash controller's work.
type deletedPass struct {
	*Env
	object *v1alpha1.DeletedVolume

	parent *systems.Parent
	state  *trashState
}

func setupDeletedVolume(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.DeletedVolume, *deletedPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog,
		New:   func() *v1alpha1.DeletedVolume { return &v1alpha1.DeletedVolume{} },
		Begin: func(v *v1alpha1.DeletedVolume) *deletedPass { return &deletedPass{Env: env, object: v} },
		Steps: []kit.Step[*deletedPass]{
			{Name: "find the Pool or Filesystem", Run: (*deletedPass).findParent},
			{Name: "check the request", Run: (*deletedPass).checkRequest, Advisory: true},
			{Name: "restore", Run: (*deletedPass).restore},
			{Name: "erase", Run: (*deletedPass).reportErasing},
		},
		Summary: (*deletedPass).summary,
	}
	ofParent := func(kind string) handler.EventHandler {
		return env.enqueueListed(&v1alpha1.DeletedVolumeList{}, func(parent client.Object) []client.ListOption {
			return []client.ListOption{client.MatchingLabels{v1alpha1.LabelOwner: owner{kind: kind, name: parent.GetName()}.String()}}
		})
	}
	edited := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.DeletedVolume{}).WithOptions(workers).
		Watches(&v1alpha1.Pool{}, ofParent(handle.ParamPool), edited).
		Watches(&v1alpha1.Filesystem{}, ofParent(handle.ParamFilesystem), edited).
		Complete(pace(loop, perSettled))
}

func (p *deletedPass) findParent(ctx context.Context) (err error) {
	kind, name := p.object.Spec.Volume.Parent()
	if p.parent, err = p.Systems.Parent(ctx, kind, name); err != nil {
		return err
	}
	if p.parent.Trash == nil {
		return kit.Stalled("NotOffered", "The driver of %s %s has no trash. Delete this object", p.parent.Kind, name)
	}
	p.state = p.trashes.of(parentOfHandle(handle.Handle{Kind: kind, Parent: name}).String())
	p.object.Status.Expires = new(metav1.NewTime(p.parent.TrashPolicy.Expiry(p.object).Truncate(time.Second)))
	return nil
}

func (p *deletedPass) checkRequest(context.Context) error {
	switch spec := p.object.Spec; {
	case spec.Purge != "" && spec.Purge != spec.Volume.ID:
		return kit.Stalled("PurgeRefused", "spec.purge must be %s, the ID of this volume", spec.Volume.ID)
	case spec.Purge != "" && spec.Volume.Held:
		return kit.Stalled("PurgeRefused", "Snapshots or clones share this volume's data. It is erased when the last of them is")
	}
	return nil
}

// restore waits for the old PersistentVolume to go, since its deletion would put the volume back in the trash.
func (p *deletedPass) restore(ctx context.Context) error {
	volume := p.object.Spec.Volume
	if p.object.Spec.RestoreTo == nil || volume.Erasing {
		return nil
	}
	pv := &corev1.PersistentVolume{}
	switch err := p.Reader.Get(ctx, client.ObjectKey{Name: volume.Name}, pv); {
	case apierrors.IsNotFound(err):
		if err := p.bringBack(ctx); err != nil {
			return err
		}
	case err != nil:
		return err
	case pv.Annotations[annotationRestored] != string(p.object.UID):
		return kit.Waiting("Restoring", "Waiting for the old PersistentVolume %s to go", pv.Name)
	}
	if err := p.Client.Delete(ctx, p.object, client.Preconditions{UID: &p.object.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	return kit.Waiting("Restored", "The volume is back, as PersistentVolume %s", volume.Name)
}

func (p *deletedPass) bringBack(ctx context.Context) error {
	if err := p.state.notServing(); err != nil && !p.parent.TrashPolicy.Paused {
		return err
	}
	release, err := p.state.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	was, to := p.object.Spec.Volume, p.object.Spec.RestoreTo
	// Only a PersistentVolume with the policy Delete puts its volume in the trash. If the volume has left the
	// trash already, it may since have had one with Retain.
	policy := corev1.PersistentVolumeReclaimRetain
	if _, err := p.parent.Volumes.Get(ctx, was.Name); errors.Is(err, driver.ErrNotFound) {
		policy = cmp.Or(p.parent.Class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	} else if err != nil {
		return err
	}
	err = p.parent.Trash.Restore(ctx, driver.Deleted{ID: was.ID, Name: was.Name})
	if errors.Is(err, driver.ErrNotFound) {
		return kit.Stalled("Erased", "The volume has been erased and cannot be restored")
	} else if err != nil {
		return err
	}
	volume, err := p.parent.Volumes.Get(ctx, was.Name)
	if err != nil {
		return err
	}
	if err := p.parent.Volumes.Rebind(ctx, was.Name, *to); err != nil {
		return err
	}
	claim := driver.Claim{Namespace: to.Namespace, Name: to.Name, FSType: was.FSType, Raw: was.VolumeMode == corev1.PersistentVolumeBlock}
	for _, mode := range was.AccessModes {
		claim.AccessModes = append(claim.AccessModes, string(mode))
	}
	return p.Client.Create(ctx, persistentVolume(p.parent, driver.Claimed{Volume: volume, Name: was.Name, Claim: claim}, policy, p.object.UID))
}

func (p *deletedPass) reportErasing(context.Context) error {
	volume := p.object.Spec.Volume
	if !volume.Erasing && !p.parent.TrashPolicy.Due(p.object, time.Now()) {
		return nil
	}
	if err := p.state.whyNotErased(p.object); err != nil {
		return err
	}
	if volume.ErasedPercent > 0 {
		return kit.Waiting("Erasing", "The volume is being erased: %d%% done", volume.ErasedPercent)
	}
	return kit.Waiting("Erasing", "The volume is being erased")
}

func (p *deletedPass) summary() string {
	switch {
	case p.object.Spec.Volume.Held:
		return "Can be restored; kept at least while snapshots or clones share its data"
	case p.parent.TrashPolicy.Paused:
		return "Can be restored; kept at least while its " + p.parent.Kind + " is paused"
	}
	return "Can be restored until " + p.object.Status.Expires.UTC().Format(time.RFC3339)
}
