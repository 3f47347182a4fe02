package controller

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// filesystemPass is one pass over a Filesystem.
type filesystemPass struct {
	parentPass
	fs   *v1alpha1.Filesystem
	file driver.File
}

func setupFilesystem(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.Filesystem, *filesystemPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, Resync: 10 * time.Second,
		New: func() *v1alpha1.Filesystem { return &v1alpha1.Filesystem{} },
		Begin: func(fs *v1alpha1.Filesystem) *filesystemPass {
			return &filesystemPass{fs: fs, parentPass: parentPass{
				dataPass: dataPass{
					Env: env, owner: owner{kind: handle.ParamFilesystem, name: fs.Name, cluster: fs.Spec.Cluster},
					object: fs, status: &fs.Status.DataStatus, policy: fs.Spec.DeletionPolicy,
				},
				class: fs.Spec.StorageClass, kind: v1alpha1.FileVolume, className: &fs.Status.StorageClass, lost: &fs.Status.Lost,
			}}
		},
		Steps: []kit.Step[*filesystemPass]{
			{Name: "count what uses it", Run: (*filesystemPass).recordUse, Advisory: true},
			{Name: "find the cluster", Run: (*filesystemPass).findCluster},
			{Name: "apply the layout", Run: (*filesystemPass).applyLayout, Advisory: true},
			{Name: "observe", Run: (*filesystemPass).observe},
			{Name: "run the servers", Run: (*filesystemPass).runServers, Advisory: true},
			{Name: "publish the classes", Run: (*filesystemPass).publish},
			{Name: "tend the trash", Run: (*filesystemPass).tendTrash, Advisory: true},
			{Name: "look for lost volumes", Run: (*filesystemPass).tendLost, Advisory: true},
			{Name: "check that it is usable", Run: (*filesystemPass).usable},
		},
		Summary:   (*filesystemPass).summary,
		Finalizer: v1alpha1.Finalizer,
		InUse:     (*filesystemPass).inUse,
		Cleanup: []kit.Step[*filesystemPass]{
			{Name: "release the filesystem", Run: (*filesystemPass).release},
			{Name: "stop the servers", Run: (*filesystemPass).stopServers},
			{Name: "withdraw the classes", Run: (*filesystemPass).withdraw},
		},
	}
	return env.watchParent(mgr, &v1alpha1.Filesystem{}, &v1alpha1.FilesystemList{}, handle.ParamFilesystem).
		Watches(&appsv1.Deployment{}, enqueueOwner(handle.ParamFilesystem)).
		Watches(&corev1.Service{}, enqueueOwner(handle.ParamFilesystem)).
		Watches(&corev1.Pod{}, enqueueOwner(handle.ParamFilesystem)).
		Complete(loop)
}

func (p *filesystemPass) findCluster(ctx context.Context) (err error) {
	if p.handle, err = p.Systems.Get(ctx, p.owner.cluster); err == nil {
		p.file, err = systems.As[driver.File](p.handle, "Filesystem")
	}
	return err
}

func (p *filesystemPass) applyLayout(ctx context.Context) error {
	return p.applied(p.file.EnsureFilesystem(ctx, p.handle.Cluster, p.fs))
}

func (p *filesystemPass) observe(ctx context.Context) error {
	if err := p.observed(p.file.ObserveFilesystem(ctx, p.handle.Cluster, p.fs)); err != nil {
		return err
	}
	if p.state.SizesIgnored {
		kit.SetCondition(p.fs, v1alpha1.ConditionSizesEnforced, false, "NotEnforced", "Sizes are not enforced: any claim can fill the filesystem")
	} else {
		kit.SetCondition(p.fs, v1alpha1.ConditionSizesEnforced, true, "Enforced", "")
	}
	if _, ok := p.file.FileVolumes(p.handle.Cluster, p.fs).(driver.Trash); ok {
		kit.SetCondition(p.fs, v1alpha1.ConditionKeepsDeleted, true, "HasTrash", "")
	} else {
		kit.SetCondition(p.fs, v1alpha1.ConditionKeepsDeleted, false, "NoTrash", "This driver has no trash: a deleted claim is erased at once, whatever keepDeleted says")
	}
	return nil
}

func (p *filesystemPass) inUse(ctx context.Context) error {
	return p.holdsVolumes(ctx, func() (driver.Volumes, error) {
		if err := p.findCluster(ctx); err != nil {
			return nil, err
		}
		return p.file.FileVolumes(p.handle.Cluster, p.fs), nil
	})
}

// release needs the storage system even to keep the data: it must not be left expecting the servers.
func (p *filesystemPass) release(ctx context.Context) error {
	err := p.findCluster(ctx)
	if err == nil && p.fs.Status.Servers != nil {
		return p.file.ReleaseFilesystem(ctx, p.handle.Cluster, p.fs)
	}
	return p.released(err, func() error { return p.file.ReleaseFilesystem(ctx, p.handle.Cluster, p.fs) })
}
