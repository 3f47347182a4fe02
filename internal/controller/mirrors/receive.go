package mirrors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// receive follows the other site. A site that is new follows one that has been demoted too, in order to be promoted.
func (r *reconciler) receive(ctx context.Context) error {
	var listErr error
	switch {
	case r.peer == nil && r.own.State != "":
		// What was on its way when the link was cut may have arrived.
		return r.each(ctx, func(v volume) error { return r.noteReceived(ctx, v) })
	case r.peer == nil, r.isDiverged():
		return nil
	case r.peer.Leads() && r.peer.State != v1alpha1.MirrorPromoting && (r.own.State != "" || r.peer.State == v1alpha1.MirrorDemoted):
		r.own.State, r.own.Epoch, r.own.Interval, r.own.Skipped = v1alpha1.MirrorSecondary, r.peer.Epoch, r.peer.Interval, r.peer.Skipped
		r.own.Missing = r.peer.Missing
		if listErr = r.followItems(ctx); r.mirror.Spec.Role == v1alpha1.RoleSecondary {
			listErr = errors.Join(listErr, r.checkClaims(ctx))
		}
	case r.peer.Ended:
		listErr = r.followItems(ctx)
	default:
		return nil
	}
	pairErr := r.pair(ctx)
	if err := r.save(ctx); err != nil {
		return err
	}
	return errors.Join(listErr, pairErr, r.each(ctx, func(v volume) error {
		switch theirs := r.peer.Find(v.Name); {
		case v.Leaving && v.block != nil && time.Since(v.Since) < leavesWithin:
			if received, err := v.block.Received(ctx, v.Name); err != nil || !received.At.IsZero() {
				return err
			}
			return r.discard(ctx, v)
		case v.Leaving:
			return r.discard(ctx, v)
		case v.files != nil:
			return r.fetchFiles(ctx, v, theirs)
		case !v.Holds(theirs):
			return r.noteReceived(ctx, v)
		}
		return nil
	}))
}

// leavesWithin is the time that the storage system gets to move a copy to the trash by itself, which disturbs the others less. It
// cannot if that was the last of its Pool.
const leavesWithin = 15 * time.Second

// checkClaims names the claims that would not get their mirrored volumes, because they have others.
func (r *reconciler) checkClaims(ctx context.Context) error {
	var strays []string
	for _, item := range r.own.Items {
		claim, pv := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
		if !item.Leaving && r.Client.Get(ctx, client.ObjectKey{Namespace: r.mirror.Namespace, Name: item.Claim.Name}, claim) == nil && claim.Spec.VolumeName != "" &&
			r.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, pv) == nil && owned.HandleOf(pv).Name != item.Name {
			strays = append(strays, claim.Name)
		}
	}
	if len(strays) == 0 {
		return nil
	}
	return kit.Stalled("ClaimsBound", "These claims are bound to other volumes on this site, and would not get the mirrored ones: %s. "+
		"Save what you need of them, delete them, and apply them again", kit.Names(strays))
}

// followItems lists what the other site lists.
func (r *reconciler) followItems(ctx context.Context) error {
	for i := range r.own.Items {
		item := &r.own.Items[i]
		if theirs := r.peer.Find(item.Name); theirs == nil && !item.Leaving {
			item.Leaving, item.Since = true, time.Now().UTC().Truncate(time.Second)
		} else if theirs != nil && theirs.Kind == item.Kind && theirs.Parent == item.Parent {
			storedAs := item.StoredAs
			item.Description, item.StoredAs = theirs.Description, storedAs
		}
	}
	var errs []error
	own := map[parentName][]driver.Claimed{}
	for _, theirs := range r.peer.Items {
		if theirs.Leaving || r.lists(theirs.Name) {
			continue
		}
		item := sites.Item{Description: theirs.Description, Since: time.Now().UTC().Truncate(time.Second)}
		if err := r.checkFree(ctx, &item, own); err != nil {
			// It must not come up empty if this site is promoted.
			r.own.Skipped, errs = append(slices.Clip(r.own.Skipped), item.Claim.Name), append(errs[:min(len(errs), 2)], err)
		} else {
			r.own.Items = append(r.own.Items, item)
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) lists(name string) bool {
	return slices.ContainsFunc(r.own.Items, func(own sites.Item) bool { return own.Name == name })
}

type parentName struct {
	kind v1alpha1.VolumeKind
	name string
}

// checkFree makes sure that the other site cannot have a volume of this site's overwritten by naming it. own remembers the
// volumes here that have such names, so that each Pool is listed once and not for every volume.
func (r *reconciler) checkFree(ctx context.Context, item *sites.Item, own map[parentName][]driver.Claimed) error {
	v, err := r.volumeOf(ctx, item)
	if err != nil {
		return err
	}
	parent := parentName{item.Kind, item.Parent}
	if _, listed := own[parent]; !listed {
		found, err := v.parent.Volumes.Claimed(ctx, func(name string) bool { return r.peer.Find(name) == nil || r.lists(name) })
		if err != nil {
			return err
		}
		own[parent] = found
	}
	if !slices.ContainsFunc(own[parent], func(c driver.Claimed) bool { return c.Name == item.Name }) {
		return nil
	}
	return kit.Stalled("NameTaken", "The claim %s is not mirrored, because this site has a volume %s of its own, as after a restore from the trash. Delete that",
		item.Claim.Name, item.Name)
}

func (r *reconciler) noteReceived(ctx context.Context, v volume) error {
	if v.block == nil || v.Leaving {
		return nil
	}
	received, err := v.block.Received(ctx, v.Name)
	if err != nil {
		return err
	}
	if v.Cuts = nil; !received.At.IsZero() {
		v.Cuts = []sites.Cut{{At: received.At, Final: received.Final}}
	}
	return nil
}

// discard moves a copy to the trash, as it was when it was last whole.
func (r *reconciler) discard(ctx context.Context, v volume) error {
	if v.block != nil {
		return cmp.Or(v.block.Discard(ctx, v.Name), errForget)
	}
	if _, err := v.files.Get(ctx, v.Name); errors.Is(err, driver.ErrNotFound) {
		v.Dirty = false
	} else if err != nil {
		return err
	}
	if err := r.settleFiles(ctx, v); err != nil {
		return err
	}
	if err := dropCuts(ctx, v, len(v.Cuts)); err != nil {
		return err
	}
	return cmp.Or(v.files.Delete(ctx, v.Name), errForget)
}
