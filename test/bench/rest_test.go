//go:build lab

package bench_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// processOf returns the number that a pod's process has in its node.
func processOf(w *scenario.World, pod corev1.Pod) string {
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	return w.On(pod.Spec.NodeName, "cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/"+id+"/init.pid")
}

// ofProcess runs a program of awk on one of the files that the kernel keeps of a pod's process.
func ofProcess(w *scenario.World, pod corev1.Pod, file, program string) float64 {
	value, err := strconv.ParseFloat(w.On(pod.Spec.NodeName, fmt.Sprintf("awk '%s' /proc/%s/%s", program, processOf(w, pod), file)), 64)
	w.Must(err)
	return value
}

// cpuSeconds reads the file stat, in which the kernel counts in hundredths of a second.
const cpuSeconds = "{ print ($14 + $15) / 100 }"

func agentPod(w *scenario.World) corev1.Pod {
	return w.SystemPods(client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.AgentName})[0]
}

// TestAgentFigures watches an idle node that has 24 disks, an OSD and a mounted volume.
func TestAgentFigures(t *testing.T) {
	figures, w := newTable(t), scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 24})
	w.Put("StorageCluster/main", scenario.OnNode1)
	w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true")
	w.Claim("data", "fast", "64Mi")
	w.Pod("data", "node1", "data")
	w.Settled("StorageCluster/main")
	time.Sleep(15 * time.Second)
	used := func() (agent, kubelet float64) {
		kubelet, err := strconv.ParseFloat(w.On("node1", "awk '"+cpuSeconds+"' /proc/$(pidof kubelet)/stat"), 64)
		w.Must(err)
		return ofProcess(w, agentPod(w), "stat", cpuSeconds), kubelet
	}
	const row, watched = "The idle agent's share of a core, beside the kubelet's, %", time.Minute
	for range *rounds {
		agentBefore, kubeletBefore := used()
		time.Sleep(watched)
		agent, kubelet := used()
		figures.add(figures.keelson, row, 100*(agent-agentBefore)/watched.Seconds())
		figures.add(figures.floor, row, 100*(kubelet-kubeletBefore)/watched.Seconds())
	}
}

func measureMemory(w *scenario.World, figures *table, when string) {
	for _, p := range []struct {
		name string
		pod  corev1.Pod
	}{{"Operator", w.OperatorPod()}, {"Agent", agentPod(w)}} {
		// Mapped pages of the program are left out: the kernel shares them, and drops them when it needs room.
		figures.add(figures.keelson, p.name+"'s own memory "+when+", MiB", ofProcess(w, p.pod, "status", "/RssAnon/ { print $2 / 1024 }"))
	}
}

// measureIdle counts the objects that change in anything but their figures of use.
func measureIdle(w *scenario.World, figures *table) {
	objects := func() []string {
		return strings.Split(w.Kubectl("get", "keelson,secrets,deployments,services,storageclasses,pdb", "-A", "-o",
			`jsonpath={range .items[*]}{.metadata.uid} {.metadata.generation} {.data} {.status.conditions}{"\n"}{end}`), "\n")
	}
	used := func() float64 { return ofProcess(w, w.OperatorPod(), "stat", cpuSeconds) }
	added := func(before, after []string) float64 {
		return float64(len(slices.DeleteFunc(after, func(line string) bool { return slices.Contains(before, line) })))
	}
	w.Settled("StorageCluster/main", "ObjectStore/s3")
	time.Sleep(15 * time.Second)
	objectsBefore, commandsBefore, usedBefore := objects(), w.CephWrites(), used()
	time.Sleep(*idle)
	prefix := fmt.Sprintf("Idle for %s: ", *idle)
	figures.add(figures.keelson, prefix+"the operator's share of a core, %", 100*(used()-usedBefore)/idle.Seconds())
	figures.add(figures.keelson, prefix+"objects changed in Kubernetes", added(objectsBefore, objects()))
	figures.add(figures.keelson, prefix+"writing commands to Ceph", added(commandsBefore, w.CephWrites()))
}
