//go:build lab

package core_test

import (
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// TestDemo runs the script behind `make demo`, and then looks at what it has made.
func TestDemo(t *testing.T) {
	w := scenario.Fresh(t, lab.DefaultSize)
	out, err := scenario.Output(w.Command(scenario.Path("hack", "demo.sh")))
	w.Must(err)
	t.Log(out)
	w.Must(scenario.Holds(out, "The checksums match.", "StorageCluster main: Ready", "Try next:"))
	scenario.Equal(w, "the writer's node", w.Field("pod/writer", ".spec.nodeName"), "node1")
	scenario.Equal(w, "the reader's node", w.Field("pod/reader", ".spec.nodeName"), "node2")

	w.Step("the cluster is healthy and spread out", func(w *scenario.World) {
		w.Healthy()
		for daemon, want := range map[string]int{"mon": 3, "mgr": 2, "osd": 3} {
			nodes := map[string]bool{}
			for _, pod := range w.Daemons(daemon) {
				nodes[pod.Spec.NodeName] = true
				scenario.Equal(w, "priority of "+pod.Name, pod.Spec.PriorityClassName, "system-node-critical")
			}
			scenario.Equal(w, "nodes with a "+daemon, len(nodes), want)
		}
		scenario.Equal(w, "status.id", w.Field("storagecluster/main", ".status.id"), w.Ceph("fsid"))
		w.CephSays("osd pool get fast size", "size: 3")
		scenario.Equal(w, "disks in use", strings.Count(w.Keelson("disks"), "InUse"), 3)
	})
	w.Step("installing again restarts nothing", func(w *scenario.World) {
		pods := func() string { return w.Kubectl("-n", v1alpha1.Namespace, "get", "pods", "-o", "name") }
		before := pods()
		w.Keelson("install")
		scenario.Equal(w, "pods", pods(), before)
	})
	w.Step("deleting the claim puts its volume in the trash", func(w *scenario.World) {
		volume := w.Bound("demo")
		w.Empty()
		w.Must(scenario.Holds(w.AsAdmin("rbd trash ls fast"), volume))
		scenario.Equal(w, "images", w.AsAdmin("rbd ls fast"), "")
	})
	w.Share()
}
