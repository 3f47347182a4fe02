package sidecars

import (
	"context"
	"sync"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions"
	common "github.com/kubernetes-csi/external-snapshotter/v8/pkg/common-controller"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/group_snapshotter"
	snapshotmetrics "github.com/kubernetes-csi/external-snapshotter/v8/pkg/metrics"
	sidecar "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/snapshotter"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/standin"
)

// The snapshot controllers look their kinds up in client-go's own scheme.
func init() {
	utilruntime.Must(snapshotv1.AddToScheme(scheme.Scheme))
	utilruntime.Must(groupv1.AddToScheme(scheme.Scheme))
}

// addSnapshotter serves groups only if the cluster's CRDs have version 1 of them. The controllers would wait for it for ever.
func (s *set) addSnapshotter() error {
	_, err := s.kube.Discovery().ServerResourcesForGroupVersion(groupv1.SchemeGroupVersion.String())
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	withGroups := err == nil
	factory := snapshotinformers.NewSharedInformerFactory(s.snapshots, resync)
	v1, groups := factory.Snapshot().V1(), factory.Groupsnapshot().V1()
	const wholeUID = -1
	snapshotting := sidecar.NewCSISnapshotSideCarController(s.snapshots, s.kube, v1alpha1.CSIDriver, v1.VolumeSnapshotContents(), v1.VolumeSnapshotClasses(),
		snapshotter.NewSnapshotter(s.conn), group_snapshotter.NewGroupSnapshotter(s.conn), callTimeout, resync, "snapshot", wholeUID, "groupsnapshot", wholeUID,
		false, retries(), withGroups, groups.VolumeGroupSnapshotContents(), groups.VolumeGroupSnapshotClasses(), retries())
	standIn := standin.New(s.kube, s.snapshots, v1, s.factory.Core().V1().PersistentVolumeClaims().Lister(), func(ctx context.Context) {
		s.runSnapshotController(ctx, withGroups)
	})
	if withGroups {
		standIn.Groups = groups.VolumeGroupSnapshots().Lister()
	}
	s.runners = append(s.runners, func(ctx context.Context) {
		factory.Start(ctx.Done())
		go snapshotting.Run(workers, ctx.Done(), &sync.WaitGroup{})
		factory.WaitForCacheSync(ctx.Done())
		standIn.Run(ctx)
	})
	return nil
}

// runSnapshotController has informers of its own, because the controller never takes its handlers off them.
func (s *set) runSnapshotController(ctx context.Context, withGroups bool) {
	factory := snapshotinformers.NewSharedInformerFactory(s.snapshots, resync)
	defer factory.Shutdown()
	v1, groups, core := factory.Snapshot().V1(), factory.Groupsnapshot().V1(), s.factory.Core().V1()
	controller := common.NewCSISnapshotCommonController(s.snapshots, s.kube, v1.VolumeSnapshots(), v1.VolumeSnapshotContents(), v1.VolumeSnapshotClasses(),
		groups.VolumeGroupSnapshots(), groups.VolumeGroupSnapshotContents(), groups.VolumeGroupSnapshotClasses(),
		core.PersistentVolumeClaims(), core.PersistentVolumes(), nil, snapshotmetrics.NewMetricsManager(), resync,
		retries(), retries(), retries(), retries(), false, true, withGroups)
	factory.Start(ctx.Done())
	controller.Run(workers, ctx.Done(), &sync.WaitGroup{})
}
