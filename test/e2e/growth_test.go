//go:build lab

package e2e_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

type osdSpace struct {
	ID      int     `json:"id"`
	Class   string  `json:"device_class"`
	Weight  float64 `json:"crush_weight"`
	KiB     int64   `json:"kb"`
	UsedKiB int64   `json:"kb_used"`
	PGs     int     `json:"pgs"`
}

func spaceOfOSD(w *scenario.World, id int) osdSpace {
	w.Helper()
	all := scenario.CephJSON[struct{ Nodes []osdSpace }](w, "osd df").Nodes
	if i := slices.IndexFunc(all, func(o osdSpace) bool { return o.ID == id }); i >= 0 {
		return all[i]
	}
	return osdSpace{ID: -1}
}

// hasFreeSpace waits until an OSD has a size, nearly all of it free, and the weight of that size.
func hasFreeSpace(w *scenario.World, id int, gibibytes int64) {
	w.Helper()
	w.Await(func() error {
		if o := spaceOfOSD(w, id); o.KiB != gibibytes<<20 || o.UsedKiB > 2<<20 || math.Abs(o.Weight*1024/float64(gibibytes)-1) > 0.01 {
			return fmt.Errorf("osd.%d should have %d GiB, and is %+v", id, gibibytes, o)
		}
		return nil
	})
}

func podOfOSD(w *scenario.World, id int) (found corev1.Pod) {
	w.Helper()
	w.Await(func() error {
		for _, found = range w.Daemons("osd") {
			if found.Labels[v1alpha1.LabelDaemonID] == fmt.Sprint(id) {
				return nil
			}
		}
		return fmt.Errorf("osd.%d has no pod", id)
	})
	return found
}

func replacePod(w *scenario.World, osd int) {
	w.Helper()
	w.Kubectl("-n", v1alpha1.Namespace, "delete", "pod", podOfOSD(w, osd).Name, "--timeout", scenario.Patience().String())
}

// everyGroupHas waits until CRUSH gives each placement group of a pool a number of OSDs, and all are clean.
func everyGroupHas(w *scenario.World, pool string, copies int) {
	w.Helper()
	w.Await(func() error {
		groups := scenario.CephJSON[struct {
			Groups []struct {
				PGID, State string
				Up          []int
			} `json:"pg_stats"`
		}](w, "pg ls-by-pool "+pool).Groups
		for _, g := range groups {
			if len(g.Up) != copies || slices.Contains(g.Up, math.MaxInt32) || !strings.HasPrefix(g.State, "active+clean") {
				return fmt.Errorf("placement group %s is %s on %v", g.PGID, g.State, g.Up)
			}
		}
		if len(groups) == 0 {
			return fmt.Errorf("the pool %s has no placement groups", pool)
		}
		return nil
	})
}

func TestEnlargedDisks(t *testing.T)         { enlargeDisks(t, "20") }
func TestEnlargedDisksOnCeph18(t *testing.T) { enlargeDisks(t, "18") }

