package controller

import (
	"cmp"
	"context"
	"errors"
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

// source is where a question about Kubernetes' objects is put.
type source int

const (
	fromCache source = iota
	fromAPIServer
)

// listLabelled lists those of a cluster's objects that carry a label, which the cache must have an index for.
func (e *Env) listLabelled(ctx context.Context, from source, list client.ObjectList, cluster, label, value string) error {
	labelled := client.MatchingLabels{v1alpha1.LabelCluster: cluster, label: value}
	if from == fromCache {
		return e.Client.List(ctx, list, labelled, client.MatchingFields{label: value})
	}
	return e.Reader.List(ctx, list, labelled, client.InNamespace(v1alpha1.Namespace))
}

// mayStopNow lists the daemons that have been allowed to stop: those that are restarting, and those
// on a node that may be drained. The storage system may not have noticed yet.
func (e *Env) mayStopNow(ctx context.Context, from source, cluster string) (stopping []driver.Workload, draining []string, err error) {
	var budgets policyv1.PodDisruptionBudgetList
	var restarting appsv1.DeploymentList
	err = errors.Join(e.listLabelled(ctx, from, &budgets, cluster, labelDraining, "true"), e.listLabelled(ctx, from, &restarting, cluster, labelRestarting, "true"))
	deployments := restarting.Items
	for _, budget := range budgets.Items {
		var drained appsv1.DeploymentList
		node := budget.Labels[v1alpha1.LabelNode]
		err = errors.Join(err, e.listLabelled(ctx, from, &drained, cluster, v1alpha1.LabelNode, node))
		draining, deployments = append(draining, node), append(deployments, drained.Items...)
	}
	slices.SortStableFunc(deployments, func(a, b appsv1.Deployment) int { return cmp.Compare(a.Name, b.Name) })
	for _, d := range slices.CompactFunc(deployments, func(a, b appsv1.Deployment) bool { return a.Name == b.Name }) {
		stopping = append(stopping, workloadOf(&d))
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
	for _, from := range []source{fromCache, fromAPIServer} {
		stopping, draining, err := e.mayStopNow(ctx, from, h.Object.Name)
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
