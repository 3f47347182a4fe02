package workload

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
)

func TestOnlyEditsRestartADaemon(t *testing.T) {
	build := func(spec v1alpha1.StorageClusterSpec, command, revision string) *appsv1.Deployment {
		pod := corev1.PodSpec{Containers: []corev1.Container{{Image: "image", Command: []string{command}}}}
		d := Daemon{Daemon: driver.Daemon{Type: "osd", ID: "1", Pod: pod, Revision: revision}, Owner: owned.ByCluster("main"), Node: "n1"}
		return (&Runner{HelperDir: "/" + command}).deployment(d, &spec)
	}
	var plain v1alpha1.StorageClusterSpec
	annotated := func(daemon string) v1alpha1.StorageClusterSpec {
		return v1alpha1.StorageClusterSpec{Annotations: map[string]v1alpha1.Metadata{daemon: {"a": "b"}}}
	}
	for name, c := range map[string]struct {
		edited *appsv1.Deployment
		same   bool
	}{
		"another version of Keelson":  {build(plain, "new", "1"), true},
		"another daemon's annotation": {build(annotated("mon"), "old", "1"), true},
		"its own annotation":          {build(annotated("all"), "old", "1"), false},
		"its revision":                {build(plain, "old", "2"), false},
	} {
		if sameSettings(build(plain, "old", "1"), c.edited) != c.same {
			t.Errorf("%s: the daemon restarts: %v", name, c.same)
		}
	}
}

func TestADaemonThatMayRunAnywhereFollowsTheAgents(t *testing.T) {
	build := func(node string, selector map[string]string) *appsv1.Deployment {
		d := Daemon{Daemon: driver.Daemon{Pod: corev1.PodSpec{Containers: []corev1.Container{{}}}}, Node: node}
		return (&Runner{AgentSelector: selector}).deployment(d, &v1alpha1.StorageClusterSpec{})
	}
	byDefault := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	if d := build("", byDefault); d.Spec.Template.Spec.NodeSelector[corev1.LabelArchStable] != "amd64" {
		t.Errorf("it may run where no agent does: %v", d.Spec.Template.Spec.NodeSelector)
	}
	if !sameSettings(build("", nil), build("", byDefault)) {
		t.Error("an installation's default selector restarts it")
	}
	if pool := map[string]string{"pool": "a"}; sameSettings(build("", nil), build("", pool)) || !sameSettings(build("n1", nil), build("n1", pool)) {
		t.Error("a user's selector must move the daemons that may run anywhere, and no others")
	}
}

func TestAReplacedGatewayCountsUntilItHasDrained(t *testing.T) {
	now := time.Unix(1000, 0)
	drain := drainTime(&corev1.Container{Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}})
	deleted := func(ago time.Duration) metav1.ObjectMeta {
		return metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now.Add(30*time.Second - ago)}, DeletionGracePeriodSeconds: new(int64(30))}
	}
	running := corev1.PodStatus{Phase: corev1.PodRunning}
	for name, c := range map[string]struct {
		pod  corev1.Pod
		want int32
	}{
		"its deletion is not in the cache yet": {corev1.Pod{Status: running}, 1},
		"draining":                             {corev1.Pod{ObjectMeta: deleted(4 * time.Second), Status: running}, 1},
		"slow to exit":                         {corev1.Pod{ObjectMeta: deleted(6 * time.Second), Status: running}, 0},
		"on a dead node":                       {corev1.Pod{ObjectMeta: deleted(time.Hour), Status: running}, 0},
		"evicted by its kubelet":               {corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}, 0},
	} {
		if got := mayServe([]corev1.Pod{c.pod}, drain, now); got != c.want {
			t.Errorf("%s: counted %d, want %d", name, got, c.want)
		}
	}
}

func TestAPodThatAShutdownEndedIsNoTrouble(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}},
	}}}
	if troubleOf("osd", pod) == nil {
		t.Error("a container that has crashed is not reported")
	}
	if pod.Status.Phase = corev1.PodFailed; troubleOf("osd", pod) != nil {
		t.Error("a pod that has been replaced is reported")
	}
}

func TestOnlyADaemonThatMayBeServingAsksToRestart(t *testing.T) {
	for name, c := range map[string]struct {
		standing                  driver.Standing
		edited, restarting, ready bool
		want                      step
	}{
		"nothing has changed":                  {standing: driver.Down, want: keep},
		"it serves":                            {standing: driver.Serving, edited: true, want: askToRestart},
		"it is down, though its pod runs":      {standing: driver.Down, edited: true, ready: true, want: replace},
		"the cluster is silent, and it runs":   {standing: driver.Unknown, edited: true, ready: true, want: askToRestart},
		"the cluster is silent, and so is it":  {standing: driver.Unknown, edited: true, want: replace},
		"it is taking over":                    {standing: driver.Changing, edited: true, ready: true, want: askToRestart},
		"it has died while taking over":        {standing: driver.Changing, edited: true, want: replace},
		"its probe succeeds":                   {standing: driver.Probed, edited: true, ready: true, want: askToRestart},
		"its probe fails":                      {standing: driver.Probed, edited: true, want: replace},
		"a second edit":                        {standing: driver.Down, edited: true, restarting: true, want: restartAgain},
		"a second edit once it serves":         {standing: driver.Serving, edited: true, restarting: true, want: askToRestart},
		"the old process is still listed":      {standing: driver.Serving, restarting: true, want: awaitRestart},
		"the new process has not been seen":    {standing: driver.Unknown, restarting: true, ready: true, want: awaitRestart},
		"it has come back, and has rolled out": {standing: driver.Serving, restarting: true, ready: true, want: keep},
	} {
		d := Daemon{Daemon: driver.Daemon{Pod: corev1.PodSpec{Containers: []corev1.Container{{}}}}}
		live := new(Runner).deployment(d, &v1alpha1.StorageClusterSpec{})
		if c.edited {
			d.Revision = "next"
		}
		if c.restarting {
			live.Labels[labelRestarting] = "true"
		}
		if c.ready {
			live.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
		}
		if got := nextStep(c.standing, sameSettings(new(Runner).deployment(d, &v1alpha1.StorageClusterSpec{}), live), live); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}

func TestTheGateLetsOneInForEachCluster(t *testing.T) {
	var r Runner
	leave, first := r.EnterGate("a")
	_, second := r.EnterGate("a")
	_, other := r.EnterGate("b")
	leave()
	if _, later := r.EnterGate("a"); !first || second || !other || !later {
		t.Errorf("first %t, second %t, another cluster %t, after leaving %t", first, second, other, later)
	}
}
