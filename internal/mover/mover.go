// Package mover runs work on volumes in a Job: copies between volumes, backups and restores, and checks of a filesystem.
//
// A Job gets each volume as any pod would, through a PersistentVolume and a claim of its own in Keelson's namespace. So it
// works with every driver and every client, is attached and fenced like an application, and outlasts whoever started it.
// Its pod runs one of the commands of package task, from the agent's image. Kubernetes holds all state of a job, and every
// call here can be repeated.
package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// Runner starts, follows and removes jobs.
type Runner struct {
	// Reader must not be a cache.
	Reader client.Reader
	Writer client.Writer
	Pods   corev1client.PodsGetter
}

func keyOf(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}
}

// Start makes whatever a job still lacks.
func (r Runner) Start(ctx context.Context, job Job) error {
	agents, operator := &appsv1.DaemonSet{}, &appsv1.Deployment{}
	if err := r.Reader.Get(ctx, keyOf(v1alpha1.AgentName), agents); err != nil {
		return fmt.Errorf("finding the image for a Job: %w", err)
	}
	// An operator that runs outside Kubernetes has no Deployment, and so no tolerations to pass on.
	if err := r.Reader.Get(ctx, keyOf(v1alpha1.OperatorName), operator); client.IgnoreNotFound(err) != nil {
		return err
	}
	for _, object := range job.objects(&agents.Spec.Template.Spec, operator.Spec.Template.Spec.Tolerations) {
		err := r.Writer.Create(ctx, object)
		if _, isOrder := object.(*corev1.Secret); isOrder && apierrors.IsAlreadyExists(err) {
			// A start that was cut short may have had another order.
			err = r.Writer.Update(ctx, object)
		} else if apierrors.IsAlreadyExists(err) {
			if err = r.Reader.Get(ctx, client.ObjectKeyFromObject(object), object); err == nil && object.GetDeletionTimestamp() != nil {
				err = fmt.Errorf("waiting for %s, from an earlier attempt, to go", object.GetName())
			}
		}
		if err != nil {
			return err
		} else if claim, ok := object.(*corev1.PersistentVolumeClaim); ok {
			r.hurryBinding(ctx, claim)
		}
	}
	return nil
}

// hurryBinding only saves time, and gives up after a second and a half. Kubernetes' first try at binding a claim often
// conflicts with its own write to the new volume, and the next comes 15 seconds later unless the claim changes. The scheduler,
// in turn, can miss the binding for a pod that it has refused, and then leaves that pod alone for five minutes.
func (r Runner) hurryBinding(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 6}
	_ = wait.ExponentialBackoffWithContext(ctx, pauses, func(ctx context.Context) (bool, error) {
		if err := r.Reader.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil || claim.Status.Phase != corev1.ClaimPending {
			return true, err
		}
		change := client.MergeFrom(claim.DeepCopy())
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, annotationHurried, claim.ResourceVersion)
		return false, r.Writer.Patch(ctx, claim, change)
	})
}

// Phase is how far a job is.
type Phase int

// The phases.
const (
	Absent Phase = iota
	Running
	Succeeded
	Failed
)

// State is what is known of a job.
type State struct {
	Phase Phase
	// Output is the last line that a running job has printed, or says why it is not running. Once the job has ended, it is
	// the end of what it has printed.
	Output string
	// Troubled is true if the Output of a running job names a fault, and not its progress.
	Troubled bool
	// Step is Job.Step, and Result is the termination message of a job that has ended.
	Step, Result string
}

// State looks at a job.
func (r Runner) State(ctx context.Context, name string) (State, error) {
	job, pods := &batchv1.Job{}, &corev1.PodList{}
	if err := r.Reader.Get(ctx, keyOf(name), job); err != nil {
		return State{}, client.IgnoreNotFound(err)
	}
	if err := r.Reader.List(ctx, pods, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{LabelJob: name}); err != nil {
		return State{}, err
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	state := State{Phase: phaseOf(job), Step: job.Annotations[annotationStep], Output: starting}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return metav1.IsControlledBy(&pod, job) })
	if i < 0 {
		if state.Phase != Running || time.Since(job.CreationTimestamp.Time) > usualStart {
			state.Output, state.Troubled = "the Job "+keyOf(name).String()+" has no pod", true
		}
		return state, nil
	}
	if isLost(&pods.Items[i]) {
		state.Phase, state.Output = Failed, "its node "+pods.Items[i].Spec.NodeName+" has stopped answering"
		return state, nil
	}
	state.Output, state.Troubled = r.outputOf(ctx, &pods.Items[i])
	if pod := &pods.Items[i]; state.Step != "" && pod.Status.Phase == corev1.PodPending && time.Since(pod.CreationTimestamp.Time) > startWithin {
		state.Phase, state.Output = Failed, fmt.Sprintf("after %s, %s", startWithin, state.Output)
	}
	for _, container := range pods.Items[i].Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil {
			state.Result = ended.Message
		}
	}
	return state, nil
}

