//go:build lab

package e2e_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestFullCluster(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1})
	w.Put(cluster, small+"storage: [{directories: [{path: /srv/a, size: 3Gi}]}]")
	w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true")
	w.Put("Filesystem/shared", "cluster: main, replicas: 1, allowNoRedundancy: true")
	for name, class := range map[string]string{"keep": "fast", "old": "fast", "files": "shared"} {
		w.Claim(name, class, "2Gi")
		w.Launch(name, "node1", name)
	}
	w.Claim("filler", "fast", "8Gi", scenario.Raw)
	w.Pod("filler", "node1", "filler", scenario.Device)
	w.Running("keep", "old", "files")
	sum := w.Write("keep", "file", 4)
	w.Write("old", "file", 1500)
	w.Write("files", "file", 100)
	w.Delete("pod/old", "pod/files")
	osds := podsOf(w, "osd")
	percent := func() int {
		return int(scenario.CephJSON[struct {
			Nodes []struct{ Utilization float64 }
		}](w, "osd df").Nodes[0].Utilization)
	}
	fill := func(from, mebibytes int) string {
		return fmt.Sprintf("dd if=/dev/urandom of=/data bs=1M seek=%d count=%d oflag=direct", from, mebibytes)
	}

	written := 0
	w.Step("it warns first", func(w *scenario.World) {
		w.Await(func() error { return scenario.Holds(strconv.FormatBool(percent() > 50), "true") })
		time.Sleep(10 * time.Second)
		written = (63 - percent()) * 3072 / 100
		w.In("filler", fill(0, written))
		w.Is(cluster, v1alpha1.ConditionDegraded, true, "OSD_NEARFULL", "osd.0 on node1 (/srv/a)", "Add disks")
		w.Ready("Pool/fast")
	})
	w.Step("it refuses new volumes", func(w *scenario.World) {
		// This is more than the disk has left.
		w.In("filler", "("+fill(written, 1200)+"; echo ended $? >/tmp/ended) >/dev/null 2>&1 &")
		w.Stalled("Pool/fast", "is full")
		w.Claim("new", "fast", "64Mi")
		w.Await(func() error { return w.Told("new", "is full") })
		w.Reads("keep", "file", sum)
	})
	w.Step("deleting claims empties it", func(w *scenario.World) {
		w.Logf("the disk is %d%% full", percent())
		volume := w.Bound("files")
		w.Delete("pvc/files")
		w.Await(func() error {
			return scenario.Holds(strconv.FormatBool(strings.Contains(w.Kubectl("get", "pv"), volume)), "false")
		})
		w.Delete("pvc/old")
		w.Bound("new")
		w.Await(func() error { return scenario.Holds(w.In("filler", "cat /tmp/ended || true"), "ended 0") })
		w.Healthy()
	})
	scenario.Equal(w, "the OSD's process", podsOf(w, "osd"), osds)
	w.Reads("keep", "file", sum)
}

// fillScript starts to write more than there is room for, in the background. Each file is listed in /tmp/flushed,
// with its checksum, once it and its name are flushed.
const fillScript = `(n=0; while n=$((n+1)); do
  head -c 1048576 /dev/urandom >/tmp/block; for i in 1 2 3 4; do cat /tmp/block /tmp/block; done >/tmp/file
  dd if=/tmp/file of=/data/fill-$n bs=1M conv=fsync && sync /data || break
  echo "$(md5sum </tmp/file | cut -c-32)  fill-$n" >>/tmp/flushed
done; : >/tmp/ended) >/tmp/said 2>&1 &`

// readsAll ends the test unless a pod finds every file of a list that fillScript has made.
func readsAll(w *scenario.World, pod, flushed string) {
	w.Helper()
	checked := w.In(pod, "cd /data; md5sum -c <<EOF\n"+flushed+"\nEOF")
	scenario.Equal(w, "the files that "+pod+" has read back", strings.Count(checked, ": OK"), strings.Count(flushed, "fill-"))
}

// awaitBlocked returns what a pod that runs fillScript had flushed when its writes began to wait.
func awaitBlocked(w *scenario.World, pod string) string {
	w.Helper()
	w.Await(func() error { return w.Told(pod, "VolumeFull", "the pool is full") })
	return w.In(pod, "cat /tmp/flushed")
}

