package mirrors

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// A job makes the copy of a file volume like a snapshot on the other site, and the copy then gets a snapshot of its own. If
// the job is cut short, another can make the copy like that one again.

const (
	// mostFetches bounds the jobs that read from the other site at once.
	mostFetches = 8
	retryAfter  = 15 * time.Second
)

var errCopying = kit.Waiting(driver.ReasonCopying, "Its files are being copied")

func jobOf(v volume) string { return "mirror-" + v.Name }

// fetchFiles takes the next step towards the other site's newest snapshot. That is routine, and so is no wait.
func (r *reconciler) fetchFiles(ctx context.Context, v volume, theirs *sites.Item) error {
	if err := r.tryFetch(ctx, v, theirs); !errors.Is(err, driver.ErrCopying) {
		return err
	}
	return nil
}

func (r *reconciler) tryFetch(ctx context.Context, v volume, theirs *sites.Item) error {
	offered := func(cut sites.Cut) bool { return cut.Snapshot == v.Pending.Snapshot }
	if last := theirs.Last(); v.Pending != nil && (!slices.ContainsFunc(theirs.Cuts, offered) || (last.Final && !offered(last))) {
		// What was read of a snapshot that has been deleted is worth nothing, and a promotion waits only for the last.
		if err := dropPending(ctx, v); err != nil {
			return err
		}
	}
	if v.Pending == nil && (len(theirs.Cuts) == 0 || v.Holds(theirs)) {
		return dropCuts(ctx, v, max(len(v.Cuts)-1, 0))
	} else if v.Pending == nil {
		v.Pending = new(theirs.Last())
	}
	if err := r.runJob(ctx, v, "fetch "+v.Pending.Snapshot, func(job mover.Job) error { return r.startFetch(ctx, v, theirs, job) }); err != nil {
		return err
	}
	if err := keepPending(ctx, v); err != nil {
		return err
	}
	// An older snapshot goes only once the ledger no longer relies on it.
	v.Dirty, v.Done = false, ""
	return r.save(ctx)
}

func (r *reconciler) startFetch(ctx context.Context, v volume, theirs *sites.Item, job mover.Job) error {
	if _, err := v.files.Create(ctx, driver.VolumeRequest{Name: v.Name, Size: v.Size, Claim: v.Claim}); err != nil && !errors.Is(err, driver.ErrDiffers) {
		return err
	}
	target, err := r.lend(ctx, v, mover.Target)
	if err != nil {
		return err
	}
	job.Command, job.Volumes, job.Privileged = mover.Fetch, []mover.Volume{target}, true
	// It is plain data, which always encodes.
	job.Order, _ = json.Marshal(order.Fetch{Format: order.Format, Driver: r.cluster.Object.Spec.Driver, Snapshot: driver.Mount{
		Parent: v.Parent, Name: v.Pending.Snapshot, Context: v.Pending.Context, Access: r.remote.Access(theirs.StoredAs),
	}})
	r.starting.Lock()
	defer r.starting.Unlock()
	active, err := r.jobs.Active(ctx)
	if err != nil || len(slices.DeleteFunc(active, func(labels map[string]string) bool { return labels[mover.LabelMirror] == "" })) >= mostFetches {
		return err
	}
	v.Dirty = true
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.jobs.Start(ctx, job)
}

// lend also gives the volume the size that it has on the other site. The job's mount is kept apart from any pod's, or else a
// pod on its node would get the volume without asking.
func (r *reconciler) lend(ctx context.Context, v volume, role mover.Role) (mover.Volume, error) {
	made, err := v.files.Expand(ctx, v.Name, v.Size)
	return mover.Volume{Role: role, Handle: r.handleOf(v.Item), Live: true, Size: made.Size, Attributes: v.parent.Attributes(made)}, err
}

// runJob returns nil once the volume's job has done a step, and has let go of the volume. It first ends one that has another step.
func (r *reconciler) runJob(ctx context.Context, v volume, step string, start func(mover.Job) error) error {
	var failure error
	if v.Failure != "" {
		failure = kit.Waiting("CopyFailed", "Copying its files has failed, and is tried again: %s", v.Failure)
	}
	state, err := r.jobs.State(ctx, jobOf(v))
	switch said := kit.Clip(strings.Join(strings.Fields(cmp.Or(state.Result, state.Output)), " "), 400); {
	case err != nil:
		return err
	case state.Step != step:
	case state.Phase == mover.Running && state.Troubled:
		return kit.Waiting("CopyHeldUp", "Copying its files is held up: %s", said)
	case state.Phase == mover.Running:
		return cmp.Or(failure, errCopying)
	case state.Phase == mover.Failed:
		v.Failure, v.FailedAt = cmp.Or(said, "its pod has failed"), time.Now().UTC()
	case state.Phase == mover.Succeeded:
		v.Done, v.Failure, failure = step, "", nil
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	switch gone, err := r.jobs.Remove(ctx, jobOf(v)); {
	case err != nil || !gone:
		return cmp.Or(err, failure, errCopying)
	case v.Done == step:
		return nil
	case v.Failure != "" && time.Since(v.FailedAt) < retryAfter:
		return cmp.Or(failure, errCopying)
	}
	v.Done = ""
	return cmp.Or(start(mover.Job{Name: jobOf(v), Step: step, Labels: map[string]string{mover.LabelMirror: "true"}}), failure, errCopying)
}

// settleFiles ends the copying from the other site, and gives the volume the contents of its last snapshot, if it has one.
func (r *reconciler) settleFiles(ctx context.Context, v volume) error {
	view, snapshot := r.handleOf(v.Item), r.handleOf(v.Item)
	view.Name = handle.Name("last whole state of "+v.Name, false)
	if snapshot.Snapshot, snapshot.Name = true, v.Last().Snapshot; v.Dirty && snapshot.Name != "" {
		if err := r.runJob(ctx, v, "return to "+snapshot.Name, func(job mover.Job) error {
			source, sourceErr := r.volumes.View(ctx, view, snapshot)
			target, err := r.lend(ctx, v, mover.Target)
			if err := cmp.Or(sourceErr, err); err != nil {
				return err
			}
			job.Command, job.Volumes = mover.Copy, []mover.Volume{source, target}
			return r.jobs.Start(ctx, job)
		}); err != nil {
			return err
		}
		if err := r.volumes.Erase(ctx, view); err != nil {
			return err
		}
	} else if gone, err := r.jobs.Remove(ctx, jobOf(v)); err != nil || !gone {
		return cmp.Or(err, errCopying)
	}
	if err := dropPending(ctx, v); err != nil {
		return err
	}
	v.Dirty, v.Done, v.Failure = false, "", ""
	return r.save(ctx)
}
