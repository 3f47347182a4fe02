// Package cluster reconciles StorageClusters.
//
// A reconcile surveys Kubernetes, settles the cluster's identity and opens its driver. If Keelson runs the cluster's
// daemons, it then has the driver plan, retires devices, gives each node that takes part a StorageNode, and claims
// disks. The daemons themselves are left to the StorageNodes' controller. Last, it asks the storage system for its
// health, from which the status follows. A fault in one of the steps between is reported and does not stop the others,
// so that a mistake in the spec never stops a repair.
package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/claimsets"
	"keelson.dev/keelson/internal/diskkeys"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/inuse"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// reconciler works on one StorageCluster. shown is its status as it was stored before this reconcile.
type reconciler struct {
	*program.Env
	identities *identity.Keeper
	diskKeys   *diskkeys.Keeper
	cluster    *v1alpha1.StorageCluster
	shown      *v1alpha1.StorageClusterStatus
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, env *program.Env) error {
	identities, diskKeys := &identity.Keeper{API: env.API}, &diskkeys.Keeper{API: env.API, Events: env.Events}
	loop := &kit.Loop[*v1alpha1.StorageCluster, reconciler]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, Resync: 10 * time.Second,
		New: func() *v1alpha1.StorageCluster { return &v1alpha1.StorageCluster{} },
		Begin: func(cluster *v1alpha1.StorageCluster) reconciler {
			return reconciler{env, identities, diskKeys, cluster, cluster.Status.DeepCopy()}
		},
		Run: func(r reconciler, ctx context.Context, report *kit.Report) {
			recordMeasured(r.cluster, r.reconcile(ctx, report))
		},
		Look:     func(r reconciler, ctx context.Context) { recordMeasured(r.cluster, r.lookWhilePaused(ctx)) },
		Summary:  func(r reconciler) string { return summary(r.cluster) },
		Conclude: reconciler.dateStatus,
		Stored: func(r reconciler, ctx context.Context) error {
			return r.Heartbeats.Confirm(ctx, r.cluster, time.Now())
		},
		Finalizer: v1alpha1.Finalizer,
		InUse:     func(r reconciler, ctx context.Context) error { return inuse.CheckDeletion(ctx, r.Client, r.cluster) },
		Cleanup: []kit.Step[reconciler]{
			{Name: "stop the daemons", Run: func(r reconciler, ctx context.Context) error { return r.stopDaemons(ctx, isHolder) }},
			{Name: "erase", Run: reconciler.erase},
			{Name: "let go of the claim sets", Run: reconciler.releaseClaimSets},
			{Name: "remove the StorageNodes", Run: reconciler.removeStorageNodes},
			{Name: "stop late daemons", Run: func(r reconciler, ctx context.Context) error { return r.stopDaemons(ctx, nil) }},
			{Name: "release", Run: reconciler.release},
		},
	}
	all := watch.All(mgr, &v1alpha1.StorageClusterList{})
	return watch.NewController(mgr).For(&v1alpha1.StorageCluster{}).
		Watches(&corev1.Node{}, all, watch.NodeChanges).
		Watches(&v1alpha1.NodeAgent{}, all, watch.AgentChanges).
		Watches(&v1alpha1.Disk{}, all).
		Watches(&v1alpha1.StorageNode{}, watch.Owner(owned.KindCluster)).
		Watches(&corev1.Secret{}, watch.Owner(owned.KindCluster)).
		Watches(&corev1.Service{}, watch.Owner(owned.KindCluster)).
		Watches(&corev1.PersistentVolume{}, enqueueForContents(env.Client)).
		Watches(&v1alpha1.Bucket{}, enqueueForContents(env.Client)).
		Complete(loop)
}

// reconcile returns the health that the storage system has given, or nil.
func (r reconciler) reconcile(ctx context.Context, report *kit.Report) *driver.Health {
	report.Advise("count what uses it", r.recordUse(ctx))
	report.Advise("list released volumes", r.recordReleased(ctx))
	seen, err := r.survey(ctx)
	if !report.Require("survey the nodes", err) {
		return nil
	}
	report.Advise("check the spec", seen.topology.Check())
	report.Advise("place the claim sets", r.placeClaimSets(ctx, seen))
	h, err := r.open(ctx, seen)
	if !report.Require("settle the identity", err) {
		return nil
	}
	if h.Managed != nil {
		report.Advise("keep the disks' keys", r.settleDiskKeys(ctx, h, seen))
	}
	roll := roll{nodes: seen.topology.DriverNodes(r.cluster.Status.ID)}
	if h.Managed != nil {
		h, roll = r.manage(ctx, report, h, seen, roll.nodes)
	} else {
		report.Advise("check the spec", refuseStorage(&r.cluster.Spec))
		h, err = r.follow(ctx, h)
		report.Advise("follow the cluster", err)
	}
	report.Advise("serve the dashboard", r.serveDashboard(ctx, h))
	report.Advise("lift fences", r.liftFences(ctx, h, seen.topology.Nodes))
	report.Advise("list retained data", r.tendRetained(ctx, h, roll.nodes))
	health, err := r.observe(ctx, h, seen, roll)
	report.Require("observe", err)
	return health
}

