//go:build lab

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func diskAt(w *scenario.World, link string) (found v1alpha1.DiskStatus) {
	var disks v1alpha1.DiskList
	w.Must(w.Client.List(w.Ctx(), &disks))
	for _, disk := range disks.Items {
		if slices.Contains(disk.Status.Links, link) {
			found = disk.Status
		}
	}
	return found
}

func diskIs(w *scenario.World, link string, state v1alpha1.DiskState, reason string) func() error {
	return func() error {
		if disk := diskAt(w, link); disk.State != state || !strings.Contains(disk.Reason, reason) {
			return fmt.Errorf("%s is %s (%s), not %s (%s)", link, disk.State, disk.Reason, state, reason)
		}
		return nil
	}
}

func TestDisks(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 5})
	path := func(letter string) string { return lab.DiskPath("node1", letter) }
	spoilt := []struct{ letter, script, reason string }{
		{"a", "mkfs.ext4 -q $disk", "Filesystem"},
		{"b", "echo ,2G | sfdisk -q $disk", "PartitionTable"},
		{"c", "echo precious | dd of=$disk bs=1M seek=10239 conv=fsync", "UnknownData"},
		{"d", "mkfs.xfs -q $disk; mkdir /mnt/d; mount -o ro $disk /mnt/d", "Mounted"},
		{"e", "echo precious | dd of=$disk bs=1M seek=1024 conv=fsync", "UnknownData"},
	}
	for _, s := range spoilt {
		w.On("node1", "disk="+path(s.letter)+"; "+s.script)
	}
	contents := func(letters string) string {
		return w.On("node1", "for l in "+letters+"; do for at in 0 1024 10232; do dd if="+path("$l")+" bs=1M skip=$at count=8 iflag=direct 2>/dev/null; done; done | sha256sum")
	}
	before, lasting := contents("a b c d e"), contents("b c d e")

	w.Step("no selector means no disk", func(w *scenario.World) {
		w.Put(cluster, small+"storage: [{}]")
		w.Stalled(cluster, "NoStorage", "gives no disk")
	})
	w.Step("disks that hold anything stay as they are, even under all", func(w *scenario.World) {
		w.Patch(cluster, "storage: [{disks: {all: true}}]")
		for _, s := range spoilt {
			w.Await(diskIs(w, path(s.letter), v1alpha1.DiskUnavailable, s.reason))
		}
		w.Stalled(cluster, "none of the selected disks can be taken")
		w.Is(cluster, v1alpha1.ConditionReady, false)
		w.Await(diskIs(w, path("b")+"-part1", v1alpha1.DiskAvailable, ""))
		scenario.Equal(w, "the disks' contents", contents("a b c d e"), before)
	})
	w.Step("named nodes and disks that cannot be used show on the cluster", func(w *scenario.World) {
		w.Patch(cluster, "storage: [{nodes: [node1, node9], disks: {paths: [/dev/sdz, "+path("a")+"]}}]")
		w.Stalled(cluster, "node node9 does not exist", "/dev/sdz on node1 is missing", path("a")+" on node1 is unavailable (Filesystem)")
	})
	w.Step("a wiped disk is taken", func(w *scenario.World) {
		w.Patch(cluster, "storage: [{disks: {all: true}}]")
		w.Refused(scenario.Failure(w.TryKeelson("disk", "wipe", "--yes", path("a"), path("d"))), "nothing was wiped")
		w.Must(scenario.Holds(w.Keelson("disk", "wipe", "--yes", path("a")), "ext4", "Wiped"))
		w.Settled(cluster)
		w.Refused(scenario.Failure(w.TryKeelson("disk", "wipe", "--yes", path("a"))), "in use")
	})
	w.Step("volumes that Keelson maps are not offered", func(w *scenario.World) {
		w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true")
		w.Claim("raw", "fast", "4Gi", scenario.Raw)
		w.Pod("raw", "node1", "raw", scenario.Device)
	})
	w.Step("two clusters never get one disk", func(w *scenario.World) {
		w.Put("StorageCluster/rival", small+"storage: [{disks: {all: true}}]")
		w.Stalled("StorageCluster/rival", "none of the selected disks can be taken")
		for _, letter := range []string{"f", "g"} {
			w.Must(w.Lab.DiskAdd(w.Ctx(), "node1", letter))
			w.Within(10*time.Second, func() error { return scenario.Holds(diskAt(w, path(letter)).Node, "node1") })
			w.Await(diskIs(w, path(letter), v1alpha1.DiskInUse, ""))
		}
		for _, name := range []string{"main", "rival"} {
			owned := 0
			for _, letter := range []string{"a", "f", "g"} {
				if diskAt(w, path(letter)).Owner.Cluster == name {
					owned++
				}
			}
			w.Cluster = name
			w.CephSays("osd stat", fmt.Sprintf("%d osds: %d up", owned, owned))
		}
	})
	scenario.Equal(w, "Disks, with one partition", len(strings.Fields(w.Kubectl("get", "disks", "-o", "name"))), 8)
	scenario.Equal(w, "the refused disks' contents", contents("b c d e"), lasting)
}
