//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

const (
	small      = "driver: ceph, image: keelson.local/ceph:20, profile: Small, "
	firstDisks = "storage: [{disks: {pathRegex: 'lab-.*-a$'}}]"
)

// roundTrip writes a file through a class on one node and reads it on another.
func roundTrip(w *scenario.World, class, from, to string) {
	w.Helper()
	w.Claim(class, class, "64Mi")
	w.Pod("writer", from, class)
	sum := w.Write("writer", "file", 4)
	w.Delete("pod/writer")
	w.Pod("reader", to, class)
	w.Reads("reader", "file", sum)
	w.Delete("pod/reader")
}

// ownSnapshotController gives the lab the snapshot CRDs and Kubernetes' controller for them, as many clusters have.
func ownSnapshotController(w *scenario.World) {
	w.Kubectl("apply", "-f", scenario.Path("internal", "csi", "snapshotcrds"))
	program := filepath.Join(w.TempDir(), "snapshot-controller")
	w.Must(scenario.Failure(scenario.Output(exec.Command(scenario.Path("hack", "go.sh"), "build", "-tags", "netgo,osusergo", "-ldflags", "-s -w", "-o", program,
		"github.com/kubernetes-csi/external-snapshotter/v8/cmd/snapshot-controller"))))
	kubeconfig, err := w.Lab.Kubeconfig()
	w.Must(err)
	controller := exec.Command(program, "--kubeconfig", kubeconfig, "--leader-election", "--leader-election-namespace", "kube-system",
		"--feature-gates", "CSIVolumeGroupSnapshot=false")
	w.Must(controller.Start())
	w.Cleanup(func() {
		w.Must(controller.Process.Kill())
		_ = controller.Wait()
	})
	w.Await(func() error {
		return scenario.Failure(w.TryKubectl("-n", "kube-system", "get", "lease/snapshot-controller-leader"))
	})
}

func TestCeph18(t *testing.T) {
	w := scenario.Bare(t, lab.DefaultSize)
	ownSnapshotController(w)
	w.Keelson("install")
	w.Step("objects wait for each other, in any order", func(w *scenario.World) {
		w.Put("ClientKey/key", "cluster: main, pools: [fast], secret: {namespace: default, name: key}")
		w.Put("Filesystem/shared", "cluster: main")
		w.Put("Pool/fast", "cluster: main")
		w.Is("Pool/fast", v1alpha1.ConditionReady, false, `There is no StorageCluster "main"`)
	})
	w.Step("what changed while the operator was down is caught up", func(w *scenario.World) {
		w.Operator(false)
		w.Put("StorageCluster/main", "driver: ceph, image: keelson.local/ceph:18, "+firstDisks)
		w.Operator(true)
		w.Settled("StorageCluster/main", "Pool/fast", "Filesystem/shared", "ClientKey/key")
	})
	w.Healthy()
	w.Must(scenario.Holds(w.Field("storagecluster/main", ".status.version"), "18."))
	w.Step("the Standard profile", func(w *scenario.World) {
		scenario.Equal(w, "an OSD's request", w.Daemons("osd")[0].Spec.Containers[0].Resources.Requests.Memory().String(), "4Gi")
		w.CephSays("tell osd.0 config get osd_memory_target", strconv.Itoa(4<<30))
	})
	roundTrip(w, "fast", "node1", "node2")
	roundTrip(w, "shared", "node1", "node3")
	w.Step("snapshots are left to the cluster's own controller", func(w *scenario.World) {
		w.Snapshot("block", "fast", "fast")
		w.Snapshot("files", "shared", "shared")
		scenario.Equal(w, "the operator runs a second one", strings.Contains(w.OperatorLogs(), "running one"), false)
	})
	w.Step("S3", func(w *scenario.World) {
		w.ApplyFile("objectstore.yaml")
		photos := w.OpenBucket("photos")
		w.Must(errors.Join(photos.Put("cat", "meow"), photos.Has("cat", "meow")))
	})
}

func TestSingleNode(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1})
	w.Cluster = "solo"
	w.ApplyFile("single-node.yaml")
	w.Settled("StorageCluster/solo", "Pool/solo")
	w.Healthy()
	w.Must(scenario.Holds(w.Keelson("status"), "no redundancy"))
	w.Is("StorageCluster/solo", v1alpha1.ConditionRedundant, false, "one node")
	w.Claim("data", "solo", "64Mi")
	w.Pod("writer", "node1", "data")
	sum := w.Write("writer", "file", 4)
	w.Must(errors.Join(w.Lab.NodeOff(w.Ctx(), "node1"), w.Lab.NodeOn(w.Ctx(), "node1")))
	w.Await(func() error { return scenario.Failure(w.TryIn("writer", "true")) })
	w.Reads("writer", "file", sum)

	w.Step("deleting the cluster removes a store's gateways and Service", func(w *scenario.World) {
		w.Put("ObjectStore/s3", "cluster: solo, replicas: 1, allowNoRedundancy: true, instances: 1")
		w.Ready("ObjectStore/s3")
		w.Empty()
		w.Delete("Pool/solo", "StorageCluster/solo")
		w.Is("ObjectStore/s3", v1alpha1.ConditionReady, false, "There is no StorageCluster")
		scenario.Equal(w, "what is left", w.Kubectl("-n", v1alpha1.Namespace, "get", "deployments,services", "-l", v1alpha1.LabelCluster, "-o", "name"), "")
	})
}

