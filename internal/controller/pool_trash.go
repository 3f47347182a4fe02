package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// tendTrash keeps one DeletedVolume for each volume in the trash, and makes room when the pool needs it.
func (p *poolPass) tendTrash(ctx context.Context) error {
	if !p.state.Serving {
		return nil
	}
	volumes := p.block.BlockVolumes(p.handle.Cluster, p.pool)
	trash, err := volumes.Trash(ctx)
	errs := []error{err}
	inTrash, restoring := map[string]bool{}, map[string]bool{}
	for _, deleted := range trash {
		want := &v1alpha1.DeletedVolume{
			ObjectMeta: metav1.ObjectMeta{Name: p.pool.Name + "." + deleted.Name, Labels: p.owner.labels()},
			Spec:       v1alpha1.DeletedVolumeSpec{Volume: describeDeleted(p.pool.Name, deleted)},
		}
		inTrash[want.Name] = true
		errs = append(errs, ensure(ctx, p.Env, want, func(live *v1alpha1.DeletedVolume) {
			restoring[deleted.ID] = live.Spec.RestoreTo != nil
			if deleted.Erasing {
				live.Spec.Volume.Erasing = true
			} else {
				live.Spec.Volume = want.Spec.Volume
			}
		}))
	}
	if err == nil {
		errs = append(errs, deleteListed(ctx, p.Env, &v1alpha1.DeletedVolumeList{}, func(obj client.Object) bool {
			// One that is being restored leaves the trash before it has its PersistentVolume.
			spec := obj.(*v1alpha1.DeletedVolume).Spec
			return inTrash[obj.GetName()] || (spec.RestoreTo != nil && !spec.Volume.Erasing)
		}, madeFor(p.owner)))
	}
	trash = slices.DeleteFunc(trash, func(d driver.Deleted) bool { return restoring[d.ID] })
	if oldest := toMakeRoom(p.state.Space, trash); oldest != nil && p.purges.allow(p.pool.Name) {
		p.Events.Eventf(p.pool, nil, corev1.EventTypeWarning, "PurgedEarly", "Purge",
			"The pool is over %d%% full, so the deleted volume %s (claim %s/%s) is erased ahead of time",
			shortPercent, oldest.Name, oldest.Claim.Namespace, oldest.Claim.Name)
		errs = append(errs, volumes.Erase(ctx, *oldest))
	}
	return errors.Join(errs...)
}

const shortPercent = 85

// toMakeRoom returns the volume to erase early, if space is short and nothing is being erased already.
func toMakeRoom(space driver.Space, trash []driver.Deleted) *driver.Deleted {
	if space.Total == 0 || space.Used < space.Total/100*shortPercent {
		return nil
	}
	var oldest *driver.Deleted
	for i, deleted := range trash {
		if deleted.Erasing {
			return nil
		}
		if !deleted.Held && (oldest == nil || deleted.At.Before(oldest.At)) {
			oldest = &trash[i]
		}
	}
	return oldest
}

func describeDeleted(pool string, deleted driver.Deleted) v1alpha1.TrashedVolume {
	volume := v1alpha1.TrashedVolume{
		Pool: pool, Name: deleted.Name, ID: deleted.ID, Size: *resource.NewQuantity(deleted.Size, resource.BinarySI),
		Deleted: metav1.NewTime(deleted.At), VolumeMode: corev1.PersistentVolumeFilesystem, FSType: deleted.Claim.FSType,
		Held: deleted.Held, Erasing: deleted.Erasing,
	}
	if deleted.Claim.Name != "" {
		volume.Claim = &v1alpha1.ClaimName{Namespace: deleted.Claim.Namespace, Name: deleted.Claim.Name}
	}
	if deleted.Claim.Raw {
		volume.VolumeMode = corev1.PersistentVolumeBlock
	}
	for _, mode := range deleted.Claim.AccessModes {
		volume.AccessModes = append(volume.AccessModes, corev1.PersistentVolumeAccessMode(mode))
	}
	return volume
}

// forgetTrash removes the objects only. A pool that is kept keeps its trash.
func (p *poolPass) forgetTrash(ctx context.Context) error {
	return deleteListed(ctx, p.Env, &v1alpha1.DeletedVolumeList{}, nil, madeFor(p.owner))
}

// purgeGap gives the figures of a pool time to show what the last early purge has freed.
const purgeGap = 25 * time.Second

// purgeClock holds the time of each pool's last early purge.
type purgeClock struct{ last sync.Map }

func (c *purgeClock) allow(pool string) bool {
	if last, ok := c.last.Load(pool); ok && time.Since(last.(time.Time)) < purgeGap {
		return false
	}
	c.last.Store(pool, time.Now())
	return true
}
