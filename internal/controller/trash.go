package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
)

// The trash controller keeps one DeletedVolume for each volume in the trash of a Pool or Filesystem, and erases
// those that are due. It runs apart from the parent's own reconcile, which a large trash would otherwise hold up.
// A request names the parent by its owner label, such as "pool.fast".

const (
	trashDeadline = time.Minute
	// erasingPoll is the time between passes while a volume is being erased, and trashRetry after a failure.
	erasingPoll = 2 * time.Second
	trashRetry  = 5 * time.Second
	// eraseBudget is how long one pass goes on starting erases. A restore waits for the pass.
	eraseBudget = 10 * time.Second
)

func setupTrash(mgr manager.Manager, env *Env) error {
	parentGone := func(kind string) func(client.Object) string {
		return func(obj client.Object) string { return owner{kind: kind, name: obj.GetName()}.String() }
	}
	requestChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		was, now := e.ObjectOld.(*v1alpha1.DeletedVolume).Spec, e.ObjectNew.(*v1alpha1.DeletedVolume).Spec
		return was.Purge != now.Purge || (was.RestoreTo == nil) != (now.RestoreTo == nil) || predicate.AnnotationChangedPredicate{}.Update(e)
	}}
	return builder.ControllerManagedBy(mgr).Named("trash").WithOptions(workers).
		WatchesRawSource(env.trashes.tend.source()).
		Watches(&v1alpha1.Pool{}, enqueueNamed(parentGone(handle.ParamPool)), builder.WithPredicates(onlyDeletions)).
		Watches(&v1alpha1.Filesystem{}, enqueueNamed(parentGone(handle.ParamFilesystem)), builder.WithPredicates(onlyDeletions)).
		Watches(&v1alpha1.DeletedVolume{}, enqueueNamed(func(obj client.Object) string { return obj.GetLabels()[v1alpha1.LabelOwner] }), builder.WithPredicates(requestChanged)).
		Complete(reconcile.Func(env.reconcileTrash))
}

// tendTrash asks the trash controller for a pass, and reports what has kept its earlier ones from succeeding.
func (p *parentPass) tendTrash(context.Context) error {
	state := p.trashes.of(p.owner.String())
	state.noteParent(p.state)
	if !p.state.Serving {
		return nil
	}
	p.trashes.tend.wake(p.owner.String())
	return state.lastingFailure()
}

// parentByKey undoes owner.String for a Pool or Filesystem.
func parentByKey(key string) (kind v1alpha1.VolumeKind, name string, empty client.Object) {
	if name, ok := strings.CutPrefix(key, handle.ParamFilesystem+"."); ok {
		return v1alpha1.FileVolume, name, &v1alpha1.Filesystem{}
	}
	return v1alpha1.BlockVolume, strings.TrimPrefix(key, handle.ParamPool+"."), &v1alpha1.Pool{}
}

func (e *Env) reconcileTrash(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, trashDeadline)
	defer cancel()
	kind, name, object := parentByKey(req.Name)
	if err := e.Client.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) {
		// Only the objects go. A Pool or Filesystem that is retained keeps its trash.
		e.trashes.forget(req.Name)
		return reconcile.Result{}, deleteListed(ctx, e, &v1alpha1.DeletedVolumeList{}, nil, client.MatchingLabels{v1alpha1.LabelOwner: req.Name})
	}
	pass := &trashPass{Env: e, state: e.trashes.of(req.Name)}
	err := pass.run(ctx, kind, name)
	if pass.state.noteResult(err); err != nil {
		log.FromContext(ctx).V(1).Info("The trash could not be tended", "error", err)
		pass.againIn(trashRetry)
	}
	return reconcile.Result{RequeueAfter: pass.next}, nil
}

// trashPass is one pass over the trash of a Pool or Filesystem.
type trashPass struct {
	*Env
	state *trashState

	parent *systems.Parent
	owner  owner
	// next is the time until the next pass. If it is zero, the parent's reconcile asks for that.
	next time.Duration
}

