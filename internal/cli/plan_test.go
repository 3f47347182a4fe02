//go:build apiserver

package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/plan"
)

func TestInitAndPlan(t *testing.T) {
	server := connect(t)
	run(t, nil, "init").fails("no node has a blank, local disk")
	for _, node := range []string{"ash", "birch", "cedar"} {
		server.Create(t, &corev1.Node{ObjectMeta: named(node), Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}})
		blank := v1alpha1.DiskStatus{
			Node: node, Path: "/dev/sdb", Links: []string{"/dev/disk/by-id/ata-" + node}, Size: resource.MustParse("100Gi"),
			Type: v1alpha1.DiskLocal, State: v1alpha1.DiskAvailable,
		}
		used, remote := blank, blank
		used.Path, used.Links, used.State, used.Reason, used.Message = "/dev/sda", nil, v1alpha1.DiskUnavailable, "Mounted", "It is \x1b[2Jmounted"
		remote.Path, remote.Links, remote.Type = "/dev/sdc", nil, v1alpha1.DiskNetwork
		for name, status := range map[string]v1alpha1.DiskStatus{".a": used, ".b": blank, ".c": remote} {
			server.Create(t, &v1alpha1.Disk{ObjectMeta: named(node + name), Status: status})
		}
	}
	planOf := func(text string, args ...string) result {
		return run(t, strings.NewReader(text), append([]string{"plan", "-f", "-"}, args...)...)
	}

	draft := run(t, nil, "init", "--name", "first").prints("/dev/disk/by-id/ata-birch", "replicas: 3").omits("/dev/sd")
	if !strings.Contains(draft.err, "/dev/sdc on ash is blank, but is left out") {
		t.Errorf("init says nothing of a network volume:\n%s", draft.err)
	}
	planOf(draft.out).prints("Cluster first (ceph, new): 300 GiB raw on 3 nodes", "ash /dev/sdb /dev/disk/by-id/ata-ash 100 GiB ssd Take",
		"Pool first-block 3 replicas 95 GiB losing 2 hosts losing 1 host", "Memory requested: 20 GiB").omits("Problem")
	var parsed plan.Forecast
	must(t, json.Unmarshal([]byte(planOf(draft.out, "-o", "json").out), &parsed))
	if len(parsed.Clusters) != 1 || parsed.Clusters[0].MemoryBytes != 20<<30 {
		t.Errorf("got %+v", parsed)
	}
	planOf(run(t, nil, "init", "--claims", "gp3", "--claim-size", "200Gi").prints("maxNodes: 3", "mode: Pod").out).
		prints("600 GiB raw on 3 nodes", "A new volume of the class gp3").omits("Problem")
	if got := run(t, nil, "init", "--database-size", "10Gi"); got.code != 1 || !strings.Contains(got.err, "no node has both") {
		t.Errorf("without a spinning disk, got exit code %d and %q", got.code, got.err)
	}
	spinning := &v1alpha1.Disk{ObjectMeta: named("ash.d"), Status: v1alpha1.DiskStatus{
		Node: "ash", Path: "/dev/sdd", Size: resource.MustParse("1Ti"), Rotational: true, Type: v1alpha1.DiskLocal, State: v1alpha1.DiskAvailable,
	}}
	server.Create(t, spinning)
	planOf(run(t, nil, "init", "--encrypt", "--database-size", "10Gi").prints("secretName: main-disk-key").out).prints("Keep a copy", "1.2 TiB raw",
		"slices for databases: 9 of 10240 MiB", "hdd Take It is blank, and is encrypted; its database goes on /dev/sdb")
	must(t, server.Client.Delete(t.Context(), spinning))
	var clusters v1alpha1.StorageClusterList
	if must(t, server.Client.List(t.Context(), &clusters)); len(clusters.Items) > 0 {
		t.Errorf("a cluster has been made: %s", clusters.Items[0].Name)
	}

	server.Create(t, &v1alpha1.StorageCluster{ObjectMeta: named("first"), Spec: v1alpha1.StorageClusterSpec{
		Driver: "ceph", Image: "i", Storage: []v1alpha1.Storage{{Disks: &v1alpha1.DiskSelector{All: true}}},
	}})
	const pool = "apiVersion: keelson.dev/v1alpha1\nkind: Pool\nmetadata: {name: p}\nspec:\n  cluster: first\n"
	planOf(pool+"  replicas: 4").prints("(ceph, exists)", "Refuse Mounted: It is [2Jmounted", "does not fit", "Problem: Pool p needs 4 hosts")
	planOf(pool + "  replica: 4").fails("standard input: line 6: spec.replica: there is no such field")
	planOf(strings.Replace(draft.out, "driver: ceph", "driver: nfs", 1)).fails("line 6: spec.driver: driver cannot change")
	run(t, nil, "init", "--name", "first").fails("exists")
}
