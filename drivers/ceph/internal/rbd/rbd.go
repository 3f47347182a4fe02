// Package rbd offers Pools, and keeps their block volumes and snapshots as RBD images.
//
// A volume is an image. A snapshot is an image too, cloned from its volume, because a plain RBD snapshot could not be
// cloned once its volume was in the trash. Deleting either moves it to RBD's trash. The core decides when a deleted
// volume is erased; a deleted snapshot is erased as soon as it has no clones. None of this needs a manager.
//
// Work that takes long runs in background jobs (jobs.go), which every reconcile of a Pool starts again. All that they
// keep in memory can be found out again from Ceph. The packages below this one do the steps:
//
//   - images makes, clones and marks single images, and rbdclass asks the OSDs what librbd cannot.
//   - writer keeps a volume to one writer, and fence locks out a client that has not let go.
//   - presence asks whether a volume's client is still there.
//   - delta copies the changes between two snapshots into an archive (archive.go).
//   - contents reads a snapshot for a backup.
//   - mirror sends an image to another site, and promotes the copy of one.
//   - erasure deletes an image's data.
//   - deferred lets a node mount a volume while its pool is full.
package rbd

import (
	"cmp"
	"context"
	"errors"
	"sync"

	librbd "github.com/ceph/go-ceph/rbd"
	"golang.org/x/sync/semaphore"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/fullness"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/kit"
)

// Pools holds what this package keeps in memory about one cluster.
type Pools struct {
	rados    *pool.Pools
	fullness *fullness.Limits
	limits   limits
	jobs     jobs
	// memories holds a *memory for the name of each Pool.
	memories sync.Map
}

// New is given the keepers of the cluster's RADOS pools and of the limits at which they are full.
func New(rados *pool.Pools, fullness *fullness.Limits) *Pools {
	p := &Pools{rados: rados, fullness: fullness, limits: kernelLimits}
	p.jobs.copying, p.jobs.deletions = make(gate, 4), semaphore.NewWeighted(16)
	p.jobs.eraseVolumes.AtOnce, p.jobs.eraseVolumes.opening = 64, make(gate, 4)
	p.jobs.eraseSnapshots.AtOnce, p.jobs.eraseSnapshots.opening = 16, make(gate, 4)
	p.jobs.sweeps.AtOnce, p.jobs.reliefs.AtOnce, p.jobs.promotions.AtOnce = 8, 4, 16
	return p
}

func (p *Pools) memoryOf(object *v1alpha1.Pool) *memory {
	stored, _ := p.memories.LoadOrStore(object.Name, &memory{})
	return stored.(*memory)
}

// Ensure makes or corrects a Pool's RADOS pools and the nodes' keys, and starts its background jobs.
func (p *Pools) Ensure(ctx context.Context, h cluster.Handle, object *v1alpha1.Pool) error {
	if p.fullness.IsLifting() {
		return kit.Waiting("MakingRoom", "The cluster lets waiting writes through for a few seconds, so that a pod can stop")
	}
	v, user := p.Volumes(h.Ceph, object), pool.BlockUser(object.Name)
	layoutErr := p.rados.Ensure(ctx, h.Ceph, v.spec)
	// A pool that exists serves its volumes, even if a change of its layout is refused.
	set, err := pool.Find(ctx, h.View.Ceph, v.spec)
	if err != nil {
		return cmp.Or(layoutErr, client.IgnoreMissing(err))
	}
	keyErr := h.Keys.EnsureNodeKeys(ctx, user, set.BlockCaps("rbd"))
	return errors.Join(cmp.Or(layoutErr, keyErr, h.Keys.AwaitOldKey(ctx, user)), v.initialize(ctx), v.tend())
}

// initialize makes a pool's first write, which RBD needs and which proves that the pool takes writes.
func (v *Volumes) initialize(ctx context.Context) error {
	if v.memory.initialized.Load() {
		return nil
	}
	// The write would wait for a pool that is inactive or full. Observe tells the user of that.
	if state, err := v.rados.Observe(ctx, v.ceph.Reader, v.spec); err != nil || state.Unusable != nil {
		return nil
	}
	return v.with(ctx, func(p images.Pool) error {
		if err := checkInitialized(p); !errors.Is(err, errUninitialized) {
			return err
		} else if p.Namespace != "" {
			return initializeAsGuest(p)
		}
		return librbd.PoolInit(p.IO, false)
	})
}

var errUninitialized = kit.Waiting("Creating", "The pool is being prepared for block volumes")

func checkInitialized(p images.Pool) error {
	if p.Namespace != "" {
		return checkGuestInitialized(p)
	}
	stat, err := p.IO.Stat("rbd_info")
	if client.IsMissing(err) || (err == nil && stat.Size == 0) {
		return errUninitialized
	}
	return err
}

// Observe reports on a Pool, and writes nothing.
func (p *Pools) Observe(ctx context.Context, view cluster.View, object *v1alpha1.Pool) (driver.DataState, error) {
	state, err := p.rados.Observe(ctx, view.Ceph, pool.OfPool(object))
	if err != nil {
		return state, err
	}
	names, err := pool.Locate(ctx, view.Ceph, pool.OfPool(object))
	if state.Names = names.Names(); err != nil {
		return state, err
	}
	if state.Unusable == nil {
		state.Unusable = inPool(ctx, view.Ceph, pool.OfPool(object), checkInitialized)
		if err := state.Unusable; err == nil || errors.Is(err, errUninitialized) {
			p.memoryOf(object).initialized.Store(err == nil)
		}
	}
	state.Access, err = view.Keys.NodeAccess(ctx, pool.BlockUser(object.Name))
	return state, err
}

// Release revokes the nodes' keys and, if the deletion policy says so, erases the pools.
func (p *Pools) Release(ctx context.Context, h cluster.Handle, object *v1alpha1.Pool) error {
	p.memoryOf(object).initialized.Store(false)
	return errors.Join(
		h.Keys.RevokeNodeKeys(ctx, pool.BlockUser(object.Name)),
		p.rados.Release(ctx, h.Ceph, pool.OfPool(object), object.Spec.DeletionPolicy))
}
