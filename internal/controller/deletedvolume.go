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
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// deletedPass is one pass over a DeletedVolume.
type deletedPass struct {
	*Env
	object *v1alpha1.DeletedVolume

	parent  *systems.Parent
	pool    *v1alpha1.Pool
	deleted driver.Deleted
}

func setupDeletedVolume(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.DeletedVolume, *deletedPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, Resync: 10 * time.Second,
		New:   func() *v1alpha1.DeletedVolume { return &v1alpha1.DeletedVolume{} },
		Begin: func(v *v1alpha1.DeletedVolume) *deletedPass { return &deletedPass{Env: env, object: v} },
		Steps: []kit.Step[*deletedPass]{
			{Name: "find the pool", Run: (*deletedPass).findPool},
			{Name: "check the request", Run: (*deletedPass).checkRequest, Advisory: true},
			{Name: "restore", Run: (*deletedPass).restore},
			{Name: "erase", Run: (*deletedPass).erase},
		},
		Summary: (*deletedPass).summary,
	}
	ofPool := env.enqueueListed(&v1alpha1.DeletedVolumeList{}, func(pool client.Object) []client.ListOption {
		return []client.ListOption{client.MatchingLabels{v1alpha1.LabelOwner: owner{kind: handle.ParamPool, name: pool.GetName()}.String()}}
	})
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.DeletedVolume{}).WithOptions(workers).
		Watches(&v1alpha1.Pool{}, ofPool, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(loop)
}

func (p *deletedPass) findPool(ctx context.Context) (err error) {
	volume := p.object.Spec.Volume
	if p.parent, err = p.Systems.Parent(ctx, v1alpha1.BlockVolume, volume.Pool); err != nil {
		return err
	}
	p.pool, p.deleted = p.parent.Object.(*v1alpha1.Pool), driver.Deleted{ID: volume.ID, Name: volume.Name}
	p.object.Status.Expires = nil
	if keep := p.pool.Spec.KeepDeleted; keep != nil {
		p.object.Status.Expires = new(metav1.NewTime(volume.Deleted.Add(keep.Duration)))
	}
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
	if p.object.Spec.RestoreTo == nil || p.object.Spec.Volume.Erasing {
		return nil
	}
	pv := &corev1.PersistentVolume{}
	switch err := p.Reader.Get(ctx, client.ObjectKey{Name: p.deleted.Name}, pv); {
	case apierrors.IsNotFound(err):
		if err := p.bringBack(ctx); err != nil {
			return err
		}
	case err != nil:
		return err
	case pv.Annotations[annotationRestored] != string(p.object.UID):
		return kit.Waiting("Restoring", "Waiting for the old PersistentVolume %s to go", pv.Name)
	}
	if err := p.Client.Delete(ctx, p.object); client.IgnoreNotFound(err) != nil {
		return err
	}
	return kit.Waiting("Restored", "The volume is back, as PersistentVolume %s", p.deleted.Name)
}

func (p *deletedPass) bringBack(ctx context.Context) error {
	err := p.parent.Block.Restore(ctx, p.deleted)
	if errors.Is(err, driver.ErrNotFound) {
		return kit.Stalled("Erased", "The volume has been erased and cannot be restored")
	} else if err != nil {
		return err
	}
	volume, err := p.parent.Volumes.Get(ctx, p.deleted.Name)
	if err != nil {
		return err
	}
	was, to := p.object.Spec.Volume, p.object.Spec.RestoreTo
	if err := p.parent.Volumes.Rebind(ctx, was.Name, *to); err != nil {
		return err
	}
	claim := driver.Claim{Namespace: to.Namespace, Name: to.Name, FSType: was.FSType, Raw: was.VolumeMode == corev1.PersistentVolumeBlock}
	for _, mode := range was.AccessModes {
		claim.AccessModes = append(claim.AccessModes, string(mode))
	}
	return p.Client.Create(ctx, persistentVolume(p.parent, p.pool.Spec.StorageClass.ClassOptions, driver.Claimed{Volume: volume, Name: was.Name, Claim: claim}, p.object.UID))
}

func (p *deletedPass) erase(ctx context.Context) error {
	spec, expires := p.object.Spec, p.object.Status.Expires
	paused := p.pool.Annotations[v1alpha1.AnnotationPaused] == "true"
	due := spec.Purge == spec.Volume.ID || (expires != nil && time.Now().After(expires.Time) && !paused)
	if !spec.Volume.Erasing && (!due || spec.Volume.Held) {
		return nil
	}
	// The object may be older than the volume's present stay in the trash.
	trash, err := p.parent.Block.Trash(ctx)
	if err != nil {
		return err
	}
	for _, deleted := range trash {
		if deleted.ID != spec.Volume.ID {
			continue
		}
		if !deleted.Erasing && (!due || !deleted.At.Equal(spec.Volume.Deleted.Time)) {
			return nil
		}
		return cmp.Or(p.parent.Block.Erase(ctx, deleted), kit.Waiting("Erasing", "The volume is being erased"))
	}
	if err := p.Client.Delete(ctx, p.object); client.IgnoreNotFound(err) != nil {
		return err
	}
	return kit.Waiting("Erasing", "The volume has been erased")
}

func (p *deletedPass) summary() string {
	switch expires := p.object.Status.Expires; {
	case p.object.Spec.Volume.Held:
		return "Can be restored; kept at least while snapshots or clones share its data"
	case expires != nil:
		return "Can be restored until " + expires.UTC().Format(time.RFC3339)
	}
	return "Can be restored"
}