// roll says who takes part in the cluster, once a reconcile has made its changes.
type roll struct {
	// nodes do not have the devices that have been removed.
	nodes        []driver.Node
	storageNodes []v1alpha1.StorageNode
	// joining names the nodes that are about to serve, or to serve with more devices.
	joining []string
	// notices explain what is unusual but needs no action.
	notices []string
}

// manage runs the steps for a cluster whose daemons Keelson runs. The handle that it returns has the driver's new state.
func (r reconciler) manage(ctx context.Context, report *kit.Report, h *systems.Handle, seen survey, nodes []driver.Node) (*systems.Handle, roll) {
	h, plan, err := r.plan(ctx, h, seen)
	report.Advise("plan", err)
	removed, err := r.retire(ctx, h, r.withOrphans(withVanished(nodes, seen.storageNodes), seen.topology), seen.storageNodes, kit.PartOf(err, driver.ErrRetireRefused))
	report.Advise("retire", errors.Join(err, r.wipeRemoved(ctx, seen.topology.Nodes, removed)))
	nodes = removed.leftOutOf(nodes)
	report.Advise("remove daemons", errors.Join(r.removeGone(ctx, h, seen.deployments), r.removeLeftSecrets(ctx, h, seen)))
	storageNodes, made, err := r.applyStorageNodes(ctx, seen, wantedStorageNodes(r.cluster, seen.topology, plan.Nodes, removed), removed)
	report.Advise("make StorageNodes", err)
	var claiming []string
	if !h.Cluster.TakingOver {
		claiming, err = r.claimDisks(ctx, seen.topology)
		report.Advise("claim disks", err)
	}
	joining, err := followStorageNodes(storageNodes, nodes, slices.Concat(made, claiming), h.Version())
	report.Advise("follow the nodes", err)
	r.cluster.Status.Nodes, r.cluster.Status.JoiningNodes = int32(len(storageNodes)+len(made)), countUp(nodes, joining)
	report.Advise("configure", h.Managed.Configure(ctx, h.Cluster, nodes))
	return h, roll{nodes, storageNodes, joining, slices.Concat(seen.topology.Notices(), plan.Notices)}
}

// survey is what Kubernetes holds about a cluster when a reconcile begins. It belongs to the caches.
type survey struct {
	driver       driver.Driver
	topology     *topology.Topology
	storageNodes []v1alpha1.StorageNode
	deployments  []appsv1.Deployment
	claimSets    []claimsets.Set
}

func (r reconciler) survey(ctx context.Context) (seen survey, err error) {
	if seen.driver, err = r.Systems.Driver(r.cluster.Spec.Driver); err != nil {
		return seen, err
	}
	var nodes corev1.NodeList
	if err := r.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return seen, err
	}
	inventories := make([]topology.Inventory, len(nodes.Items))
	for i := range nodes.Items {
		if inventories[i], err = index.Inventory(ctx, r.Client, &nodes.Items[i]); err != nil {
			return seen, err
		}
		inventories[i].AgentSelector = r.Workloads.AgentSelector
	}
	seen.topology = topology.New(r.cluster, seen.driver, inventories)
	if seen.deployments, err = r.Workloads.Deployments(ctx, r.labelled()); err != nil {
		return seen, err
	}
	if seen.claimSets, err = r.listClaimSets(ctx, seen); err != nil {
		return seen, err
	}
	seen.storageNodes, err = r.listStorageNodes(ctx, seen.claimSets)
	return seen, err
}

// labelled selects all that has the cluster's label, also what was made for its Pools and the like.
func (r reconciler) labelled() client.ListOption {
	return client.MatchingLabels{v1alpha1.LabelCluster: r.cluster.Name}
}

// open settles the cluster's identity, and opens the cluster with it.
func (r reconciler) open(ctx context.Context, seen survey) (*systems.Handle, error) {
	settled, err := r.identities.Settle(ctx, r.cluster, func() (driver.Identity, error) {
		if remembered, ok := r.Systems.Remembered(r.cluster); ok {
			return remembered, nil
		}
		if !systems.RunsDaemons(seen.driver, &r.cluster.Spec) {
			// No node can hold anything of it, so none is asked.
			return r.meet(ctx, seen)
		}
		return r.identities.AdoptOrBootstrap(ctx, r.cluster, seen.driver, seen.topology)
	})
	if err == nil && r.cluster.Status.ID == "" {
		err = r.checkFollowed(seen.driver, settled)
	}
	if err != nil {
		return nil, err
	}
	r.cluster.Status.ID = settled.ID
	h, err := r.Systems.Put(r.cluster.DeepCopy(), settled)
	if err != nil {
		return nil, err
	}
	return h, r.identities.EndHandover(ctx, r.cluster.Name, seen.topology.Nodes)
}

// unlessWaiting drops the wait for a cluster that cannot be reached. Observing the cluster reports that once.
func unlessWaiting(err error) error {
	if kit.IsWaiting(err) {
		return nil
	}
	return err
}
