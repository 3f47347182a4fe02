package controller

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
)

const (
	annotationDefaultClass = "storageclass.kubernetes.io/is-default-class"
	// annotationDefaulted records that the spec made the class the default, as opposed to an administrator.
	annotationDefaulted = "keelson.dev/made-default"
)

// publish makes what claims need: the nodes' Secret, the StorageClass and the VolumeSnapshotClass.
func (p *parentPass) publish(ctx context.Context) error {
	if err := ensureSecret(ctx, p.Env, p.owner.meta(p.owner.String()), p.state.Access); err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Name: cmp.Or(p.class.Name, p.owner.name), Labels: p.owner.labels()}
	if err := p.ensureStorageClass(ctx, p.storageClass(meta)); err != nil {
		return err
	}
	*p.className = meta.Name
	others := p.deleteClasses(ctx, func(class client.Object) bool { return class.GetName() == meta.Name })
	parent, err := p.Systems.Parent(ctx, p.kind, p.owner.name)
	if err != nil {
		return err
	}
	if _, ok := parent.Volumes.(driver.Snapshots); !ok {
		return others
	}
	snapshots := &snapshotv1.VolumeSnapshotClass{ObjectMeta: meta, Driver: v1alpha1.CSIDriver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete}
	if p.class.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		snapshots.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain
	}
	return errors.Join(
		ensure(ctx, p.Env, snapshots, func(live *snapshotv1.VolumeSnapshotClass) {
			live.Driver, live.DeletionPolicy = snapshots.Driver, snapshots.DeletionPolicy
		}),
		others,
	)
}

func (p *parentPass) storageClass(meta metav1.ObjectMeta) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta:  meta,
		Provisioner: v1alpha1.CSIDriver,
		Parameters: map[string]string{
			p.owner.kind: p.owner.name,
			// The kubelet reads the Secret and passes it on, so the agent needs no right to read Secrets.
			"csi.storage.k8s.io/node-stage-secret-name":      p.owner.String(),
			"csi.storage.k8s.io/node-stage-secret-namespace": v1alpha1.Namespace,
		},
		ReclaimPolicy:        new(cmp.Or(p.class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)),
		MountOptions:         p.class.MountOptions,
		AllowVolumeExpansion: new(true),
	}
	if p.fsType != "" {
		class.Parameters["csi.storage.k8s.io/fstype"] = p.fsType
	}
	p.markDefault(class)
	return class
}

func (p *parentPass) markDefault(class *storagev1.StorageClass) {
	if p.class.Default {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, annotationDefaultClass, "true")
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, annotationDefaulted, "true")
	} else if class.Annotations[annotationDefaulted] != "" {
		delete(class.Annotations, annotationDefaultClass)
		delete(class.Annotations, annotationDefaulted)
	}
}

// ensureStorageClass replaces a class whose fixed fields differ. Existing volumes do not depend on it.
func (p *parentPass) ensureStorageClass(ctx context.Context, want *storagev1.StorageClass) error {
	live, created, err := findOrCreate(ctx, p.Env, want)
	if err != nil || created {
		return err
	}
	if !maps.Equal(live.Parameters, want.Parameters) || *live.ReclaimPolicy != *want.ReclaimPolicy {
		if err := p.Client.Delete(ctx, live, client.Preconditions{UID: &live.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
		want.Annotations = live.Annotations
		p.markDefault(want)
		return p.Client.Create(ctx, want)
	}
	return update(ctx, p.Env, live, func() {
		live.MountOptions, live.AllowVolumeExpansion = slices.Clone(want.MountOptions), want.AllowVolumeExpansion
		p.markDefault(live)
	})
}

func (p *parentPass) deleteClasses(ctx context.Context, keep func(client.Object) bool) error {
	return errors.Join(
		deleteListed(ctx, p.Env, &storagev1.StorageClassList{}, keep, madeFor(p.owner)),
		deleteListed(ctx, p.Env, &snapshotv1.VolumeSnapshotClassList{}, keep, madeFor(p.owner)),
	)
}

func (p *parentPass) withdraw(ctx context.Context) error {
	return errors.Join(p.deleteClasses(ctx, nil), deleteListed(ctx, p.Env, &corev1.SecretList{}, nil, madeFor(p.owner)))
}
