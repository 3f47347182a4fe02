// Package node reconciles StorageNodes. A StorageNode is one cluster's part of one node: its devices, the daemons that
// are pinned there, and the PodDisruptionBudget that makes a drain wait until the cluster can spare them.
//
// The cluster's controller makes the StorageNodes and reads their status. Nodes are reconciled side by side, and meet
// only at package workload's gate, which lets one restart or drain of a cluster be decided at a time.
package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/diskkeys"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// indexDevice holds the ID in a disk's label.
const indexDevice = "device"

// reconciler works on one StorageNode.
type reconciler struct {
	*program.Env
	storageNode *v1alpha1.StorageNode
}

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager, env *program.Env) error {
	if err := index.Add(ctx, mgr.GetFieldIndexer(), indexDevice, func(d *v1alpha1.Disk) string {
		return cmp.Or(d.Status.Owner, &v1alpha1.DiskOwner{}).DeviceID
	}); err != nil {
		return err
	}
	loop := &kit.Loop[*v1alpha1.StorageNode, reconciler]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, PerObject: time.Second,
		New:     func() *v1alpha1.StorageNode { return &v1alpha1.StorageNode{} },
		Begin:   func(s *v1alpha1.StorageNode) reconciler { return reconciler{env, s} },
		Run:     reconciler.reconcile,
		Summary: func(r reconciler) string { return summary(r.storageNode.Status.Daemons) },
		// The finalizer also tells the cluster when the last reconcile has ended.
		Finalizer: v1alpha1.Finalizer,
		Cleanup:   []kit.Step[reconciler]{{Name: "remove the budget", Run: reconciler.removeBudget}},
	}
	list := &v1alpha1.StorageNodeList{}
	byName := watch.Indexed(mgr, list, index.Node, func(obj client.Object) string { return v1alpha1.NodeLabel(obj.GetName()) })
	byLabel := watch.Indexed(mgr, list, index.Node, watch.Label(v1alpha1.LabelNode))
	return watch.InCluster(mgr, list).For(&v1alpha1.StorageNode{}).
		Watches(&v1alpha1.StorageCluster{}, watch.Indexed(mgr, list, index.Cluster, client.Object.GetName),
			builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Watches(&storagev1.StorageClass{}, enqueueAfterLastClass(env.Client)).
		Watches(&corev1.Node{}, byName, watch.NodeChanges).
		Watches(&v1alpha1.NodeAgent{}, byName, watch.AgentChanges).
		Watches(&v1alpha1.Disk{}, byLabel).
		Watches(&appsv1.Deployment{}, byLabel).
		Watches(&corev1.Pod{}, byLabel).
		Watches(&corev1.Secret{}, byLabel).
		Watches(&policyv1.PodDisruptionBudget{}, byLabel).
		Watches(&policyv1.PodDisruptionBudget{}, enqueueToConfirm).
		Complete(loop)
}

func (r reconciler) reconcile(ctx context.Context, report *kit.Report) {
	h, seen, err := r.survey(ctx)
	if err == nil {
		err = r.recordDevices(ctx, seen, h.DeviceUse)
	}
	if !report.Require("survey the node", err) {
		r.withdrawSafe()
		return
	}
	node := seen.ForDriver(r.storageNode.Status.Devices)
	report.Advise("check the devices", checkDirectories(r.storageNode, seen.Report))
	down, err := r.applyDaemons(ctx, h, node)
	report.Advise("apply the daemons", err)
	report.Advise("guard against drains", r.guardDrain(ctx, h, node))
	report.Require("join", r.join(ctx, h, node, down))
}

// survey opens the cluster, and reads what Kubernetes and the agent know of the node.
func (r reconciler) survey(ctx context.Context) (h *systems.Handle, seen topology.Node, err error) {
	spec := r.storageNode.Spec
	if h, err = r.Systems.Get(ctx, spec.Cluster); err != nil {
		return nil, seen, err
	}
	if id := h.Cluster.Identity.ID; id != spec.ClusterID {
		return nil, seen, kit.Stalled("IdentityMismatch", "This StorageNode was made for cluster %s, but %s is now %s",
			spec.ClusterID, spec.Cluster, id)
	}
	if h.Managed == nil {
		return nil, seen, kit.Stalled("NotOffered", "Keelson runs no daemons for StorageCluster %s. Delete this StorageNode", spec.Cluster)
	}
	r.storageNode.Status.ObservedCluster = h.Version()
	node := &corev1.Node{}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: spec.Node}, node); apierrors.IsNotFound(err) {
		return nil, seen, kit.Stalled("NodeMissing", "Node %s has left Kubernetes. Its daemons and devices are kept for its return", spec.Node)
	} else if err != nil {
		return nil, seen, err
	}
	inventory, err := index.Inventory(ctx, r.Client, node)
	if seen = topology.NewNode(h.Object, h.Driver, inventory); err == nil && seen.Report == nil {
		err = kit.Waiting("WaitingForAgent", "Waiting for the %s pod on %s to report", v1alpha1.AgentName, spec.Node)
	}
	return h, seen, err
}

// applyDaemons also names the daemons, such as osd.3, that the storage system says do not serve.
func (r reconciler) applyDaemons(ctx context.Context, h *systems.Handle, node driver.Node) (down []string, _ error) {
	if err := r.Workloads.CheckRunning(ctx, h); err != nil {
		return nil, err
	}
	keys, err := diskkeys.Read(ctx, r.Client, h.Cluster)
	h.Cluster.DiskKeys = keys
	errs := []error{err}
	if registrar, ok := h.System.(driver.Registrar); ok {
		errs = append(errs, registrar.Register(ctx, h.Cluster, node))
	}
	daemons, err := h.Managed.Daemons(ctx, h.Cluster, node)
	errs = append(errs, err)
	for _, described := range daemons {
		daemon := workload.Daemon{Daemon: described, Owner: owned.ByCluster(h.Object.Name), Node: node.Name}
		if daemon.Standing == driver.Down || daemon.Standing == driver.Changing {
			down = append(down, daemon.String())
		}
		errs = append(errs, r.Workloads.Apply(ctx, h, daemon))
	}
	return down, errors.Join(errs...)
}

// ownDeployments selects the Deployments of the daemons that are pinned to the node.
func (r reconciler) ownDeployments() []client.ListOption {
	spec := r.storageNode.Spec
	return []client.ListOption{client.MatchingFields{index.Node: v1alpha1.NodeLabel(spec.Node)}, owned.ByCluster(spec.Cluster).Labels()}
}

// join prefers a pod's own trouble to the driver's word that a daemon is not there: it is the cause.
func (r reconciler) join(ctx context.Context, h *systems.Handle, node driver.Node, down []string) error {
	deployments, err := r.Workloads.Deployments(ctx, r.ownDeployments()...)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	status := &r.storageNode.Status
	err = h.Managed.Join(ctx, h.Cluster, node)
	status.Daemons, status.Joined = daemonStatuses(deployments, node.Up, down), err == nil
	missing := missingDevices(status.Devices)
	if !node.Up {
		return errors.Join(kit.Waiting("NodeDown", "Node %s is not ready. Its daemons start by themselves when it returns", node.Name), missing)
	}
	return errors.Join(missing, cmp.Or(r.Workloads.Trouble(ctx, r.ownDeployments()...), err))
}
