package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/workload"
)

// plan has the driver decide what runs where, stores its new state, and then carries out the rest of its Plan.
func (r reconciler) plan(ctx context.Context, h *systems.Handle, seen survey) (*systems.Handle, driver.Plan, error) {
	if seen.topology.Refused != nil {
		// A driver is never asked to plan for a spec that it has refused.
		return h, driver.Plan{}, nil
	}
	input, err := r.surveyForDriver(ctx, seen)
	if err != nil {
		return h, driver.Plan{}, err
	}
	plan, leftOut := h.Managed.Plan(ctx, h.Cluster, input)
	if plan.State != nil && !bytes.Equal(plan.State, h.Cluster.Identity.State) {
		next, err := r.storeState(ctx, h, plan.State)
		if err != nil {
			return h, plan, errors.Join(leftOut, err)
		}
		h = next
	}
	r.cluster.Status.Recoveries = plan.Recoveries
	errs := []error{r.Workloads.RunTasks(ctx, r.cluster, plan), leftOut, r.setAside(ctx, seen.topology.Nodes, plan.SetAside)}
	for _, hung := range plan.Hung {
		restarted, err := r.Workloads.RestartHung(ctx, r.cluster.Name, hung)
		if errs = append(errs, err); err == nil && restarted {
			r.Events.Eventf(r.cluster, nil, corev1.EventTypeWarning, "DaemonHung", "Restart",
				"%s.%s has stopped answering, and is restarted", hung.Type, hung.ID)
		}
	}
	for _, address := range plan.Addresses {
		if !h.Withholds(address.Type, address.ID) {
			errs = append(errs, r.Workloads.GiveAddress(ctx, r.cluster, address))
		}
	}
	return h, plan, errors.Join(errs...)
}

func (r reconciler) surveyForDriver(ctx context.Context, seen survey) (s driver.Survey, err error) {
	s.Nodes = seen.topology.NodesToPlanWith(r.cluster.Status.ID, seen.storageNodes)
	s.Approved = r.cluster.Annotations[v1alpha1.AnnotationRecoverQuorum]
	for i := range seen.deployments {
		if daemon := workload.Describe(&seen.deployments[i]); daemon.Type != workload.HolderType {
			s.Workloads = append(s.Workloads, daemon)
		}
	}
	if s.Addresses, err = r.Workloads.Addresses(ctx, r.cluster.Name); err == nil {
		s.Inspection, s.Results, err = r.Workloads.TaskResults(ctx, r.cluster)
	}
	return s, err
}

func (r reconciler) storeState(ctx context.Context, h *systems.Handle, state json.RawMessage) (*systems.Handle, error) {
	stored, err := r.identities.StoreState(ctx, h.Cluster, state)
	if err != nil {
		return nil, err
	}
	return r.Systems.Put(h.Object, stored)
}

// setAside tells each node's agent which of the cluster's state folders no daemon may use again.
func (r reconciler) setAside(ctx context.Context, nodes []topology.Node, byNode map[string][]string) error {
	var errs []error
	for _, n := range nodes {
		if n.Agent == nil {
			continue
		}
		folders := slices.DeleteFunc(slices.Clone(n.Agent.Spec.SetAside),
			func(f v1alpha1.StateFolder) bool { return f.Cluster == r.cluster.Name })
		for _, name := range byNode[n.Name] {
			folders = append(folders, v1alpha1.StateFolder{Cluster: r.cluster.Name, Name: name})
		}
		slices.SortStableFunc(folders, func(a, b v1alpha1.StateFolder) int { return cmp.Compare(a.Cluster, b.Cluster) })
		errs = append(errs, r.Update(ctx, n.Agent, func() { n.Agent.Spec.SetAside = folders }))
	}
	return errors.Join(errs...)
}

// removeGone removes the daemons that the driver has taken out of the cluster.
func (r reconciler) removeGone(ctx context.Context, h *systems.Handle, deployments []appsv1.Deployment) error {
	var errs []error
	for i := range deployments {
		d := &deployments[i]
		if d.Labels[v1alpha1.LabelOwner] != owned.ByCluster(r.cluster.Name).String() || isHolder(d) {
			continue
		}
		gone, err := h.Managed.Gone(ctx, h.Cluster, workload.Describe(d))
		if err == nil && gone {
			err = r.Workloads.Remove(ctx, d)
		}
		errs = append(errs, unlessWaiting(err))
	}
	return errors.Join(errs...)
}

// removeLeftSecrets deletes the Secret of a daemon that is gone and has no Deployment. A node's reconcile that was in
// flight during the removal may have made it again, with the daemon's keys.
func (r reconciler) removeLeftSecrets(ctx context.Context, h *systems.Handle, seen survey) error {
	deployed := map[string]bool{}
	for i := range seen.deployments {
		deployed[seen.deployments[i].Name] = true
	}
	var secrets corev1.SecretList
	errs := []error{r.Client.List(ctx, &secrets, owned.ByCluster(r.cluster.Name).Labels(), client.UnsafeDisableDeepCopy)}
	for i := range secrets.Items {
		secret := &secrets.Items[i]
		daemon := driver.Workload{Type: secret.Labels[v1alpha1.LabelDaemon], ID: secret.Labels[v1alpha1.LabelDaemonID]}
		// The Secrets of the identity and of tasks have no type of the driver's.
		if deployed[secret.Name] || !slices.Contains(h.Driver.DaemonTypes(), daemon.Type) {
			continue
		}
		daemon.Node = nodeLabelled(seen.topology.Nodes, secret.Labels[v1alpha1.LabelNode])
		gone, err := h.Managed.Gone(ctx, h.Cluster, daemon)
		if err == nil && gone {
			err = r.Delete(ctx, secret.DeepCopy())
		}
		errs = append(errs, unlessWaiting(err))
	}
	return errors.Join(errs...)
}

// nodeLabelled returns the whole name of a node, which a label may have cut short.
func nodeLabelled(nodes []topology.Node, label string) string {
	if i := slices.IndexFunc(nodes, func(n topology.Node) bool { return v1alpha1.NodeLabel(n.Name) == label }); i >= 0 {
		return nodes[i].Name
	}
	return label
}