// trashEntry is a volume in the trash, with its object.
type trashEntry struct {
	deleted driver.Deleted
	object  *v1alpha1.DeletedVolume
}

func (p *trashPass) againIn(wait time.Duration) { p.next = min(cmp.Or(p.next, wait), wait) }

func (p *trashPass) run(ctx context.Context, kind v1alpha1.VolumeKind, name string) (err error) {
	if p.parent, err = p.Systems.Parent(ctx, kind, name); err != nil || p.parent.Trash == nil {
		return err
	}
	p.owner = parentOfHandle(handle.Handle{Kind: kind, Parent: name, Cluster: p.parent.Handle.Cluster.Name})
	release, err := p.state.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	var objects v1alpha1.DeletedVolumeList
	if err := p.Client.List(ctx, &objects, client.MatchingLabels{v1alpha1.LabelOwner: p.owner.String()}); err != nil {
		return err
	}
	requested := slices.ContainsFunc(objects.Items, func(v v1alpha1.DeletedVolume) bool {
		return v.Spec.Purge != "" || v.Spec.Volume.Erasing
	})
	if p.parent.TrashPolicy.Paused && !requested {
		return nil
	}
	if err := p.state.notServing(); err != nil && !p.parent.TrashPolicy.Paused {
		return err
	}
	// A driver that cannot describe one volume still lists the others.
	listed, listErr := p.parent.Trash.Trash(ctx)
	entries, err := p.publish(ctx, listed, objects.Items)
	if listErr == nil {
		err = errors.Join(err, p.withdraw(ctx, listed, objects.Items))
	}
	p.eraseDue(ctx, entries)
	if len(listed) > 0 && p.state.isShortOfSpace() {
		p.trashes.makeRoom.wake(p.owner.cluster)
	}
	return errors.Join(listErr, err)
}

// publish gives each listed volume a DeletedVolume that describes it.
func (p *trashPass) publish(ctx context.Context, listed []driver.Deleted, objects []v1alpha1.DeletedVolume) (entries []trashEntry, _ error) {
	byID, taken := map[string]*v1alpha1.DeletedVolume{}, map[string]bool{}
	for i := range objects {
		byID[objects[i].Spec.Volume.ID], taken[objects[i].Name] = &objects[i], true
	}
	var errs []error
	for _, deleted := range listed {
		var err error
		described, object := describeDeleted(p.parent, deleted), byID[deleted.ID]
		if object == nil {
			object = &v1alpha1.DeletedVolume{
				ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DeletedVolumeName(p.parent.VolumeKind, p.owner.name, deleted.Name), Labels: p.owner.labels()},
				Spec:       v1alpha1.DeletedVolumeSpec{Volume: described},
			}
			if taken[object.Name] {
				// Another volume of the same name is in the trash too.
				object.Name += fmt.Sprintf(".%.4x", sha256.Sum256([]byte(deleted.ID)))
			}
			taken[object.Name] = true
			object, _, err = findOrCreate(ctx, p.Env, object)
		} else {
			err = update(ctx, p.Env, object, func() {
				if deleted.Erasing {
					// The storage system may no longer know the size and the claim.
					object.Spec.Volume.Erasing, object.Spec.Volume.ErasedPercent = true, described.ErasedPercent
				} else {
					object.Spec.Volume = described
				}
			})
		}
		switch {
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || (err == nil && object.Spec.Volume.ID != deleted.ID):
			// The cache is behind.
			p.againIn(erasingPoll)
		case err != nil:
			errs = append(errs, err)
		default:
			entries = append(entries, trashEntry{deleted, object})
		}
	}
	return entries, cmp.Or(errs...)
}

