package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/kit"
)

// podTrouble says why the pods of these Deployments cannot run, as far as Kubernetes knows.
func (e *Env) podTrouble(ctx context.Context, deployments []appsv1.Deployment) error {
	var errs []error
	for _, d := range deployments {
		for _, c := range d.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				errs = append(errs, kit.Stalled("PodRefused", "Kubernetes refuses the pod of %s: %s", d.Name, c.Message))
			}
		}
		var pods corev1.PodList
		if err := e.Client.List(ctx, &pods, client.MatchingFields{indexDaemon: d.Name}, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for i := range pods.Items {
			errs = append(errs, troubleOf(d.Name, &pods.Items[i]))
		}
	}
	return errors.Join(errs...)
}

func troubleOf(name string, pod *corev1.Pod) error {
	// A pod that a node's shutdown or an eviction has ended stays in the list, beside its replacement.
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return nil
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return kit.Waiting("Unschedulable", "%s cannot be scheduled: %s", name, c.Message)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		ended := c.State.Terminated
		if waiting := c.State.Waiting; waiting != nil {
			switch waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
				return kit.Stalled("ImageUnavailable", "The image %s cannot be pulled. Check spec.image and spec.imagePullSecrets", c.Image)
			case "CrashLoopBackOff", "RunContainerError":
				ended = c.LastTerminationState.Terminated
			}
		}
		if ended != nil && ended.ExitCode != 0 {
			why := fmt.Sprintf("%s, exit code %d", ended.Reason, ended.ExitCode)
			if message := strings.TrimSpace(ended.Message); message != "" {
				why = message
			}
			return kit.Waiting("DaemonFailing", "%s keeps stopping (%s). `kubectl -n %s logs %s` has more", name, why, pod.Namespace, pod.Name)
		}
	}
	return nil
}

func (e *Env) troubleOfOwner(ctx context.Context, o owner) error {
	var deployments appsv1.DeploymentList
	if err := e.Client.List(ctx, &deployments, madeFor(o)); err != nil {
		return err
	}
	slices.SortFunc(deployments.Items, func(a, b appsv1.Deployment) int { return cmp.Compare(a.Name, b.Name) })
	return e.podTrouble(ctx, deployments.Items)
}

// TrimPod keeps of a daemon's pod only what the controllers read.
func TrimPod(pod *corev1.Pod) {
	pod.ManagedFields, pod.Annotations, pod.OwnerReferences = nil, nil, nil
	pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName, ImagePullSecrets: pod.Spec.ImagePullSecrets}
	pod.Status.Conditions = slices.Clone(slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodScheduled }))
	for i, c := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i] = corev1.ContainerStatus{Image: c.Image, State: c.State, LastTerminationState: c.LastTerminationState}
	}
}
