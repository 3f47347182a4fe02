package mirrors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// mostVolumes keeps a Mirror's status and its ledger small enough to be written at each interval.
const mostVolumes = 1000

// selectClaims brings a primary's items in line with its namespace.
func (r *reconciler) selectClaims(ctx context.Context) error {
	var claims corev1.PersistentVolumeClaimList
	selector, selectorErr := sites.Selector(r.mirror)
	taken, takenErr := r.takenByOthers(ctx)
	if err := errors.Join(selectorErr, takenErr, r.Client.List(ctx, &claims, client.InNamespace(r.mirror.Namespace), client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	slices.SortFunc(claims.Items, func(a, b corev1.PersistentVolumeClaim) int { return cmp.Compare(a.Name, b.Name) })
	r.own.Interval, r.own.Skipped = r.mirror.Every(), nil
	selected, bound := map[string]bool{}, map[string]bool{}
	errs := []error{r.selectBuckets(ctx, selector)}
	for _, claim := range claims.Items {
		pv := &corev1.PersistentVolume{}
		if claim.Status.Phase != corev1.ClaimBound || r.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, pv) != nil {
			continue
		}
		r.own.Missing = slices.DeleteFunc(r.own.Missing, func(name string) bool { return name == claim.Name })
		h := owned.HandleOf(pv)
		bound[claim.Name] = true
		if selected[h.Name] = selector.Matches(labels.Set(claim.Labels)) && !taken[h.String()]; !selected[h.Name] {
			continue
		}
		if isView := h.Kind == v1alpha1.FileVolume && slices.Equal(pv.Spec.AccessModes, readOnly); isView || h.Cluster != r.cluster.Cluster.Name {
			r.own.Skipped = append(r.own.Skipped, claim.Name)
		} else if err := r.list(ctx, describe(pv)); err != nil {
			r.own.Skipped, errs = append(r.own.Skipped, claim.Name), append(errs[:min(len(errs), 2)], err)
		}
	}
	for i := range r.own.Items {
		item := &r.own.Items[i]
		if isSelected, hasClaim := selected[item.Name]; !isSelected && !item.Leaving {
			left, err := r.hasLeft(ctx, item)
			item.Leaving, errs = hasClaim || left || bound[item.Claim.Name], append(errs, err)
		}
	}
	return errors.Join(errs...)
}

var readOnly = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}

// takenByOthers holds the handles of the volumes that another Mirror has. Of two that have listed one at once, the first by
// name keeps it.
func (r *reconciler) takenByOthers(ctx context.Context) (map[string]bool, error) {
	var mirrors v1alpha1.MirrorList
	err := r.Client.List(ctx, &mirrors, client.UnsafeDisableDeepCopy)
	taken, own := map[string]bool{}, map[string]bool{}
	for _, volume := range r.mirror.Status.Volumes {
		own[volume.Handle] = true
	}
	for _, other := range mirrors.Items {
		order := cmp.Or(cmp.Compare(other.Namespace, r.mirror.Namespace), cmp.Compare(other.Name, r.mirror.Name))
		for _, volume := range other.Status.Volumes {
			if order < 0 || (order > 0 && !own[volume.Handle]) {
				taken[volume.Handle] = true
			}
		}
	}
	return taken, err
}