// withdraw deletes the objects of volumes that have left the trash.
func (p *trashPass) withdraw(ctx context.Context, listed []driver.Deleted, objects []v1alpha1.DeletedVolume) error {
	inTrash := map[string]bool{}
	for _, deleted := range listed {
		inTrash[deleted.ID] = true
	}
	for i := range objects {
		object := &objects[i]
		// A volume that is being restored leaves the trash before it has its PersistentVolume.
		if restoring := object.Spec.RestoreTo != nil && !object.Spec.Volume.Erasing; inTrash[object.Spec.Volume.ID] || restoring {
			continue
		}
		if err := p.Client.Delete(ctx, object, client.Preconditions{UID: &object.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
		p.state.noteErase(object, nil)
	}
	return nil
}

// eraseDue leaves each failure for the volume's DeletedVolume to report.
func (p *trashPass) eraseDue(ctx context.Context, entries []trashEntry) {
	policy, start := p.parent.TrashPolicy, time.Now()
	isDue := func(volume *v1alpha1.DeletedVolume) bool { return policy.Due(volume, start) }
	for _, entry := range entries {
		var err error
		switch {
		case !entry.deleted.Erasing && !isDue(entry.object):
			if wait := policy.Expiry(entry.object).Sub(start); wait > 0 {
				p.againIn(wait)
			}
			p.state.noteErase(entry.object, nil)
			continue
		case time.Since(start) > eraseBudget:
			p.againIn(erasingPoll)
			return
		case entry.deleted.Erasing:
			err = p.parent.Trash.Erase(ctx, entry.deleted)
		default:
			_, err = p.beginErase(ctx, p.parent, entry, isDue)
		}
		if p.state.noteErase(entry.object, err); err != nil {
			p.againIn(trashRetry)
		} else {
			p.againIn(erasingPoll)
		}
	}
}

// beginErase erases a volume if wanted is still true of its object as the API server has it, since a pause or a
// request to restore may not have reached the cache. The caller has acquired the parent's trashState.
func (e *Env) beginErase(ctx context.Context, parent *systems.Parent, entry trashEntry, wanted func(*v1alpha1.DeletedVolume) bool) (begun bool, err error) {
	live := &v1alpha1.DeletedVolume{}
	if err := e.Reader.Get(ctx, client.ObjectKeyFromObject(entry.object), live); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	sameStay := live.Spec.Volume.ID == entry.deleted.ID && live.Spec.Volume.Deleted.Unix() == entry.deleted.At.Unix()
	if !sameStay || entry.deleted.Held || !wanted(live) {
		return false, nil
	}
	err = parent.Trash.Erase(ctx, entry.deleted)
	return err == nil, err
}

func describeDeleted(parent *systems.Parent, deleted driver.Deleted) v1alpha1.TrashedVolume {
	volume := v1alpha1.TrashedVolume{
		Name: deleted.Name, ID: deleted.ID, Size: *resource.NewQuantity(deleted.Size, resource.BinarySI),
		// The API keeps whole seconds.
		Deleted:    metav1.NewTime(deleted.At.Truncate(time.Second)),
		VolumeMode: corev1.PersistentVolumeFilesystem, FSType: deleted.Claim.FSType,
		Held: deleted.Held, Erasing: deleted.Erasing, ErasedPercent: int32(min(max(deleted.ErasedPercent, 0), 100)),
	}
	if parent.VolumeKind == v1alpha1.FileVolume {
		volume.Filesystem = parent.Object.GetName()
	} else {
		volume.Pool = parent.Object.GetName()
	}
	if deleted.Claim.Name != "" {
		volume.Claim = &v1alpha1.ClaimName{Namespace: deleted.Claim.Namespace, Name: deleted.Claim.Name}
	}
	if deleted.Claim.Raw {
		volume.VolumeMode = corev1.PersistentVolumeBlock
	}
	for _, mode := range deleted.Claim.AccessModes {
		volume.AccessModes = append(volume.AccessModes, corev1.PersistentVolumeAccessMode(mode))
	}
	return volume
}
