package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// labelRestarting is on a Deployment from the edit that restarts its daemon until the daemon serves
// again. Meanwhile only what the driver lets stop beside it is edited, so a bad edit costs no data.
const labelRestarting = "keelson.dev/restarting"

// place makes sure that a daemon has its files and a Deployment.
func (e *Env) place(ctx context.Context, h *systems.Handle, w workload) (want, live *appsv1.Deployment, err error) {
	if err := e.checkRunning(ctx, h); err != nil {
		return nil, nil, err
	}
	if err := ensureSecret(ctx, e, w.meta(), w.Files); err != nil {
		return nil, nil, err
	}
	want = w.deployment(&h.Cluster.With(w.options, w.Type).Spec, e.HelperDir)
	live, _, err = findOrCreate(ctx, e, want)
	return want, live, err
}

// TrimDeployment keeps of the pod's template only its settings.
func TrimDeployment(d *appsv1.Deployment) {
	pod, first := &d.Spec.Template.Spec, len(d.Spec.Template.Spec.InitContainers)
	d.ManagedFields, d.Annotations, d.Spec.Template = nil, nil, settings(&d.Spec.Template)
	pod.InitContainers, pod.Containers = pod.Containers[:first], pod.Containers[first:]
	d.Status.Conditions = slices.Clone(slices.DeleteFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type != appsv1.DeploymentReplicaFailure }))
}

// updateDeployment is update for a Deployment that the cache has trimmed: if edit changes it, it is read whole and edited again.
func (e *Env) updateDeployment(ctx context.Context, live *appsv1.Deployment, edit func()) error {
	before, whole := live.DeepCopy(), &appsv1.Deployment{}
	if edit(); equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	if err := e.Reader.Get(ctx, client.ObjectKeyFromObject(live), whole); err != nil {
		return err
	}
	*live = *whole
	live.ResourceVersion = before.ResourceVersion
	return update(ctx, e, live, edit)
}

func sameSettings(a, b *appsv1.Deployment) bool {
	return equality.Semantic.DeepEqual(settings(&a.Spec.Template), settings(&b.Spec.Template))
}

// applyReplicas applies a daemon that Kubernetes can roll by itself, and returns its Deployment.
func (e *Env) applyReplicas(ctx context.Context, h *systems.Handle, w workload) (*appsv1.Deployment, error) {
	want, live, err := e.place(ctx, h, w)
	if err != nil {
		return nil, err
	}
	return live, e.updateDeployment(ctx, live, func() {
		if live.Spec.Replicas = want.Spec.Replicas; !sameSettings(want, live) {
			live.Spec.Template = want.Spec.Template
		}
	})
}

// applyDaemon creates a daemon at once, and changes one only when it is safe to restart it.
func (e *Env) applyDaemon(ctx context.Context, h *systems.Handle, w workload) (err error) {
	if w.onlyNode, err = e.onlyNodeFor(ctx, h, w); err != nil {
		return err
	}
	want, live, err := e.place(ctx, h, w)
	if err != nil {
		return err
	}
	if err := e.followCordonToleration(ctx, live, toleratesCordon(&want.Spec.Template.Spec)); err != nil {
		return err
	}
	if err := e.releaseFromDeadNode(ctx, live); err != nil {
		return err
	}
	if w.Standing == driver.Probed {
		if w.Standing = driver.Down; live.Status.ReadyReplicas > 0 {
			w.Standing = driver.Serving
		}
	}
	_, restarting := live.Labels[labelRestarting]
	if sameSettings(want, live) {
		back := w.Standing == driver.Serving && rolledOut(live)
		err := e.updateDeployment(ctx, live, func() {
			live.Spec.Replicas = want.Spec.Replicas
			if back {
				delete(live.Labels, labelRestarting)
			}
		})
		if err == nil && restarting && !back {
			return kit.Waiting("Restarting", "Waiting for %s.%s to serve again", w.Type, w.ID)
		}
		return err
	}

	// A daemon that is down cannot be disturbed, and the edit may be what it needs.
	if !restarting && (w.Standing == driver.Serving || (w.Standing == driver.Unknown && live.Status.AvailableReplicas > 0)) {
		lock := e.stopLock(h.Object.Name)
		if !lock.TryLock() {
			return kit.Waiting("Restarting", "%s.%s is waiting its turn to restart", w.Type, w.ID)
		}
		defer lock.Unlock()
		if err := e.mayRestart(ctx, h, live); err != nil {
			return fmt.Errorf("%s.%s is waiting to restart: %w", w.Type, w.ID, err)
		}
		restarting = true
	}
	if restarting {
		want.Labels[labelRestarting] = "true"
	}
	// The old process still serves at this moment, which must not pass for the change being done.
	return cmp.Or(e.updateDeployment(ctx, live, func() {
		live.Labels, live.Spec.Replicas, live.Spec.Template = want.Labels, want.Spec.Replicas, want.Spec.Template
	}), kit.Waiting("Restarting", "Restarting %s.%s", w.Type, w.ID))
}

func rolledOut(d *appsv1.Deployment) bool {
	s := d.Status
	return s.ObservedGeneration == d.Generation && s.Replicas == *d.Spec.Replicas && s.UpdatedReplicas == s.Replicas && s.AvailableReplicas == s.Replicas
}

// checkRunning refuses to touch the daemons of a cluster that is paused, or whose deletion is under way.
func (e *Env) checkRunning(ctx context.Context, h *systems.Handle) error {
	if h.Object.Annotations[v1alpha1.AnnotationPaused] == "true" {
		return kit.Waiting(kit.ReasonPaused, "StorageCluster %s is paused, so its daemons are left as they are", h.Object.Name)
	}
	if e.isStopping(ctx, h.Object) {
		return kit.Waiting("ClusterDeleted", "StorageCluster %s is being deleted", h.Object.Name)
	}
	return nil
}