// The release starts two OSDs on enlarged disks. BlueStore counts the new space as used on the one that stopped
// in good order. The one that crashed uses it, unknown to its own free list.
func enlargeDisks(t *testing.T, version string) {
	w := scenario.Released(t, lab.Size{Nodes: 3, Disks: 1})
	// On flash, BlueStore keeps its allocation map in a file that a crash loses. The lab's disks may claim to rotate.
	for _, node := range []string{"node1", "node2"} {
		name := filepath.Base(w.On(node, "realpath "+lab.DiskPath(node, "a")))
		w.Must(os.WriteFile(filepath.Join("/sys/block", name, "queue/rotational"), []byte("0"), 0))
	}
	w.Put(cluster, strings.Replace(small, "ceph:20", "ceph:"+version, 1)+firstDisks)
	w.Put("Pool/fast", "cluster: main")
	w.Settled(cluster, "Pool/fast")
	w.Claim("kept", "fast", "128Mi")
	w.Pod("kept", "node1", "kept")
	sum := w.Write("kept", "file", 24)
	var osds [3]int
	for i := range osds {
		osds[i], _ = osdOn(w, fmt.Sprint("node", i+1), "a")
	}
	grow := func(w *scenario.World, node, size string) {
		w.Helper()
		w.Must(scenario.Failure(scenario.Output(w.Command(scenario.Path("bin", "keelson-lab"), "disk", "grow", node, "a", size))))
	}

	w.Step("disks that the release has started on", func(w *scenario.World) {
		grow(w, "node1", "250Gi")
		grow(w, "node2", "20Gi")
		replacePod(w, osds[0])
		w.Kill(podOfOSD(w, osds[1]))
		w.Await(func() error {
			if orderly, crashed := spaceOfOSD(w, osds[0]), spaceOfOSD(w, osds[1]); orderly.UsedKiB < 240<<20 || crashed.KiB != 20<<20 || crashed.UsedKiB > 2<<20 {
				return fmt.Errorf("under the release, the OSDs are %+v and %+v", orderly, crashed)
			}
			return nil
		})
		others, untouched := podsOf(w, "mon", "mgr"), podOfOSD(w, osds[2]).UID
		w.UpgradeKeelson()
		hasFreeSpace(w, osds[0], 250)
		hasFreeSpace(w, osds[1], 20)
		w.Settled(cluster, "Pool/fast")
		scenario.Equal(w, "the monitors and managers", podsOf(w, "mon", "mgr"), others)
		scenario.Equal(w, "the third OSD's pod", podOfOSD(w, osds[2]).UID, untouched)
	})
	w.Step("hosts as unequal as these leave no placement group short", func(w *scenario.World) {
		w.Ceph("osd pool set fast pg_num 64")
		w.CephSays("osd pool get fast pgp_num", "64")
		everyGroupHas(w, "fast", 3)
	})
	w.Step("a disk that grows under its OSD waits for the gate", func(w *scenario.World) {
		before := podOfOSD(w, osds[2]).UID
		w.Ceph(fmt.Sprint("osd set-group noup osd.", osds[1]))
		w.Ceph(fmt.Sprint("osd down ", osds[1]))
		w.CephSays("pg stat", "undersized")
		grow(w, "node3", "30Gi")
		w.Is("StorageNode/main.node3", v1alpha1.ConditionReconciling, true, "waiting to restart")
		scenario.Equal(w, "the OSD's pod", podOfOSD(w, osds[2]).UID, before)
		w.Ceph(fmt.Sprint("osd unset-group noup osd.", osds[1]))
		hasFreeSpace(w, osds[2], 30)
		w.Settled(cluster)
	})
	w.Step("a disk grows again while its OSD is down", func(w *scenario.World) {
		w.Must(w.Lab.DiskPull(w.Ctx(), "node2", "a"))
		replacePod(w, osds[1])
		grow(w, "node2", "120Gi")
		w.Must(w.Lab.DiskPush(w.Ctx(), "node2", "a"))
		hasFreeSpace(w, osds[1], 120)
		w.Settled(cluster)
	})
	w.Write("kept", "more", 24)
	scenario.Equal(w, "the file", w.In("kept", "dd if=/data/file iflag=direct bs=1M 2>/dev/null | sha256sum"), sum)
	w.Healthy()

	w.Step("a daemon that the release has started reports its crash", func(w *scenario.World) {
		manager := w.Daemons("mgr")[0]
		inDaemon(w, manager, "until [ -L /var/lib/ceph/crash ]; do sleep 1; done")
		w.Signal(manager, "ABRT")
		w.Is(cluster, v1alpha1.ConditionDegraded, true, "RECENT_CRASH", "mgr.a")
	})
}

