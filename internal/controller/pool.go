package controller

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// poolPass is one pass over a Pool.
type poolPass struct {
	parentPass
	pool  *v1alpha1.Pool
	block driver.Block
}

func setupPool(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.Pool, *poolPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog,
		New: func() *v1alpha1.Pool { return &v1alpha1.Pool{} },
		Begin: func(pool *v1alpha1.Pool) *poolPass {
			return &poolPass{pool: pool, parentPass: parentPass{
				dataPass: dataPass{
					Env: env, owner: owner{kind: handle.ParamPool, name: pool.Name, cluster: pool.Spec.Cluster},
					object: pool, status: &pool.Status.DataStatus, policy: pool.Spec.DeletionPolicy,
				},
				class: pool.Spec.StorageClass.ClassOptions, fsType: pool.Spec.StorageClass.FSTypeOrDefault(),
				kind: v1alpha1.BlockVolume, className: &pool.Status.StorageClass, lost: &pool.Status.Lost,
			}}
		},
		Steps: []kit.Step[*poolPass]{
			{Name: "count what uses it", Run: (*poolPass).recordUse, Advisory: true},
			{Name: "find the cluster", Run: (*poolPass).findCluster},
			{Name: "apply the layout", Run: (*poolPass).applyLayout, Advisory: true},
			{Name: "observe", Run: (*poolPass).observe},
			{Name: "publish the classes", Run: (*poolPass).publish},
			{Name: "tend the trash", Run: (*poolPass).tendTrash, Advisory: true},
			{Name: "look for lost volumes", Run: (*poolPass).tendLost, Advisory: true},
			{Name: "check that it is usable", Run: (*poolPass).usable},
		},
		Summary:   (*poolPass).summary,
		Finalizer: v1alpha1.Finalizer,
		InUse:     (*poolPass).inUse,
		Cleanup: []kit.Step[*poolPass]{
			{Name: "release the pool", Run: (*poolPass).release},
			{Name: "withdraw the classes", Run: (*poolPass).withdraw},
		},
	}
	return env.watchParent(mgr, &v1alpha1.Pool{}, &v1alpha1.PoolList{}, handle.ParamPool).Complete(pace(loop, perSettled))
}

func (p *poolPass) findCluster(ctx context.Context) (err error) {
	if p.handle, err = p.Systems.Get(ctx, p.owner.cluster); err == nil {
		p.block, err = systems.As[driver.Block](p.handle, "Pool")
	}
	return err
}

func (p *poolPass) applyLayout(ctx context.Context) error {
	return p.applied(p.block.EnsurePool(ctx, p.handle.Cluster, p.pool))
}

func (p *poolPass) observe(ctx context.Context) error {
	return p.observed(p.block.ObservePool(ctx, p.handle.Cluster, p.pool))
}

func (p *poolPass) inUse(ctx context.Context) error {
	return p.holdsVolumes(ctx, func() (driver.Volumes, error) {
		if err := p.findCluster(ctx); err != nil {
			return nil, err
		}
		return p.block.BlockVolumes(p.handle.Cluster, p.pool), nil
	})
}

func (p *poolPass) release(ctx context.Context) error {
	return p.released(p.findCluster(ctx), func() error { return p.block.ReleasePool(ctx, p.handle.Cluster, p.pool) })
}
