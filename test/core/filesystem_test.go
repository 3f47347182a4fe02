//go:build lab

package core_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestSharedFiles(t *testing.T) {
	w := scenario.Quickstart(t)
	const fs = "Filesystem/shared"
	w.ApplyFile("filesystem.yaml")
	w.Settled(fs)
	w.Healthy()
	w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	nodes := []string{"node1", "node2", "node3"}
	for _, node := range nodes {
		w.Launch(node, node, "files")
	}
	w.Running(nodes...)
	sums := map[string]string{}

	w.Step("three nodes write at once, also while the active server is killed", func(w *scenario.World) {
		var loads []scenario.Load
		for _, node := range nodes {
			loads = append(loads, w.StartLoad(node))
			sums[node] = w.Write(node, node, 2)
		}
		active := regexp.MustCompile(`0=(\S+)=up:active`).FindStringSubmatch(w.Ceph("mds stat"))
		if active == nil {
			w.Fatal("no server is active")
		}
		servers := w.Daemons("mds")
		scenario.Equal(w, "the servers share a node", servers[0].Spec.NodeName == servers[1].Spec.NodeName, false)
		w.Kill(servers[slices.IndexFunc(servers, func(p corev1.Pod) bool { return p.Labels[v1alpha1.LabelDaemonID] == active[1] })])
		for _, load := range loads {
			load.Stop()
		}
		for _, reader := range nodes {
			for file, sum := range sums {
				w.Reads(reader, file, sum)
			}
		}
	})
	w.Step("the quota bites until the claim grows", func(w *scenario.World) {
		// Clients count a directory's size lazily, so a quota bites a little late.
		const fill = "for i in $(seq 12); do dd if=/dev/zero of=/data/fill$i bs=1M count=10 conv=fsync; done"
		w.Refused(scenario.Failure(w.TryIn("node1", fill)), "quota exceeded")
		w.Patch("pvc/files", "resources: {requests: {storage: 256Mi}}")
		w.FieldIs("pvc/files", ".status.capacity.storage", "256Mi")
		w.In("node1", fill+"; rm /data/fill*")
	})
	w.Step("Retain keeps the files", func(w *scenario.World) {
		revive := w.Forget("files")
		w.Delete(fs)
		w.Healthy()
		scenario.Equal(w, "servers", len(w.Daemons("mds")), 0)
		w.Put(fs, "cluster: main, deletionPolicy: Delete")
		w.Ready(fs)
		revive()
		w.Pod("reader", "node2", "files")
		for file, sum := range sums {
			w.Reads("reader", file, sum)
		}
	})
	w.Step("Delete erases it", func(w *scenario.World) {
		w.Empty()
		w.Delete(fs)
		scenario.Equal(w, "its pools are in Ceph", strings.Contains(w.Ceph("osd pool ls"), "shared"), false)
		scenario.Equal(w, "its keys are in Ceph", strings.Contains(w.Ceph("auth ls"), "shared"), false)
	})
}
