package histories_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
	"keelson.dev/keelson/drivers/ceph/internal/sim/simlink"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/scrub"
	"keelson.dev/keelson/internal/budget"
)

// backOff is how long the kubelet waits before it restarts a container that has failed.
const backOff = 10 * time.Second

// container is the one container of a daemon's pod. The pod has the name of its Deployment.
type container struct {
	daemon string
	// template is what the pod was made from, as of a generation of its Deployment.
	template   *corev1.PodTemplateSpec
	generation int64
	owner      types.UID
	// started is zero while it does not run, and then it may start at notBefore.
	started, notBefore time.Time
	// failure is what it last exited with, and stopCause is set once its pod is evicted.
	failure, stopCause string
	// launched is true once the helper has become the daemon.
	launched bool
}

func (w *world) pod(name string) *corev1.Pod {
	return get[*corev1.Pod](w.api, v1alpha1.Namespace, name)
}

// runPods does the work of the Deployment controller, the scheduler, the kubelets and `kubectl drain`.
func (w *world) runPods() {
	w.drain()
	for _, d := range all[*appsv1.Deployment](w.api) {
		if c, pod := w.containers[d.Name], w.pod(d.Name); pod != nil && c.generation != d.Generation && !d.Spec.Paused {
			if differs(withoutCordon(c.template), withoutCordon(&d.Spec.Template)) {
				w.api.delete(pod, false)
			} else {
				c.generation = d.Generation
			}
		}
	}
	for _, pod := range all[*corev1.Pod](w.api) {
		if w.containers[pod.Name] == nil {
			w.runTask(pod)
		} else if d := get[*appsv1.Deployment](w.api, pod.Namespace, pod.Name); d == nil || d.UID != w.containers[pod.Name].owner {
			w.api.delete(pod, false)
		}
	}
	for _, pod := range all[*corev1.Pod](w.api) {
		if pod.DeletionTimestamp != nil && w.machine(pod.Spec.NodeName).runs() {
			if c := w.containers[pod.Name]; c != nil && c.launched {
				w.note("  %s is stopped", c.daemon)
				w.checkStop(cmp.Or(c.stopCause, restart), c.daemon, func() { w.ceph.Stop(c.daemon) })
			}
			w.api.remove(pod)
		}
	}
	for _, d := range all[*appsv1.Deployment](w.api) {
		w.runDeployment(d)
	}
}

// withoutCordon leaves out the toleration that the operator adds and removes without a restart.
func withoutCordon(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	without := *template
	without.Spec.Tolerations = slices.DeleteFunc(slices.Clone(template.Spec.Tolerations), toleratesCordon)
	return &without
}

func toleratesCordon(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeUnschedulable }

// drain evicts pods as their budgets allow, a few at a time. The agent closes a budget that has expired.
func (w *world) drain() {
	for _, m := range w.machines {
		b := get[*policyv1.PodDisruptionBudget](w.api, v1alpha1.Namespace, clusterName+"."+m.name)
		open := b == nil || budget.IsOpen(b)
		if b != nil && open && m.runs() && time.Since(budget.ConfirmedAt(b)) > budget.Lasts {
			edit(w.api, b, budget.Close)
			open = false
		}
		if !m.draining || !m.runs() {
			continue
		}
		for _, pod := range all[*corev1.Pod](w.api) {
			c := w.containers[pod.Name]
			if c == nil || pod.Spec.NodeName != m.name || slices.ContainsFunc(pod.Spec.Tolerations, toleratesCordon) {
				continue
			}
			guarded := pod.Labels[v1alpha1.LabelNode] != "" && !c.started.IsZero()
			if (open || !guarded) && w.rand.IntN(4) > 0 {
				w.note("  %s is evicted", c.daemon)
				c.stopCause = eviction
				w.api.delete(pod, false)
				if b == nil && guarded {
					w.unguarded(c.daemon)
				}
			}
		}
	}
}

func (w *world) runDeployment(d *appsv1.Deployment) {
	if w.pod(d.Name) == nil {
		template := &d.Spec.Template
		w.containers[d.Name] = &container{
			daemon: d.Labels[v1alpha1.LabelDaemon] + "." + d.Labels[v1alpha1.LabelDaemonID], template: template,
			generation: d.Generation, owner: d.UID, notBefore: time.Now().Add(time.Second),
		}
		meta := metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, Labels: template.Labels}
		w.api.add(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Tolerations: template.Spec.Tolerations}})
	}
	c := w.containers[d.Name]
	w.schedule(w.pod(d.Name), c)
	pod := w.pod(d.Name)
	m := w.machine(pod.Spec.NodeName)
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	switch {
	case m == nil:
	case m.runs():
		w.runContainer(m, pod, c)
		if !c.started.IsZero() {
			status.ReadyReplicas = 1
			if time.Since(c.started) >= time.Duration(d.Spec.MinReadySeconds)*time.Second {
				status.AvailableReplicas = 1
			}
		}
	case isReady(w.node(m)):
		status.ReadyReplicas, status.AvailableReplicas = d.Status.ReadyReplicas, d.Status.AvailableReplicas
	case pod.Labels[v1alpha1.LabelNode] == "":
		// A pod that may run anywhere does not tolerate a dead node.
		w.api.delete(pod, false)
	}
	if pod.DeletionTimestamp == nil {
		status.Replicas, status.UpdatedReplicas = 1, 1
	} else {
		status.ReadyReplicas, status.AvailableReplicas = 0, 0
	}
	if differs(&status, &d.Status) {
		w.api.edits++
		edit(w.api, d, func(d *appsv1.Deployment) { d.Status = status })
	}
}

