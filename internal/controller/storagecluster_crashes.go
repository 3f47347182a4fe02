package controller

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// crashShownFor is how long a daemon's crash makes its cluster Degraded, unless its pod is replaced first.
const crashShownFor = 24 * time.Hour

// crashSignals are those with which a program ends through a fault of its own.
var crashSignals = []syscall.Signal{syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV}

// addCrashes adds the crashes that only Kubernetes has seen to what the driver has observed.
func (p *clusterPass) addCrashes(ctx context.Context, health *driver.Health) error {
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods, client.MatchingLabels{v1alpha1.LabelCluster: p.cluster.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	reported := func(string) bool { return false }
	if reporter, ok := p.driver.(driver.CrashReporter); ok {
		reported = reporter.ReportsCrashesOf
	}
	health.Problems = append(health.Problems, crashesOf(pods.Items, reported, time.Now())...)
	return nil
}

// crashesOf leaves out the crashes of the reported types of daemon. No daemon can report being killed for its memory.
func crashesOf(pods []corev1.Pod, reported func(daemonType string) bool, now time.Time) (problems []driver.Problem) {
	var killed, crashed []string
	for i := range pods {
		pod := &pods[i]
		for _, c := range pod.Status.ContainerStatuses {
			ended, daemonType := c.LastTerminationState.Terminated, pod.Labels[v1alpha1.LabelDaemon]
			if ended == nil || pod.DeletionTimestamp != nil || now.Sub(ended.FinishedAt.Time) > crashShownFor {
				continue
			}
			name := fmt.Sprintf("%s.%s on %s", daemonType, pod.Labels[v1alpha1.LabelDaemonID], pod.Spec.NodeName)
			if ended.Reason == "OOMKilled" {
				killed = append(killed, name)
			} else if slices.Contains(crashSignals, syscall.Signal(ended.ExitCode-128)) && !reported(daemonType) {
				crashed = append(crashed, fmt.Sprintf("%s (pod %s)", name, pod.Name))
			}
		}
	}
	const ends = "The warning ends after a day, or when the pod is replaced"
	if slices.Sort(killed); len(killed) > 0 {
		problems = append(problems, driver.Problem{Code: "DAEMON_OUT_OF_MEMORY", Message: fmt.Sprintf(
			"Recently killed for lack of memory: %s. Raise the limit in spec.resources, or free memory on the node. %s", kit.Names(killed), ends)})
	}
	if slices.Sort(crashed); len(crashed) > 0 {
		problems = append(problems, driver.Problem{Code: "DAEMON_CRASHED", Message: fmt.Sprintf(
			"Recently crashed: %s. `kubectl -n %s logs --previous POD` shows the end of its log. %s", kit.Names(crashed), v1alpha1.Namespace, ends)})
	}
	return problems
}
