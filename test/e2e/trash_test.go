//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// trashLine returns what `keelson volume trash` says of a volume.
func trashLine(w *scenario.World, volume string) string {
	for line := range strings.Lines(w.Keelson("volume", "trash")) {
		if strings.Contains(line, volume) {
			return line
		}
	}
	return ""
}

// deleteIntoTrash deletes a claim that no pod uses, and returns the name of its volume once that can be restored.
func deleteIntoTrash(w *scenario.World, claim string) string {
	w.Helper()
	volume := w.Bound(claim)
	w.Delete("pvc/" + claim)
	w.Await(func() error { return scenario.Holds(trashLine(w, volume), w.Namespace+"/"+claim, "Can be restored") })
	return volume
}

func awaitErased(w *scenario.World, volume string) {
	w.Helper()
	w.Await(func() error {
		if line := trashLine(w, volume); line != "" {
			return fmt.Errorf("the trash still has: %s", line)
		}
		return nil
	})
}

// staysInTrash watches the volumes for longer than the trash takes to give way.
func staysInTrash(w *scenario.World, volumes ...string) {
	w.Helper()
	time.Sleep(35 * time.Second)
	for _, volume := range volumes {
		if line := trashLine(w, volume); line == "" || strings.Contains(line, "erased") {
			w.Fatalf("%s has been erased: %q", volume, line)
		}
	}
}

