//go:build lab

package e2e_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// stored returns the bytes that an image takes in the pool fast.
func stored(w *scenario.World, volume string) int64 {
	var usage struct {
		Images []struct {
			Used int64 `json:"used_size"`
		} `json:"images"`
	}
	w.Must(json.Unmarshal([]byte(w.AsAdmin("rbd du --exact --format json fast/"+volume)), &usage))
	return usage.Images[0].Used
}

func readOnly(p *corev1.PodSpec) { p.Volumes[0].PersistentVolumeClaim.ReadOnly = true }

func grow(w *scenario.World, claim, size string) {
	w.Patch("pvc/"+claim, "resources: {requests: {storage: "+size+"}}")
}

// mebibytesIn returns the size of a pod's filesystem.
func mebibytesIn(w *scenario.World, pod string) int {
	size, err := strconv.Atoi(w.In(pod, "df -Pm /data | awk 'NR==2 {print $2}'"))
	w.Must(err)
	return size
}

func TestBlockVolumes(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Put("Pool/xfs", "cluster: main, deletionPolicy: Delete, storageClass: {fsType: xfs, mountOptions: [noatime]}")
	w.Ready("Pool/xfs")
	w.Claim("raw", "fast", "64Mi", scenario.Raw)
	w.Claim("xfs", "xfs", "512Mi", scenario.Mode(corev1.ReadWriteOncePod))
	w.Claim("ext4", "fast", "256Mi")
	w.Launch("raw", "node1", "raw", scenario.Device)
	w.Launch("xfs", "node2", "xfs")
	w.Launch("ext4", "node3", "ext4", func(p *corev1.PodSpec) {
		p.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(2000))}
	})
	w.Running("raw", "xfs", "ext4")
	grow(w, "raw", "128Mi")
	grow(w, "xfs", "1Gi")
	grow(w, "ext4", "512Mi")

	w.Step("what a raw device has flushed is on the OSDs", func(w *scenario.World) {
		sum := w.In("raw", "head -c 1048576 /dev/urandom | tee /tmp/copy | dd of=/data bs=64k conv=fsync 2>/dev/null; sha256sum </tmp/copy")
		scenario.Equal(w, "the image as another client reads it",
			w.AsAdmin("rbd export --no-progress fast/"+w.Bound("raw")+" /tmp/image; head -c 1048576 /tmp/image | sha256sum; rm /tmp/image"), sum)
	})
	w.Step("fsGroup", func(w *scenario.World) {
		scenario.Equal(w, "owner", w.In("ext4", "touch /data/mine; stat -c %u:%g /data/mine"), "1000:2000")
	})
	w.Step("mount options", func(w *scenario.World) {
		w.Must(scenario.Holds(w.In("xfs", "grep ' /data ' /proc/mounts"), " xfs ", "noatime"))
	})
	w.Step("ReadWriteOncePod", func(w *scenario.World) {
		w.Launch("second", "node2", "xfs")
		w.Await(func() error { return w.Told("second", "ReadWriteOncePod") })
		w.Delete("pod/second")
	})
	sum := w.Write("ext4", "file", 4)
	w.Step("a read-only mount", func(w *scenario.World) {
		w.Pod("readonly", "node3", "ext4", readOnly)
		w.Reads("readonly", "file", sum)
		w.Refused(scenario.Failure(w.TryIn("readonly", "touch /data/other")), "Read-only file system")
		w.Delete("pod/readonly")
	})
	w.Step("freed space returns to the pool", func(w *scenario.World) {
		w.Write("ext4", "big", 96)
		volume := w.Bound("ext4")
		full := stored(w, volume)
		w.In("ext4", "rm /data/big; sync")
		w.Await(func() error {
			if now := stored(w, volume); now > full-80<<20 {
				return fmt.Errorf("the image takes %d bytes, and took %d", now, full)
			}
			return nil
		})
	})
	w.Step("usage statistics", func(w *scenario.World) {
		w.Await(func() error {
			out, err := w.TryKubectl("get", "--raw", "/api/v1/nodes/node3/proxy/metrics")
			if !regexp.MustCompile(`kubelet_volume_stats_used_bytes\{[^}]*"ext4"\} [1-9]`).MatchString(out) {
				return cmp.Or(err, errors.New("the kubelet has no figure for the claim"))
			}
			return nil
		})
	})
	w.Step("growth while mounted", func(w *scenario.World) {
		w.FieldIs("pvc/raw", ".status.capacity.storage", "128Mi")
		scenario.Equal(w, "the device's size", w.In("raw", "blockdev --getsize64 /data"), strconv.Itoa(128<<20))
		w.FieldIs("pvc/xfs", ".status.capacity.storage", "1Gi")
		if size := mebibytesIn(w, "xfs"); size < 900 {
			w.Fatalf("XFS has %d MiB", size)
		}
		w.Await(func() error {
			if w.Field("pvc/ext4", ".status.capacity.storage") == "512Mi" {
				return nil
			}
			return w.Told("ext4", "withholds CAP_SYS_RESOURCE")
		})
		if mebibytesIn(w, "ext4") < 400 {
			w.Log("This machine withholds CAP_SYS_RESOURCE, so ext4 grows at its next mount. TestKernelClients grows it while mounted.")
			w.Delete("pod/ext4")
			w.Pod("ext4", "node1", "ext4")
		}
		w.FieldIs("pvc/ext4", ".status.capacity.storage", "512Mi")
		if size := mebibytesIn(w, "ext4"); size < 400 {
			w.Fatalf("ext4 has %d MiB", size)
		}
		w.Reads("ext4", "file", sum)
	})
	w.Empty()
	w.Delete("Pool/xfs")
}

