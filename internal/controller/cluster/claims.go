package cluster

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/claimsets"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/workload"
)

func isHolder(obj client.Object) bool {
	return obj.GetLabels()[v1alpha1.LabelDaemon] == workload.HolderType
}

func (r reconciler) wantsClaims() bool {
	return slices.ContainsFunc(r.cluster.Spec.Storage, func(s v1alpha1.Storage) bool { return s.Claims != nil })
}

// listClaimSets spares the API server for a running cluster that has nothing to do with claims. One that has yet to start must
// know of the sets that an earlier StorageCluster of its name has left.
func (r reconciler) listClaimSets(ctx context.Context, seen survey) ([]claimsets.Set, error) {
	hasHolder := slices.ContainsFunc(seen.deployments, func(d appsv1.Deployment) bool { return isHolder(&d) })
	if !topology.Abilities(seen.driver).Claims || (!r.wantsClaims() && !hasHolder && r.cluster.Status.ID != "") {
		return nil, nil
	}
	return claimsets.List(ctx, r.Reader, r.Client, r.cluster.Name)
}

func (r reconciler) claimKeeper(seen survey) claimsets.Keeper {
	return claimsets.Keeper{Workloads: r.Workloads, Cluster: r.cluster, StorageDaemon: seen.driver.StorageDaemon()}
}

// placeClaimSets comes before the identity is settled, since that may be on one of the sets.
func (r reconciler) placeClaimSets(ctx context.Context, seen survey) (err error) {
	isTold := slices.ContainsFunc(seen.topology.Nodes, func(n topology.Node) bool { return n.ClaimSet != nil })
	if len(seen.claimSets) == 0 && !r.wantsClaims() && !isTold {
		return nil
	}
	s := claimsets.Survey{
		Cluster: r.cluster, Topology: seen.topology, Sets: seen.claimSets, Running: map[string]bool{}, Busy: map[string]bool{},
		Removed: map[string]bool{}, Now: time.Now(),
	}
	for i := range seen.deployments {
		d := &seen.deployments[i]
		if node := workload.Describe(d).Node; d.Labels[workload.LabelClaim] != "" {
			s.Running[node], s.Busy[node] = s.Running[node] || d.Status.ReadyReplicas > 0, s.Busy[node] || !isHolder(d)
		}
	}
	removed := recordedRemovals(seen.storageNodes)
	for _, storageNode := range seen.storageNodes {
		node := storageNode.Spec.Node
		s.Removed[node] = len(removed[node]) > 0
		s.Busy[node] = s.Busy[node] || len(removed.remaining(node, storageNode.Status.Devices)) > 0
	}
	for _, n := range seen.topology.Nodes {
		s.Busy[n.Name] = s.Busy[n.Name] || len(removed.remaining(n.Name, n.Devices(r.cluster.Status.ID, nil))) > 0
	}
	seen.topology.ClaimsPending, err = r.claimKeeper(seen).Place(ctx, s, seen.deployments)
	return err
}

func (r reconciler) releaseClaimSets(ctx context.Context) error {
	// A driver that does not exist has no abilities, and has made no claims.
	if d, _ := r.Systems.Driver(r.cluster.Spec.Driver); !topology.Abilities(d).Claims {
		return nil
	}
	seen, err := r.survey(ctx)
	if err != nil {
		return err
	}
	return r.claimKeeper(seen).Release(ctx, seen.topology.Nodes, seen.claimSets, r.erases())
}
