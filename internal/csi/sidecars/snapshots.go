package sidecars

import (
	"context"
	"sync"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions"
	common "github.com/kubernetes-csi/external-snapshotter/v8/pkg/common-controller"
	snapshotmetrics "github.com/kubernetes-csi/external-snapshotter/v8/pkg/metrics"
	sidecar "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/snapshotter"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/standin"
)

// The snapshot controllers look their kinds up in client-go's own scheme.
func init() { utilruntime.Must(snapshotv1.AddToScheme(scheme.Scheme)) }

func (s *set) addSnapshotter() {
	factory := snapshotinformers.NewSharedInformerFactory(s.snapshots, resync)
	v1 := factory.Snapshot().V1()
	const wholeUID = -1
	snapshotting := sidecar.NewCSISnapshotSideCarController(s.snapshots, s.kube, v1alpha1.CSIDriver, v1.VolumeSnapshotContents(), v1.VolumeSnapshotClasses(),
		snapshotter.NewSnapshotter(s.conn), nil, callTimeout, resync, "snapshot", wholeUID, "", wholeUID, false, retries(), false, nil, nil, retries())
	standIn := standin.New(s.kube, s.snapshots, v1, s.factory.Core().V1().PersistentVolumeClaims().Lister(), s.runSnapshotController)
	s.runners = append(s.runners, func(ctx context.Context) {
		factory.Start(ctx.Done())
		go snapshotting.Run(workers, ctx.Done(), &sync.WaitGroup{})
		factory.WaitForCacheSync(ctx.Done())
		standIn.Run(ctx)
	})
}

// runSnapshotController has informers of its own, because the controller never takes its handlers off them.
func (s *set) runSnapshotController(ctx context.Context) {
	factory := snapshotinformers.NewSharedInformerFactory(s.snapshots, resync)
	defer factory.Shutdown()
	v1, core := factory.Snapshot().V1(), s.factory.Core().V1()
	controller := common.NewCSISnapshotCommonController(s.snapshots, s.kube, v1.VolumeSnapshots(), v1.VolumeSnapshotContents(), v1.VolumeSnapshotClasses(),
		nil, nil, nil, core.PersistentVolumeClaims(), core.PersistentVolumes(), nil, snapshotmetrics.NewMetricsManager(), resync,
		retries(), retries(), retries(), retries(), false, true, false)
	factory.Start(ctx.Done())
	controller.Run(workers, ctx.Done(), &sync.WaitGroup{})
}