func describe(pv *corev1.PersistentVolume) sites.Description {
	h := owned.HandleOf(pv)
	d := sites.Description{
		Name: h.Name, Kind: h.Kind, Parent: h.Parent, Size: pv.Spec.Capacity.Storage().Value(), Class: pv.Spec.StorageClassName,
		AttributesClass: pv.Spec.VolumeAttributesClassName, MountOptions: pv.Spec.MountOptions, Reclaim: pv.Spec.PersistentVolumeReclaimPolicy,
		Claim: driver.Claim{
			Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name, FSType: pv.Spec.CSI.FSType,
			Raw: ptr.Deref(pv.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock,
		},
	}
	for _, mode := range pv.Spec.AccessModes {
		d.Claim.AccessModes = append(d.Claim.AccessModes, string(mode))
	}
	return d
}

// list adds a volume to the ledger, or brings its description up to date.
func (r *reconciler) list(ctx context.Context, d sites.Description) error {
	if i := slices.IndexFunc(r.own.Items, func(item sites.Item) bool { return item.Name == d.Name }); i >= 0 {
		item := &r.own.Items[i]
		// The other site may have grown the volume, while this site's PersistentVolume stayed as it was.
		d.StoredAs, d.Size = item.StoredAs, max(d.Size, item.Size)
		item.Description = d
		return nil
	}
	if len(r.own.Items) >= mostVolumes {
		return kit.Stalled("TooManyVolumes", "A Mirror has at most %d volumes. Divide the claims among several, by their selectors", mostVolumes)
	}
	item := sites.Item{Description: d, Since: time.Now().UTC().Truncate(time.Second)}
	v, err := r.volumeOf(ctx, &item)
	if err == nil {
		_, err = v.parent.Volumes.Get(ctx, d.Name)
	}
	if errors.Is(err, driver.ErrNotFound) {
		return kit.Stalled("VolumeGone", "The claim %s is bound to a volume that is no longer here, as after the other site has deleted it. "+
			"Delete the claim. If the other site has made it anew, applying it again gives it that volume", d.Claim.Name)
	} else if err == nil {
		r.own.Items = append(r.own.Items, item)
	}
	return err
}

// hasLeft is for a volume that no claim of the namespace has. That alone is no deletion: the claim may be yet to come, after a
// promotion or after Kubernetes has been lost.
func (r *reconciler) hasLeft(ctx context.Context, item *sites.Item) (bool, error) {
	volumes, err := r.persistentVolumesOf(ctx, item)
	if err != nil || len(volumes) > 0 {
		return err == nil && !slices.ContainsFunc(volumes, func(pv corev1.PersistentVolume) bool {
			return pv.Status.Phase != corev1.VolumeReleased && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace == r.mirror.Namespace
		}), err
	}
	v, err := r.volumeOf(ctx, item)
	if err == nil {
		_, err = v.parent.Volumes.Get(ctx, item.Name)
	}
	if errors.Is(err, driver.ErrNotFound) {
		return true, nil
	}
	return false, err
}

// persistentVolumesOf leaves out those of jobs.
func (r *reconciler) persistentVolumesOf(ctx context.Context, item *sites.Item) ([]corev1.PersistentVolume, error) {
	var volumes corev1.PersistentVolumeList
	err := r.Client.List(ctx, &volumes, client.MatchingFields{systems.IndexVolume: item.Name})
	return slices.DeleteFunc(volumes.Items, func(pv corev1.PersistentVolume) bool { return mover.IsJobs(&pv) }), err
}

// awaitIdle returns nil once no node has any of the volumes, and none can get one. The CSI service refuses a volume that the
// Mirror's status lists, so the status must have them all before the attachments count.
func (r *reconciler) awaitIdle(ctx context.Context) error {
	if r.mirror.Spec.Role == v1alpha1.RolePrimary || r.own.State == v1alpha1.MirrorPrimary {
		return kit.Waiting(reasonDemoting, "Listing the volumes")
	} else if r.own.State != v1alpha1.MirrorDemoting {
		return nil
	}
	claims := map[string]string{}
	for i := range r.own.Items {
		item := &r.own.Items[i]
		volumes, err := r.persistentVolumesOf(ctx, item)
		if err != nil {
			return err
		} else if item.Leaving {
			continue
		} else if !slices.ContainsFunc(r.mirror.Status.Volumes, func(v v1alpha1.MirroredVolume) bool { return v.Handle == r.handleOf(item).String() }) {
			return kit.Waiting(reasonDemoting, "Listing the volumes")
		}
		for _, pv := range volumes {
			claims[pv.Name] = item.Claim.Name
		}
	}
	var attachments storagev1.VolumeAttachmentList
	err := r.Reader.List(ctx, &attachments)
	var busy []string
	for _, a := range attachments.Items {
		isRefused := !a.Status.Attached && a.Status.AttachError != nil
		if claim := claims[ptr.Deref(a.Spec.Source.PersistentVolumeName, "")]; claim != "" && !isRefused {
			busy = append(busy, claim+" on "+a.Spec.NodeName)
		}
	}
	if err == nil && len(busy) > 0 {
		return kit.Waiting("InUse", "Stop the pods that use these claims: %s", kit.Names(slices.Sorted(slices.Values(busy))))
	}
	return err
}

const reasonDemoting = "Demoting"

func (r *reconciler) handleOf(item *sites.Item) handle.Handle {
	return item.Handle(r.cluster.Cluster.Name)
}