func TestPoolAtItsQuota(t *testing.T) {
	w := scenario.Quickstart(t)
	const layout = "cluster: main, replicas: 1, allowNoRedundancy: true, deletionPolicy: Delete, keepDeleted: 0s, quota: "
	w.Put("Pool/tight", layout+"192Mi")
	w.Put("Filesystem/narrow", layout+"32Mi")
	w.Ready("Pool/tight", "Filesystem/narrow")
	w.Apply(`apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: tight-xfs}
provisioner: csi.keelson.dev
parameters: {pool: tight, csi.storage.k8s.io/fstype: xfs, csi.storage.k8s.io/node-stage-secret-name: pool.tight, csi.storage.k8s.io/node-stage-secret-namespace: keelson-system}`)
	w.Claim("block", "tight", "4Gi")
	w.Claim("xfs", "tight-xfs", "4Gi")
	w.Claim("raw", "tight", "64Mi", scenario.Raw)
	w.Claim("twice", "tight", "64Mi")
	w.Claim("files", "narrow", "4Gi", scenario.Mode(corev1.ReadWriteMany))
	for _, name := range []string{"block", "xfs", "twice", "files"} {
		w.Launch(name, "node2", name)
	}
	w.Launch("raw", "node2", "raw", scenario.Device)
	w.Launch("neighbour", "node2", "twice")
	w.Running("block", "xfs", "twice", "files", "raw", "neighbour")
	rawSum := w.In("raw", "dd if=/dev/urandom of=/data bs=1M count=1 conv=fsync; head -c 1048576 /data | md5sum")
	twiceSum := w.Write("twice", "file", 1)
	flushed := map[string]string{}

	w.Step("writes to block volumes wait, and those to file volumes fail", func(w *scenario.World) {
		for _, name := range []string{"block", "xfs", "files"} {
			w.In(name, fillScript)
		}
		flushed["block"], flushed["xfs"] = awaitBlocked(w, "block"), awaitBlocked(w, "xfs")
		w.Stalled("Pool/tight", "quota")
		w.Await(func() error { return scenario.Failure(w.TryIn("files", "test -e /tmp/ended")) })
		w.Must(scenario.Holds(w.In("files", "cat /tmp/said"), "No space left"))
		flushed["files"] = w.In("files", "cat /tmp/flushed")
		w.In("raw", "dd if=/dev/zero of=/data bs=1M seek=8 count=1 oflag=direct >/dev/null 2>&1 &")
	})
	stored := func() string { return w.AsAdmin("rados -p tight ls | wc -l") }
	objects := stored()
	w.Step("the pods can be stopped", func(w *scenario.World) {
		w.Delete("pod/xfs", "--force", "--grace-period=0")
		w.Delete("pod/block", "pod/raw", "pod/files")
	})
	w.Step("the volumes can be mounted, and hold all that was flushed", func(w *scenario.World) {
		w.Launch("block", "node3", "block", readOnly)
		w.Launch("xfs", "node2", "xfs")
		w.Launch("files", "node3", "files")
		w.Launch("raw", "node3", "raw", scenario.Device)
		w.Running("block", "xfs", "files", "raw")
		for name, list := range flushed {
			readsAll(w, name, list)
		}
		scenario.Equal(w, "the raw volume", w.In("raw", "head -c 1048576 /data | md5sum"), rawSum)
		w.Delete("pod/block", "pod/raw")
		w.Pod("block", "node3", "block", func(p *corev1.PodSpec) { p.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(1000))} })
		readsAll(w, "block", flushed["block"])
		scenario.Equal(w, "the pool's objects", stored(), objects)
	})
	w.Step("a pod stops while another goes on using its volume", func(w *scenario.World) {
		w.In("twice", "dd if=/dev/zero of=/data/late bs=1M count=1 conv=fsync >/dev/null 2>&1 &")
		w.Await(func() error { return w.Told("twice", "VolumeFull") })
		w.Delete("pod/twice")
		scenario.Equal(w, "the other pod's file", w.In("neighbour", "dd if=/data/file iflag=direct bs=1M | sha256sum"), twiceSum)
		w.CephSays("osd pool get-quota tight", "192 MiB")
		w.CephSays("health detail", "pool 'tight' is full")
	})
	w.Step("writes wait until there is room, and then last", func(w *scenario.World) {
		w.In("block", "(echo later | dd of=/data/later conv=fsync && : >/tmp/written) >/dev/null 2>&1 &")
		w.In("block", "sleep 5; test ! -e /tmp/written")
		w.Patch("Pool/tight", "quota: 20Gi")
		w.Await(func() error { return scenario.Failure(w.TryIn("block", "test -e /tmp/written")) })
		w.Delete("pod/block", "pod/xfs")
		w.Launch("xfs", "node1", "xfs")
		w.Pod("block", "node1", "block")
		w.Running("xfs")
		scenario.Equal(w, "the later file", w.In("block", "cat /data/later"), "later")
		readsAll(w, "block", flushed["block"])
		readsAll(w, "xfs", flushed["xfs"])
	})
	w.Empty()
	nothingLeft(w, "node2")
	w.Delete("storageclass/tight-xfs", "Pool/tight", "Filesystem/narrow")
}

