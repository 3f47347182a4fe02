// Package standin runs Kubernetes' snapshot controller in a cluster that has none of its own.
//
// That controller serves every CSI driver, and two of them must not run side by side. The cluster's own may be
// out of observation and hold no lease, so the stand-in goes by what becomes of snapshots. It starts only when one
// waits for a step that any controller takes at once. It stops as soon as another controller shows itself, and
// also when it has nothing to do, so that a controller that was installed meanwhile gets the next snapshot.
package standin

import (
	"context"
	"slices"
	"time"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions/volumesnapshot/v1"
	grouplisters "github.com/kubernetes-csi/external-snapshotter/client/v8/listers/volumegroupsnapshot/v1"
	snapshotlisters "github.com/kubernetes-csi/external-snapshotter/client/v8/listers/volumesnapshot/v1"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/utils"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"keelson.dev/keelson/api/v1alpha1"
)

// FieldManager must start the user agent of the stand-in's client. It tells Keelson's writes from another controller's.
const FieldManager = "keelsond"

const (
	// lease is the name under which Kubernetes' snapshot controller elects its leader.
	lease      = "snapshot-controller-leader"
	leaseLasts = time.Minute
	// leaseAnswerLasts is how long an answer about the lease is used before the API server is asked again.
	leaseAnswerLasts = 5 * time.Second
)

// StandIn starts and stops the controller.
type StandIn struct {
	kube      kubernetes.Interface
	client    snapshotclient.Interface
	snapshots snapshotlisters.VolumeSnapshotLister
	contents  snapshotlisters.VolumeSnapshotContentLister
	claims    corelisters.PersistentVolumeClaimLister
	// Groups is nil if the cluster has no VolumeGroupSnapshots.
	Groups     grouplisters.VolumeGroupSnapshotLister
	controller func(context.Context)

	newContent chan struct{}
	leaseHeld  bool
	leaseSeen  time.Time
}

// New must be called before the informers start. controller runs the controller until its context ends.
func New(kube kubernetes.Interface, client snapshotclient.Interface, informers snapshotinformers.Interface,
	claims corelisters.PersistentVolumeClaimLister, controller func(context.Context)) *StandIn {
	s := &StandIn{
		kube: kube, client: client, snapshots: informers.VolumeSnapshots().Lister(), contents: informers.VolumeSnapshotContents().Lister(),
		claims: claims, controller: controller, newContent: make(chan struct{}, 1),
	}
	_, err := informers.VolumeSnapshotContents().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
		select {
		case s.newContent <- struct{}{}:
		default:
		}
	}})
	// Only an informer that has been stopped refuses a handler.
	utilruntime.Must(err)
	return s
}

// Run works until the context ends.
func (s *StandIn) Run(ctx context.Context) {
	log, tick := klog.FromContext(ctx), time.NewTicker(time.Second)
	defer tick.Stop()
	var known history
	var stop func()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.newContent:
			if stop == nil {
				s.protectContents(ctx)
			}
			continue
		case <-tick.C:
		}
		known = known.after(s.observe(), stop != nil, time.Now())
		if stop == nil {
			s.protectContents(ctx)
			if known.callsForStandIn() && !s.isLeaseHeld(ctx) {
				log.Info("The cluster has no snapshot controller; running one")
				stop = s.start(ctx)
			}
			continue
		}
		switch {
		case known.otherIsActive() || s.isLeaseHeld(ctx):
			log.Info("Another snapshot controller has started; leaving the work to it")
		case known.isIdle():
			log.Info("No snapshot needs a controller; stopping it until one does")
		default:
			continue
		}
		stop()
		stop = nil
	}
}

func (s *StandIn) start(ctx context.Context) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.controller(running)
	}()
	return func() {
		cancel()
		<-ended
	}
}

// observe reads the caches, whose List cannot fail.
func (s *StandIn) observe() observation {
	snapshots, _ := s.snapshots.List(labels.Everything())
	contents, _ := s.contents.List(labels.Everything())
	var groups []*groupv1.VolumeGroupSnapshot
	if s.Groups != nil {
		groups, _ = s.Groups.List(labels.Everything())
	}
	return observation{snapshots: snapshots, contents: contents, groups: groups, isBeingRestored: func(snapshot *snapshotv1.VolumeSnapshot) bool {
		claims, _ := s.claims.PersistentVolumeClaims(snapshot.Namespace).List(labels.Everything())
		return slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
			source := claim.Spec.DataSource
			return claim.Status.Phase == corev1.ClaimPending && source != nil && source.Kind == "VolumeSnapshot" && source.Name == snapshot.Name
		})
	}}
}

// protectContents gives Keelson's own VolumeSnapshotContents the finalizer that any controller would. Without it,
// one that is made and deleted at once, as backup tools do to expire a backup, would leave its snapshot behind.
func (s *StandIn) protectContents(ctx context.Context) {
	contents, _ := s.contents.List(labels.Everything())
	for _, content := range contents {
		if content.Spec.Driver != v1alpha1.CSIDriver || !lacksFinalizer(content) || content.Spec.Source.SnapshotHandle == nil {
			continue
		}
		content = content.DeepCopy()
		content.Finalizers = append(content.Finalizers, utils.VolumeSnapshotContentFinalizer)
		_, err := s.client.SnapshotV1().VolumeSnapshotContents().Update(ctx, content, metav1.UpdateOptions{})
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(err, "Adding the finalizer to a VolumeSnapshotContent", "name", content.Name)
		}
	}
}

// isLeaseHeld reports whether another controller holds the lease. If the API server does not say, it assumes so.
func (s *StandIn) isLeaseHeld(ctx context.Context) bool {
	if time.Since(s.leaseSeen) > leaseAnswerLasts {
		leases, err := s.kube.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + lease})
		s.leaseSeen, s.leaseHeld = time.Now(), err != nil || slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
			return lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < leaseLasts
		})
	}
	return s.leaseHeld
}
