package systems

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// IndexVolume is the index of PersistentVolumes by the name that their volume has in its storage system.
const IndexVolume = "volume"

// IndexRecovered is the index of the PersistentVolumes that have been brought back, by their claims' namespace/name.
const IndexRecovered = "recovered"

// PendingPrefix starts the name of the ConfigMap that notes a volume until it has a PersistentVolume. It
// carries the version of the note's keys.
const PendingPrefix = "pending-v1."

// lostCache holds what was read of one parent's lost volumes. Nothing can use one, so it does not change.
type lostCache struct {
	mu      sync.Mutex
	volumes map[string]driver.Claimed
}

// Lost lists the volumes that remember a claim and have no PersistentVolume, the newest first.
func (r *Registry) Lost(ctx context.Context, parent *Parent) ([]driver.Claimed, error) {
	stored, _ := r.lost.LoadOrStore(parent.Object.GetUID(), &lostCache{})
	cache := stored.(*lostCache)
	cache.mu.Lock()
	before := cache.volumes
	cache.mu.Unlock()

	var lost []driver.Claimed
	var failed error
	isKnown := func(name string) bool {
		// The note goes only after the PersistentVolume has come, so it is looked for first.
		if r.reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: PendingPrefix + name}, &corev1.ConfigMap{}) == nil {
			return true
		}
		var volumes corev1.PersistentVolumeList
		failed = cmp.Or(failed, r.reader.List(ctx, &volumes, client.MatchingFields{IndexVolume: name}, client.UnsafeDisableDeepCopy))
		return len(volumes.Items) > 0
	}
	fresh, err := parent.Volumes.Claimed(ctx, func(name string) bool {
		if isKnown(name) {
			return true
		}
		volume, cached := before[name]
		if cached {
			lost = append(lost, volume)
		}
		return cached
	})
	if err = cmp.Or(err, failed); err != nil {
		return nil, err
	}
	lost = append(lost, slices.DeleteFunc(fresh, func(v driver.Claimed) bool { return isKnown(v.Name) })...)
	now := map[string]driver.Claimed{}
	for _, volume := range lost {
		now[volume.Name] = volume
	}
	cache.mu.Lock()
	cache.volumes = now
	cache.mu.Unlock()
	slices.SortFunc(lost, func(a, b driver.Claimed) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(lost, func(v driver.Claimed) bool { return v.Claim.Name == "" }), failed
}