func TestTrash(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1})
	const single = "cluster: main, replicas: 1, allowNoRedundancy: true, deletionPolicy: Delete"
	w.Put(cluster, small+"storage: [{directories: [{path: /srv/a, size: 3Gi}]}]")
	w.Put("Pool/block", single)
	w.Put("Filesystem/files", single)
	w.Ready("Pool/block", "Filesystem/files")
	// Each claim and its pod have the name of their class.
	for _, name := range []string{"block", "files"} {
		w.Claim(name, name, "512Mi")
		w.Launch(name, "node1", name)
	}
	w.Running("block", "files")
	sums := map[string]string{"block": w.Write("block", "file", 100), "files": w.Write("files", "file", 4)}
	subvolumes := func(w *scenario.World) string { return w.Ceph("fs subvolume ls files keelson") }

	w.Step("one command brings a claim back", func(w *scenario.World) {
		w.Snapshot("before", "files", "files")
		w.Delete("pods", "--all")
		for name := range sums {
			deleteIntoTrash(w, name)
			w.Keelson("volume", "restore", "default/"+name)
			w.Launch(name, "node1", name)
		}
		for name, sum := range sums {
			w.Running(name)
			w.Reads(name, "file", sum)
		}
	})
	w.Step("CephFS's limit on snapshots is refused by name", func(w *scenario.World) {
		w.CephSays("config get mds mds_max_snaps_per_dir", "100")
		w.Patch(cluster, `ceph: {config: {mds: {mds_max_snaps_per_dir: "1"}}}`)
		w.Await(func() error { return scenario.Holds(w.Ceph("config show mds.files-a"), "mds_max_snaps_per_dir") })
		w.Apply("apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshot\nmetadata: {name: second}\nspec: {volumeSnapshotClassName: files, source: {persistentVolumeClaimName: files}}")
		w.Await(func() error {
			return scenario.Holds(w.Field("volumesnapshot/second", ".status.error.message"), "mds_max_snaps_per_dir", w.Bound("files"))
		})
		w.Patch(cluster, `ceph: {config: {mds: {mds_max_snaps_per_dir: "2"}}}`)
		w.FieldIs("volumesnapshot/second", ".status.readyToUse", "true")
	})
	w.Step("a file volume's snapshots work while it is in the trash, and after it is purged", func(w *scenario.World) {
		w.Delete("pods", "--all")
		volume := deleteIntoTrash(w, "files")
		w.Claim("early", "files", "512Mi", scenario.FromSnapshot("before"))
		w.Bound("early")
		w.Refused(scenario.Failure(w.TryKeelson("volume", "purge", volume)), "--yes")
		w.Keelson("volume", "purge", volume, "--yes")
		w.CephSays("fs subvolume info files "+volume+" keelson", "snapshot-retained")
		w.Claim("late", "files", "512Mi", scenario.FromSnapshot("before"))
		w.Launch("early", "node1", "early")
		w.Pod("late", "node1", "late")
		w.Running("early")
		w.Reads("early", "file", sums["files"])
		w.Reads("late", "file", sums["files"])
		w.Write("late", "large", 300)
		w.Delete("pods,volumesnapshots", "--all")
		w.Await(func() error { return scenario.Holds(fmt.Sprint(strings.Contains(subvolumes(w), volume)), "false") })
	})
	w.Step("a recovered volume is retained", func(w *scenario.World) {
		volume := w.Bound("early")
		w.Forget("early")
		w.FieldIs("filesystem/files", ".status.lost.claims[*]", "default/early")
		w.Must(scenario.Holds(w.Keelson("recover", "volumes", "--yes"), "Retain"))
		w.FieldIs("pv/"+volume, ".spec.persistentVolumeReclaimPolicy", "Retain")
		w.Patch("pv/"+volume, "persistentVolumeReclaimPolicy: Delete")
		w.Claim("early", "files", "512Mi")
	})

	paused := deleteIntoTrash(w, "early")
	w.Kubectl("annotate", "deletedvolume/files.fs."+paused, v1alpha1.AnnotationPaused+"=true")
	large := deleteIntoTrash(w, "late")
	// The trash knows the time of a deletion to the second.
	time.Sleep(time.Second)
	newest := deleteIntoTrash(w, "block")
	used := func(w *scenario.World) float64 {
		return scenario.CephJSON[struct {
			Nodes []struct{ Utilization float64 }
		}](w, "osd df").Nodes[0].Utilization / 100
	}
	// Lowering Ceph's limits has the effect of filling the disk.
	limit := func(w *scenario.World, name string, ratio float64) {
		w.Ceph(fmt.Sprintf("osd set-%s-ratio %.3f", name, ratio))
	}
	w.Step("neither a quota nor a nearly full disk erases what was just deleted", func(w *scenario.World) {
		w.Patch("Pool/block", "quota: 10Mi")
		w.Patch("Filesystem/files", "quota: 10Mi")
		limit(w, "nearfull", 0.01)
		limit(w, "backfillfull", used(w)-0.05)
		w.Stalled("Pool/block", "quota")
		w.Stalled("Filesystem/files", "quota")
		w.Await(func() error { return scenario.Holds(w.Ceph("health detail"), "OSD_BACKFILLFULL") })
		staysInTrash(w, paused, large, newest)
	})
	w.Step("a full disk takes the oldest that is not paused, and no more", func(w *scenario.World) {
		// The quotas still stand, and must not hide the disk's state.
		limit(w, "full", used(w)-0.04)
		w.Await(func() error { return w.Told("files", "PurgedEarly", "writes have stopped", large) })
		start := time.Now()
		w.Await(func() error {
			return scenario.Holds(fmt.Sprint(strings.Contains(w.Ceph("health detail"), "OSD_FULL")), "false")
		})
		w.Logf("the disk had room %s after the erase began", time.Since(start).Round(time.Second))
		staysInTrash(w, paused, newest)
		limit(w, "full", 0.8)
		limit(w, "backfillfull", 0.75)
		limit(w, "nearfull", 0.7)
		w.Patch("Pool/block", "quota: null")
		w.Patch("Filesystem/files", "quota: null")
	})
	w.Step("keepDeleted runs out, and only Keelson's volumes go", func(w *scenario.World) {
		w.Ready("Pool/block", "Filesystem/files")
		w.Ceph("fs subvolume create files pvc-theirs --group_name keelson")
		w.Patch("Pool/block", "keepDeleted: 1s")
		w.Patch("Filesystem/files", "keepDeleted: 1s")
		awaitErased(w, newest)
		scenario.Equal(w, "Ceph's trash", w.AsAdmin("rbd trash ls --all block"), "")
		w.Refused(scenario.Failure(w.TryKeelson("volume", "purge", paused, "--yes")), "is paused")
		w.Must(scenario.Holds(subvolumes(w), paused))
		w.Kubectl("annotate", "deletedvolume/files.fs."+paused, v1alpha1.AnnotationPaused+"-")
		awaitErased(w, paused)
		left := subvolumes(w)
		scenario.Equal(w, "the subvolumes that are left, in "+left, strings.Count(left, "pvc-"), 1)
		w.Must(scenario.Holds(left, "pvc-theirs"))
	})
}