const (
	// usualStart is how long a pod may wait before that is worth explaining. The scheduler refuses one until its claims have
	// been bound.
	usualStart = 2 * time.Minute
	// startWithin is how long a backup's pod may take to start.
	startWithin = 15 * time.Minute

	starting = "starting"
)

// isLost reports whether a backup's pod has long been deleted, and its node has not confirmed that. Kubernetes would wait for
// that node for ever, and all of the namespace's backups with it.
func isLost(pod *corev1.Pod) bool {
	const patience = 2 * time.Minute
	return pod.Annotations[annotationStep] != "" && pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > patience
}

func phaseOf(job *batchv1.Job) Phase {
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			return Succeeded
		case c.Type == batchv1.JobFailed:
			return Failed
		}
	}
	return Running
}

// whyPending takes a pod that has not started.
func whyPending(pod *corev1.Pod) (_ string, troubled bool) {
	name := client.ObjectKeyFromObject(pod).String()
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" && waiting.Reason != "ContainerCreating" {
			return fmt.Sprintf("the pod %s cannot start: %s: %s", name, waiting.Reason, waiting.Message), true
		}
	}
	if time.Since(pod.CreationTimestamp.Time) < usualStart {
		return starting, false
	}
	for _, c := range pod.Status.Conditions {
		if c.Reason == corev1.PodReasonUnschedulable {
			return "the pod " + name + " is waiting for a node: " + c.Message, true
		}
	}
	return "the pod " + name + " has not started, and its Events say why", true
}

func (r Runner) outputOf(ctx context.Context, pod *corev1.Pod) (_ string, troubled bool) {
	if pod.Status.Phase == corev1.PodPending {
		return whyPending(pod)
	}
	const linesAtTheEnd = 12
	lines := int64(linesAtTheEnd)
	if pod.Status.Phase == corev1.PodRunning {
		lines = 1
	}
	text, err := r.Pods.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: &lines, LimitBytes: new(int64(4096))}).DoRaw(ctx)
	switch name, failed := client.ObjectKeyFromObject(pod), pod.Status.Phase == corev1.PodFailed; {
	case err != nil && (failed || time.Since(pod.CreationTimestamp.Time) > usualStart):
		return fmt.Sprintf("the pod %s is %s, and its log cannot be read: %v", name, pod.Status.Phase, err), true
	case len(text) == 0 && failed:
		return strings.TrimSpace(fmt.Sprintf("the pod %s has failed without any output. %s", name, pod.Status.Message)), true
	case (err != nil || len(text) == 0) && pod.Status.Phase == corev1.PodSucceeded:
		return "finished", false
	case err != nil || len(text) == 0:
		return "in progress", false
	}
	// The kubelet also sends the lines that are written while it reads.
	said := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(said[max(0, len(said)-int(lines)):], "\n"), pod.Status.Phase == corev1.PodFailed
}

// Active returns the labels of each job that has not ended, or that has been removed while its pod still runs.
func (r Runner) Active(ctx context.Context) ([]map[string]string, error) {
	var jobs batchv1.JobList
	var pods corev1.PodList
	ours := []client.ListOption{client.InNamespace(v1alpha1.Namespace), client.HasLabels{LabelJob}}
	err := cmp.Or(r.Reader.List(ctx, &jobs, ours...), r.Reader.List(ctx, &pods, ours...))
	active := map[string]map[string]string{}
	for _, job := range jobs.Items {
		if phaseOf(&job) == Running {
			active[job.Name] = job.Labels
		}
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			active[pod.Labels[LabelJob]] = pod.Labels
		}
	}
	return slices.Collect(maps.Values(active)), err
}

// Remove stops a job, and reports whether it has gone and no node has its volumes any more. It deletes no data.
func (r Runner) Remove(ctx context.Context, name string) (gone bool, _ error) {
	objects := []client.Object{&batchv1.Job{ObjectMeta: metaOf(name, name)}}
	for _, role := range []Role{Source, Target} {
		volume := volumeName(name, role)
		objects = append(objects, &corev1.PersistentVolumeClaim{ObjectMeta: metaOf(name, volume)},
			&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}})
	}
	// Only a job with an order has a Secret, and a user who repairs a volume may not be allowed to delete any.
	order := &corev1.Secret{}
	if err := r.Reader.Get(ctx, keyOf(name), order); err == nil {
		objects = append(objects, order)
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return false, err
	}
	var pods corev1.PodList
	errs := []error{r.Reader.List(ctx, &pods, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{LabelJob: name})}
	gone = errs[0] == nil
	for _, pod := range pods.Items {
		if pod.Annotations[annotationStep] != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			gone = false
		}
		if isLost(&pod) {
			errs = append(errs, client.IgnoreNotFound(r.Writer.Delete(ctx, &pod, client.GracePeriodSeconds(0))))
		}
	}
	for _, object := range objects {
		// Finalizers keep a claim until its pod has gone, and a PersistentVolume until it has been detached.
		if err := r.Writer.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground)); !apierrors.IsNotFound(err) {
			gone, errs = false, append(errs, err)
		}
	}
	return gone, errors.Join(errs...)
}
