package controller

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// parentPass holds the steps shared by the kinds that are parents of volumes.
type parentPass struct {
	dataPass
	class  v1alpha1.ClassOptions
	fsType string
	kind   v1alpha1.VolumeKind
	// className and lost are the fields of the status.
	className *string
	lost      **v1alpha1.LostVolumes
}

func (e *Env) watchParent(mgr manager.Manager, empty kit.Object, list client.ObjectList, kind string) *builder.Builder {
	users := e.enqueueForUse(parentInUse(kind, empty))
	return e.watchData(mgr, empty, list, kind).
		Watches(&storagev1.StorageClass{}, enqueueOwner(kind)).
		Watches(&snapshotv1.VolumeSnapshotClass{}, enqueueOwner(kind)).
		Watches(&corev1.PersistentVolume{}, users).
		Watches(&snapshotv1.VolumeSnapshotContent{}, users)
}

func (p *parentPass) usable(context.Context) error { return p.state.Unusable }

func (p *parentPass) summary() string {
	return fmt.Sprintf("Claims can use the class %s", *p.className)
}
