// Package workload runs in Kubernetes what a driver describes: daemons as Deployments, tasks as pods, and the Services
// in front of them.
//
// A daemon is created at once, and restarted only when its settings change: its image, resources, metadata, placement
// or revision. A new version of Keelson therefore restarts none. A restart passes through the gate, where one restart
// or drain of a cluster is decided at a time and the driver is asked whether it can spare the daemon. What has been
// allowed to stop is recorded in labels on Deployments and PodDisruptionBudgets, so it outlasts the operator.
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/inuse"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

const (
	// labelRestarting is on a Deployment from the edit that restarts its daemon until the daemon serves again.
	// Meanwhile only what the driver lets stop beside it is edited, so a bad edit costs no data.
	labelRestarting = "keelson.dev/restarting"
	// LabelDraining is on the budget of a node that has its turn to be drained. The node's daemons then count as
	// stopping, whether the budget is open or not.
	LabelDraining = "keelson.dev/draining"
	// LabelClaim is on a Deployment whose pod uses a claim set, and names one of those claims.
	LabelClaim = "keelson.dev/claim"
	// indexDaemon holds the name of a pod's Deployment.
	indexDaemon = "daemon"
)

// Runner runs the daemons and tasks of every cluster.
type Runner struct {
	owned.API
	// HelperDir is the folder, on every node, where the agent keeps the programs that start daemons.
	HelperDir string
	// AgentSelector selects the nodes that run an agent. No other node has those programs.
	AgentSelector map[string]string

	// deciding is the set of the clusters for which a restart or a drain is being decided.
	deciding sync.Map
	// trials holds the last trial of each Deployment that differs from what was sent, by its name.
	trials sync.Map
}

// AddIndexes adds the indexes that a Runner needs. That of a label has the label's name.
func AddIndexes(ctx context.Context, to client.FieldIndexer) error {
	return errors.Join(
		index.Add(ctx, to, index.Node, func(d *appsv1.Deployment) string { return d.Labels[v1alpha1.LabelNode] }),
		index.Add(ctx, to, labelRestarting, func(d *appsv1.Deployment) string { return d.Labels[labelRestarting] }),
		index.Add(ctx, to, LabelDraining, func(b *policyv1.PodDisruptionBudget) string { return b.Labels[LabelDraining] }),
		index.Add(ctx, to, indexDaemon, func(p *corev1.Pod) string {
			return daemonName(p.Labels[v1alpha1.LabelCluster], p.Labels[v1alpha1.LabelDaemon], p.Labels[v1alpha1.LabelDaemonID])
		}),
	)
}

// Deployments lists Deployments by name. They belong to the cache and must not be changed.
func (r *Runner) Deployments(ctx context.Context, options ...client.ListOption) ([]appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	err := r.Client.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...)
	slices.SortFunc(list.Items, func(a, b appsv1.Deployment) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, err
}

// CheckRunning refuses to touch the daemons of a cluster that runs none, is paused, or is being deleted.
func (r *Runner) CheckRunning(ctx context.Context, h *systems.Handle) error {
	switch {
	case h.Managed == nil:
		return kit.Stalled("NotOffered", "This needs a daemon, and Keelson runs none for StorageCluster %s", h.Object.Name)
	case kit.IsPaused(h.Object):
		return kit.Waiting(kit.ReasonPaused, "StorageCluster %s is paused, so its daemons are left as they are", h.Object.Name)
	case inuse.IsStopping(ctx, r.Client, h.Object):
		return kit.Waiting("ClusterDeleted", "StorageCluster %s is being deleted", h.Object.Name)
	}
	return nil
}

// place makes sure that a daemon has its files and a Deployment.
func (r *Runner) place(ctx context.Context, h *systems.Handle, d Daemon, onlyNode bool) (want, live *appsv1.Deployment, err error) {
	if err := r.CheckRunning(ctx, h); err != nil {
		return nil, nil, err
	}
	if err := r.EnsureSecret(ctx, d.meta(), d.Files); err != nil {
		return nil, nil, err
	}
	want = r.deployment(d, &h.Cluster.With(d.Options, d.Type).Spec)
	if onlyNode {
		setToleratesCordon(&want.Spec.Template.Spec, true)
	}
	live, _, err = owned.FindOrCreate(ctx, r.API, want)
	return want, live, err
}

// updateDeployment is Update for a Deployment that the cache has trimmed: if edit changes it, it is read whole and
// edited again.
func (r *Runner) updateDeployment(ctx context.Context, live *appsv1.Deployment, edit func()) error {
	before, whole := live.DeepCopy(), &appsv1.Deployment{}
	if edit(); equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	if err := r.Reader.Get(ctx, client.ObjectKeyFromObject(live), whole); err != nil {
		return err
	}
	*live = *whole
	live.ResourceVersion = before.ResourceVersion
	return r.Update(ctx, live, edit)
}

// ApplyReplicas applies a daemon that Kubernetes can roll by itself, and returns its Deployment.
func (r *Runner) ApplyReplicas(ctx context.Context, h *systems.Handle, d Daemon) (*appsv1.Deployment, error) {
	want, live, err := r.place(ctx, h, d, false)
	if err != nil {
		return nil, err
	}
	same, err := r.hasSettings(ctx, want, live)
	if err != nil {
		return live, err
	}
	return live, r.updateDeployment(ctx, live, func() {
		if live.Spec.Replicas = want.Spec.Replicas; !same {
			live.Spec.Template = want.Spec.Template
		}
		noteImage(want, live)
	})
}