func TestARestoreWaitsForRoom(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Put("Pool/brim", "cluster: main, deletionPolicy: Delete")
	w.Ready("Pool/brim")
	w.Claim("old", "brim", "1Gi")
	w.Pod("writer", "node2", "old")
	sum := w.Write("writer", "file", 40)
	w.Delete("pod/writer")
	volume := deleteIntoTrash(w, "old")
	w.Patch("Pool/brim", "quota: 32Mi")
	w.Stalled("Pool/brim", "quota")
	w.Refused(scenario.Failure(w.TryKeelson("volume", "restore", w.Namespace+"/old", "--timeout", "15s")), "brim is full", "Raise spec.quota")
	w.Patch("Pool/brim", "quota: 1Gi")
	w.Await(func() error { return scenario.Failure(w.TryKubectl("get", "pv/"+volume)) })
	w.Claim("old", "brim", "1Gi")
	w.Pod("reader", "node3", "old")
	w.Reads("reader", "file", sum)
	w.Empty()
	w.Delete("Pool/brim")
}

func TestDeletingClaimsEmptiesAFullCluster(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3})
	w.Put(cluster, small+"storage: [{directories: [{path: /srv/a, size: 2Gi}]}]")
	w.Put("Pool/fast", "cluster: main")
	w.Put("Filesystem/shared", "cluster: main")
	for name, class := range map[string]string{"keep": "fast", "filler": "fast", "files": "shared"} {
		w.Claim(name, class, "8Gi")
		w.Launch(name, "node2", name)
	}
	w.Running("keep", "filler", "files")
	sums := map[string]string{"keep": w.Write("keep", "file", 4), "files": w.Write("files", "file", 4)}
	w.Delete("pod/keep", "pod/files")
	osds := podsOf(w, "osd")
	w.In("filler", fillScript)
	flushed := awaitBlocked(w, "filler")
	w.Stalled("Pool/fast", "is full")

	w.Step("the pod that has filled it stops, and every volume can be read", func(w *scenario.World) {
		w.Delete("pod/filler")
		for _, name := range []string{"keep", "files", "filler"} {
			w.Launch(name, "node3", name)
		}
		w.Running("keep", "files", "filler")
		readsAll(w, "filler", flushed)
		for name, sum := range sums {
			w.Reads(name, "file", sum)
		}
		w.Stalled("Pool/fast", "is full")
	})
	w.Step("a pod stops while another goes on using its volume", func(w *scenario.World) {
		w.Pod("neighbour", "node3", "keep")
		w.In("neighbour", "dd if=/dev/zero of=/data/late bs=1M count=1 conv=fsync >/dev/null 2>&1 &")
		w.Await(func() error { return w.Told("neighbour", "VolumeFull") })
		w.Delete("pod/neighbour")
		w.CephSays("osd dump", "\nfull_ratio 0.7\n")
		w.CephSays("health detail", "OSD_FULL")
		w.Reads("keep", "file", sums["keep"])
	})
	w.Step("deleting its claim gets the cluster going", func(w *scenario.World) {
		w.In("keep", "(echo later | dd of=/data/later conv=fsync && : >/tmp/written) >/dev/null 2>&1 &")
		w.In("filler", "dd if=/dev/zero of=/data/more bs=1M count=8 conv=fsync >/dev/null 2>&1 &")
		w.Claim("new", "fast", "64Mi")
		w.Delete("pvc/filler", "pod/filler")
		w.Bound("new")
		w.Await(func() error { return scenario.Failure(w.TryIn("keep", "test -e /tmp/written")) })
		w.Await(func() error {
			return scenario.Failure(w.TryIn("files", "dd if=/dev/zero of=/data/later bs=1M count=4 conv=fsync"))
		})
		w.Ready("Pool/fast", "Filesystem/shared")
		w.CephSays("osd dump", "\nfull_ratio 0.7\n")
	})
	scenario.Equal(w, "the OSDs' processes", podsOf(w, "osd"), osds)
	w.Reads("keep", "file", sums["keep"])
}
