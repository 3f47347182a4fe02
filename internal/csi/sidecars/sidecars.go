// Package sidecars runs, inside the operator, the controllers that Kubernetes ships as CSI sidecars.
package sidecars

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/metrics"
	"github.com/kubernetes-csi/external-attacher/v4/pkg/attacher"
	attachcontroller "github.com/kubernetes-csi/external-attacher/v4/pkg/controller"
	provision "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	resizecontroller "github.com/kubernetes-csi/external-resizer/v2/pkg/controller"
	resizeclient "github.com/kubernetes-csi/external-resizer/v2/pkg/csi"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/features"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/modifier"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/modifycontroller"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/resizer"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	translation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"
	provisionlib "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/standin"
	"keelson.dev/keelson/internal/version"
)

const (
	callTimeout = time.Minute
	resync      = 15 * time.Minute
	workers     = 16
	// longestRetry keeps the cause on a claim or pod current, and the recovery prompt once it is mended.
	longestRetry = 20 * time.Second
	// snapshotRequests limits the requests a second about snapshots, of which each takes about 25. The API server
	// queues all of the operator's requests as one flow, so a flood of these would delay its lease and its reconciles.
	snapshotRequests = 250
)

// set is what the controllers share.
type set struct {
	kube      kubernetes.Interface
	snapshots snapshotclient.Interface
	// factory is theirs alone and unfiltered: they act on users' objects, which carry no label of Keelson's.
	factory informers.SharedInformerFactory
	socket  string
	conn    *grpc.ClientConn
	runners []func(context.Context)
}

func retries() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](250*time.Millisecond, longestRetry)
}

// Run runs the controllers against the CSI server on socket until the context ends.
func Run(ctx context.Context, config *rest.Config, socket string) (err error) {
	s := &set{socket: socket}
	config = rest.CopyConfig(config)
	config.UserAgent = standin.FieldManager + "/" + version.Version
	if s.kube, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	limited := rest.CopyConfig(config)
	limited.QPS, limited.Burst = snapshotRequests, snapshotRequests
	if s.snapshots, err = snapshotclient.NewForConfig(limited); err != nil {
		return err
	}
	if s.conn, err = grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials())); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.conn.Close()) }()
	s.factory = informers.NewSharedInformerFactory(s.kube, resync)
	if err := errors.Join(s.addProvisioner(ctx), s.addResizer(ctx), s.addSnapshotter()); err != nil {
		return err
	}
	s.addAttacher(ctx)

	s.factory.Start(ctx.Done())
	s.factory.WaitForCacheSync(ctx.Done())
	for _, run := range s.runners {
		go run(ctx)
	}
	<-ctx.Done()
	return nil
}

func (s *set) addProvisioner(ctx context.Context) error {
	plugin, capabilities, err := provision.GetDriverCapabilities(s.conn, callTimeout)
	if err != nil {
		return fmt.Errorf("asking the CSI server what it can do: %w", err)
	}
	claims, classes := s.factory.Core().V1().PersistentVolumeClaims(), s.factory.Storage().V1().StorageClasses()
	const wholeUID, withClaimNames, keepVolumeMode = -1, true, true
	provisioner := provision.NewCSIProvisioner(s.kube, callTimeout, v1alpha1.CSIDriver, "pvc", wholeUID, s.conn, sourceSnapshots{s.snapshots}, v1alpha1.CSIDriver,
		plugin, capabilities, "", false, false, translation.New(), classes.Lister(), nil, nil, sourceClaims{claims.Lister()},
		s.factory.Storage().V1().VolumeAttachments().Lister(), nil, withClaimNames, "", nil, false, keepVolumeMode, nil)
	queue := &claimQueue{SharedIndexInformer: claims.Informer()}
	patient := withProgress{fromBackups{provisioner.(csiProvisioner)}, progressRecorder(ctx, s.kube), queue}
	provisioning := provisionlib.NewProvisionController(ctx, s.kube, v1alpha1.CSIDriver, patient,
		// The operator has its own election, and this one would exit the process.
		provisionlib.LeaderElection(false),
		provisionlib.FailedProvisionThreshold(0), provisionlib.FailedDeleteThreshold(0),
		provisionlib.RateLimiter(retries()), provisionlib.CreateProvisionedPVLimiter(retries()), provisionlib.RetryIntervalMax(longestRetry),
		provisionlib.Threadiness(workers), provisionlib.AddFinalizer(true),
		provisionlib.ClaimsInformer(queue), provisionlib.ClassesInformer(classes.Informer()),
		provisionlib.VolumesInformer(s.factory.Core().V1().PersistentVolumes().Informer()),
	)
	cloning := provision.NewCloningProtectionController(s.kube, claims.Lister(), claims.Informer(), workqueue.NewTypedRateLimitingQueue(retries()), capabilities)
	restoring := provision.NewSnapshotFinalizerController(s.snapshots, claims.Lister(), capabilities, longestRetry)
	provisioning.ControllerWaitGroup(&sync.WaitGroup{})
	s.runners = append(s.runners, provisioning.Run,
		func(ctx context.Context) { cloning.Run(ctx, 1, &sync.WaitGroup{}) },
		func(ctx context.Context) { restoring.Run(ctx, &sync.WaitGroup{}) },
	)
	return nil
}

