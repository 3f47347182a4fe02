// Package external is the driver for a Ceph that something else runs, in which Keelson is a guest.
//
// It has one key, from an administrator's Secret, and needs no more of it than `profile rbd` for Pools. It keeps the
// last key that worked and the monitors' present addresses in the cluster's identity, so it goes on through a change of
// every monitor and through a mistake in the Secret. Volumes, snapshots and the trash are those of packages rbd and
// cephfs, which keep a guest within its scope (see package client).
package external

import (
	"cmp"
	"context"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/cephfs"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/fullness"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/fence"
)

// System is one open cluster.
type System struct {
	ceph          *client.Client
	pools         pool.Pools
	block         *rbd.Pools
	fences        fence.Ledgers
	fileSnapshots turns.ByName
}

var _ interface {
	driver.Observer
	driver.Follower
	driver.Block
	driver.File
	driver.FenceKeeper
	driver.Adopter
} = (*System)(nil)

// New connects when the System is first used.
func New() *System {
	s := &System{ceph: client.New(client.NewGuestLink())}
	s.block = rbd.New(&s.pools, &fullness.Limits{})
	return s
}

// Close implements driver.Observer.
func (s *System) Close() { s.ceph.Close() }

// TakesExisting implements driver.Adopter.
func (*System) TakesExisting() {}

// open aims the connection. If the state is damaged, every call to Ceph through the handle says so.
func (s *System) open(c *driver.Cluster) cluster.Handle {
	ceph := s.ceph
	st, err := decodeState(c.Identity.State)
	if err != nil {
		ceph = ceph.Failing(err)
	} else {
		ceph.SetScope(st.Scope)
		ceph.Aim(client.Target{Monitors: st.Monitors, User: st.User, Key: st.Key})
	}
	keys := auth.OfGuest(access.Access{FSID: c.Identity.ID, Monitors: st.Monitors, User: st.User, Key: st.Key})
	return cluster.Handle{View: cluster.View{Cluster: c, Ceph: ceph.Reader, Keys: keys, Monitors: st.Monitors}, Ceph: ceph}
}

// These implement driver.Block and driver.FenceKeeper.

func (s *System) EnsurePool(ctx context.Context, c *driver.Cluster, p *v1alpha1.Pool) error {
	name, err := s.block.EnsureAsGuest(ctx, s.open(c).Ceph, p)
	if name != "" {
		s.fences.Watch(p.Name, name)
	}
	return err
}

func (s *System) ObservePool(ctx context.Context, c *driver.Cluster, p *v1alpha1.Pool) (driver.DataState, error) {
	return s.observeWithPresentRights(func(s *System) (driver.DataState, error) {
		return s.block.Observe(ctx, s.open(c).View, p)
	})
}

func (s *System) ReleasePool(_ context.Context, _ *driver.Cluster, p *v1alpha1.Pool) error {
	s.fences.Forget(p.Name)
	s.block.Forget(p)
	return nil
}

func (s *System) BlockVolumes(c *driver.Cluster, p *v1alpha1.Pool) driver.BlockVolumes {
	return s.block.Volumes(s.open(c).Ceph, p)
}

func (s *System) Fences(context.Context, *driver.Cluster) ([]driver.Fence, error) {
	return s.fences.List(), nil
}

func (s *System) Lift(ctx context.Context, c *driver.Cluster, lifted driver.Fence) error {
	return s.fences.Lift(ctx, s.open(c).Ceph, lifted.Attachment)
}

func (s *System) TendFences(_ context.Context, c *driver.Cluster) error {
	return s.fences.Tend(s.open(c).Ceph)
}

// These implement driver.File.

func (s *System) EnsureFilesystem(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) error {
	_, err := cephfs.NameOf(ctx, s.open(c).View.Ceph, fs)
	return cmp.Or(err, cephfs.RefuseServers(fs))
}

func (s *System) ObserveFilesystem(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) (driver.DataState, error) {
	return s.observeWithPresentRights(func(s *System) (driver.DataState, error) {
		return cephfs.Observe(ctx, s.open(c).View, &s.pools, fs)
	})
}

func (*System) FilesystemDaemons(context.Context, *driver.Cluster, *v1alpha1.Filesystem) ([]driver.Daemon, error) {
	return nil, nil
}

func (*System) ReleaseFilesystem(context.Context, *driver.Cluster, *v1alpha1.Filesystem) error {
	return nil
}

func (s *System) FileVolumes(c *driver.Cluster, fs *v1alpha1.Filesystem) driver.Volumes {
	return cephfs.VolumesOf(s.open(c).Ceph, fs, &s.fileSnapshots)
}
