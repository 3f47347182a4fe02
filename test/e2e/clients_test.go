//go:build lab

package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

var agents = client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.AgentName}

func agentOn(w *scenario.World, node string) corev1.Pod {
	pods := w.SystemPods(agents)
	return pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName == node })]
}

// withFilesystem gives the test the class shared.
func withFilesystem(w *scenario.World) {
	w.Put("Filesystem/shared", "cluster: main, deletionPolicy: Delete")
	w.Ready("Filesystem/shared")
	w.Cleanup(func() {
		if !w.Failed() {
			w.Empty()
			w.Delete("Filesystem/shared")
		}
	})
}

// leftovers lists what volumes have on a node. All labs share the machine's loop devices, so it lists only those
// whose file has lost its mount, and with it its path.
const leftovers = `grep -E 'keelson/csi|csi.keelson.dev/[0-9a-f]|kubernetes.io~csi|ceph-fuse' /proc/mounts || true
grep -h ^/keelson-volume /sys/block/loop*/loop/backing_file 2>/dev/null || true
ps -eo args | grep -E '[r]bd-client |^ceph-fuse' || true
ls -A /run/keelson/csi.keelson.dev; ls -A /dev/keelson 2>/dev/null || true`

func nothingLeft(w *scenario.World, node string) {
	w.Await(func() error {
		if left := w.On(node, leftovers); left != "" {
			return fmt.Errorf("%s still has:\n%s", node, left)
		}
		return nil
	})
}

func TestUserspaceClients(t *testing.T) {
	w := scenario.Quickstart(t)
	withFilesystem(w)
	node := w.NodeWithoutOperator()
	w.Is("NodeAgent/"+node, v1alpha1.ConditionReady, true, "block volumes use the userspace client")
	pods := []string{"fast", "shared"}
	for _, name := range pods {
		w.Claim(name, name, "128Mi")
		w.Launch(name, node, name)
	}
	w.Running(pods...)
	loads := []scenario.Load{w.StartLoad("fast"), w.StartLoad("shared")}
	goOn := func() {
		for _, load := range loads {
			load.GoesOn()
		}
	}

	w.Step("the agent is killed", func(w *scenario.World) {
		agent := agentOn(w, node)
		w.Kill(agent)
		goOn()
		w.Await(func() error {
			return scenario.Holds(w.Kubectl("-n", v1alpha1.Namespace, "get", "pod", agent.Name, "-o", "jsonpath={..restartCount} {..ready}"), "1 true")
		})
		goOn()
	})
	w.Step("the agent is replaced", func(w *scenario.World) {
		w.Kubectl("-n", v1alpha1.Namespace, "rollout", "restart", "daemonset/"+v1alpha1.AgentName)
		w.Keelson("install")
		goOn()
	})
	w.Step("the node is drained of everything else", func(w *scenario.World) {
		w.Kubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--pod-selector", v1alpha1.LabelCluster)
		w.Delete("-n", v1alpha1.Namespace, "pod/"+agentOn(w, node).Name)
		goOn()
		w.Kubectl("uncordon", node)
		w.Healthy()
	})
	for _, load := range loads {
		load.Stop()
	}
	w.Step("a client that dies is reported, and the next pod mounts cleanly", func(w *scenario.World) {
		sums := map[string]string{}
		for _, name := range pods {
			sums[name] = w.Write(name, "file", 2)
		}
		w.On(node, `for file in /run/keelson/csi.keelson.dev/*/process.pid; do kill -KILL "$(cat "$file")"; done`)
		for _, name := range pods {
			w.Await(func() error { return w.Told(name, "VolumeClientDied", "Delete the pod") })
			w.Delete("pod/" + name)
			w.Launch(name, node, name)
		}
		for _, name := range pods {
			w.Running(name)
			w.Reads(name, "file", sums[name])
			w.Write(name, "file", 2)
		}
	})
	w.Delete("pods", "--all")
	nothingLeft(w, node)
}

func TestNothingLeaks(t *testing.T) {
	w := scenario.Quickstart(t)
	withFilesystem(w)
	const atOnce, rounds = 5, 10
	var names []string
	for i := range atOnce {
		names = append(names, fmt.Sprint("cycle", i))
		w.Claim(names[i], "fast", "32Mi")
		w.Claim(names[i]+"-files", "shared", "32Mi")
	}
	for round := range rounds {
		for _, name := range names {
			w.Launch(name, "node2", name, func(p *corev1.PodSpec) {
				p.Volumes = append(p.Volumes, corev1.Volume{Name: "files", VolumeSource: corev1.VolumeSource{
					PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name + "-files"},
				}})
				p.Containers[0].VolumeMounts = append(p.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "files", MountPath: "/files"})
			})
		}
		w.Running(names...)
		for _, name := range names {
			scenario.Equal(w, "lines", w.In(name, "echo | tee -a /data/log >>/files/log; cat /data/log /files/log | wc -l"), strconv.Itoa(2*round+2))
		}
		if round == 0 {
			w.Must(scenario.Holds(w.On("node2", leftovers), "rbd-client", "ceph-fuse", "kubernetes.io~csi", "/fuse fuse.keelson"))
		}
		w.Delete("pods", "--all")
		nothingLeft(w, "node2")
	}
}
