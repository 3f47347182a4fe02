//go:build lab

package e2e_test

import (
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

type managerMap struct {
	Available bool
	Name      string `json:"active_name"`
	// Process changes with each activation.
	Process  int64 `json:"active_gid"`
	Standbys []struct{}
}

func managersOf(w *scenario.World) managerMap { return scenario.CephJSON[managerMap](w, "mgr dump") }

// managerReplaced waits until another process is the active manager.
func managerReplaced(w *scenario.World, before managerMap) {
	w.Helper()
	start := time.Now()
	w.Await(func() error {
		if now := managersOf(w); !now.Available || now.Process == before.Process {
			return fmt.Errorf("the managers are %+v", now)
		}
		return nil
	})
	w.Logf("another manager was active after %s", time.Since(start).Round(time.Second))
}

// managersOn waits until two managers serve, and returns their nodes.
func managersOn(w *scenario.World, avoid ...string) (nodes []string) {
	w.Helper()
	w.Await(func() error {
		nodes = nil
		for _, pod := range w.Daemons("mgr") {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		if now := managersOf(w); !now.Available || len(now.Standbys) != 1 || len(nodes) != 2 || slices.ContainsFunc(nodes, func(n string) bool { return slices.Contains(avoid, n) }) {
			return fmt.Errorf("the managers are %+v, on %v", now, nodes)
		}
		return nil
	})
	return nodes
}

func TestManagers(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.ApplyFile("filesystem.yaml")
	w.Claim("old", "fast", "64Mi")
	w.Bound("old")
	w.Settled(cluster, "Filesystem/shared")

	w.Step("a hung volumes module is replaced", func(w *scenario.World) {
		managersOn(w)
		before, servers := managersOf(w), w.Daemons("mds")
		// The module waits for good for a metadata server that Ceph takes to be active.
		w.Ceph("config set mon mds_beacon_grace 600")
		for _, pod := range servers {
			w.Signal(pod, "STOP")
		}
		w.Claim("file", "shared", "64Mi")
		managerReplaced(w, before)
		for _, pod := range servers {
			w.Signal(pod, "CONT")
		}
		w.Bound("file")
		w.Must(scenario.Holds(strings.Join(w.CephWrites(), "\n"), "mgr fail"))
	})
	w.Step("stopped managers are restarted", func(w *scenario.World) {
		managersOn(w)
		before := managersOf(w)
		for _, pod := range w.Daemons("mgr") {
			w.Signal(pod, "STOP")
		}
		managerReplaced(w, before)
		managersOn(w)
		w.Await(func() error { return w.Told("main", "DaemonHung", "mgr."+before.Name) })
	})
	w.Step("block volumes need none", func(w *scenario.World) {
		w.Kubectl("annotate", cluster, v1alpha1.AnnotationPaused+"=true")
		w.Kubectl("-n", v1alpha1.Namespace, "scale", "deployments", "-l", v1alpha1.LabelDaemon+"=mgr", "--replicas=0")
		w.CephSays("mgr stat", `"available": false`, `"active_name": ""`, `"num_standby": 0`)
		w.CrashOperator()
		dead := w.NodeWithoutOperator()
		w.Pod("first", dead, "old")
		sum := w.Write("first", "file", 1)
		w.Must(w.Lab.NodeOff(w.Ctx(), dead))
		w.Kubectl("taint", "node", dead, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
		w.Pod("second", "node1", "old")
		w.Reads("second", "file", sum)
		w.Patch("pvc/old", "resources: {requests: {storage: 128Mi}}")
		w.FieldIs("pv/"+w.Bound("old"), ".spec.capacity.storage", "128Mi")
		w.Snapshot("snapshot", "fast", "old")
		w.Claim("new", "fast", "128Mi", scenario.FromSnapshot("snapshot"))
		volume := w.Bound("new")
		w.Delete("pvc/new")
		w.Kubectl("wait", "--for=delete", "pv/"+volume, "--timeout", scenario.Patience().String())
		w.Ready("Pool/fast")
		scenario.Equal(w, "a manager is active", managersOf(w).Available, false)
	})
}

// withSpareNode starts four nodes, and returns one that has a monitor and a manager but not the operator. Only two
// have OSDs, which keeps the lab light.
func withSpareNode(t *testing.T) (w *scenario.World, victim string) {
	w = scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	w.Put(cluster, small+"storage: [{nodes: [node3, node4], disks: {all: true}}, {nodes: [node1, node2]}]")
	w.Settled(cluster)
	home := w.OperatorPod().Spec.NodeName
	return w, slices.DeleteFunc(managersOn(w), func(n string) bool { return n == home })[0]
}

func placesOfDaemons(w *scenario.World) string {
	return w.Kubectl("-n", v1alpha1.Namespace, "get", "deployments", "-l", v1alpha1.LabelDaemon+" in (mon, mgr)", "-o",
		`jsonpath={range .items[*]}{.metadata.name}@{.metadata.labels.keelson\.dev/node} {end}`)
}

const ciliumTaint = "node.cilium.io/agent-not-ready:NoSchedule"

func TestDaemonsLeaveOnlyADeadNode(t *testing.T) {
	w, victim := withSpareNode(t)
	w.Step("a taint moves nothing", func(w *scenario.World) {
		before := placesOfDaemons(w)
		w.Kubectl("taint", "node", victim, ciliumTaint)
		time.Sleep(20 * time.Second)
		scenario.Equal(w, "the daemons", placesOfDaemons(w), before)
		w.Kubectl("taint", "node", victim, ciliumTaint+"-")
	})
	w.Step("an entry that never applies is reported", func(w *scenario.World) {
		w.Patch(cluster, "storage: [{nodes: [node3, node4], disks: {all: true}}, {nodes: [node1, node2]}, {nodes: [node3], deviceClass: nvme}]")
		w.Stalled(cluster, "spec.storage[2] never applies")
	})
	w.Step("they leave a dead node, although spec.storage is invalid", func(w *scenario.World) {
		w.Patch(cluster, "storage: [{disks: {pathRegex: '('}}], ceph: {monitors: {failoverAfter: 15s}}")
		w.Stalled(cluster, "not an RE2 expression")
		w.Must(w.Lab.NodeOff(w.Ctx(), victim))
		w.Await(monitorLeft(w, victim))
		managersOn(w, victim)
	})
}

func TestASlowBootMovesNoDaemon(t *testing.T) {
	w, victim := withSpareNode(t)
	before := placesOfDaemons(w)
	w.Must(w.Lab.NodeOff(w.Ctx(), victim))
	w.Kubectl("taint", "node", victim, ciliumTaint)
	time.Sleep(6 * time.Minute)
	w.Must(w.Lab.NodeOn(w.Ctx(), victim))
	w.Kubectl("taint", "node", victim, ciliumTaint+"-")
	monitorsAre(w, 3)
	managersOn(w)
	scenario.Equal(w, "the daemons", placesOfDaemons(w), before)
}
