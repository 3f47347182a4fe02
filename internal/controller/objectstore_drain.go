package controller

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// awaitDrained waits for gateways that have been replaced. A Deployment counts as rolled out as soon as they are
// told to stop, but a node sends them clients until its proxy has heard, and they may have an older certificate.
func (p *storePass) awaitDrained(ctx context.Context, live *appsv1.Deployment, daemon driver.Daemon) error {
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods, client.MatchingFields{indexDaemon: live.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if mayServe(pods.Items, drainTime(&daemon.Pod.Containers[0]), time.Now()) > daemon.Replicas {
		return kit.Waiting("GatewaysDraining", "Waiting for gateways that are no longer needed to stop serving")
	}
	return nil
}

// drainTime is how long a container goes on after it has been told to stop.
func drainTime(c *corev1.Container) time.Duration {
	if c.Lifecycle == nil || c.Lifecycle.PreStop == nil || c.Lifecycle.PreStop.Sleep == nil {
		return 0
	}
	return time.Duration(c.Lifecycle.PreStop.Sleep.Seconds) * time.Second
}

// mayServe counts the pods that clients may still reach. It does not wait for a deleted pod to go: radosgw can take
// half a minute to exit after it has closed its port, and a pod on a dead node never goes.
func mayServe(pods []corev1.Pod, drain time.Duration, now time.Time) (n int32) {
	for i := range pods {
		pod := &pods[i]
		drained := false
		// The deletion timestamp is the end of the grace period.
		if end, grace := pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds; end != nil && grace != nil {
			drained = now.After(end.Add(drain - time.Duration(*grace)*time.Second))
		}
		if pod.Status.Phase == corev1.PodRunning && !drained {
			n++
		}
	}
	return n
}
