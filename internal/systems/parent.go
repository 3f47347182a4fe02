package systems

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/trash"
	"keelson.dev/keelson/kit"
)

// Parent is a Pool or a Filesystem, with its volumes.
type Parent struct {
	Object kit.Object
	// Kind is Pool or Filesystem.
	Kind       string
	VolumeKind v1alpha1.VolumeKind
	Handle     *Handle
	Volumes    driver.Volumes
	// Block is nil for a Filesystem.
	Block driver.BlockVolumes
	// Trash is nil if the driver erases deleted volumes at once.
	Trash       driver.Trash
	TrashPolicy trash.Policy
	Class       v1alpha1.ClassOptions
	// Observe asks the storage system for its state now.
	Observe func(context.Context) (driver.DataState, error)
}

// Parent returns the Pool or Filesystem of that name.
func (r *Registry) Parent(ctx context.Context, kind v1alpha1.VolumeKind, name string) (*Parent, error) {
	if kind == v1alpha1.FileVolume {
		fs := &v1alpha1.Filesystem{}
		p := &Parent{Object: fs, Kind: "Filesystem", VolumeKind: v1alpha1.FileVolume}
		file, err := openParent[driver.File](ctx, r, p, name, &fs.Spec.Cluster)
		if err != nil {
			return nil, err
		}
		p.Volumes = file.FileVolumes(p.Handle.Cluster, fs)
		p.Trash, _ = p.Volumes.(driver.Trash)
		p.TrashPolicy, p.Class = trash.PolicyOf(fs, fs.Spec.KeepDeleted), fs.Spec.StorageClass
		p.Observe = func(ctx context.Context) (driver.DataState, error) {
			return file.ObserveFilesystem(ctx, p.Handle.Cluster, fs)
		}
		return p, nil
	}
	pool := &v1alpha1.Pool{}
	p := &Parent{Object: pool, Kind: "Pool", VolumeKind: v1alpha1.BlockVolume}
	block, err := openParent[driver.Block](ctx, r, p, name, &pool.Spec.Cluster)
	if err != nil {
		return nil, err
	}
	p.Block = block.BlockVolumes(p.Handle.Cluster, pool)
	p.Volumes, p.Trash = p.Block, p.Block
	p.TrashPolicy, p.Class = trash.PolicyOf(pool, pool.Spec.KeepDeleted), pool.Spec.StorageClass.ClassOptions
	p.Observe = func(ctx context.Context) (driver.DataState, error) {
		return block.ObservePool(ctx, p.Handle.Cluster, pool)
	}
	return p, nil
}

// openParent reads p.Object, which fills in cluster, and opens that cluster.
func openParent[T any](ctx context.Context, r *Registry, p *Parent, name string, cluster *string) (offer T, err error) {
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, p.Object); apierrors.IsNotFound(err) {
		return offer, kit.Stalled("ParentMissing", "%s %s does not exist; apply it", p.Kind, name)
	} else if err != nil {
		return offer, err
	}
	if p.Handle, err = r.Get(ctx, *cluster); err != nil {
		return offer, err
	}
	return As[T](p.Handle, p.Kind)
}