func TestNewOSDsAndLabels(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	const node4 = "StorageNode/main.node4"
	for _, n := range []string{"1", "2", "3"} {
		w.Kubectl("label", "node", "node"+n, v1alpha1.LabelRack+"=r"+n)
	}
	w.Put(cluster, small+"storage: [{nodes: [node1, node2, node3], disks: {all: true}, deviceClass: ssd}]")
	w.Put("Pool/racked", "cluster: main, failureDomain: rack, deviceClass: ssd, deletionPolicy: Delete")
	w.Settled(cluster, "Pool/racked")
	if w.Told("racked", driver.ReasonTopology) == nil {
		w.Error("the first Pool was Stalled while its OSDs started")
	}
	scenario.Equal(w, "placement groups on three OSDs", w.Ceph("osd pool get racked pg_num"), "pg_num: 8")
	weighs := func(w *scenario.World, id int, want bool) {
		w.Helper()
		w.Await(func() error {
			if o := spaceOfOSD(w, id); o.ID != id || (o.Weight > 0) != want {
				return fmt.Errorf("osd.%d is %+v", id, o)
			}
			return nil
		})
	}

	w.Step("an OSD that cannot come up has no weight", func(w *scenario.World) {
		w.Ceph("osd set noup")
		w.Must(w.Lab.DiskAdd(w.Ctx(), "node1", "b"))
		w.Patch(cluster, "storage: [{disks: {all: true}, deviceClass: ssd}]")
		w.CephSays("osd crush tree", "osd.3", "osd.4")
		weighs(w, 3, false)
		weighs(w, 4, false)
		w.Ceph("osd unset noup")
		second, _ := osdOn(w, "node1", "b")
		weighs(w, second, true)
	})
	fourth, _ := osdOn(w, "node4", "a")
	w.Step("a node with no rack gets no data, and says so", func(w *scenario.World) {
		w.Stalled(node4, "LabelMissing", "racked", "kubectl label node node4 "+v1alpha1.LabelRack)
		w.Stalled(cluster, "node4 gets no data")
		weighs(w, fourth, false)
		everyGroupHas(w, "racked", 3)
	})
	w.Step("weight that it has is taken away", func(w *scenario.World) {
		w.Ceph(fmt.Sprintf("osd crush reweight osd.%d 0.01", fourth))
		weighs(w, fourth, false)
	})
	w.Step("placement groups follow the OSDs, though the autoscaler has stopped", func(w *scenario.World) {
		w.CephSays("osd pool get racked pg_num", "pg_num: 16")
		everyGroupHas(w, "racked", 3)
	})
	w.Step("its label brings it data", func(w *scenario.World) {
		w.Kubectl("label", "node", "node4", v1alpha1.LabelRack+"=r4")
		weighs(w, fourth, true)
		w.Settled(node4)
		everyGroupHas(w, "racked", 3)
	})
	w.Step("a label that is taken off moves nothing", func(w *scenario.World) {
		w.Kubectl("label", "node", "node4", v1alpha1.LabelRack+"-")
		w.Is(cluster, v1alpha1.ConditionNotice, true, "node4 in r4")
		weighs(w, fourth, true)
	})
	w.Step("a Pool is refused while a node that holds data lacks its label", func(w *scenario.World) {
		for _, n := range []string{"1", "2", "3"} {
			w.Kubectl("label", "node", "node"+n, corev1.LabelTopologyZone+"=z"+n)
		}
		w.Put("Pool/zoned", "cluster: main, failureDomain: zone")
		w.Stalled("Pool/zoned", corev1.LabelTopologyZone, "missing on node4")
		weighs(w, fourth, true)
		w.Kubectl("label", "node", "node4", corev1.LabelTopologyZone+"=z1")
		w.Settled("Pool/zoned")
		everyGroupHas(w, "zoned", 3)
		everyGroupHas(w, "racked", 3)
	})
	w.Step("a replaced disk has its class", func(w *scenario.World) {
		_, device := osdOn(w, "node4", "a")
		w.Must(w.Lab.DiskPull(w.Ctx(), "node4", "a"))
		replacePod(w, fourth)
		w.CephSays("osd stat", "4 up")
		w.Await(func() error { return scenario.Failure(w.TryKeelson("disk", "replace", "--yes", device)) })
		w.Must(w.Lab.DiskAdd(w.Ctx(), "node4", "b"))
		successor, _ := osdOn(w, "node4", "b")
		scenario.Equal(w, "the new disk's OSD", successor, fourth)
		weighs(w, fourth, true)
		scenario.Equal(w, "its class", spaceOfOSD(w, fourth).Class, "ssd")
	})
}
