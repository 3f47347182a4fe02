package rbd

import (
	"context"
	"errors"
	"strings"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/mirror"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/kit"
)

var _ driver.BlockMirrors = (*Volumes)(nil)

// StoredAs implements driver.Mirrorable. rbd-mirror finds both the headers' pool and the data's by their names.
func (v *Volumes) StoredAs(ctx context.Context) (string, error) {
	names, err := pool.Locate(ctx, v.ceph.Reader, v.spec)
	return strings.Join(names.Names(), " and "), err
}

// site is the other site's cluster, as package peer gives it.
type site interface {
	ID() string
	Entity() string
}

func (v *Volumes) Pair(ctx context.Context, with driver.Remote, storedAs string) error {
	own, err := v.StoredAs(ctx)
	if err != nil {
		return err
	} else if storedAs != "" && storedAs != own {
		return kit.Stalled("PoolsDiffer", "The Pool %s is stored as %s here, and as %s on the other site. Ceph mirrors only between pools of one name, "+
			"so both must be erasure-coded or neither, and both have the same spec.existing", v.spec.Owner().Name, own, storedAs)
	}
	other := with.(site)
	return v.with(ctx, func(p images.Pool) error { return mirror.Pair(p, other.ID(), other.Entity()) })
}

func (v *Volumes) Send(ctx context.Context, name string) (time.Time, error) {
	return v.send(ctx, name, false)
}

func (v *Volumes) Demote(ctx context.Context, name string) (time.Time, error) {
	return v.send(ctx, name, true)
}

func (v *Volumes) send(ctx context.Context, name string, last bool) (sent time.Time, err error) {
	err = v.with(ctx, func(p images.Pool) error {
		err := v.memory.volumes.Do(ctx, name, func() (err error) {
			sent, err = mirror.Send(p, name, last)
			return err
		})
		if !errors.Is(err, mirror.ErrClone) {
			return err
		}
		id, err := rbdclass.IDOf(p.IO, name)
		if err != nil {
			return err
		}
		failed := v.jobs.flattens.Start(v.job(id, func(_ context.Context, p images.Pool) error { return v.flatten(p, id, name) }))
		return errors.Join(kit.Waiting(driver.ReasonCopying, "It is a clone, and first gets its own copy of the data that it shares"), failed)
	})
	return sent, err
}

func (v *Volumes) StopSending(ctx context.Context, name string) error {
	return v.with(ctx, func(p images.Pool) error { return mirror.Stop(p, name) })
}

func (v *Volumes) Received(ctx context.Context, name string) (received driver.Received, err error) {
	err = v.with(ctx, func(p images.Pool) (err error) {
		received, err = mirror.Received(p, name)
		return err
	})
	return received, err
}

func (v *Volumes) Promote(ctx context.Context, name string, force bool) error {
	return v.inBackground(ctx, name, "It is being made writable",
		func(p images.Pool) (bool, error) { return mirror.IsWritable(p, name) },
		func(_ context.Context, p images.Pool) error { return mirror.Promote(p, name, force) })
}

func (v *Volumes) Discard(ctx context.Context, name string) error {
	isGone := func(p images.Pool) (bool, error) {
		id, err := p.ID(name)
		return id == "", err
	}
	return v.inBackground(ctx, name, "It is being moved to the trash", isGone, func(ctx context.Context, p images.Pool) error {
		id, err := rbdclass.IDOf(p.IO, name)
		if err == nil {
			err = mirror.Release(ctx, p, id)
		}
		if err != nil {
			return client.IgnoreMissing(err)
		}
		return p.Trash(name)
	})
}

func (v *Volumes) SetAside(ctx context.Context, name, as string) error {
	return v.with(ctx, func(p images.Pool) error { return mirror.SetAside(ctx, p, name, as) })
}

// inBackground returns kit.Waiting until a step that may take long is done.
func (v *Volumes) inBackground(ctx context.Context, name, doing string, isDone func(images.Pool) (bool, error), step func(context.Context, images.Pool) error) error {
	key, job := v.job(name, step)
	return v.with(ctx, func(p images.Pool) error {
		if v.jobs.promotions.IsRunning(key) {
			return kit.Waiting(driver.ReasonCopying, "%s", doing)
		}
		if done, err := isDone(p); done || err != nil {
			return err
		}
		return errors.Join(kit.Waiting(driver.ReasonCopying, "%s", doing), v.jobs.promotions.Start(key, job))
	})
}

// claimUnmirrored moves the copies of deleted volumes to Keelson's trash, and erases those that never were whole.
func (v *Volumes) claimUnmirrored(ctx context.Context, p images.Pool) error {
	entries, err := rbdclass.ListUnmirrored(p.IO)
	errs := []error{err}
	for _, entry := range entries {
		whole, err := mirror.ClaimTrashed(ctx, p, entry)
		if !whole && err == nil {
			err = v.erase(&v.jobs.eraseVolumes, entry.ID)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

var errCopy = kit.Stalled("NotPrimary", "The volume is a copy of one on another site. `keelson mirror promote` makes it usable here")
