package sidecars

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	provisionlib "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/plugin"
)

// betweenLooks is the pause after a call that has reported progress.
const betweenLooks = 5 * time.Second

// withProgress shows the progress of a copy or a restore as a Normal Event. The library knows a volume only as made, failed or
// ignored, and it makes a Warning and an error in the log of every failure. So it is told to ignore the claim, and is given
// the claim again a little later. That also frees its worker for other claims.
type withProgress struct {
	csiProvisioner
	events record.EventRecorder
	queue  *claimQueue
}

func (p withProgress) Provision(ctx context.Context, options provisionlib.ProvisionOptions) (*corev1.PersistentVolume, provisionlib.ProvisioningState, error) {
	pv, state, err := p.csiProvisioner.Provision(ctx, options)
	message, ok := plugin.ProgressIn(err)
	if !ok {
		return pv, state, err
	}
	p.events.Event(options.PVC, corev1.EventTypeNormal, driver.ReasonCopying, message)
	time.AfterFunc(betweenLooks, func() { p.queue.add(options.PVC) })
	return nil, state, &provisionlib.IgnoredError{Reason: message}
}

// progressRecorder keeps one Event for each claim up to date. By default, it would soon get only one update in five minutes.
func progressRecorder(ctx context.Context, kube kubernetes.Interface) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		QPS: float32(1 / betweenLooks.Seconds()), MaxEvents: 1, MessageFunc: func(event *corev1.Event) string { return event.Message },
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: kube.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: v1alpha1.CSIDriver})
}

// claimQueue is the library's informer of claims. The handler that the library adds to it is the only way into its queue.
type claimQueue struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

func (q *claimQueue) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	q.handler = handler
	return q.SharedIndexInformer.AddEventHandlerWithResyncPeriod(handler, period)
}

// add skips a claim that has been deleted. Its volume's note leads to the removal of what has been made.
func (q *claimQueue) add(claim *corev1.PersistentVolumeClaim) {
	if live, exists, _ := q.GetStore().Get(claim); exists {
		q.handler.OnUpdate(live, live)
	}
}