// Apply creates a daemon at once, and changes one only when it is safe to restart it.
func (r *Runner) Apply(ctx context.Context, h *systems.Handle, d Daemon) error {
	if h.Withholds(d.Type, d.ID) {
		return r.DeleteListed(ctx, &appsv1.DeploymentList{}, nil, client.MatchingLabels(d.Selector()))
	}
	onlyNode, err := r.isOnlyNode(ctx, h, d)
	if err != nil {
		return err
	}
	want, live, err := r.place(ctx, h, d, onlyNode)
	if err != nil {
		return err
	}
	if err := r.followCordonToleration(ctx, live, toleratesCordon(&want.Spec.Template.Spec)); err != nil {
		return err
	}
	if err := r.releaseFromDeadNode(ctx, live); err != nil {
		return err
	}
	same, err := r.hasSettings(ctx, want, live)
	if err != nil {
		return err
	}
	switch step := nextStep(d.Standing, same, live); step {
	case keep, awaitRestart:
		err := r.updateDeployment(ctx, live, func() {
			noteImage(want, live)
			live.Labels[v1alpha1.LabelNoBackup] = "true"
			if live.Spec.Replicas = want.Spec.Replicas; step == keep {
				delete(live.Labels, labelRestarting)
			}
		})
		if err == nil && step == awaitRestart {
			return kit.Waiting("Restarting", "Waiting for %s to serve again", d)
		}
		return err
	case askToRestart:
		leave, entered := r.EnterGate(h.Object.Name)
		if !entered {
			return kit.Waiting("Restarting", "%s is waiting its turn to restart", d)
		}
		defer leave()
		if err := r.mayRestart(ctx, h, Describe(live)); err != nil {
			return fmt.Errorf("%s is waiting to restart: %w", d, err)
		}
		want.Labels[labelRestarting] = "true"
	case restartAgain:
		want.Labels[labelRestarting] = "true"
	}
	// The old process still serves at this moment, which must not count as the change being done.
	return cmp.Or(r.updateDeployment(ctx, live, func() {
		live.Labels, live.Spec.Replicas, live.Spec.Template = want.Labels, want.Spec.Replicas, want.Spec.Template
		noteImage(want, live)
	}), kit.Waiting("Restarting", "Restarting %s", d))
}

// step is what a daemon's Deployment needs next.
type step int

const (
	// keep is for a daemon that has its settings, and that has come back if it was restarted.
	keep step = iota
	awaitRestart
	askToRestart
	// restartAgain is for another edit before the daemon is back. Once it serves, others may depend on it again.
	restartAgain
	// replace is for a daemon that is down. It cannot be disturbed, and the edit may be what it needs.
	replace
)

func nextStep(standing driver.Standing, same bool, live *appsv1.Deployment) step {
	restarting, serves, runs := IsRestarting(live), Serves(standing, live), live.Status.AvailableReplicas > 0
	switch {
	case same && (!restarting || serves && RolledOut(live)):
		return keep
	case same:
		return awaitRestart
	case restarting && !serves:
		return restartAgain
	case serves, standing == driver.Unknown && runs, standing == driver.Changing && runs:
		return askToRestart
	}
	return replace
}

// Serves reports whether a daemon is known to serve, by its driver's word or else by its probe.
func Serves(standing driver.Standing, live *appsv1.Deployment) bool {
	return standing == driver.Serving || (standing == driver.Probed && live.Status.ReadyReplicas > 0)
}

// RolledOut reports whether all of a Deployment's pods have its template and are available.
func RolledOut(d *appsv1.Deployment) bool {
	s := d.Status
	return s.ObservedGeneration == d.Generation && s.Replicas == *d.Spec.Replicas &&
		s.UpdatedReplicas == s.Replicas && s.AvailableReplicas == s.Replicas
}

// RemoveAll deletes an owner's Services, Deployments and Secrets, except those of the given names.
func (r *Runner) RemoveAll(ctx context.Context, owner owned.Owner, except ...string) error {
	return errors.Join(
		r.DeleteListed(ctx, &corev1.ServiceList{}, owned.Named(except...), owner.Labels()),
		r.DeleteListed(ctx, &appsv1.DeploymentList{}, owned.Named(except...), owner.Labels()),
		r.DeleteListed(ctx, &corev1.SecretList{}, owned.Named(except...), owner.Labels()),
	)
}

// Remove deletes one daemon. Its Deployment goes last, since that is what brings the work up again after a failure.
func (r *Runner) Remove(ctx context.Context, d *appsv1.Deployment) error {
	parts := client.MatchingLabels(d.Spec.Selector.MatchLabels)
	err := errors.Join(r.DeleteListed(ctx, &corev1.SecretList{}, nil, parts), r.DeleteListed(ctx, &corev1.ServiceList{}, nil, parts))
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(r.Client.Delete(ctx, d.DeepCopy(), client.Preconditions{ResourceVersion: &d.ResourceVersion}))
}
