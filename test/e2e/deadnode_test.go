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
		w.Await(func() error { return scenario.Holds(fmt.Sprint(fences(w), " fences"), "0 fences") })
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
		if w.OperatorPod().Spec.NodeName != node {
			others := slices.DeleteFunc([]string{"node1", "node2", "node3"}, func(n string) bool { return n == node })
			w.Kubectl("taint", "node", others[0], others[1], "node.kubernetes.io/test:NoSchedule")
			w.CrashOperator()
			w.OperatorPod()
			w.Kubectl("taint", "node", others[0], others[1], "node.kubernetes.io/test-")
		}
		w.Must(w.Lab.NodeOff(w.Ctx(), node))
		failsOver(w, node)
	})
}