func (s *set) addAttacher(ctx context.Context) {
	volumes, attachments := s.factory.Core().V1().PersistentVolumes(), s.factory.Storage().V1().VolumeAttachments()
	const publishesReadOnly, knowsOncePod = false, true
	handler := attachcontroller.NewCSIHandler(s.kube, v1alpha1.CSIDriver, attacher.NewAttacher(s.conn), attacher.NewVolumeLister(s.conn, 0),
		volumes.Lister(), s.factory.Storage().V1().CSINodes().Lister(), attachments.Lister(), new(callTimeout),
		publishesReadOnly, knowsOncePod, translation.New(), "")
	attaching := attachcontroller.NewCSIAttachController(klog.FromContext(ctx), s.kube, v1alpha1.CSIDriver, handler,
		attachments, volumes, retries(), retries(), false, resync)
	s.runners = append(s.runners, func(ctx context.Context) { attaching.Run(ctx, workers, &sync.WaitGroup{}) })
}

func (s *set) addResizer(ctx context.Context) error {
	client, err := resizeclient.New(ctx, "unix://"+s.socket, callTimeout, metrics.NewCSIMetricsManagerWithOptions(v1alpha1.CSIDriver, metrics.WithProcessStartTime(false)))
	if err != nil {
		return err
	}
	resize, err := resizer.NewResizerFromClient(client, callTimeout, s.kube, v1alpha1.CSIDriver)
	if err != nil {
		return err
	}
	// Volumes grow while in use, so there is no such error, and watching for it would cache every pod.
	const handleInUseError = false
	resizing := resizecontroller.NewResizeController(v1alpha1.CSIDriver, resize, s.kube, resync, s.factory, retries(), handleInUseError, longestRetry)
	s.runners = append(s.runners, func(ctx context.Context) { resizing.Run(workers, ctx, &sync.WaitGroup{}) })
	return s.addModifier(client)
}

// addModifier does nothing before Kubernetes 1.34, which has no VolumeAttributesClass in storage.k8s.io/v1.
func (s *set) addModifier(client resizeclient.Client) error {
	if served, err := features.IsVolumeAttributesClassV1Enabled(s.kube.Discovery()); err != nil || !served {
		return err
	}
	const withClaimNames = false
	modify, err := modifier.NewModifierFromClient(client, callTimeout, s.kube, s.factory, withClaimNames, v1alpha1.CSIDriver)
	if err != nil {
		return err
	}
	modifying := modifycontroller.NewModifyController(v1alpha1.CSIDriver, modify, s.kube, resync, longestRetry, withClaimNames, s.factory, retries())
	s.runners = append(s.runners, func(ctx context.Context) { modifying.Run(workers, ctx, &sync.WaitGroup{}) })
	return nil
}
