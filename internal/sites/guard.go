package sites

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/kit"
)

// Copies returns, by their names, the volumes that this site may neither write nor delete, each with its Mirror. The Mirrors
// belong to the cache.
func Copies(ctx context.Context, cache client.Reader) (map[string]*v1alpha1.Mirror, error) {
	var mirrors v1alpha1.MirrorList
	err := cache.List(ctx, &mirrors, client.UnsafeDisableDeepCopy)
	copies := map[string]*v1alpha1.Mirror{}
	for i := range mirrors.Items {
		if m := &mirrors.Items[i]; !m.IsWritable() {
			for _, volume := range m.Status.Volumes {
				copies[volume.Handle[strings.LastIndex(volume.Handle, ":")+1:]] = m
			}
		}
	}
	return copies, err
}

// Selector returns that of a Mirror's claims.
func Selector(m *v1alpha1.Mirror) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(m.Spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, kit.Stalled("InvalidSpec", "Correct spec.selector of the Mirror %s: %v", m.Name, err)
	}
	return selector, nil
}

// HoldClaim returns an error if a claim must not get a new volume, because its data is on the other site or on its way.
func HoldClaim(ctx context.Context, cache, api client.Reader, key client.ObjectKey) error {
	var mirrors v1alpha1.MirrorList
	var peers v1alpha1.PeerList
	err := cmp.Or(cache.List(ctx, &peers, client.UnsafeDisableDeepCopy), cache.List(ctx, &mirrors, client.InNamespace(key.Namespace), client.UnsafeDisableDeepCopy))
	if err != nil || key.Name == "" || len(peers.Items)+len(mirrors.Items) == 0 {
		return err
	}
	claim := &corev1.PersistentVolumeClaim{}
	if err := api.Get(ctx, key, claim); err != nil || claim.Annotations[v1alpha1.AnnotationNewVolume] == "true" {
		return err
	}
	return hold(claim, mirrors.Items, peers.Items)
}

func hold(claim *corev1.PersistentVolumeClaim, mirrors []v1alpha1.Mirror, peers []v1alpha1.Peer) error {
	const escape = "For an empty volume, give the claim the annotation " + v1alpha1.AnnotationNewVolume + "=true"
	for i := range mirrors {
		m := &mirrors[i]
		selector, err := Selector(m)
		isListed := slices.ContainsFunc(m.Status.Volumes, func(v v1alpha1.MirroredVolume) bool { return v.Claim == claim.Name })
		switch {
		case m.IsWritable() && slices.Contains(m.Status.Missing, claim.Name):
			return kit.Stalled("Mirrored", "The claim's data had not reached this site when the Mirror %s was promoted. %s", m.Name, escape)
		case !m.IsWritable() && (isListed || err != nil || selector.Matches(labels.Set(claim.Labels))):
			return kit.Stalled("Mirrored", "The claim gets its volume once this site is the primary of the Mirror %s, whose status says what that waits for. %s", m.Name, escape)
		}
	}
	for _, peer := range peers {
		for _, offered := range peer.Status.Offered {
			if offered.Namespace == claim.Namespace && slices.Contains(offered.Claims, claim.Name) &&
				!slices.ContainsFunc(mirrors, func(m v1alpha1.Mirror) bool { return m.Name == offered.Name && m.Status.State != "" }) {
				return kit.Stalled("Mirrored", "The Peer %s has this claim's data. Apply the Mirror %s here too. %s", peer.Name, offered.Name, escape)
			}
		}
	}
	return nil
}

// Replicates reports whether a store's Buckets can be in a Mirror.
func Replicates(store *v1alpha1.ObjectStore, m *v1alpha1.Mirror) bool {
	return store.Spec.Replication != nil && store.Spec.Replication.Peer == m.Spec.Peer
}

// Withhold says why a Bucket is closed on this site, or nothing if it is not. A new primary closes none, and only a promotion opens one.
func Withhold(ctx context.Context, cache client.Reader, bucket *v1alpha1.Bucket, store *v1alpha1.ObjectStore) (why string, _ error) {
	var mirrors v1alpha1.MirrorList
	if store.Spec.Replication == nil {
		return "", nil
	} else if bucket.Status.Withheld && !discardedName.MatchString(bucket.Name) {
		why = "The Bucket is the copy from a Mirror that no longer has it. To open it, delete it, which erases nothing, and apply it again"
	}
	err := cache.List(ctx, &mirrors, client.InNamespace(bucket.Namespace), client.UnsafeDisableDeepCopy)
	for i := range mirrors.Items {
		m := &mirrors.Items[i]
		selector, selectorErr := Selector(m)
		// What a resync has discarded is this site's own.
		isSelected := selectorErr == nil && selector.Matches(labels.Set(bucket.Labels)) && !discardedName.MatchString(bucket.Name)
		isListed := slices.ContainsFunc(m.Status.Buckets, func(b v1alpha1.MirroredBucket) bool { return b.Name == bucket.Name })
		if awaitsResync(m, bucket.Name) {
			return "The Bucket opens once the resync of the Mirror " + m.Name + " has ended", nil
		} else if Replicates(store, m) && !m.IsWritable() && (isListed || (isSelected && (m.Spec.Role == v1alpha1.RoleSecondary || m.Status.State == v1alpha1.MirrorSecondary))) {
			return "The Bucket opens once this site is the primary of the Mirror " + m.Name, nil
		} else if m.IsWritable() && (isListed || isSelected) {
			why = ""
		}
	}
	return why, err
}

// Parents names the Pools and the Filesystems in which a cluster has mirrored volumes.
func Parents(ctx context.Context, cache client.Reader, cluster string) (pools, filesystems []v1alpha1.Name, _ error) {
	var mirrors v1alpha1.MirrorList
	err := cache.List(ctx, &mirrors, client.UnsafeDisableDeepCopy)
	for _, m := range mirrors.Items {
		for _, volume := range m.Status.Volumes {
			if h, _ := handle.Parse(volume.Handle); h.Cluster == cluster && h.Kind == v1alpha1.BlockVolume {
				pools = append(pools, v1alpha1.Name(h.Parent))
			} else if h.Cluster == cluster {
				filesystems = append(filesystems, v1alpha1.Name(h.Parent))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(pools))), slices.Compact(slices.Sorted(slices.Values(filesystems))), err
}

// VolumesDiffer tells the changes of a Mirror that can change Parents.
func VolumesDiffer(was, now *v1alpha1.Mirror) bool {
	return !slices.EqualFunc(was.Status.Volumes, now.Status.Volumes, func(a, b v1alpha1.MirroredVolume) bool { return a.Handle == b.Handle })
}
