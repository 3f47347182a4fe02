package cluster

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/diskkeys"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/kit"
)

// stopDaemons leaves disks and each node's state as they are. The cluster's health is not measured from here on.
func (r reconciler) stopDaemons(ctx context.Context, except func(client.Object) bool) error {
	recordMeasured(r.cluster, nil)
	var pods corev1.PodList
	if err := errors.Join(
		r.DeleteListed(ctx, &appsv1.DeploymentList{}, except, r.labelled()),
		r.DeleteListed(ctx, &policyv1.PodDisruptionBudgetList{}, nil, r.labelled()),
		r.DeleteListed(ctx, &corev1.ServiceList{}, nil, r.labelled()),
		r.Workloads.RunTasks(ctx, r.cluster, driver.Plan{}),
		r.Client.List(ctx, &pods, r.labelled()),
	); err != nil {
		return err
	}
	var stopping []string
	for _, pod := range pods.Items {
		// A pod on a node that is down would never be seen to stop.
		node := &corev1.Node{}
		if (except == nil || !except(&pod)) && r.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node) == nil && topology.IsUp(node) {
			stopping = append(stopping, pod.Name)
		}
	}
	if len(stopping) > 0 {
		slices.Sort(stopping)
		return kit.Waiting("Deleting", "Waiting for daemons to stop: %s", kit.Names(stopping))
	}
	return nil
}

func (r reconciler) erases() bool {
	return r.cluster.Spec.DeletionPolicy == v1alpha1.Delete && r.cluster.Status.ID != "" &&
		r.cluster.Annotations[v1alpha1.AnnotationConfirmErase] == r.cluster.Status.ID
}

// erase wipes whatever carries the cluster's ID, until every node says that it holds nothing of it.
func (r reconciler) erase(ctx context.Context) error {
	if !r.erases() {
		return nil
	}
	seen, err := r.survey(ctx)
	if err != nil || !systems.RunsDaemons(seen.driver, &r.cluster.Spec) {
		return err
	}
	id := r.cluster.Status.ID
	var errs []error
	var holding []string
	for _, n := range seen.topology.Nodes {
		givenUp := slices.Contains(r.cluster.Spec.IgnoreNodes, v1alpha1.NodeName(n.Name)) && !topology.IsUp(n.Node)
		answered := n.Report != nil && n.Report.Error == ""
		// The claims of a set that cannot be attached are only deleted.
		detached := n.ClaimSet != nil && !answered && (n.ClaimSet.StateVolume == "" || n.Spec.Unschedulable || !topology.IsUp(n.Node))
		if givenUp || detached || (answered && n.Report.Identity != id && !slices.Contains(n.Report.DeviceOwners, id)) {
			continue
		}
		holding = append(holding, n.Name)
		spec := v1alpha1.StorageNodeSpec{Node: n.Name, EraseState: true}
		devices := n.Devices(id, nil)
		for _, device := range append(devices, n.Orphans(id, devices)...) {
			spec.Removed = append(spec.Removed, asRemoved(device, true))
		}
		errs = append(errs, r.ensureStorageNode(ctx, spec), r.wipeDisks(ctx, n, func(*v1alpha1.DiskOwner) bool { return true }))
	}
	if len(holding) > 0 {
		errs = append(errs, kit.Waiting("Erasing",
			"Erasing the cluster's disks and state on %s. List a node that is gone in spec.ignoreNodes", kit.Names(holding)))
	}
	return errors.Join(errs...)
}

// removeStorageNodes waits for them to go, after which none of their reconciles can bring a daemon back.
func (r reconciler) removeStorageNodes(ctx context.Context) error {
	var list v1alpha1.StorageNodeList
	if err := r.DeleteListed(ctx, &list, nil, index.OfCluster(r.cluster.Name)); err != nil || len(list.Items) == 0 {
		return err
	}
	return kit.Waiting("Deleting", "Removing %d StorageNodes", len(list.Items))
}

// release drops the claims on disks and the daemons' Secrets. The identity is kept if the data is.
func (r reconciler) release(ctx context.Context) error {
	var disks v1alpha1.DiskList
	errs := []error{r.Client.List(ctx, &disks, client.UnsafeDisableDeepCopy)}
	for i := range disks.Items {
		errs = append(errs, r.setClaim(ctx, &disks.Items[i], topology.WithoutClaim(&disks.Items[i], r.cluster.Name)))
	}
	kept := []string{identity.Secret(r.cluster.Name).Name}
	if rotating, err := diskkeys.IsRotating(ctx, r.Client, r.cluster.Name); rotating || err != nil {
		kept, errs = append(kept, diskkeys.Secret(r.cluster.Name).Name), append(errs, err)
	}
	keep := owned.Named(kept...)
	// The identity of a cluster that something else runs is only a copy of an administrator's key.
	if stored, _, err := identity.Read(ctx, r.Client, r.cluster.Name); r.erases() || (err == nil && stored.Followed) {
		keep = nil
	}
	errs = append(errs,
		r.DeleteListed(ctx, &corev1.SecretList{}, nil, r.labelled(), client.HasLabels{v1alpha1.LabelDaemon}),
		r.DeleteListed(ctx, &corev1.SecretList{}, nil, r.dashboardOwner().Labels()),
		r.DeleteListed(ctx, &corev1.SecretList{}, keep, owned.ByCluster(r.cluster.Name).Labels()))
	r.Systems.Close(r.cluster.Name)
	return errors.Join(errs...)
}
