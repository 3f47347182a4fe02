//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// osdOn returns the OSD of a disk, and the ID in its label.
func osdOn(w *scenario.World, node, letter string) (osd int, device string) {
	w.Helper()
	w.Await(func() error {
		disk := diskAt(w, lab.DiskPath(node, letter))
		for _, o := range scenario.CephJSON[struct {
			OSDs []struct {
				OSD, Up int
				UUID    string
			}
		}](w, "osd dump").OSDs {
			if disk.Owner != nil && o.UUID == disk.Owner.DeviceID && o.Up == 1 {
				osd, device = o.OSD, o.UUID
				return nil
			}
		}
		return fmt.Errorf("disk %s of %s has no OSD that is up: %s", letter, node, disk.Message)
	})
	return osd, device
}

func TestRetireDisks(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	finish := loaded(w, "fast", "node1")
	osds := func(w *scenario.World, n int) {
		w.Helper()
		w.CephSays("osd stat", fmt.Sprintf("%d osds: %d up", n, n))
		w.Settled(cluster)
		w.Healthy()
		scenario.Equal(w, "OSDs' pods", len(w.Daemons("osd")), n)
	}

	w.Step("what has nowhere to go is refused", func(w *scenario.World) {
		w.Refused(scenario.Failure(w.TryKeelson("disk", "remove", "--yes", lab.DiskPath("node2", "a"))), "the pool fast needs 3 hosts, and 2 would be left")
		scenario.Equal(w, "spec.retire", w.Field(cluster, ".spec.retire"), "")
	})
	w.Step("a dead disk's replacement keeps its OSD's ID", func(w *scenario.World) {
		osd, device := osdOn(w, "node2", "a")
		w.Must(w.Lab.DiskPull(w.Ctx(), "node2", "a"))
		w.Stalled(cluster, "keelson disk replace "+device)
		w.CephSays("osd stat", "2 up")
		w.Keelson("disk", "replace", "--yes", device)
		w.Patch(cluster, "storage: [{nodes: [node2], disks: {all: true}}, {disks: {pathRegex: 'lab-.*-a$'}}]")
		successor, _ := osdOn(w, "node2", "b")
		scenario.Equal(w, "the new disk's OSD", successor, osd)
		osds(w, 3)
	})
	w.Step("a removed disk is not taken again until it is wiped", func(w *scenario.World) {
		w.Must(w.Lab.DiskPush(w.Ctx(), "node2", "a"))
		w.Await(diskIs(w, lab.DiskPath("node2", "a"), v1alpha1.DiskUnavailable, "Removed"))
		osds(w, 3)
		w.Keelson("disk", "wipe", "--yes", lab.DiskPath("node2", "a"))
		w.Must(scenario.Holds(w.Field(cluster, ".spec.retire"), "Wipe"))
		osds(w, 4)
	})
	w.Step("data moves off a live disk first", func(w *scenario.World) {
		w.Must(scenario.Holds(w.Keelson("disk", "remove", "--yes", lab.DiskPath("node2", "b")), "Moving data off osd.", "objects are to be copied", "Done."))
		osds(w, 3)
		w.Await(diskIs(w, lab.DiskPath("node2", "b"), v1alpha1.DiskUnavailable, "Removed"))
	})
	w.Step("an entry in the spec wipes it", func(w *scenario.World) {
		w.Patch(cluster, "retire: [{action: Wipe, device: "+diskAt(w, lab.DiskPath("node2", "b")).Owner.DeviceID+"}]")
		osds(w, 4)
	})
	w.Step("an OSD follows its disk to another node", func(w *scenario.World) {
		osd, _ := osdOn(w, "node2", "b")
		w.Must(errors.Join(w.Lab.DiskPull(w.Ctx(), "node2", "b"), w.Lab.DiskMove(w.Ctx(), "node2", "b", "node3", "c")))
		w.CephSays(fmt.Sprint("osd find ", osd), `"host": "node3"`, "10.200.0.13")
		osds(w, 4)
	})
	w.Step("the last copy is never given up, and a dead disk blocks no drain", func(w *scenario.World) {
		w.Put("Pool/frail", "cluster: main, replicas: 1, allowNoRedundancy: true, failureDomain: disk, deletionPolicy: Delete")
		w.Ready("Pool/frail")
		osd, device := osdOn(w, "node3", "c")
		w.Must(w.Lab.DiskPull(w.Ctx(), "node3", "c"))
		w.Ceph(fmt.Sprint("osd set-group noup osd.", osd))
		w.Ceph(fmt.Sprint("osd down ", osd))
		w.Refused(scenario.Failure(w.TryKeelson("disk", "remove", "--yes", device)), "may hold the last copy of")
		w.Patch("Pool/frail", "deletionPolicy: Retain")
		w.Delete("Pool/frail")
		w.AsAdmin("ceph config set mon mon_allow_pool_delete true; until ceph osd pool rm frail frail --yes-i-really-really-mean-it; do sleep 1; done")
		w.Ceph(fmt.Sprint("osd out ", osd))
		w.Is("StorageNode/main.node2", v1alpha1.ConditionDrainable, true)
		w.Keelson("disk", "remove", "--yes", device)
		osds(w, 3)
	})
	finish()
}