func (w *world) schedule(pod *corev1.Pod, c *container) {
	if pod.Spec.NodeName != "" {
		return
	}
	offset := w.rand.IntN(len(w.machines))
	for i := range w.machines {
		m := w.machines[(i+offset)%len(w.machines)]
		node, pinned := w.node(m), pod.Labels[v1alpha1.LabelNode]
		if (pinned != "" && pinned != m.name) || !isReady(node) {
			continue
		}
		if !node.Spec.Unschedulable || slices.ContainsFunc(c.template.Spec.Tolerations, toleratesCordon) {
			edit(w.api, pod, func(pod *corev1.Pod) { pod.Spec.NodeName = m.name })
			return
		}
	}
}

func (w *world) runContainer(m *machine, pod *corev1.Pod, c *container) {
	if c.launched && !w.ceph.Runs(c.daemon) {
		c.exit("it has ended")
	}
	if c.started.IsZero() && !time.Now().Before(c.notBefore) {
		c.started = time.Now()
	}
	if !c.started.IsZero() && !c.launched {
		// The helper waits in its container for a disk or a quorum.
		switch err := w.launch(m, pod, c); {
		case err == nil:
			w.note("  %s starts on %s", c.daemon, m.name)
			c.launched = true
		case !errors.Is(err, errNoDisk) && !errors.Is(err, monitors.ErrNoQuorum):
			if c.failure != err.Error() {
				w.note("  %s exits: %v", c.daemon, err)
			}
			c.exit(err.Error())
		}
	}
	var state corev1.ContainerState
	if !c.started.IsZero() {
		state.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(c.started)}
	} else if c.failure != "" {
		state.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Message: c.failure}
	}
	if statuses := []corev1.ContainerStatus{{State: state}}; differs(statuses, pod.Status.ContainerStatuses) {
		edit(w.api, pod, func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, statuses })
	}
}

func (c *container) exit(failure string) {
	c.launched, c.started, c.notBefore, c.failure = false, time.Time{}, time.Now().Add(backOff), failure
}

// versionOf is empty for an image that is not Ceph's.
func versionOf(image string) string {
	if version, ok := strings.CutPrefix(image, "ceph:"); ok {
		return version
	}
	return ""
}

// launch does what the helper in a daemon's container does.
func (w *world) launch(m *machine, pod *corev1.Pod, c *container) error {
	files, version := get[*corev1.Secret](w.api, pod.Namespace, pod.Name), versionOf(c.template.Spec.Containers[0].Image)
	if files == nil || version == "" {
		return errors.New("it has no files, or its image has no Ceph")
	}
	daemon, plan, err := simlink.Launch(files.Data, version)
	switch {
	case err != nil:
	case plan.OSD != nil:
		daemon.Size, err = diskSize, w.prepareDisk(m, plan.OSD)
	case plan.Monitor != nil && !slices.Contains(m.folders, launch.StoreOf(plan.ID)):
		mayFetchMap := w.ceph.Truth().HasQuorum() && (!plan.Monitor.Stored || time.Since(c.started) > time.Minute)
		if len(plan.Monitor.Founders) == 0 && !mayFetchMap {
			return monitors.ErrNoQuorum
		}
		m.folders, m.identity = append(m.folders, launch.StoreOf(plan.ID)), plan.FSID
	}
	if err != nil {
		return err
	}
	w.checkVersion(daemon)
	return w.ceph.Start(daemon)
}

// runTask ends the pod that examines an image, or the findings of a scrub.
func (w *world) runTask(pod *corev1.Pod) {
	if len(pod.Status.ContainerStatuses) > 0 {
		return
	}
	ended := &corev1.ContainerStateTerminated{ExitCode: 1, Message: "it has no ceph-mon"}
	if pod.Spec.Containers[0].Name == "examine" {
		findings := map[string]scrub.Finding{}
		for group, bad := range w.ceph.BadCopies() {
			// Ceph's report leaves out the objects of snapshots.
			if !bad.InSnapshot {
				findings[group] = scrub.Finding{OSDs: []int{bad.OSD}, Repairable: true}
			}
		}
		text, err := json.Marshal(findings)
		w.must(err)
		ended = &corev1.ContainerStateTerminated{Message: string(text)}
	} else if version := versionOf(pod.Spec.Containers[0].Image); version != "" {
		ended = &corev1.ContainerStateTerminated{Message: fmt.Sprintln(process.VersionLine(version))}
	}
	edit(w.api, pod, func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: ended}}}
	})
}

// daemonsOn names the daemons that run on a machine.
func (w *world) daemonsOn(m *machine) (names []string) {
	for _, pod := range all[*corev1.Pod](w.api) {
		if c := w.containers[pod.Name]; c != nil && c.launched && pod.Spec.NodeName == m.name && w.ceph.Runs(c.daemon) {
			names = append(names, c.daemon)
		}
	}
	return names
}
