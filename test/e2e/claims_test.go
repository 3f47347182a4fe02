//go:build lab

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// makeCloud runs a second cluster on node1. Its class "cloud" has volumes that really move between nodes.
func makeCloud(w *scenario.World) {
	w.Put("StorageCluster/provider", scenario.OnNode1)
	w.Put("Pool/cloud", "cluster: provider, replicas: 1, allowNoRedundancy: true, keepDeleted: 0s")
}

func inSystem(w *scenario.World) *scenario.World {
	system := *w
	system.Namespace = v1alpha1.Namespace
	return &system
}

// nodesWith waits until so many of the cluster's daemons of a type are ready, and none is on the nodes to avoid.
func nodesWith(w *scenario.World, daemonType string, count int, avoid ...string) (nodes []string) {
	w.Helper()
	w.Await(func() error {
		nodes = nil
		for _, pod := range w.Daemons(daemonType) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				nodes = append(nodes, pod.Spec.NodeName)
			}
		}
		if slices.Sort(nodes); len(nodes) != count || slices.ContainsFunc(nodes, func(n string) bool { return slices.Contains(avoid, n) }) {
			return fmt.Errorf("%s runs on %v", daemonType, nodes)
		}
		return nil
	})
	return nodes
}

// layoutIn describes where Ceph wants each placement group, and which OSDs it has. It computes the former from the
// map, since the managers' statistics lag behind it.
func layoutIn(w *scenario.World) string {
	groups := w.AsAdmin(`ceph osd getmap -o /tmp/map 2>/dev/null; osdmaptool /tmp/map --test-map-pgs-dump 2>/dev/null | grep '^[0-9]*\.[0-9a-f]*\s'`)
	return fmt.Sprint(groups, scenario.CephJSON[struct{ OSDs []struct{ UUID string } }](w, "osd dump"))
}