func TestRetireNodes(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 5, Disks: 1})
	w.Put(cluster, small+firstDisks)
	w.Settled(cluster)
	w.Step("an empty cluster blocks no drain", func(w *scenario.World) {
		w.Kubectl("drain", "node1", "node2", "--ignore-daemonsets", "--delete-emptydir-data", "--dry-run=server", "--timeout=30s")
	})
	w.Put("Pool/fast", "cluster: main")
	finish := loaded(w, "fast", "node5")
	gone := func(w *scenario.World, node string, left int) {
		w.Helper()
		w.Keelson("node", "remove", "--yes", node)
		monitorsAre(w, 3)
		w.Settled(cluster)
		w.Healthy()
		w.CephSays("osd stat", fmt.Sprintf("%d osds: %d up", left, left))
		scenario.Equal(w, "the node is in CRUSH", strings.Contains(w.Ceph("osd tree"), node), false)
	}
	dead, live := "node1", "node2"
	if w.OperatorPod().Spec.NodeName == dead {
		dead, live = live, dead
	}
	w.Step("a live node", func(w *scenario.World) { gone(w, live, 4) })
	w.Step("a dead node", func(w *scenario.World) {
		w.Must(w.Lab.NodeOff(w.Ctx(), dead))
		w.Delete("node/" + dead)
		gone(w, dead, 3)
	})
	w.Step("one too many", func(w *scenario.World) {
		monitors := podsOf(w, "mon")
		w.Refused(scenario.Failure(w.TryKeelson("node", "remove", "--yes", "node3")), "needs 3 hosts, and 2 would be left")
		w.Settled(cluster)
		scenario.Equal(w, "the monitors", podsOf(w, "mon"), monitors)
	})
	finish()
}

func TestTwoDisksOnEachNode(t *testing.T) {
	w := scenario.Fresh(t, lab.DefaultSize)
	w.Put(cluster, small+"storage: [{disks: {all: true}}]")
	w.Put("Pool/fast", "cluster: main")
	finish := loaded(w, "fast", "node1")
	w.Settled(cluster)

	w.Step("OSDs restart a node at a time", func(w *scenario.World) {
		most := 0
		w.Patch(cluster, "annotations: {osd: {round: two}}")
		w.Await(func() error {
			var restarting appsv1.DeploymentList
			w.Must(w.Client.List(w.Ctx(), &restarting, client.HasLabels{"keelson.dev/restarting"}))
			most = max(most, len(restarting.Items))
			for _, d := range restarting.Items {
				scenario.Equal(w, "the node of "+d.Name, d.Labels[v1alpha1.LabelNode], restarting.Items[0].Labels[v1alpha1.LabelNode])
			}
			return w.Check(cluster, v1alpha1.ConditionReconciling, false)
		})
		scenario.Equal(w, "the most that restarted together", most, 2)
	})
	w.Step("a live disk's replacement keeps its OSD's ID", func(w *scenario.World) {
		osd, _ := osdOn(w, "node2", "b")
		w.Must(scenario.Holds(w.Keelson("disk", "replace", "--yes", lab.DiskPath("node2", "b")), "Done."))
		w.Must(w.Lab.DiskAdd(w.Ctx(), "node2", "c"))
		successor, _ := osdOn(w, "node2", "c")
		scenario.Equal(w, "the new disk's OSD", successor, osd)
	})
	finish()
}

func TestReplaceOutlastsARestart(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 3})
	w.Put(cluster, small+"storage: [{disks: {all: true}}]")
	w.Put("Pool/fast", "cluster: main, replicas: 2, failureDomain: disk")
	finish := loaded(w, "fast", "node1")
	w.Settled(cluster)
	osd, device := osdOn(w, "node1", "a")
	// These keep the data from arriving elsewhere, and the OSD from coming back.
	w.Ceph("osd set nobackfill")
	w.Ceph("osd set norecover")
	w.Keelson("disk", "replace", "--yes", "--wait=false", device)
	w.Is(cluster, v1alpha1.ConditionRetiring, true, "Moving data off")
	w.Ceph(fmt.Sprint("osd set-group noup osd.", osd))
	w.Delete("-n", v1alpha1.Namespace, "pods", "-l", fmt.Sprintf("%s=osd,%s=%d", v1alpha1.LabelDaemon, v1alpha1.LabelDaemonID, osd))
	w.Is(cluster, v1alpha1.ConditionRetiring, true, "is down, and is kept until")
	time.Sleep(15 * time.Second)
	w.Must(scenario.Holds(w.Ceph("osd dump"), device))

	w.Ceph(fmt.Sprint("osd unset-group noup osd.", osd))
	w.CephSays("osd stat", "3 up")
	w.Ceph("osd unset nobackfill")
	w.Ceph("osd unset norecover")
	w.CephSays("osd tree", "destroyed")
	finish()
}
