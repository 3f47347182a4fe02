package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/claimsets"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// listStorageNodes leaves out the devices whose claim sets have moved on. The StorageNode of a node that has left Kubernetes
// cannot notice that by itself.
func (r reconciler) listStorageNodes(ctx context.Context, sets []claimsets.Set) ([]v1alpha1.StorageNode, error) {
	var list v1alpha1.StorageNodeList
	err := r.Client.List(ctx, &list, index.OfCluster(r.cluster.Name))
	for i := range list.Items {
		s := &list.Items[i]
		s.Status.Devices = slices.DeleteFunc(s.Status.Devices, func(d v1alpha1.Device) bool { return claimsets.IsElsewhere(sets, d.Claim, s.Spec.Node) })
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.StorageNode) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, err
}

func (r reconciler) ensureStorageNode(ctx context.Context, spec v1alpha1.StorageNodeSpec) error {
	spec.Cluster, spec.ClusterID = r.cluster.Name, r.cluster.Status.ID
	want := &v1alpha1.StorageNode{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: owned.StorageNodeName(spec.Cluster, spec.Node), Labels: owned.ByCluster(spec.Cluster).Labels(),
	}}
	want.Labels[v1alpha1.LabelNode] = v1alpha1.NodeLabel(spec.Node)
	return owned.Ensure(ctx, r.API, want, func(live *v1alpha1.StorageNode) { live.Spec = spec })
}

// wantedStorageNodes gives a StorageNode to each node that is selected, holds a device or is planned to run a daemon.
func wantedStorageNodes(cluster *v1alpha1.StorageCluster, t *topology.Topology, planned []string,
	removed removals) (wanted []v1alpha1.StorageNodeSpec) {
	id := cluster.Status.ID
	for _, n := range t.Nodes {
		hasDevices := len(removed.remaining(n.Name, n.Devices(id, nil))) > 0
		reportsDevices := n.Report != nil && slices.Contains(n.Report.DeviceOwners, id) && !cluster.Spec.RetiresNode(n.Name)
		spec := v1alpha1.StorageNodeSpec{Node: n.Name, Removed: removed[n.Name]}
		if t.OffersStorage(n) {
			spec.Directories = n.Entry.Directories
		} else if !hasDevices && !reportsDevices && !slices.Contains(planned, n.Name) {
			continue
		}
		wanted = append(wanted, spec)
	}
	return wanted
}

// applyStorageNodes makes the wanted StorageNodes, and removes another only if it has nothing left. It returns those
// that stay, and names the nodes whose StorageNodes are too new to be among them.
func (r reconciler) applyStorageNodes(ctx context.Context, seen survey, wanted []v1alpha1.StorageNodeSpec,
	removed removals) (kept []v1alpha1.StorageNode, made []string, _ error) {
	var errs []error
	unseen := map[string]bool{}
	for _, spec := range wanted {
		unseen[spec.Node] = true
		errs = append(errs, r.ensureStorageNode(ctx, spec))
	}
	live, err := r.listStorageNodes(ctx, seen.claimSets)
	for i := range live {
		s, node := &live[i], live[i].Spec.Node
		needed := unseen[node] || seen.topology.Invalid != nil || hasWork(s, removed, seen.deployments)
		switch {
		case s.DeletionTimestamp != nil:
			continue
		case !needed || s.Spec.ClusterID != r.cluster.Status.ID:
			errs = append(errs, r.Delete(ctx, s))
			continue
		case !unseen[node]:
			errs = append(errs, r.Update(ctx, s, func() { s.Spec.Removed = removed[node] }))
		}
		kept = append(kept, *s)
		delete(unseen, node)
	}
	return kept, slices.Sorted(maps.Keys(unseen)), errors.Join(append(errs, err)...)
}

// hasWork reports whether a StorageNode still has a device or a daemon, also if its Node has gone.
func hasWork(s *v1alpha1.StorageNode, removed removals, deployments []appsv1.Deployment) bool {
	return len(removed.remaining(s.Spec.Node, s.Status.Devices)) > 0 ||
		slices.ContainsFunc(deployments, func(d appsv1.Deployment) bool { return workload.Describe(&d).Node == s.Spec.Node })
}

// followStorageNodes passes on what the StorageNodes are waiting for. It returns the nodes that are joining, sorted,
// including those that are already known to be. version is that of the cluster, which each StorageNode has to reach.
func followStorageNodes(storageNodes []v1alpha1.StorageNode, nodes []driver.Node, joining []string, version string) ([]string, error) {
	devices := map[string]int{}
	for _, node := range nodes {
		devices[node.Name] = len(node.Devices)
	}
	var stalled, waiting, behind []string
	for i := range storageNodes {
		s, node := &storageNodes[i], storageNodes[i].Spec.Node
		switch {
		case kit.IsTrue(s, v1alpha1.ConditionStalled):
			stalled = append(stalled, node+": "+kit.Condition(s, v1alpha1.ConditionStalled).Message)
		case kit.IsTrue(s, v1alpha1.ConditionReconciling):
			waiting = append(waiting, node+": "+kit.Condition(s, v1alpha1.ConditionReconciling).Message)
			if !s.Status.Joined {
				joining = append(joining, node)
			}
		case s.Status.ObservedGeneration != s.Generation || len(s.Status.Devices) < devices[node]:
			joining = append(joining, node)
		case s.Status.ObservedCluster != version && !kit.IsPaused(s):
			behind = append(behind, node)
		}
	}
	slices.Sort(joining)
	joining = slices.Compact(joining)

	var errs []error
	if len(stalled) > 0 {
		errs = append(errs, kit.Stalled("NodeStalled", "%s", topology.FirstFew(stalled)))
	}
	switch {
	case len(waiting) > 0:
		errs = append(errs, kit.Waiting("WaitingForNodes", "%s", topology.FirstFew(waiting)))
	case len(joining) > 0:
		errs = append(errs, kit.Waiting("WaitingForNodes", "Waiting for %s to join", kit.Names(joining)))
	case len(behind) > 0:
		errs = append(errs, kit.Waiting("WaitingForNodes", "Applying the change on %s", kit.Names(behind)))
	}
	return joining, errors.Join(errs...)
}

// countUp counts those of the sorted names whose nodes are up.
func countUp(nodes []driver.Node, names []string) (count int32) {
	for _, node := range nodes {
		if _, named := slices.BinarySearch(names, node.Name); named && node.Up {
			count++
		}
	}
	return count
}
