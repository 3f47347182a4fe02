package sidecars

import (
	"context"
	"slices"
	"sync"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions"
	common "github.com/kubernetes-csi/external-snapshotter/v8/pkg/common-controller"
	snapshotmetrics "github.com/kubernetes-csi/external-snapshotter/v8/pkg/metrics"
	sidecar "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/snapshotter"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"

	"keelson.dev/keelson/api/v1alpha1"
)

const (
	// snapshotLease is the name under which Kubernetes' snapshot controller elects its leader.
	snapshotLease = "snapshot-controller-leader"
	// neglect is how long a VolumeSnapshot may lie untouched before it shows that nobody serves it.
	neglect = 3 * time.Second
)

// The snapshot controllers look their kinds up in client-go's own scheme.
func init() { utilruntime.Must(snapshotv1.AddToScheme(scheme.Scheme)) }

func (s *set) addSnapshotter() {
	factory := snapshotinformers.NewSharedInformerFactory(s.snapshots, resync)
	v1 := factory.Snapshot().V1()
	const wholeUID = -1
	snapshotting := sidecar.NewCSISnapshotSideCarController(s.snapshots, s.kube, v1alpha1.CSIDriver, v1.VolumeSnapshotContents(), v1.VolumeSnapshotClasses(),
		snapshotter.NewSnapshotter(s.conn), nil, callTimeout, resync, "snapshot", wholeUID, "", wholeUID, false, retries(), false, nil, nil, retries())
	snapshots := v1.VolumeSnapshots().Lister()
	s.runners = append(s.runners, func(ctx context.Context) {
		factory.Start(ctx.Done())
		go snapshotting.Run(workers, ctx.Done(), &sync.WaitGroup{})
		s.standIn(ctx, func() []*snapshotv1.VolumeSnapshot {
			// A cache's List cannot fail.
			all, _ := snapshots.List(labels.Everything())
			return all
		}, func(ctx context.Context) {
			core := s.factory.Core().V1()
			common.NewCSISnapshotCommonController(s.snapshots, s.kube, v1.VolumeSnapshots(), v1.VolumeSnapshotContents(), v1.VolumeSnapshotClasses(),
				nil, nil, nil, core.PersistentVolumeClaims(), core.PersistentVolumes(), nil, snapshotmetrics.NewMetricsManager(), resync,
				retries(), retries(), retries(), retries(), false, true, false).Run(workers, ctx.Done(), &sync.WaitGroup{})
		})
	})
}

// standIn runs the snapshot controller, which serves every CSI driver, only while the cluster has none of
// its own. Some managed clusters run theirs out of sight, so it goes by what becomes of snapshots, and it
// gives way as soon as another takes the usual lease.
func (s *set) standIn(ctx context.Context, snapshots func() []*snapshotv1.VolumeSnapshot, run func(context.Context)) {
	log := klog.FromContext(ctx)
	pause := func(d time.Duration) bool {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
		return ctx.Err() == nil
	}
	for pause(time.Second) {
		if !slices.ContainsFunc(snapshots(), func(v *snapshotv1.VolumeSnapshot) bool { return neglected(v, time.Now()) }) {
			continue
		}
		if other, err := s.otherController(ctx); other || err != nil {
			pause(longestRetry)
			continue
		}
		log.Info("The cluster has no snapshot controller; running one")
		running, stop := context.WithCancel(ctx)
		go run(running)
		for pause(5 * time.Second) {
			if other, _ := s.otherController(ctx); other {
				log.Info("Another snapshot controller has started; leaving the work to it")
				break
			}
		}
		stop()
	}
}

// neglected reports whether a snapshot has waited for a controller for longer than one would take.
func neglected(snapshot *snapshotv1.VolumeSnapshot, now time.Time) bool {
	const unfinished = time.Minute
	if deleted := snapshot.DeletionTimestamp; deleted != nil {
		return now.Sub(deleted.Time) > neglect
	}
	age := now.Sub(snapshot.CreationTimestamp.Time)
	if status := snapshot.Status; status != nil {
		return (status.ReadyToUse == nil || !*status.ReadyToUse) && age > unfinished
	}
	return age > neglect
}

func (s *set) otherController(ctx context.Context) (bool, error) {
	leases, err := s.kube.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + snapshotLease})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
		return lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < time.Minute
	}), nil
}
