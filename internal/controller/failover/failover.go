// Package failover moves the pods that use Pools with automatic failover off a node that has stopped answering.
//
// Kubernetes takes 50 seconds to give up on a node. This package acts sooner if two witnesses agree: the kubelet has missed
// two renewals of its Lease, and the storage system gets no answer from the clients of the node's volumes. While one of
// those answers, nothing moves, whatever Kubernetes says. Nor does anything move if half of the nodes vanish together, since
// that is likelier to be a fault of the network.
//
// A wrong verdict costs a restart and never data. The package only has Kubernetes detach the volumes; detaching fences the
// old client, and no new pod starts before that. The taint out-of-service would do as much, but to every volume on the node,
// also those that nothing fences.
package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// inUsePrefix comes before a volume's handle in a Node's status.volumesInUse.
const inUsePrefix = "kubernetes.io/csi/" + v1alpha1.CSIDriver + "^"

type controller struct {
	*program.Env
	leases leases
}

// Setup adds the controller to a manager whose cache has the Leases of the nodes, and no others.
func Setup(ctx context.Context, mgr manager.Manager, env *program.Env) error {
	c := &controller{Env: env, leases: leases{byNode: map[string]renewal{}}}
	return errors.Join(c.leases.watch(ctx, mgr.GetCache()),
		watch.NewController(mgr).Named("failover").For(&corev1.Node{}, watch.NodeChanges).Complete(reconcile.AsReconciler(env.Client, c)))
}

// Reconcile looks at a node whenever it would have become silent, and then often, until it answers or has gone.
func (c *controller) Reconcile(ctx context.Context, node *corev1.Node) (reconcile.Result, error) {
	now := time.Now()
	p := c.leases.pulseOf(node, now)
	wait := p.silentAt().Sub(now)
	if wait > 0 || isShunned(node) {
		if err := c.setTaint(ctx, node, false); err != nil || wait > 0 {
			return requeue(wait, err)
		}
	}
	var pools v1alpha1.PoolList
	err := c.Client.List(ctx, &pools)
	automatic := slices.DeleteFunc(pools.Items, func(p v1alpha1.Pool) bool {
		return p.Spec.Failover != v1alpha1.AutomaticFailover || kit.IsPaused(&p)
	})
	if len(automatic) > 0 {
		err = c.vacate(ctx, node.Name, p, automatic)
	}
	if p.unreachable {
		return requeue(10*time.Second, err)
	}
	return requeue(time.Second, err)
}

func requeue(after time.Duration, err error) (reconcile.Result, error) {
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// vacate moves what it may off a silent node.
func (c *controller) vacate(ctx context.Context, name string, p pulse, pools automaticPools) error {
	candidates, err := c.candidatesOn(ctx, name, pools)
	if err != nil {
		return err
	}
	dead, held := false, c.mayVacate(ctx, p, pools)
	if held == nil {
		clients, unasked := c.probeClients(ctx, name, candidates)
		dead, held = judge(p, clients, unasked)
	}
	node, err := c.ifStillSilent(ctx, name)
	if node == nil {
		return err
	}
	// An earlier reconcile may have deleted the pods, and failed to free their volumes.
	dead = dead || (held == nil && len(candidates) == 0 && slices.ContainsFunc(node.Spec.Taints, isOurs))
	if dead && len(candidates) > 0 {
		if err := c.setTaint(ctx, node, true); err != nil {
			return err
		}
	}
	var errs []error
	for _, candidate := range candidates {
		if why := cmp.Or(held, candidate.obstacle); why != nil && (dead || held != nil) {
			c.Events.Eventf(candidate.pod, nil, corev1.EventTypeWarning, "FailoverHeld", "Failover", "%.1000s",
				fmt.Sprintf("The pod stays on %s, because %v. If the node is off for certain, give it the taint %s", name, why, corev1.TaintNodeOutOfService))
		} else if dead {
			c.Events.Eventf(candidate.pod, nil, corev1.EventTypeWarning, "FailedOver", "Failover",
				"Node %s has stopped answering. The pod is deleted, and its volumes are fenced before they move", name)
			errs = append(errs, c.Delete(ctx, candidate.pod, client.GracePeriodSeconds(0)))
		}
	}
	if dead {
		errs = append(errs, c.freeVolumes(ctx, node, pools))
	}
	return errors.Join(errs...)
}

// ifStillSilent asks the API server, since the probes take time and a watch can fall behind. It returns nil for a node that
// has been heard again.
func (c *controller) ifStillSilent(ctx context.Context, name string) (*corev1.Node, error) {
	node, lease := &corev1.Node{}, &coordinationv1.Lease{}
	if err := cmp.Or(c.Reader.Get(ctx, client.ObjectKey{Name: name}, node),
		client.IgnoreNotFound(c.Reader.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: name}, lease))); err != nil {
		return nil, err
	}
	now := time.Now()
	if c.leases.note(lease, now); now.Before(c.leases.pulseOf(node, now).silentAt()) {
		return nil, nil
	}
	return node, nil
}

// mayVacate counts among all nodes, and among those of each cluster that has several.
func (c *controller) mayVacate(ctx context.Context, silent pulse, pools automaticPools) error {
	var nodes corev1.NodeList
	if err := c.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	now := time.Now()
	pulsesOf := func(counts func(node string) bool) (pulses []pulse) {
		for i := range nodes.Items {
			if counts(nodes.Items[i].Name) {
				pulses = append(pulses, c.leases.pulseOf(&nodes.Items[i], now))
			}
		}
		return pulses
	}
	refusal := tooManyVanished(silent, pulsesOf(func(string) bool { return true }), now)
	for _, pool := range pools {
		own := pulsesOf(func(node string) bool {
			return c.Client.Get(ctx, client.ObjectKey{Name: owned.StorageNodeName(pool.Spec.Cluster, node)}, &v1alpha1.StorageNode{}) == nil
		})
		if len(own) > 1 {
			refusal = cmp.Or(refusal, tooManyVanished(silent, own, now))
		}
	}
	return refusal
}

func isOurs(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintSilent }

// isShunned is true once Kubernetes itself keeps new pods off an unreachable node.
func isShunned(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable })
}

// setTaint keeps the scheduler from putting a pod back on a dead node that Kubernetes still takes for ready.
func (c *controller) setTaint(ctx context.Context, node *corev1.Node, dead bool) error {
	wanted := dead && !isShunned(node)
	if wanted == slices.ContainsFunc(node.Spec.Taints, isOurs) {
		return nil
	}
	before := node.DeepCopy()
	if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOurs); wanted {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: v1alpha1.TaintSilent, Effect: corev1.TaintEffectNoSchedule})
	}
	return c.Client.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// freeVolumes takes the Pools' volumes off the list that a kubelet keeps, for which Kubernetes would wait six minutes. It
// still detaches none that a pod has.
func (c *controller) freeVolumes(ctx context.Context, node *corev1.Node, pools automaticPools) error {
	before := node.DeepCopy()
	node.Status.VolumesInUse = slices.DeleteFunc(node.Status.VolumesInUse, func(volume corev1.UniqueVolumeName) bool {
		text, ours := strings.CutPrefix(string(volume), inUsePrefix)
		h, err := handle.Parse(text)
		return ours && err == nil && pools.hold(h)
	})
	if len(node.Status.VolumesInUse) == len(before.Status.VolumesInUse) {
		return nil
	}
	return c.Client.Status().Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
