// Package volumes reconciles what volumes lie in, and the volumes that have no PersistentVolume.
//
// A Pool and a Filesystem are both a parent of volumes, and one reconcile serves both: it has the driver apply the
// layout, publishes the classes that claims use, and looks for volumes whose PersistentVolumes were lost. Only a
// Filesystem has servers of its own.
//
// Three more controllers look after the trash, apart from the parents' reconciles, which a large trash would hold up.
// The first keeps a DeletedVolume for each volume in a parent's trash, and erases those that are due. The second
// erases early in a cluster that is short of space. The third reconciles the DeletedVolumes, and restores them. They
// take turns through a parent's trashState, so that no volume is both restored and erased.
//
// Two small ones keep the default VolumeSnapshotClass, and measure the space that each volume takes.
package volumes

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/datastatus"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/inuse"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// indexParent holds the owner label of the Pool or Filesystem that a PersistentVolume or a snapshot lies in.
const indexParent = "parent"

// controller is what the reconciles of this package share. None of it needs to outlast the operator.
type controller struct {
	*program.Env
	// tend asks for a reconcile of a parent's trash, and makeRoom for one of a cluster that is short of space.
	tend, makeRoom waker
	// trashes holds the *trashState of each Pool and Filesystem, by its owner label.
	trashes sync.Map
	// shortages holds the trash.Shortage of each cluster that is short of space, by its name.
	shortages sync.Map
}

// reconciler works on one Pool or Filesystem.
type reconciler struct {
	*controller
	datastatus.Data
}

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, env *program.Env) error {
	c := &controller{Env: env, tend: make(waker, wakeBacklog), makeRoom: make(waker, wakeBacklog)}
	pools := c.newLoop(&v1alpha1.Pool{})
	pools.PerObject = time.Second
	filesystems := c.newLoop(&v1alpha1.Filesystem{})
	filesystems.Resync = 10 * time.Second
	servers, to := watch.Owner(owned.KindFilesystem), mgr.GetFieldIndexer()
	return errors.Join(
		index.Add(ctx, to, indexParent, func(pv *corev1.PersistentVolume) string { return parentOf(pv).String() }),
		index.Add(ctx, to, indexParent, func(s *snapshotv1.VolumeSnapshotContent) string { return parentOf(s).String() }),
		index.Add(ctx, to, systems.IndexVolume, func(pv *corev1.PersistentVolume) string { return owned.HandleOf(pv).Name }),
		index.Add(ctx, to, systems.IndexRecovered, recoveredClaim),
		c.watchParent(mgr, owned.KindPool, &v1alpha1.Pool{}, &v1alpha1.PoolList{}).Complete(pools),
		c.watchParent(mgr, owned.KindFilesystem, &v1alpha1.Filesystem{}, &v1alpha1.FilesystemList{}).
			Watches(&appsv1.Deployment{}, servers).
			Watches(&corev1.Service{}, servers).
			Watches(&corev1.Pod{}, servers).
			Complete(filesystems),
		c.setupDeletedVolumes(mgr),
		c.setupTrash(mgr),
		c.setupShortages(mgr),
		c.setupDefaultClass(mgr),
		c.setupSpace(mgr),
	)
}

func (c *controller) newLoop(empty kit.Object) *kit.Loop[kit.Object, reconciler] {
	return &kit.Loop[kit.Object, reconciler]{
		Client: c.Client, Events: c.Events, Watchdog: c.Watchdog,
		New:       func() kit.Object { return empty.DeepCopyObject().(kit.Object) },
		Begin:     func(object kit.Object) reconciler { return reconciler{c, datastatus.Of(object)} },
		Run:       reconciler.reconcile,
		Finalizer: v1alpha1.Finalizer,
		InUse:     reconciler.holdsVolumes,
		Cleanup: []kit.Step[reconciler]{
			{Name: "empty the trash", Run: reconciler.emptyTrash},
			{Name: "release the data", Run: reconciler.release},
			{Name: "withdraw the servers and classes", Run: reconciler.withdraw},
		},
	}
}

