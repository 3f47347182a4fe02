package systems

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/sites"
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

	// These call the driver's method for the kind, such as EnsurePool or EnsureFilesystem.
	Ensure  func(context.Context) error
	Observe func(context.Context) (driver.DataState, error)
	Release func(context.Context) error
	// Daemons is nil for a Pool.
	Daemons func(context.Context) ([]driver.Daemon, error)
}

// ClassName is the name of its StorageClass and of its VolumeSnapshotClass.
func (p *Parent) ClassName() string { return cmp.Or(p.Class.Name, p.Object.GetName()) }

// Parent returns the Pool or Filesystem of that name.
func (r *Registry) Parent(ctx context.Context, kind v1alpha1.VolumeKind, name string) (*Parent, error) {
	object, noun := kit.Object(&v1alpha1.Pool{}), driver.KindPool
	if kind == v1alpha1.FileVolume {
		object, noun = &v1alpha1.Filesystem{}, driver.KindFilesystem
	}
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) {
		return nil, mark(kit.Stalled("ParentMissing", "%s %s does not exist; apply it", noun, name), ErrNoParent)
	} else if err != nil {
		return nil, err
	}
	return r.OpenParent(ctx, object)
}

// OpenParent is Parent for a Pool or Filesystem that has been read.
func (r *Registry) OpenParent(ctx context.Context, object kit.Object) (*Parent, error) {
	if fs, ok := object.(*v1alpha1.Filesystem); ok {
		return r.openFilesystem(ctx, fs)
	}
	pool := object.(*v1alpha1.Pool)
	h, block, err := Offering[driver.Block](ctx, r, pool.Spec.Cluster, driver.KindPool)
	if err == nil {
		err = h.CheckExisting(pool.Spec.Layout)
	}
	if err != nil {
		return nil, err
	}
	volumes := block.BlockVolumes(h.Cluster, pool)
	return &Parent{
		Object: pool, Kind: driver.KindPool, VolumeKind: v1alpha1.BlockVolume, Handle: h,
		Volumes: volumes, Block: volumes, Trash: volumes,
		TrashPolicy: trash.PolicyOf(pool, pool.Spec.KeepDeleted), Class: pool.Spec.StorageClass.ClassOptions,
		Ensure:  func(ctx context.Context) error { return block.EnsurePool(ctx, h.Cluster, pool) },
		Observe: func(ctx context.Context) (driver.DataState, error) { return block.ObservePool(ctx, h.Cluster, pool) },
		Release: func(ctx context.Context) error { return block.ReleasePool(ctx, h.Cluster, pool) },
	}, nil
}

func (r *Registry) openFilesystem(ctx context.Context, fs *v1alpha1.Filesystem) (*Parent, error) {
	h, file, err := Offering[driver.File](ctx, r, fs.Spec.Cluster, driver.KindFilesystem)
	if err == nil {
		err = h.CheckExisting(fs.Spec.Layout)
	}
	if err != nil {
		return nil, err
	}
	volumes := file.FileVolumes(h.Cluster, fs)
	bin, _ := volumes.(driver.Trash)
	return &Parent{
		Object: fs, Kind: driver.KindFilesystem, VolumeKind: v1alpha1.FileVolume, Handle: h,
		Volumes: volumes, Trash: bin,
		TrashPolicy: trash.PolicyOf(fs, fs.Spec.KeepDeleted), Class: fs.Spec.StorageClass,
		Ensure:  func(ctx context.Context) error { return file.EnsureFilesystem(ctx, h.Cluster, fs) },
		Observe: func(ctx context.Context) (driver.DataState, error) { return file.ObserveFilesystem(ctx, h.Cluster, fs) },
		Release: func(ctx context.Context) error { return file.ReleaseFilesystem(ctx, h.Cluster, fs) },
		Daemons: func(ctx context.Context) ([]driver.Daemon, error) { return file.FilesystemDaemons(ctx, h.Cluster, fs) },
	}, nil
}

// IndexVolume is the index of PersistentVolumes by the name that their volume has in its storage system.
const IndexVolume = "volume"

// IndexRecovered is the index of the PersistentVolumes that have been brought back, by their claims' namespace/name.
const IndexRecovered = "recovered"

// PendingPrefix starts the name of the ConfigMap that notes a volume until it has a PersistentVolume. It
// carries the version of the note's keys.
const PendingPrefix = "pending-v1."

// The keys of such a ConfigMap.
const (
	PendingHandle    = "handle"
	PendingNamespace = "claimNamespace"
	PendingClaim     = "claimName"
	// PendingSource holds the handle of the source, if a job fills the volume.
	PendingSource = "copiedFrom"
	// PendingBackup holds, in JSON, what has been chosen for a claim that names a Backup or a BackupPolicy.
	PendingBackup = "backup"
)

// lostCache holds what was read of one parent's lost volumes. Nothing can use one, so it does not change.
type lostCache struct {
	mu      sync.Mutex
	volumes map[string]driver.Claimed
	// began is when the search that found them did, and err its failure.
	began time.Time
	err   error
}

// Lost lists the volumes that remember a claim and have no PersistentVolume, the newest first. Callers that
// wait together share the next search.
func (r *Registry) Lost(ctx context.Context, parent *Parent) ([]driver.Claimed, error) {
	r.mu.Lock()
	cache, asked := cmp.Or(r.lost[parent.Object.GetUID()], &lostCache{}), time.Now()
	r.lost[parent.Object.GetUID()] = cache
	r.mu.Unlock()
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if !cache.began.After(asked) {
		cache.began = time.Now()
		cache.volumes, cache.err = r.search(ctx, parent, cache.volumes)
	}
	lost := slices.SortedFunc(maps.Values(cache.volumes), func(a, b driver.Claimed) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(lost, func(v driver.Claimed) bool { return v.Claim.Name == "" }), cache.err
}

func (r *Registry) search(ctx context.Context, parent *Parent, before map[string]driver.Claimed) (map[string]driver.Claimed, error) {
	var lost []driver.Claimed
	copies, failed := sites.Copies(ctx, r.reader)
	isKnown := func(name string) bool {
		if copies[name] != nil {
			return true
		}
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
	return now, failed
}
