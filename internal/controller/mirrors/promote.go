package mirrors

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// promote makes every volume usable before any claim gets one.
func (r *reconciler) promote(ctx context.Context) error {
	if err := r.findMissing(ctx); err != nil {
		return err
	}
	if err := r.each(ctx, func(v volume) error {
		switch {
		case v.Leaving && r.own.Copies:
			return r.discard(ctx, v)
		case v.Leaving:
			return nil
		case v.files != nil:
			return r.settleFiles(ctx, v)
		}
		return v.block.Promote(ctx, v.Name, r.own.Forced)
	}); err != nil {
		return err
	}
	if err := r.each(ctx, func(v volume) error { return r.reserve(ctx, v) }); err != nil {
		return err
	}
	for _, item := range r.own.Items {
		for i := range item.Cuts {
			item.Cuts[i].Final = false
		}
	}
	r.own.State, r.own.Skipped, r.own.Copies = v1alpha1.MirrorPrimary, nil, false
	if len(r.own.Items) == 0 {
		// The other site would take an empty list for proof that it has everything.
		return r.selectClaims(ctx)
	}
	return nil
}

// findMissing gives up on the volumes of which a secondary has no whole copy.
func (r *reconciler) findMissing(ctx context.Context) error {
	if !r.own.Copies {
		return nil
	}
	if err := r.each(ctx, func(v volume) error { return r.noteReceived(ctx, v) }); err != nil {
		return err
	}
	missing := slices.Concat(r.own.Missing, r.own.Skipped)
	for i := range r.own.Items {
		if item := &r.own.Items[i]; len(item.Cuts) == 0 && !item.Leaving {
			item.Leaving, missing = true, append(missing, item.Claim.Name)
		}
	}
	unheard, err := r.unheardClaims(ctx)
	r.own.Missing = slices.Compact(slices.Sorted(slices.Values(append(missing, unheard...))))
	return cmp.Or(err, r.save(ctx))
}

// unheardClaims names those that wait during a forced promotion, and that the other site may have filled since it was last heard.
func (r *reconciler) unheardClaims(ctx context.Context) (names []string, _ error) {
	var claims corev1.PersistentVolumeClaimList
	selector, err := sites.Selector(r.mirror)
	if err != nil || !r.own.Forced {
		return nil, nil
	}
	err = r.Client.List(ctx, &claims, client.InNamespace(r.mirror.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.UnsafeDisableDeepCopy)
	for _, claim := range claims.Items {
		if claim.Spec.VolumeName == "" && !slices.Contains(r.own.Claims(), claim.Name) {
			names = append(names, claim.Name)
		}
	}
	return names, err
}

// reserve makes sure of a PersistentVolume that only the volume's claim can bind.
func (r *reconciler) reserve(ctx context.Context, v volume) error {
	if v.Leaving {
		return nil
	}
	existing, err := r.persistentVolumesOf(ctx, v.Item)
	if err != nil {
		return err
	}
	for _, pv := range existing {
		switch {
		case pv.Status.Phase != corev1.VolumeReleased:
			return nil
		case pv.DeletionTimestamp != nil || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
			// Once this site is the primary, that deletion would take the volume with it.
			return kit.Waiting("Promoting", "Waiting for the old PersistentVolume %s to go", pv.Name)
		}
	}
	if len(existing) > 0 {
		pv := &existing[0]
		patch := client.MergeFromWithOptions(pv.DeepCopy(), client.MergeFromWithOptimisticLock{})
		pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: v.Claim.Namespace, Name: v.Claim.Name}
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, v1alpha1.AnnotationRestoredFrom, string(r.mirror.UID))
		return cmp.Or(r.Client.Patch(ctx, pv, patch), kit.Waiting("Promoting", "Reserving the PersistentVolume %s", pv.Name))
	}
	made, err := v.parent.Volumes.Expand(ctx, v.Name, v.Size)
	if errors.Is(err, driver.ErrNotFound) && !r.own.Copies {
		// It was deleted just before the demotion that is being taken back.
		return nil
	} else if err != nil {
		return err
	}
	pv := v.parent.PersistentVolume(driver.Claimed{Volume: made, Name: v.Name, Claim: v.Claim}, v.Reclaim, r.mirror.UID)
	pv.Spec.StorageClassName, pv.Spec.VolumeAttributesClassName, pv.Spec.MountOptions = v.Class, v.AttributesClass, v.MountOptions
	return client.IgnoreAlreadyExists(r.Client.Create(ctx, pv))
}