func (c *controller) watchParent(mgr manager.Manager, kind string, empty kit.Object, list client.ObjectList) *builder.Builder {
	users := inuse.Enqueue(c.Client, empty, func(user client.Object) string {
		if parent := parentOf(user); parent.Kind == kind {
			return parent.Name
		}
		return ""
	})
	return watch.InCluster(mgr, list).For(empty).
		Watches(&corev1.Secret{}, watch.Owner(kind)).
		Watches(&storagev1.StorageClass{}, watch.Owner(kind)).
		Watches(&snapshotv1.VolumeSnapshotClass{}, watch.Owner(kind)).
		Watches(&corev1.PersistentVolume{}, users).
		Watches(&snapshotv1.VolumeSnapshotContent{}, users)
}

func (r reconciler) reconcile(ctx context.Context, report *kit.Report) {
	report.Advise("count what uses it", r.recordUse(ctx))
	parent, err := r.Systems.OpenParent(ctx, r.Object)
	if !report.Require("find the cluster", err) {
		return
	}
	if !report.Require("check for a twin", r.refuseTwin(ctx)) {
		return
	}
	notApplied := datastatus.ExplainLayout(parent.Handle.Object, parent.Ensure(ctx))
	report.Advise("apply the layout", notApplied)
	state, err := parent.Observe(ctx)
	if !report.Require("observe", r.Record(state, err, notApplied)) {
		return
	}
	if fs, ok := r.Object.(*v1alpha1.Filesystem); ok {
		recordAbilities(fs, state, parent.Trash != nil)
		report.Advise("run the servers", r.runServers(ctx, parent, fs))
	}
	if !report.Require("guard against drains", r.Workloads.GuardNodes(ctx, parent.Handle, r.Object)) {
		return
	}
	if !report.Require("publish the classes", r.publish(ctx, parent, state.Access)) {
		return
	}
	report.Advise("tend the trash", r.tendTrash(state))
	if state.Serving {
		report.Advise("look for lost volumes", r.tendLost(ctx, parent))
	}
	report.Require("check that it is usable", state.Unusable)
	report.Summarize("Claims can use the class " + parent.ClassName())
}

func (r reconciler) release(ctx context.Context) error {
	parent, err := r.Systems.OpenParent(ctx, r.Object)
	if err != nil {
		return systems.IgnoreAbsent(err)
	}
	if fs, ok := r.Object.(*v1alpha1.Filesystem); ok && fs.Status.Servers != nil {
		// Even to keep the data, this needs the storage system, which must not be left expecting the servers.
		return parent.Release(ctx)
	}
	return r.HoldsUpDeletion(parent.Handle.Object, parent.Release(ctx))
}

func (r reconciler) withdraw(ctx context.Context) error {
	return errors.Join(r.Workloads.RemoveAll(ctx, r.Owner), r.deleteClasses(ctx, nil))
}

// mostLost is the API's bound.
const mostLost = 100

// recordClass names the StorageClass that has been published.
func recordClass(object kit.Object, name string) {
	switch parent := object.(type) {
	case *v1alpha1.Pool:
		parent.Status.StorageClass = name
	case *v1alpha1.Filesystem:
		parent.Status.StorageClass = name
	}
}

func recordLost(object kit.Object, volumes []driver.Claimed) {
	var lost *v1alpha1.LostVolumes
	for _, volume := range volumes[:min(len(volumes), mostLost)] {
		lost = cmp.Or(lost, &v1alpha1.LostVolumes{Count: int32(len(volumes))})
		lost.Claims = append(lost.Claims, volume.Claim.Namespace+"/"+volume.Claim.Name)
	}
	switch parent := object.(type) {
	case *v1alpha1.Pool:
		parent.Status.Lost = lost
	case *v1alpha1.Filesystem:
		parent.Status.Lost = lost
	}
}

// recordAbilities says what a user may take for granted, and not every driver does.
func recordAbilities(fs *v1alpha1.Filesystem, state driver.DataState, hasTrash bool) {
	if state.SizesIgnored {
		kit.SetCondition(fs, v1alpha1.ConditionSizesEnforced, false, "NotEnforced", "Sizes are not enforced: any claim can fill the filesystem")
	} else {
		kit.SetCondition(fs, v1alpha1.ConditionSizesEnforced, true, "Enforced", "")
	}
	if hasTrash {
		kit.SetCondition(fs, v1alpha1.ConditionKeepsDeleted, true, "HasTrash", "")
	} else {
		kit.SetCondition(fs, v1alpha1.ConditionKeepsDeleted, false, "NoTrash",
			"This driver has no trash: a deleted claim is erased at once, whatever keepDeleted says")
	}
}
