package volumes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

const (
	annotationDefaultClass = "storageclass.kubernetes.io/is-default-class"
	// annotationDefaulted records that the spec made the class the default, as opposed to an administrator.
	annotationDefaulted = "keelson.dev/made-default"
)

// publish makes what claims need: the Secret with the nodes' access, the StorageClass and the VolumeSnapshotClass.
func (r reconciler) publish(ctx context.Context, parent *systems.Parent, access map[string][]byte) error {
	if err := r.EnsureSecret(ctx, r.Owner.Meta(r.Owner.String()), access); err != nil {
		return err
	}
	if parent.Handle.Cluster.TakingOver {
		return kit.Waiting("TakingOver", "Its class is made when the takeover ends")
	}
	class := storageClass(r.Owner, parent)
	if err := r.ensureStorageClass(ctx, class, parent.Class.Default); err != nil {
		return err
	}
	recordClass(r.Object, class.Name)
	others := r.deleteClasses(ctx, owned.Named(class.Name))
	if _, ok := parent.Volumes.(driver.Snapshots); !ok {
		return others
	}
	want := &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: class.Name, Labels: r.Owner.Labels()},
		Driver:     v1alpha1.CSIDriver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	}
	if parent.Class.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		want.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain
	}
	return errors.Join(owned.Ensure(ctx, r.API, want, func(live *snapshotv1.VolumeSnapshotClass) {
		live.Driver, live.DeletionPolicy = want.Driver, want.DeletionPolicy
	}), others)
}

func storageClass(owner owned.Owner, parent *systems.Parent) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: parent.ClassName(), Labels: owner.Labels()},
		Provisioner: v1alpha1.CSIDriver,
		Parameters: map[string]string{
			owner.Kind: owner.Name,
			// The kubelet reads the Secret and passes it on, so the agent needs no right to read Secrets.
			"csi.storage.k8s.io/node-stage-secret-name":      owner.String(),
			"csi.storage.k8s.io/node-stage-secret-namespace": v1alpha1.Namespace,
		},
		ReclaimPolicy:        new(cmp.Or(parent.Class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)),
		MountOptions:         parent.Class.MountOptions,
		AllowVolumeExpansion: new(true),
	}
	if pool, ok := parent.Object.(*v1alpha1.Pool); ok {
		class.Parameters["csi.storage.k8s.io/fstype"] = cmp.Or(pool.Spec.StorageClass.FSType, "ext4")
	}
	markDefault(class, parent.Class.Default)
	return class
}

func markDefault(class *storagev1.StorageClass, isDefault bool) {
	if isDefault {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, annotationDefaultClass, "true")
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, annotationDefaulted, "true")
	} else if class.Annotations[annotationDefaulted] != "" {
		delete(class.Annotations, annotationDefaultClass)
		delete(class.Annotations, annotationDefaulted)
	}
}

// ensureStorageClass replaces a class whose fixed fields differ. Existing volumes do not depend on it.
func (r reconciler) ensureStorageClass(ctx context.Context, want *storagev1.StorageClass, isDefault bool) error {
	live, created, err := owned.FindOrCreate(ctx, r.API, want)
	if err != nil || created {
		return err
	}
	if !maps.Equal(live.Parameters, want.Parameters) || *live.ReclaimPolicy != *want.ReclaimPolicy {
		if err := r.Delete(ctx, live); err != nil {
			return err
		}
		want.Annotations = live.Annotations
		markDefault(want, isDefault)
		return r.Client.Create(ctx, want)
	}
	return r.Update(ctx, live, func() {
		live.MountOptions, live.AllowVolumeExpansion = slices.Clone(want.MountOptions), want.AllowVolumeExpansion
		markDefault(live, isDefault)
	})
}

func (r reconciler) deleteClasses(ctx context.Context, keep func(client.Object) bool) error {
	return errors.Join(
		r.DeleteListed(ctx, &storagev1.StorageClassList{}, keep, r.Owner.Labels()),
		r.DeleteListed(ctx, &snapshotv1.VolumeSnapshotClassList{}, keep, r.Owner.Labels()),
	)
}
