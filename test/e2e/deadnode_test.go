//go:build lab

package e2e_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// writesElsewhere returns an error until a pod has left a node, still has a file, and can write.
func writesElsewhere(w *scenario.World, pod, node, sum string) func() error {
	return func() error {
		if at, err := w.TryKubectl("get", "pod", pod, "-o", "jsonpath={.spec.nodeName}"); err != nil || at == node {
			return cmp.Or(err, errors.New(pod+" is still on "+node))
		}
		return cmp.Or(reads(w, pod, "file", sum), scenario.Failure(w.TryIn(pod, "echo new | dd of=/data/last conv=fsync")))
	}
}

func fences(w *scenario.World) int { return strings.Count(w.Ceph("config-key ls"), "/fence/") }

// isWhole is Healthy but for the slow heartbeats of a partition, which Ceph averages over 15 minutes.
func isWhole(w *scenario.World) {
	w.Helper()
	w.Await(func() error {
		for code := range scenario.CephJSON[struct{ Checks map[string]struct{} }](w, "health").Checks {
			if !strings.HasPrefix(code, "OSD_SLOW_PING_TIME") {
				return errors.New("there is the warning " + code)
			}
		}
		return nil
	})
}

func TestDeadNodes(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.Put(cluster, small+firstDisks)
	w.Put("Pool/fast", "cluster: main, failover: Automatic")
	w.Put("Pool/manual", "cluster: main")
	w.Claim("auto", "fast", "64Mi")
	w.Claim("manual", "manual", "64Mi")
	node := w.NodeWithoutOperator()
	w.StatefulSet("auto", node, "exec sleep 1d")
	w.StatefulSet("manual", node, "exec sleep 1d")
	sum, manualSum := w.Write("auto-0", "file", 4), w.Write("manual-0", "file", 4)
	w.Settled(cluster)
	failsOver := func(w *scenario.World, node string) {
		start := time.Now()
		w.Within(90*time.Second, writesElsewhere(w, "auto-0", node, sum))
		w.Logf("it wrote again after %s", time.Since(start).Round(time.Second))
	}

	w.Step("a node is cut off", func(w *scenario.World) {
		path := w.On(node, "grep -o '/var/lib/kubelet/pods/[^ ]*"+w.Bound("auto")+"/mount' /proc/mounts")
		w.Must(w.Lab.NodeCut(w.Ctx(), node))
		w.On(node, "(echo late | dd of="+path+"/last conv=fsync && echo ended 0 || echo ended 1) >/tmp/late 2>&1 &")
		failsOver(w, node)
		scenario.Equal(w, "fences", fences(w), 1)
		scenario.Equal(w, "the node of the pod with manual failover", w.Field("pod/manual-0", ".spec.nodeName"), node)
	})
	w.Step("with Manual, the taint does the same", func(w *scenario.World) {
		w.Kubectl("taint", "node", node, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
		w.Await(writesElsewhere(w, "manual-0", node, manualSum))
		scenario.Equal(w, "fences", fences(w), 2)
		w.Kubectl("taint", "node", node, corev1.TaintNodeOutOfService+"-")
	})
	w.Step("it returns, its late write fails, and it is usable again", func(w *scenario.World) {
		w.Must(w.Lab.NodeHeal(w.Ctx(), node))
		w.Await(func() error { return scenario.Holds(w.On(node, "cat /tmp/late"), "ended 1") })
		w.Await(func() error {
			for key, record := range scenario.CephJSON[map[string]string](w, "config-key dump keelson/v1/fence/") {
				if !strings.Contains(record, `"released"`) {
					return fmt.Errorf("the agent has not released %s: %s", key, record)
				}
			}
			return nil
		})
		// A monitor that has missed the end of a client's connection keeps its session for five minutes.
		w.Within(7*time.Minute, func() error { return scenario.Holds(fmt.Sprint(fences(w), " fences"), "0 fences") })
		w.Await(func() error { return scenario.Holds(w.On(node, "grep -c pvc- /proc/mounts || true"), "0") })
		w.FieldIs("node/"+node, ".spec.taints", "")
		w.Delete("statefulset/manual")
		w.Delete("pod/auto-0")
		w.Running("auto-0")
		scenario.Equal(w, "the pod's node", w.Field("pod/auto-0", ".spec.nodeName"), node)
		scenario.Equal(w, "the last write", w.In("auto-0", "cat /data/last"), "new")
		isWhole(w)
	})
	w.Step("when half of the nodes vanish, nothing is fenced; when fewer are left gone, they are", func(w *scenario.World) {
		home := w.OperatorPod().Spec.NodeName
		other := slices.DeleteFunc([]string{"node1", "node2", "node3"}, func(n string) bool { return n == node || n == home })[0]
		w.Must(errors.Join(w.Lab.NodeCut(w.Ctx(), node), w.Lab.NodeCut(w.Ctx(), other)))
		w.Await(func() error { return w.Told("auto-0", "FailoverHeld", "2 of 3 nodes have vanished together") })
		scenario.Equal(w, "the pod's node", w.Field("pod/auto-0", ".spec.nodeName"), node)
		w.Must(w.Lab.NodeHeal(w.Ctx(), other))
		w.Await(writesElsewhere(w, "auto-0", node, sum))
		w.Must(w.Lab.NodeHeal(w.Ctx(), node))
		w.FieldIs("node/"+node, ".spec.taints", "")
		isWhole(w)
	})
	w.Step("a node loses power, with the operator on it", func(w *scenario.World) {
		node := w.Field("pod/auto-0", ".spec.nodeName")
		w.PlaceOperator(node, slices.DeleteFunc([]string{"node1", "node2", "node3"}, func(n string) bool { return n == node })[0])
		w.Must(w.Lab.NodeOff(w.Ctx(), node))
		failsOver(w, node)
		w.FieldIs("node/"+node, ".spec.taints[*].key", corev1.TaintNodeUnreachable+" "+corev1.TaintNodeUnreachable)
	})
}

func TestFalseAlarmsMoveNothing(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.Put(cluster, small+firstDisks)
	w.Put("Pool/fast", "cluster: main, failover: Automatic")
	w.Claim("auto", "fast", "64Mi")
	const node = "node3"
	w.PlaceOperator("node1", "node2")
	w.StatefulSet("auto", node, "exec sleep 1d")
	w.Settled(cluster)
	pod, load := w.Field("pod/auto-0", ".metadata.uid"), w.StartLoad("auto-0")
	const ready = `.status.conditions[?(@.type=="Ready")].status`
	outlasts := func(w *scenario.World, end func()) {
		w.Kubectl("delete", "events", "--all")
		w.FieldIs("node/"+node, ready, "Unknown")
		// The failover controller looks every ten seconds.
		time.Sleep(25 * time.Second)
		w.Must(w.Told("auto-0", "FailoverHeld", "still in touch"))
		end()
		w.FieldIs("node/"+node, ".spec.taints", "")
	}
	stays := func(w *scenario.World) {
		scenario.Equal(w, "the pod", w.Field("pod/auto-0", ".metadata.uid")+w.Field("pod/auto-0", ".metadata.deletionTimestamp"), pod)
		scenario.Equal(w, "fences", fences(w), 0)
		load.GoesOn()
	}

	w.Step("a kubelet that stands still", func(w *scenario.World) {
		kubelet := w.On(node, "pidof kubelet")
		w.On(node, "kill -STOP "+kubelet)
		outlasts(w, func() { w.On(node, "kill -CONT "+kubelet) })
		stays(w)
	})
	w.Step("a partition from Kubernetes that leaves Ceph in reach", func(w *scenario.World) {
		rule := " OUTPUT -d " + w.Lab.Hub() + " -j DROP"
		w.On(node, "iptables -I"+rule)
		outlasts(w, func() { w.On(node, "iptables -D"+rule) })
		stays(w)
	})
	w.Step("an outage of the API server", func(w *scenario.World) {
		w.Must(w.Lab.StopKubernetes(w.Ctx()))
		time.Sleep(time.Minute)
		w.Must(w.Lab.StartKubernetes(w.Ctx()))
		w.Patch("Pool/fast", "keepDeleted: 1h")
		w.Settled("Pool/fast")
		time.Sleep(30 * time.Second)
		stays(w)
	})
	w.Step("a frozen operator gives way to the standby, and ends when it thaws", func(w *scenario.World) {
		frozen := w.OperatorPod()
		w.Signal(frozen, "STOP")
		w.Patch("Pool/fast", "keepDeleted: 2h")
		w.Settled("Pool/fast")
		w.Signal(frozen, "CONT")
		w.Await(func() error {
			out, err := w.TryKubectl("-n", v1alpha1.Namespace, "logs", "--previous", frozen.Name)
			return cmp.Or(err, scenario.Holds(out, "has stood still"))
		})
		stays(w)
	})
	load.Stop()
}
