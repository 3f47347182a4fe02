package mirrors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// send offers a new state of each volume that is due. It goes on while the link is cut, so that the other site catches up
// in one step.
func (r *reconciler) send(ctx context.Context) error {
	if r.peer != nil {
		r.own.Followed = !r.peer.Ended && r.peer.State != "" && !r.isDiverged()
	}
	// The other site must read that a volume is leaving before its snapshot goes.
	pairErr := r.pair(ctx)
	if err := r.save(ctx); err != nil {
		return err
	}
	return errors.Join(pairErr, r.each(ctx, func(v volume) error {
		switch isDue := time.Since(v.Last().At) >= r.own.Interval; {
		case v.Leaving:
			return cmp.Or(r.stopSending(ctx, v), errForget)
		case r.peer != nil && r.peer.Ended && len(v.Cuts) > 0:
			return r.stopSending(ctx, v)
		case !r.own.Followed || r.remote == nil:
			return nil
		case v.files != nil:
			// A snapshot must stay for as long as it may be being copied, so there is a new one only when the last has arrived.
			theirs := r.peer.Find(v.Name)
			return r.offerFiles(ctx, v, len(v.Cuts) == 0 || (isDue && theirs.Last().Snapshot == v.Last().Snapshot), false)
		case isDue:
			return ignoreGone(offerBlocks(ctx, v, v.block.Send, false))
		}
		return nil
	}))
}

// ignoreGone is for a volume that has just been deleted. The next reconcile finds that out.
func ignoreGone(err error) error {
	if errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

func offerBlocks(ctx context.Context, v volume, send func(context.Context, string) (time.Time, error), final bool) error {
	at, err := send(ctx, v.Name)
	if err == nil {
		v.Cuts = []sites.Cut{{At: at, Final: final}}
	}
	return err
}

// offerFiles takes a snapshot if one is due, and deletes those that the other site has gone past.
func (r *reconciler) offerFiles(ctx context.Context, v volume, isDue, final bool) error {
	if isDue && v.Pending == nil {
		v.Pending = &sites.Cut{Snapshot: handle.Name(rand.String(24), true), Final: final}
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if v.Pending != nil {
		if err := keepPending(ctx, v); err != nil {
			return err
		}
	}
	held := r.peer.Find(v.Name).Last().Snapshot
	return dropCuts(ctx, v, max(0, slices.IndexFunc(v.Cuts, func(c sites.Cut) bool { return c.Snapshot == held })))
}

// keepPending takes the pending snapshot. A copy keeps the time of the snapshot that it was copied from.
func keepPending(ctx context.Context, v volume) error {
	cut := *v.Pending
	taken, err := v.files.CreateSnapshot(ctx, v.Name, cut.Snapshot)
	if err != nil {
		return err
	}
	if cut.Context, err = v.files.LocateSnapshot(ctx, cut.Snapshot); err != nil {
		return err
	}
	if cut.At.IsZero() {
		cut.At = taken.Created.UTC().Truncate(time.Second)
	}
	v.Cuts, v.Pending = append(v.Cuts, cut), nil
	return nil
}

// dropCuts deletes a file volume's oldest snapshots.
func dropCuts(ctx context.Context, v volume, count int) error {
	for range count {
		if err := v.files.DeleteSnapshot(ctx, v.Cuts[0].Snapshot); err != nil {
			return err
		}
		v.Cuts = v.Cuts[1:]
	}
	return nil
}

func dropPending(ctx context.Context, v volume) error {
	if v.Pending != nil {
		if err := v.files.DeleteSnapshot(ctx, v.Pending.Snapshot); err != nil {
			return err
		}
	}
	v.Pending = nil
	return nil
}

func (r *reconciler) stopSending(ctx context.Context, v volume) error {
	if v.files != nil {
		return cmp.Or(dropPending(ctx, v), dropCuts(ctx, v, len(v.Cuts)))
	}
	err := v.block.StopSending(ctx, v.Name)
	if err == nil {
		v.Cuts = nil
	}
	return err
}

// demote offers the last state of each volume, once nothing can write to any.
func (r *reconciler) demote(ctx context.Context, busy error) error {
	listed := len(r.own.Items)
	if err := r.selectClaims(ctx); err != nil && !kit.IsStalled(err) {
		return err
	}
	switch {
	case busy != nil:
		// Until the pods have stopped, their writes need the other site as much as before.
		return errors.Join(busy, r.sendUnlessFinal(ctx))
	case len(r.own.Items) > listed:
		return kit.Waiting(reasonDemoting, "Listing the volumes")
	case r.isDiverged():
		return nil
	case r.remote == nil:
		return r.silence
	}
	if err := cmp.Or(r.pair(ctx), r.save(ctx)); err != nil {
		return err
	}
	err := r.each(ctx, func(v volume) error {
		switch {
		case v.Leaving:
			return cmp.Or(r.stopSending(ctx, v), errForget)
		case v.Last().Final:
			return nil
		case v.block != nil:
			return offerBlocks(ctx, v, v.block.Demote, true)
		}
		if err := r.offerFiles(ctx, v, true, true); err != nil || v.Last().Final {
			return err
		}
		// That was one which had been begun while the pods ran.
		return r.offerFiles(ctx, v, true, true)
	})
	if err == nil {
		r.own.State = v1alpha1.MirrorDemoted
	}
	return err
}

func (r *reconciler) sendUnlessFinal(ctx context.Context) error {
	if slices.ContainsFunc(r.own.Items, func(item sites.Item) bool { return item.Last().Final }) {
		return nil
	}
	return r.send(ctx)
}
