package controller

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// taskType is the daemon label of the pods that run once.
const taskType = "task"

// inspectorID follows from the image, so that no answer is ever taken for another's.
func (p *clusterPass) inspectorID() string {
	sum := sha256.Sum256([]byte(p.cluster.Spec.Image))
	return "inspect-" + hex.EncodeToString(sum[:5])
}

func (p *clusterPass) ofTasks() client.ListOption {
	return client.MatchingLabels{v1alpha1.LabelCluster: p.cluster.Name, v1alpha1.LabelDaemon: taskType}
}

func (p *clusterPass) collectResults(ctx context.Context, survey *driver.Survey) error {
	var pods corev1.PodList
	err := p.Client.List(ctx, &pods, p.ofTasks())
	survey.Results = map[string]driver.Inspection{}
	for i, pod := range pods.Items {
		switch id, result := pod.Labels[v1alpha1.LabelDaemonID], resultOf(&pods.Items[i]); {
		case result == nil || pod.DeletionTimestamp != nil:
		case id == p.inspectorID():
			survey.Inspection = result
		default:
			survey.Results[id] = *result
		}
	}
	return err
}

func resultOf(pod *corev1.Pod) *driver.Inspection {
	for _, c := range pod.Status.ContainerStatuses {
		if ended := c.State.Terminated; ended != nil && ended.Message != "" {
			return &driver.Inspection{Text: strings.TrimSpace(ended.Message), Failed: ended.ExitCode != 0}
		}
	}
	return nil
}

func (p *clusterPass) tasksOf(plan driver.Plan) []workload {
	tasks := plan.Tasks
	if plan.Inspect != nil {
		tasks = append(slices.Clone(tasks), driver.Task{Daemon: driver.Daemon{ID: p.inspectorID(), Pod: *plan.Inspect}})
	}
	var workloads []workload
	for _, task := range tasks {
		task.Type = taskType
		workloads = append(workloads, workload{Daemon: task.Daemon, owner: clusterOwner(p.cluster.Name), node: task.Node})
	}
	return workloads
}

// runTasks also removes every other task, and any that has ended without an answer.
func (p *clusterPass) runTasks(ctx context.Context, tasks []workload) error {
	wanted := func(obj client.Object) bool {
		return slices.ContainsFunc(tasks, func(w workload) bool { return w.name() == obj.GetName() })
	}
	errs := []error{
		deleteListed(ctx, p.Env, &corev1.SecretList{}, wanted, p.ofTasks()),
		deleteListed(ctx, p.Env, &corev1.PodList{}, func(obj client.Object) bool {
			pod := obj.(*corev1.Pod)
			return wanted(pod) && (pod.Status.Phase != corev1.PodFailed || resultOf(pod) != nil)
		}, p.ofTasks()),
	}
	for _, task := range tasks {
		errs = append(errs, p.runTask(ctx, task))
	}
	return errors.Join(errs...)
}

func (p *clusterPass) runTask(ctx context.Context, w workload) error {
	if w.Files != nil {
		if err := ensureSecret(ctx, p.Env, w.meta(), w.Files); err != nil {
			return err
		}
	}
	want := &corev1.Pod{ObjectMeta: w.meta(), Spec: w.deployment(&p.cluster.Spec, p.HelperDir).Spec.Template.Spec}
	want.Spec.RestartPolicy = corev1.RestartPolicyNever
	// A cluster whose nodes are all tainted has its tolerations under one daemon or another.
	for _, key := range slices.Sorted(maps.Keys(p.cluster.Spec.Placement)) {
		want.Spec.Tolerations = append(want.Spec.Tolerations, p.cluster.Spec.Placement[key].Tolerations...)
	}
	live, _, err := findOrCreate(ctx, p.Env, want)
	if err != nil || resultOf(live) != nil {
		return err
	}
	if !slices.Equal(live.Spec.ImagePullSecrets, want.Spec.ImagePullSecrets) {
		return client.IgnoreNotFound(p.Client.Delete(ctx, live))
	}
	return troubleOf(live.Name, live)
}
