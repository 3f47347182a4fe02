package ceph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// blockPlans returns the pool of a Pool's data and, if that is erasure-coded, the pool of its images'
// headers. A dot cannot be part of a user's name.
func blockPlans(pool *v1alpha1.Pool) []poolPlan {
	data := dataPlan(pool.Name, "rbd", pool.Spec.Layout)
	if data.erasure == nil {
		return []poolPlan{data}
	}
	return []poolPlan{data, data.companion(headerPool(pool.Name))}
}

func headerPool(pool string) string { return pool + ".meta" }

func blockUser(pool string) string { return "keelson.pool." + pool }

// blockCaps reach the pools of one Pool, with profile "rbd" or "rbd-read-only".
func blockCaps(profile string, plans []poolPlan) cephx.Caps {
	var grants []string
	for _, plan := range plans {
		grants = append(grants, fmt.Sprintf("profile %s pool=%s", profile, plan.name))
	}
	return cephx.Caps{Mon: "profile rbd", OSD: strings.Join(grants, ", ")}
}

// EnsurePool implements driver.Block.
func (s *system) EnsurePool(_ context.Context, c *driver.Cluster, pool *v1alpha1.Pool) error {
	st, err := s.aim(c)
	if err != nil {
		return err
	}
	if s.lifts.isRunning() {
		return kit.Waiting("MakingRoom", "The cluster lets waiting writes through for a few seconds, so that a pod can stop")
	}
	err = cmp.Or(s.ensurePools(blockPlans(pool)...), s.awaitOldKey(st, blockUser(pool.Name)))
	return errors.Join(err, s.imagesOf(c, pool).tend())
}

// ObservePool implements driver.Block.
func (s *system) ObservePool(_ context.Context, c *driver.Cluster, pool *v1alpha1.Pool) (driver.DataState, error) {
	st, err := s.aim(c)
	if err != nil {
		return driver.DataState{}, err
	}
	plans := blockPlans(pool)
	state, err := s.observePools(plans...)
	if err != nil {
		return state, err
	}
	if state.Access, err = s.nodeAccess(c, st, blockUser(pool.Name), blockCaps("rbd", plans)); err != nil {
		return state, err
	}
	if state.Unusable == nil {
		state.Unusable = s.initialise(plans[len(plans)-1].name)
	}
	return state, nil
}

// initialise makes a pool's first write, which RBD needs and which proves that the pool takes writes.
func (s *system) initialise(pool string) error {
	return s.withPool(pool, func(_ *rados.Conn, io *rados.IOContext) error {
		stat, err := io.Stat("rbd_info")
		if link.Errno(err) == syscall.ENOENT || (err == nil && stat.Size == 0) {
			return rbd.PoolInit(io, false)
		}
		return err
	})
}

// withPool turns Ceph's words for a missing thing and for silence into the contract's.
func (s *system) withPool(pool string, work func(*rados.Conn, *rados.IOContext) error) error {
	err := s.link.Use(func(conn *rados.Conn) error {
		io, err := conn.OpenIOContext(pool)
		if err != nil {
			return fmt.Errorf("pool %s: %w", pool, err)
		}
		defer io.Destroy()
		return work(conn, io)
	})
	switch link.Errno(err) {
	case syscall.ENOENT:
		return fmt.Errorf("%w: %v", driver.ErrNotFound, err)
	case syscall.ETIMEDOUT:
		return kit.Waiting("Inactive", "The pool %s is inactive or full: its OSDs did not answer in time", pool)
	}
	return err
}

// ReleasePool implements driver.Block.
func (s *system) ReleasePool(_ context.Context, c *driver.Cluster, pool *v1alpha1.Pool) error {
	if _, err := s.aim(c); err != nil {
		return err
	}
	err := each(nodeEntities(blockUser(pool.Name)), s.revokeKey)
	if pool.Spec.DeletionPolicy != v1alpha1.Delete {
		return err
	}
	return errors.Join(err, s.erasePools(blockPlans(pool)...))
}
