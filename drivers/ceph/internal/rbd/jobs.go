package rbd

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	librbd "github.com/ceph/go-ceph/rbd"
	"golang.org/x/sync/semaphore"

	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/kit"
)

// jobs bounds the work on one cluster's images. Each kind has a share of its own, so that none holds up another.
// Attaching, detaching, and making or deleting an empty volume wait for none of them.
//
// The shares are small because opening an image loads every snapshot of it and of its ancestors, which costs both the
// operator and one OSD processor time, and because each call into librbd holds a thread.
type jobs struct {
	// copying admits the calls that make or delete a snapshot or a clone.
	copying gate
	// Deleted volumes never wait behind deleted snapshots.
	eraseVolumes, eraseSnapshots eraser
	// deletions limits the requests of all erasures together.
	deletions *semaphore.Weighted
	// A sweep looks for deleted snapshots to erase. A survey counts the RBD snapshots of all of a Pool's volumes, a check
	// those of one volume, and a relief reduces them.
	sweeps, surveys, checks, reliefs, flattens work.Queue
	// promotions make copies from another site writable, or discard them.
	promotions work.Queue
}

// eraser has room for many erasures, which mostly wait their turn in jobs.deletions, and lets few of them open images.
type eraser struct {
	work.Queue
	opening gate
}

// gate admits as many callers as it has room for, in the order in which they came.
type gate chan struct{}

func (g gate) do(ctx context.Context, work func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// memory is what the operator remembers of a Pool. All of it can be found out again.
type memory struct {
	// names has a turn for each snapshot and each image in the trash, and volumes for each volume's list of snapshots.
	names, volumes turns.ByName
	// initialized is true once the pool has been seen to be ready for RBD, and surveyed once a survey has succeeded.
	initialized, surveyed atomic.Bool
	// trash holds what is known of the images in the trash, and erased how far each erasure has got, by their IDs.
	trash  work.Table[string, trashed]
	erased work.Table[string, int]
	// unsettled holds the volumes, by ID, whose relief has failed or is urgent, with what to tell the user.
	unsettled work.Table[string, error]
	// relieved holds the time at which each volume that has an archive was last looked at.
	relieved work.Table[string, time.Time]
	// cloned holds the time at which a snapshot, by its name, was last seen to have clones.
	cloned work.Table[string, time.Time]
}

// job returns the name and the function of a job for a work.Queue. It outlives the call that starts it.
func (v *Volumes) job(subject string, do func(context.Context, images.Pool) error) (string, func() error) {
	ctx := v.ceph.Background()
	return v.spec.Owner().Name + "/" + subject, func() error {
		return v.with(ctx, func(p images.Pool) error { return do(ctx, p) })
	}
}

// tend starts the Pool's background jobs, and returns what the user should know of them. It never waits for an OSD.
func (v *Volumes) tend() error {
	var errs []error
	if !v.memory.surveyed.Load() {
		errs = append(errs, client.UnlessSilent(v.jobs.surveys.Start(v.job("", v.surveyAll))))
	}
	errs = append(errs, client.UnlessSilent(v.jobs.sweeps.Start(v.job("", v.sweep))))
	unsettled := v.memory.unsettled.All()
	for _, id := range slices.Sorted(maps.Keys(unsettled)) {
		v.startRelief(id)
		errs = append(errs, unsettled[id])
	}
	return errors.Join(errs...)
}

// sweepSoon follows a change that may have left something to erase. tend reports the sweep's errors.
func (v *Volumes) sweepSoon() { _ = v.jobs.sweeps.Restart(v.job("", v.sweep)) }

// revisitAfter is how long an idle archive is left alone. Changes that the operator makes itself are followed at once.
const revisitAfter = 10 * time.Minute

// sweep starts to erase the deleted snapshots that nothing needs any more, and resumes the reliefs that are on record.
func (v *Volumes) sweep(ctx context.Context, p images.Pool) error {
	archives, err := readArchives(p)
	if err != nil {
		return err
	}
	for id := range archives {
		if at, _ := v.memory.relieved.Get(id); time.Since(at) > revisitAfter {
			v.startRelief(id)
		}
	}
	snapshots, err := v.listTrash(p, images.IsSnapshot)
	for _, snapshot := range snapshots {
		if !snapshot.Held && !archives.need(snapshot.ID) {
			err = errors.Join(err, v.erase(&v.jobs.eraseSnapshots, snapshot.ID))
		}
	}
	return errors.Join(err, v.claimUnmirrored(ctx, p))
}

// surveyAll finds the volumes that got their snapshots before this operator started.
func (v *Volumes) surveyAll(ctx context.Context, p images.Pool) error {
	names, namesErr := librbd.GetImageNames(p.IO)
	deleted, trashErr := v.listTrash(p, isVolume)
	errs := []error{namesErr, trashErr}
	for _, volume := range deleted {
		if volume.Held {
			v.startRelief(volume.ID)
		}
	}
	for _, name := range slices.DeleteFunc(names, images.IsSnapshot) {
		err := client.IgnoreMissing(v.survey(p, name))
		if client.Errno(err) == syscall.ETIMEDOUT || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		} else if strings.HasPrefix(name, "pvc-") {
			// An administrator's image may be of a kind that cannot be opened here.
			errs = append(errs, err)
		}
	}
	err := errors.Join(errs...)
	v.memory.surveyed.Store(err == nil)
	return err
}

func (v *Volumes) survey(p images.Pool, name string) error {
	chain, err := p.Chain(name)
	v.relieveCrowded(chain)
	return err
}

// surveySoon is for a volume that is about to be mapped, whoever has made its snapshots. The node looks too, and tells
// the pod of any error.
func (v *Volumes) surveySoon(name string) {
	key, job := v.job(name, func(_ context.Context, p images.Pool) error { return v.survey(p, name) })
	_ = v.jobs.checks.Start(key, func() error {
		// The queue would keep an error for as long as the operator runs.
		_ = job()
		return nil
	})
}

func (v *Volumes) relieveCrowded(chain []images.Link) {
	for _, image := range chain {
		if image.Snapshots > v.limits.kept && !images.IsArchive(image.Name) {
			v.relieveSoon(image.ID)
		}
	}
}

// awaitRelief returns waiting, or what keeps a volume's relief from going on.
func (v *Volumes) awaitRelief(id string, waiting error) error {
	v.relieveSoon(id)
	problem, _ := v.memory.unsettled.Get(id)
	if kit.IsStalled(problem) {
		return problem
	}
	return errors.Join(waiting, problem)
}

func (v *Volumes) startRelief(id string) { _ = v.jobs.reliefs.Start(v.reliefJob(id)) }

// relieveSoon is startRelief for after a change: it repeats a relief that is running.
func (v *Volumes) relieveSoon(id string) { _ = v.jobs.reliefs.Restart(v.reliefJob(id)) }

// reliefJob leaves its result in memory.unsettled.
func (v *Volumes) reliefJob(id string) (string, func() error) {
	key, job := v.job(id, func(ctx context.Context, p images.Pool) error {
		archives, err := readArchives(p)
		if err != nil {
			return err
		}
		if _, ok := archives[id]; ok {
			v.memory.relieved.Set(id, time.Now())
		}
		return (&relief{Volumes: v, pool: p, volumeID: id, record: archives[id]}).run(ctx)
	})
	return key, func() error {
		if err := job(); err != nil {
			v.memory.unsettled.Set(id, err)
		} else {
			v.memory.unsettled.Remove(id)
		}
		return nil
	}
}
