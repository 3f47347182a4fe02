package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// tendRetained reports the data that no object stands for, and revokes its keys. A deletion does that itself,
// unless the cluster cannot be reached or is not running at the time.
func (p *clusterPass) tendRetained(ctx context.Context) error {
	inventory, ok := p.handle.System.(driver.Inventory)
	if !ok {
		return nil
	}
	stored, err := inventory.Inventory(ctx, p.handle.Cluster)
	if kit.IsWaiting(err) {
		// Observing the cluster reports why it cannot be reached.
		return nil
	} else if err != nil {
		return err
	}
	var items []v1alpha1.RetainedItem
	var errs []error
	for _, data := range stored {
		if exists, err := p.hasObject(ctx, data); err != nil {
			return err
		} else if exists {
			continue
		}
		item := v1alpha1.RetainedItem{Kind: data.Kind, Name: data.Name}
		if data.Size != nil {
			item.Size = new(rounded(*data.Size))
		}
		items = append(items, item)
		if revoker, ok := inventory.(driver.Revoker); ok {
			errs = append(errs, revoker.RevokeRetained(ctx, p.handle.Cluster, data, p.nodes))
		}
	}
	p.cluster.Status.Retained = listRetained(items)
	return errors.Join(errs...)
}

// hasObject is false also if an object of that name belongs to another cluster.
func (p *clusterPass) hasObject(ctx context.Context, data driver.Stored) (bool, error) {
	var object client.Object
	var cluster *string
	switch data.Kind {
	case driver.KindPool:
		pool := &v1alpha1.Pool{}
		object, cluster = pool, &pool.Spec.Cluster
	case driver.KindFilesystem:
		fs := &v1alpha1.Filesystem{}
		object, cluster = fs, &fs.Spec.Cluster
	default:
		store := &v1alpha1.ObjectStore{}
		object, cluster = store, &store.Spec.Cluster
	}
	err := p.Client.Get(ctx, client.ObjectKey{Name: data.Name}, object)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return *cluster == p.cluster.Name, err
}

func listRetained(items []v1alpha1.RetainedItem) *v1alpha1.Retained {
	if len(items) == 0 {
		return nil
	}
	slices.SortFunc(items, func(a, b v1alpha1.RetainedItem) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.BucketName, b.BucketName))
	})
	return &v1alpha1.Retained{Count: int32(len(items)), Items: items[:min(len(items), v1alpha1.MostRetained)]}
}
