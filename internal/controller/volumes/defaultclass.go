package volumes

import (
	"context"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/watch"
)

// Kubernetes and Velero each choose a VolumeSnapshotClass by the driver, and need exactly one that is marked. A class has
// no parameters, so one serves every Pool and Filesystem. It gives up a mark that an administrator has put on another.
const (
	annotationDefaultSnapshots = "snapshot.storage.kubernetes.io/is-default-class"
	annotationDefaultGroups    = "groupsnapshot.storage.kubernetes.io/is-default-class"
	labelVeleroClass           = "velero.io/csi-volumesnapshot-class"
)

var defaultClassOwner = owned.Owner{Kind: "driver", Name: v1alpha1.CSIDriver}

func (c *controller) setupDefaultClass(mgr manager.Manager) error {
	return watch.NewController(mgr).Named("default-snapshot-class").
		Watches(&snapshotv1.VolumeSnapshotClass{}, watch.Named(func(client.Object) string { return v1alpha1.CSIDriver })).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, c.ensureDefaultClass(ctx)
		}))
}

// ensureGroupClass keeps a default VolumeGroupSnapshotClass, unless an administrator has made a class for Keelson's driver or
// the cluster's CRDs are too old to have version 1.
func (c *controller) ensureGroupClass(ctx context.Context, wanted bool) error {
	var classes groupv1.VolumeGroupSnapshotClassList
	if err := c.Reader.List(ctx, &classes); meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, class := range classes.Items {
		if !wanted && class.Labels[v1alpha1.LabelOwner] == defaultClassOwner.String() {
			return c.Delete(ctx, &class)
		} else if wanted && class.Driver == v1alpha1.CSIDriver {
			return nil
		}
	}
	if !wanted {
		return nil
	}
	return client.IgnoreAlreadyExists(c.Client.Create(ctx, &groupv1.VolumeGroupSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.CSIDriver, Labels: defaultClassOwner.Labels(), Annotations: map[string]string{annotationDefaultGroups: "true"}},
		Driver:     v1alpha1.CSIDriver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	}))
}

func (c *controller) ensureDefaultClass(ctx context.Context) error {
	var classes snapshotv1.VolumeSnapshotClassList
	if err := c.Client.List(ctx, &classes); err != nil {
		return err
	}
	want := defaultClass(classes.Items)
	if err := c.ensureGroupClass(ctx, want != nil); err != nil {
		return err
	}
	if want == nil {
		return c.DeleteListed(ctx, &snapshotv1.VolumeSnapshotClassList{}, nil, defaultClassOwner.Labels())
	}
	return owned.Ensure(ctx, c.API, want, func(live *snapshotv1.VolumeSnapshotClass) {
		delete(live.Annotations, annotationDefaultSnapshots)
		for name, value := range want.Annotations {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, name, value)
		}
		if want.Labels[labelVeleroClass] == "" {
			delete(live.Labels, labelVeleroClass)
		}
	})
}

// defaultClass returns nil while no Pool or Filesystem has snapshots.
func defaultClass(classes []snapshotv1.VolumeSnapshotClass) *snapshotv1.VolumeSnapshotClass {
	want := &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.CSIDriver, Labels: defaultClassOwner.Labels()},
		Driver:     v1alpha1.CSIDriver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	}
	want.Labels[labelVeleroClass], want.Annotations = "true", map[string]string{annotationDefaultSnapshots: "true"}
	needed := false
	for _, other := range classes {
		if other.Driver != v1alpha1.CSIDriver || other.Name == want.Name {
			continue
		}
		needed = needed || other.Labels[v1alpha1.LabelManagedBy] == v1alpha1.ManagedBy
		if other.Annotations[annotationDefaultSnapshots] == "true" {
			want.Annotations = nil
		}
		if _, marked := other.Labels[labelVeleroClass]; marked {
			delete(want.Labels, labelVeleroClass)
		}
	}
	if !needed {
		return nil
	}
	return want
}