// copiesOutliveSource takes a snapshot and a clone of a claim, deletes it, and reads the copies.
func copiesOutliveSource(w *scenario.World, class string) {
	w.Claim("source", class, "128Mi")
	w.Pod("source", "node1", "source")
	first := w.Write("source", "file", 4)
	w.Snapshot("snap", class, "source")
	second := w.Write("source", "file", 4)
	w.Claim("clone", class, "128Mi", scenario.FromClaim("source"))
	w.Bound("clone")
	source := w.Bound("source")
	w.Delete("pod/source", "pvc/source")
	w.Delete("pv/"+source, "--ignore-not-found")
	w.Claim("restored", class, "256Mi", scenario.FromSnapshot("snap"))
	w.Bound("restored")
	w.Delete("volumesnapshot/snap")
	w.Launch("clone", "node2", "clone")
	w.Launch("restored", "node2", "restored")
	w.Running("clone", "restored")
	w.Reads("clone", "file", second)
	w.Reads("restored", "file", first)
	if size := mebibytesIn(w, "restored"); size < 200 {
		w.Fatalf("the restored volume has %d MiB", size)
	}
	w.Empty()
}

func TestErasureCodedPool(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Put("Pool/coded", "cluster: main, erasureCoded: {dataChunks: 2, codingChunks: 1}, keepDeleted: 0s, deletionPolicy: Delete")
	w.Settled("Pool/coded")
	w.Must(scenario.Holds(w.Ceph("osd pool ls detail"), "'coded' erasure", "'coded.meta' replicated size 3", "ec_overwrites"))
	copiesOutliveSource(w, "coded")
	w.Await(func() error {
		if left := w.AsAdmin("rbd ls coded.meta; rbd trash ls --all coded.meta; rados -p coded ls | grep -v rbd_info || true"); left != "" {
			return fmt.Errorf("the pool still holds %.300s", left)
		}
		return nil
	})
	w.Delete("Pool/coded")
}

func TestSeveralFilesystems(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Put("Filesystem/plain", "cluster: main, deletionPolicy: Delete")
	w.Put("Filesystem/coded", "cluster: main, erasureCoded: {dataChunks: 2, codingChunks: 1}, keepDeleted: 0s, deletionPolicy: Delete")
	w.Settled("Filesystem/plain", "Filesystem/coded")
	w.Healthy()
	w.Claim("plain", "plain", "64Mi", scenario.Mode(corev1.ReadOnlyMany))
	w.Claim("coded", "coded", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	w.Launch("plain", "node3", "plain", readOnly)
	w.Pod("coded", "node3", "coded")
	w.Write("coded", "file", 8)
	scenario.Equal(w, "files with a second object in the erasure-coded pool", w.AsAdmin("rados -p coded.fs.data ls | grep -c 00000001$"), "1")
	w.Running("plain")
	w.Refused(scenario.Failure(w.TryIn("plain", "touch /data/file")), "Read-only file system")
	copiesOutliveSource(w, "coded")
	w.CephSays("fs subvolume ls coded keelson", "[]")
	w.Delete("Filesystem/plain", "Filesystem/coded")
	w.Healthy()
}