func TestTrashOfFolders(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.Cluster = "gluster"
	w.Put("StorageCluster/gluster", gluster+"storage: [{disks: {all: true}}]")
	w.Put("Filesystem/gluster", "cluster: gluster, replicas: 3")
	w.ApplyFile("nfs.yaml")
	w.Settled("Filesystem/gluster", "Filesystem/nfs")
	many, nfs := scenario.Mode(corev1.ReadWriteMany), nfsFiles{w}
	w.Claim("gluster", "gluster", "24Mi", many)
	w.Claim("nfs", "nfs", "24Mi", many)
	w.Pod("writer", "node1", "gluster")
	sum := w.Write("writer", "file", 4)
	w.Must(nfs.Write(volumeOf(w, "nfs"), "precious"))

	onBricks := func(w *scenario.World, script string) (outputs []string) {
		for _, pod := range w.Daemons("glusterd") {
			outputs = append(outputs, w.Kubectl("-n", v1alpha1.Namespace, "exec", pod.Name, "--", "sh", "-ec", "cd /keelson/devices/*; "+script))
		}
		scenario.Equal(w, "bricks", len(outputs), 3)
		return outputs
	}

	w.Step("one command brings a claim back, with its limit", func(w *scenario.World) {
		w.Delete("pod/writer")
		for _, name := range []string{"gluster", "nfs"} {
			deleteIntoTrash(w, name)
			w.Keelson("volume", "restore", "default/"+name, "--as", "default/"+name+"-back")
		}
		w.Pod("reader", "node2", "gluster-back")
		w.Reads("reader", "file", sum)
		w.Refused(scenario.Failure(w.TryIn("reader", "dd if=/dev/zero of=/data/big bs=1M count=40 conv=fsync")), "quota exceeded")
		w.Must(nfs.Check(volumeOf(w, "nfs-back"), "precious"))
	})
	w.Step("purging and expiry erase every copy", func(w *scenario.World) {
		w.Delete("pod/reader")
		volumes := []string{deleteIntoTrash(w, "gluster-back"), deleteIntoTrash(w, "nfs-back")}
		copies := func() string {
			const find = "find . -type d -name 'pvc-*'"
			return strings.Join(append(onBricks(w, find), w.On("node1", "cd /var/lib/data; "+find)), "")
		}
		before := copies()
		scenario.Equal(w, "the copies in "+before, [2]int{strings.Count(before, volumes[0]), strings.Count(before, volumes[1])}, [2]int{3, 1})
		w.Keelson("volume", "purge", volumes[0], "--yes")
		w.Patch("Filesystem/nfs", `keepDeleted: "0"`)
		awaitErased(w, volumes[1])
		scenario.Equal(w, "what is left", copies(), "")
		w.Settled("Filesystem/gluster", "Filesystem/nfs")
	})
	w.Step("on full disks, a claim can be deleted and gives way", func(w *scenario.World) {
		w.Claim("last", "gluster", "1Gi", many)
		w.Pod("last", "node1", "last")
		w.Write("last", "file", 4)
		// Gluster stops writes when 1% is left.
		onBricks(w, "fallocate -l $(($(stat -f -c '(%a - %b / 200) * %S' .))) filler")
		w.Await(func() error {
			return scenario.Holds(fmt.Sprint(scenario.Failure(w.TryIn("last", "dd if=/dev/zero of=/data/more bs=4k count=1 conv=fsync"))), "No space left")
		})
		volume := w.Bound("last")
		w.Delete("pod/last", "pvc/last")
		w.Await(func() error { return w.Told("gluster", "PurgedEarly", "writes have stopped", volume) })
		awaitErased(w, volume)
	})
}
