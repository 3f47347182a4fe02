package controller

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestCrashesThatKubernetesSees(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		daemon, reason string
		exitCode       int32
		age            time.Duration
		want           string
	}{
		"out of memory":              {"osd", "OOMKilled", 137, time.Hour, "DAEMON_OUT_OF_MEMORY"},
		"a segmentation fault":       {"nfs", "Error", 139, time.Hour, "DAEMON_CRASHED"},
		"the driver reports it":      {"osd", "Error", 139, time.Hour, ""},
		"over a day ago":             {"osd", "OOMKilled", 137, 25 * time.Hour, ""},
		"somebody has killed it":     {"nfs", "Error", 137, time.Hour, ""},
		"its node has lost power":    {"nfs", "Unknown", 255, time.Hour, ""},
		"it had refused to start":    {"nfs", "Error", 1, time.Hour, ""},
		"it had ended in good order": {"nfs", "Completed", 0, time.Hour, ""},
	} {
		pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: "n1"}}
		pod.Labels = map[string]string{v1alpha1.LabelDaemon: c.daemon, v1alpha1.LabelDaemonID: "3"}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{LastTerminationState: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: c.reason, ExitCode: c.exitCode, FinishedAt: metav1.NewTime(now.Add(-c.age))},
		}}}
		got := crashesOf([]corev1.Pod{pod}, func(daemonType string) bool { return daemonType == "osd" }, now)
		if c.want == "" && len(got) == 0 {
			continue
		}
		if len(got) != 1 || got[0].Code != c.want || !strings.Contains(got[0].Message, c.daemon+".3 on n1") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