// crushPaths gives each OSD's buckets from the root down, and its class, by the name of its host.
func crushPaths(w *scenario.World) map[string]string {
	type item struct {
		ID       int    `json:"id"`
		Name     string `json:"name"`
		Class    string `json:"device_class"`
		Children []int  `json:"children"`
	}
	items := scenario.CephJSON[struct{ Nodes []item }](w, "osd tree").Nodes
	paths := map[string]string{}
	var walk func(id int, above []string)
	walk = func(id int, above []string) {
		it := items[slices.IndexFunc(items, func(it item) bool { return it.ID == id })]
		if id >= 0 {
			paths[above[len(above)-1]] = strings.Join(above, "/") + " " + it.Class
		}
		for _, child := range it.Children {
			walk(child, append(slices.Clone(above), it.Name))
		}
	}
	walk(-1, nil)
	return paths
}

func TestTopologyAndPlacement(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	for i := 1; i <= 3; i++ {
		w.Kubectl("label", "node", fmt.Sprint("node", i), fmt.Sprint(corev1.LabelTopologyZone, "=z", i), v1alpha1.LabelRack+"=r1")
	}
	w.Kubectl("label", "node", "node4", "role=manager")
	w.Kubectl("taint", "node", "node4", "reserved=yes:NoSchedule")
	w.Put(cluster, small+`storage: [{nodes: [node1], disks: {all: true}, deviceClass: nvme}, {nodes: [node2, node3], disks: {all: true}, deviceClass: ssd}],
  placement: {mgr: {nodeSelector: {role: manager}, tolerations: [{key: reserved, operator: Exists}]}},
  resources: {osd: {limits: {memory: 2Gi}}}, labels: {all: {team: storage}}, annotations: {mon: {note: "a $(b) 'c'"}}`)
	w.Put("Pool/zonal", "cluster: main, failureDomain: zone")
	w.Settled(cluster, "Pool/zonal")
	w.Healthy()

	w.Step("daemons follow the spec", func(w *scenario.World) {
		manager, monitor, osd := w.Daemons("mgr")[0], w.Daemons("mon")[0], w.Daemons("osd")[0]
		scenario.Equal(w, "the manager's node", manager.Spec.NodeName, "node4")
		scenario.Equal(w, "label", manager.Labels["team"], "storage")
		scenario.Equal(w, "annotations", monitor.Annotations["note"]+osd.Annotations["note"], "a $(b) 'c'")
		scenario.Equal(w, "limit", osd.Spec.Containers[0].Resources.Limits.Memory().String(), "2Gi")
	})
	w.Step("CRUSH follows the labels", func(w *scenario.World) {
		for host, path := range crushPaths(w) {
			if want := fmt.Sprintf(`^default/z%s/\S*r1/%s (nvme|ssd)$`, host[4:], host); !regexp.MustCompile(want).MatchString(path) {
				w.Errorf("%s is at %s", host, path)
			}
		}
		w.CephSays("osd pool get zonal crush_rule", "keelson_zone")
	})
	w.Step("device classes", func(w *scenario.World) {
		w.Put("Pool/classy", "cluster: main, deviceClass: ssd")
		w.Stalled("Pool/classy", "the cluster has 2 with disks of class ssd", "set replicas: 2")
		w.Patch("Pool/classy", "replicas: 2")
		w.Settled("Pool/classy")
		fast := strings.TrimSpace(w.Ceph("osd crush class ls-osd nvme"))
		type group struct{ Up []int }
		var groups []group
		w.Await(func() error {
			groups = scenario.CephJSON[struct {
				PGs []group `json:"pg_stats"`
			}](w, "pg ls-by-pool classy").PGs
			if len(groups) == 0 || slices.ContainsFunc(groups, func(pg group) bool { return len(pg.Up) == 0 }) {
				return errors.New("the manager has not heard of every placement group")
			}
			return nil
		})
		for _, pg := range groups {
			if len(pg.Up) != 2 || strings.Contains(fmt.Sprint(pg.Up), fast) {
				w.Errorf("a placement group is on %v, and osd.%s has another class", pg.Up, fast)
			}
		}
	})
	w.Step("an administrator's CRUSH edits outlast an edit that restarts the OSDs", func(w *scenario.World) {
		w.Ceph("osd crush add-bucket mine rack zone=z2")
		w.Ceph("osd crush move node2 rack=mine")
		w.Ceph("osd crush reweight osd.0 0.02")
		tree := func() string { return w.Ceph("osd crush tree") }
		before, monitor := tree(), w.Daemons("mon")[0].UID
		w.Patch(cluster, "annotations: {osd: {round: two}}")
		w.Await(func() error {
			if osds := w.Daemons("osd"); len(osds) < 3 || slices.ContainsFunc(osds, func(p corev1.Pod) bool { return p.Annotations["round"] != "two" }) {
				return errors.New("not every OSD has restarted")
			}
			return nil
		})
		w.Settled(cluster)
		scenario.Equal(w, "the CRUSH tree", tree(), before)
		scenario.Equal(w, "a monitor's pod", w.Daemons("mon")[0].UID, monitor)
	})
}
