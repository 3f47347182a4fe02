package volumes

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/datastatus"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// These steps are for a Pool or Filesystem with spec.existing.

// homeOf names where a parent keeps its list of volumes and its trash.
func homeOf(parent kit.Object) v1alpha1.ForeignName {
	if pool, ok := parent.(*v1alpha1.Pool); ok && pool.Spec.ExistingMetadataPool != "" {
		return pool.Spec.ExistingMetadataPool
	}
	return datastatus.Of(parent).Existing
}

// refuseTwin lets only the oldest object stand for existing data. Each of two would empty the other's trash.
func (r reconciler) refuseTwin(ctx context.Context) error {
	if r.Existing == "" {
		return nil
	}
	var list client.ObjectList = &v1alpha1.PoolList{}
	if r.Owner.Kind == owned.KindFilesystem {
		list = &v1alpha1.FilesystemList{}
	}
	if err := r.Client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		other := item.(kit.Object)
		if owned.Of(other).Cluster != r.Owner.Cluster || homeOf(other) != homeOf(r.Object) || !comesFirst(other, r.Object) {
			return nil
		}
		return kit.Stalled("NameTaken", "The %s %s already stands for %s. Delete this one; for another class, "+
			"make a copy of that one's StorageClass", r.Owner.Kind, other.GetName(), homeOf(other))
	})
}

// comesFirst goes by age, and between two of one second by which is in use, and then by name.
func comesFirst(a, b kit.Object) bool {
	if order := a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time); order != 0 {
		return order < 0
	}
	if aServes, bServes := datastatus.Of(a).Status.Protection != "", datastatus.Of(b).Status.Protection != ""; aServes != bServes {
		return aServes
	}
	return a.GetName() < b.GetName()
}

// emptyTrash is all that deletionPolicy Delete does to existing data. It leaves the volumes that clones still need.
func (r reconciler) emptyTrash(ctx context.Context) error {
	if r.Existing == "" || r.Policy != v1alpha1.Delete || r.Status.Protection == "" {
		return nil
	}
	parent, err := r.Systems.OpenParent(ctx, r.Object)
	if err != nil || parent.Trash == nil {
		return systems.IgnoreAbsent(err)
	}
	deleted, err := parent.Trash.Trash(ctx)
	if deleted = slices.DeleteFunc(deleted, func(d driver.Deleted) bool { return d.Held }); len(deleted) == 0 {
		return err
	}
	for _, volume := range deleted {
		err = errors.Join(err, parent.Trash.Erase(ctx, volume))
	}
	return errors.Join(err, kit.Waiting("Deleting", "Erasing the %d volumes in the trash", len(deleted)))
}
