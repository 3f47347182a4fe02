package controller

import (
	"cmp"
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

func (e *Env) stopLock(cluster string) *sync.Mutex {
	lock, _ := e.stops.LoadOrStore(cluster, &sync.Mutex{})
	return lock.(*sync.Mutex)
}

// mayStopNow lists the daemons that have been allowed to stop: those that are restarting, and those
// on a node that may be drained. The storage system may not have noticed yet.
func mayStopNow(ctx context.Context, reader client.Reader, cluster string) (stopping []driver.Workload, draining []string, err error) {
	var budgets policyv1.PodDisruptionBudgetList
	var deployments appsv1.DeploymentList
	home := client.InNamespace(v1alpha1.Namespace)
	if err := reader.List(ctx, &budgets, home, client.MatchingLabels{v1alpha1.LabelCluster: cluster, labelDraining: "true"}); err != nil {
		return nil, nil, err
	}
	selector := client.MatchingLabels{v1alpha1.LabelCluster: cluster}
	if len(budgets.Items) == 0 {
		selector[labelRestarting] = "true"
	}
	for _, budget := range budgets.Items {
		draining = append(draining, budget.Labels[v1alpha1.LabelNode])
	}
	err = reader.List(ctx, &deployments, home, selector)
	slices.SortFunc(deployments.Items, func(a, b appsv1.Deployment) int { return cmp.Compare(a.Name, b.Name) })
	for i, d := range deployments.Items {
		if _, restarting := d.Labels[labelRestarting]; restarting || slices.Contains(draining, d.Labels[v1alpha1.LabelNode]) {
			stopping = append(stopping, workloadOf(&deployments.Items[i]))
		}
	}
	slices.Sort(draining)
	return stopping, draining, err
}

// mayRestart asks with the cache first, which refuses most often; only the API server can say for certain
// that the way is clear.
func (e *Env) mayRestart(ctx context.Context, h *systems.Handle, live *appsv1.Deployment) error {
	daemon := workloadOf(live)
	if node := (&corev1.Node{}); e.Client.Get(ctx, client.ObjectKey{Name: daemon.Node}, node) == nil && node.Spec.Unschedulable {
		return kit.Waiting("Cordoned", "its node is cordoned, so it could not start again")
	}
	for _, reader := range []client.Reader{e.Client, e.Reader} {
		stopping, draining, err := mayStopNow(ctx, reader, h.Object.Name)
		if err != nil {
			return err
		}
		if len(draining) > 0 {
			return kit.Waiting("Draining", "%s is cordoned for a drain", kit.Names(draining))
		}
		if err := h.System.MayRestart(ctx, h.Cluster, daemon, stopping); err != nil {
			return err
		}
	}
	return nil
}