func TestClaims(t *testing.T) {
	w := scenario.Bare(t, lab.Size{Nodes: 5, Disks: 1})
	pool := []string{"node2", "node3", "node4", "node5"}
	w.Kubectl(slices.Concat([]string{"cordon"}, pool)...)
	w.Keelson("install")
	w.Kubectl(slices.Concat([]string{"uncordon"}, pool)...)
	w.Kubectl(slices.Concat([]string{"label", "node"}, pool, []string{"pool=cloud", corev1.LabelTopologyZone + "=a"})...)
	apply := func(w *scenario.World, size string, count int) {
		w.Put(cluster, fmt.Sprintf("driver: ceph, image: keelson.local/ceph:20, profile: Small, network: {mode: Pod}, storage: "+
			"[{nodeSelector: {matchLabels: {pool: cloud}}, claims: {storageClass: cloud, size: %s, count: %d, maxNodes: 2}}]", size, count))
		w.Put("Pool/fast", "cluster: main, replicas: 2")
	}
	serves := func(w *scenario.World, osds int) {
		w.Helper()
		w.CephSays("osd stat", fmt.Sprintf("%d osds: %[1]d up", osds))
		w.Settled(cluster)
		w.Healthy()
		w.Must(scenario.Holds(w.AsAdmin("rados -p fast get planted - | tail -n 2"), marker))
	}
	var id, placement string

	w.Step("OSDs and a monitor start on claims", func(w *scenario.World) {
		apply(w, "2Gi", 1)
		w.Stalled(cluster, "There is no StorageClass cloud")
		makeCloud(w)
		w.Ready(cluster, "Pool/fast")
		plant(w)
		serves(w, 2)
		scenario.Equal(w, "the nodes of the OSDs", fmt.Sprint(nodesWith(w, "osd", 2)), "[node2 node3]")
		scenario.Equal(w, "what the nodes keep", w.On("node2", "ls -A /var/lib/keelson/main 2>/dev/null || :"), "")
		id, placement = w.Field(cluster, ".status.id"), layoutIn(w)
	})
	w.Step("a drained node's daemons follow their volumes", func(w *scenario.World) {
		monitor := w.Daemons("mon")[0]
		drained := w.Daemons("osd")[slices.IndexFunc(w.Daemons("osd"), func(p corev1.Pod) bool { return p.Spec.NodeName != monitor.Spec.NodeName })].Spec.NodeName
		w.Kubectl("drain", drained, "--ignore-daemonsets", "--timeout", scenario.Patience().String())
		nodesWith(w, "osd", 2, drained)
		w.Kubectl("label", "node", drained, "pool-")
		w.Kubectl("uncordon", drained)
		serves(w, 2)
		scenario.Equal(w, "the placement", layoutIn(w), placement)
	})
	w.Step("the monitor's node is lost", func(w *scenario.World) {
		monitor := w.Daemons("mon")[0]
		lost := monitor.Spec.NodeName
		w.Must(w.Lab.NodeOff(w.Ctx(), lost))
		w.Kubectl("taint", "node", lost, corev1.TaintNodeOutOfService+"=gone:NoExecute")
		nodesWith(w, "mon", 1, lost)
		w.Kubectl("delete", "node", lost)
		scenario.Equal(w, "the nodes of the OSDs", fmt.Sprint(nodesWith(w, "osd", 2, lost)), "[node4 node5]")
		serves(w, 2)
		scenario.Equal(w, "the monitor", w.Daemons("mon")[0].Labels[v1alpha1.LabelDaemonID], monitor.Labels[v1alpha1.LabelDaemonID])
		scenario.Equal(w, "the placement", layoutIn(w), placement)
		w.Refused(scenario.Failure(w.TryKubectl("get", "storagenode", "main."+lost)), "not found")
		w.Must(w.Lab.NodeOn(w.Ctx(), lost))
	})
	w.Step("the cluster is adopted from its claims on other nodes", func(w *scenario.World) {
		w.Delete("pool/fast")
		w.Delete(cluster)
		inSystem(w).Delete("secret/main.identity")
		// Kubernetes would wait six minutes for a volume that was still mounted on a node when that went.
		w.Await(func() error { return scenario.Holds("["+w.Kubectl("get", "volumeattachments", "-o", "name")+"]", "[]") })
		for _, node := range []string{"node4", "node5"} {
			w.Must(w.Lab.NodeOff(w.Ctx(), node))
			w.Kubectl("delete", "node", node)
		}
		apply(w, "2Gi", 1)
		w.Stalled(cluster, "waits for a free node in a")
		w.Kubectl("label", "node", "node2", "node3", "--overwrite", "pool=cloud", corev1.LabelTopologyZone+"=a")
		w.Ready(cluster)
		scenario.Equal(w, "the fsid", w.Field(cluster, ".status.id"), id)
		serves(w, 2)
		scenario.Equal(w, "the placement", layoutIn(w), placement)
	})
	w.Step("larger claims are used, and a lower count retires nothing", func(w *scenario.World) {
		apply(w, "3Gi", 2)
		w.CephSays("df", "12 GiB")
		serves(w, 4)
		apply(w, "3Gi", 1)
		w.Is(cluster, v1alpha1.ConditionNotice, true, "main-set0-data-1", "keeps serving")
		serves(w, 4)
		w.Keelson("disk", "remove", "--yes", "main-set0-data-1")
		disk := w.Field("disks", `.items[?(@.status.volumeOf.claim=="main-set0-data-1")].metadata.name`)
		w.Await(func() error { return scenario.Holds(w.Field("disk/"+disk, ".status.message"), "keelson disk wipe") })
		w.Keelson("disk", "wipe", "--yes", disk)
		w.Await(func() error {
			if claims := inSystem(w).Kubectl("get", "pvc", "-o", "name"); strings.Contains(claims, "set0-data-1") {
				return fmt.Errorf("the claim is left: %s", claims)
			}
			return nil
		})
		serves(w, 3)
	})
	w.Step("the monitor is rebuilt from the OSDs", func(w *scenario.World) {
		w.AsAdmin("rm -r /keelson/state/mon-*")
		recoverFromOSDs(w)
		serves(w, 3)
	})
	w.Step("Delete erases the claims", func(w *scenario.World) {
		w.AsAdmin("rados -p fast rm planted")
		w.Delete("pool/fast")
		w.Patch(cluster, "deletionPolicy: Delete")
		w.Kubectl("annotate", cluster, v1alpha1.AnnotationConfirmErase+"="+id)
		w.Delete(cluster)
		w.Await(func() error { return scenario.Holds("["+inSystem(w).Kubectl("get", "pvc", "-o", "name")+"]", "[]") })
	})
}
