package mirrors

import (
	"cmp"
	"context"
	"errors"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/sites"
)

// resync puts what this site has written in the trash. The volumes get new names there, so that they can be restored beside
// the copies that take their place.
func (r *reconciler) resync(ctx context.Context) error {
	if r.peer == nil {
		return r.silence
	}
	if err := errors.Join(r.setBucketsAside(ctx), r.each(ctx, func(v volume) error {
		aside := r.handleOf(v.Item)
		aside.Name = handle.Name("what "+v.Name+" held in "+r.own.Epoch, false)
		switch isNeeded := r.peer.Find(v.Name) != nil; {
		case v.block != nil:
			return cmp.Or(v.block.SetAside(ctx, v.Name, aside.Name), errForget)
		case !isNeeded || v.Leaving:
			return r.discard(ctx, v)
		case v.Dirty && len(v.Cuts) == 0:
			return nil
		}
		return r.keepFiles(ctx, v, aside)
	})); err != nil {
		return err
	}
	*r.own = sites.Ledger{State: v1alpha1.MirrorSecondary, Epoch: r.peer.Epoch, Turns: r.own.Turns + 1, Items: r.own.Items, Apart: r.own.Apart}
	return r.followItems(ctx)
}

// keepFiles copies a file volume to the trash. The volume itself must stay, because its PersistentVolume names its place.
func (r *reconciler) keepFiles(ctx context.Context, v volume, aside handle.Handle) error {
	if err := r.runJob(ctx, v, "keep as "+aside.Name, func(job mover.Job) error {
		source, sourceErr := r.lend(ctx, v, mover.Source)
		target, err := r.volumes.Scratch(ctx, aside, v.Size)
		if err := cmp.Or(sourceErr, err); err != nil {
			return err
		}
		job.Command, job.Volumes = mover.Copy, []mover.Volume{source, target}
		return r.jobs.Start(ctx, job)
	}); err != nil {
		return err
	}
	if err := ignoreGone(v.files.Rebind(ctx, aside.Name, v1alpha1.ClaimName{Namespace: v.Claim.Namespace, Name: v.Claim.Name})); err != nil {
		return err
	}
	if err := cmp.Or(v.files.Delete(ctx, aside.Name), dropPending(ctx, v), dropCuts(ctx, v, len(v.Cuts))); err != nil {
		return err
	}
	v.Dirty, v.Done = true, ""
	return r.save(ctx)
}
