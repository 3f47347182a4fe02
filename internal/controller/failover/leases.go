package failover

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// leases notes when each kubelet renews its Lease. It goes by this process's clock, because a node's may be wrong. A
// standby operator watches too, so that it loses no time when the leader has died with the node.
type leases struct {
	mu     sync.Mutex
	byNode map[string]renewal
}

// renewal is the last that has been seen of one Lease.
type renewal struct {
	// stamp is the time in the Lease, and seen is when that was first read here.
	stamp, seen time.Time
	// witnessed is false if the Lease has not changed since the operator started, so that it may be of any age.
	witnessed bool
	every     time.Duration
}

// A kubelet renews its Lease four times in the Lease's duration, which is 40 seconds unless it is configured.
const (
	renewalsPerLease = 4
	usualRenewal     = 10 * time.Second
)

func (l *leases) watch(ctx context.Context, informers cache.Informers) error {
	informer, err := informers.GetInformer(ctx, &coordinationv1.Lease{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(lease any) { l.note(lease.(*coordinationv1.Lease), time.Now()) },
		UpdateFunc: func(_, lease any) { l.note(lease.(*coordinationv1.Lease), time.Now()) },
		DeleteFunc: func(lease any) {
			if name, err := toolscache.DeletionHandlingObjectToName(lease); err == nil {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.byNode, name.Name)
			}
		},
	})
	return err
}

func (l *leases) note(lease *coordinationv1.Lease, now time.Time) {
	if lease.Spec.RenewTime == nil || lease.Spec.LeaseDurationSeconds == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, known := l.byNode[lease.Name]; !known || !last.stamp.Equal(lease.Spec.RenewTime.Time) {
		lasts := time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
		l.byNode[lease.Name] = renewal{stamp: lease.Spec.RenewTime.Time, seen: now, witnessed: known, every: lasts / renewalsPerLease}
	}
}

// pulseOf combines a node's Lease with Kubernetes' own verdict, which is all there is for a node without one.
func (l *leases) pulseOf(node *corev1.Node, now time.Time) pulse {
	l.mu.Lock()
	defer l.mu.Unlock()
	last, hasLease := l.byNode[node.Name]
	p := pulse{heard: last.seen, every: last.every}
	if !hasLease {
		p = pulse{heard: now, every: usualRenewal}
	}
	for _, ready := range node.Status.Conditions {
		if ready.Type == corev1.NodeReady && ready.Status == corev1.ConditionUnknown {
			if p.unreachable = true; !last.witnessed {
				p.heard = ready.LastTransitionTime.Time
			}
		}
	}
	return p
}
