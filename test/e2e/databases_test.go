//go:build lab

package e2e_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// deviceOn waits until one of the lab's disks is an OSD that is up, and that passes a check.
func deviceOn(w *scenario.World, node, letter string, check func(v1alpha1.Device) bool) (found v1alpha1.Device) {
	w.Helper()
	w.Await(func() error {
		var storageNode v1alpha1.StorageNode
		var disks v1alpha1.DiskList
		if err := cmp.Or(w.Client.Get(w.Ctx(), client.ObjectKey{Name: "main." + node}, &storageNode), w.Client.List(w.Ctx(), &disks)); err != nil {
			return err
		}
		for _, found = range storageNode.Status.Devices {
			isIt := slices.ContainsFunc(disks.Items, func(d v1alpha1.Disk) bool {
				return d.Name == found.Disk && slices.Contains(d.Status.Links, lab.DiskPath(node, letter))
			})
			if isIt && found.Formatted && found.Use != nil && found.Use.Up && check(found) {
				return nil
			}
		}
		return fmt.Errorf("disk %s of %s does not serve as it should: %+v", letter, node, storageNode.Status.Devices)
	})
	return found
}

func anyDevice(v1alpha1.Device) bool { return true }

// withDatabase waits until Ceph itself says that a disk's OSD has a database of 2 GiB.
func withDatabase(w *scenario.World, node, letter string) v1alpha1.Device {
	w.Helper()
	device := deviceOn(w, node, letter, func(d v1alpha1.Device) bool { return d.Database != nil && !d.Database.Missing })
	w.Await(func() error {
		metadata := scenario.CephJSON[struct {
			Dedicated int   `json:"bluefs_dedicated_db,string"`
			Size      int64 `json:"bluefs_db_size,string"`
		}](w, "osd metadata "+device.Use.Daemon)
		if metadata.Dedicated != 1 || metadata.Size > 2<<30 || metadata.Size < 2<<30-8<<20 {
			return fmt.Errorf("%s has no database of 2 GiB: %v", device.Use.Daemon, metadata)
		}
		return nil
	})
	return device
}

func osdPod(w *scenario.World, device v1alpha1.Device) string {
	pods := w.SystemPods(client.MatchingLabels{v1alpha1.LabelDaemon: "osd", v1alpha1.LabelDaemonID: strings.TrimPrefix(device.Use.Daemon, "osd.")})
	return fmt.Sprint(pods[0].Name, " after ", pods[0].Status.ContainerStatuses[0].RestartCount, " restarts")
}

// recoverFromOSDs loses every monitor's store on the nodes, and has one rebuilt.
func recoverFromOSDs(w *scenario.World, nodes ...string) {
	w.Helper()
	for _, node := range nodes {
		w.On(node, "rm -rf /var/lib/keelson/main")
	}
	for _, pod := range w.Daemons("mon") {
		w.Kill(pod)
	}
	recoverQuorum(w, "osds", "Build a store from the maps")
}

// eraseCluster deletes the cluster under the policy Delete, and waits until all of a node's disks are blank and whole.
func eraseCluster(w *scenario.World, node string, letters ...string) {
	w.Helper()
	w.Delete("pods,pvc", "--all")
	w.Await(func() error { return scenario.Holds("["+w.Kubectl("get", "pv", "-o", "name")+"]", "[]") })
	w.Delete("pool/fast")
	w.Patch(cluster, "deletionPolicy: Delete")
	w.Kubectl("annotate", cluster, v1alpha1.AnnotationConfirmErase+"="+w.Field(cluster, ".status.id"))
	w.Delete(cluster)
	for _, letter := range letters {
		w.On(node, "cmp -n 4194304 /dev/zero "+lab.DiskPath(node, letter))
	}
	w.Await(func() error {
		if list := w.Keelson("disks", "--node", node); strings.Contains(list, "Slice") || strings.Contains(list, "cluster main") {
			return fmt.Errorf("something is left: %s", list)
		}
		return nil
	})
}

func TestDatabases(t *testing.T)         { tryDatabases(t, "20") }
func TestDatabasesOnCeph18(t *testing.T) { tryDatabases(t, "18") }

// tryDatabases has two spinning disks and a fast one on node1, and a disk of another class on node2.
func tryDatabases(t *testing.T, version string) {
	w := scenario.Fresh(t, lab.Size{Nodes: 2, Disks: 3})
	const storage = `storage: [{nodes: [node1], disks: {pathRegex: "lab-.*-[abd]$"} %s},
	  {nodes: [node2], disks: {pathRegex: lab-.*-a$}, deviceClass: plain, groups: [{disks: {pathRegex: lab-.*-b$}, deviceClass: %s}]}]`
	spec := "driver: ceph, profile: Small, image: keelson.local/ceph:" + version + ", " + strings.ReplaceAll(storage, "\t", "")
	const database = `, database: {disks: {pathRegex: "lab-.*-[ce]$"}, size: 2Gi}`
	w.Put(cluster, fmt.Sprintf(spec, "", "quick"))
	w.Put("Pool/fast", "cluster: main, replicas: 2")
	w.Claim("data", "fast", "256Mi")
	w.Pod("writer", "node2", "data")
	sum := w.Write("writer", "file", 32)
	var a, b v1alpha1.Device

	w.Step("a node has disks of two classes", func(w *scenario.World) {
		deviceOn(w, "node2", "a", func(d v1alpha1.Device) bool { return d.Use.Class == "plain" })
		deviceOn(w, "node2", "b", func(d v1alpha1.Device) bool { return d.Use.Class == "quick" })
	})
	w.Step("OSDs that serve get databases", func(w *scenario.World) {
		before, load := deviceOn(w, "node1", "a", anyDevice), w.StartLoad("writer")
		w.Put(cluster, fmt.Sprintf(spec, database, "quicker"))
		a, b = withDatabase(w, "node1", "a"), withDatabase(w, "node1", "b")
		scenario.Equal(w, "the OSD's UUID", a.ID, before.ID)
		scenario.Equal(w, "the fast disk", a.Database.FastDisk, b.Database.FastDisk)
		deviceOn(w, "node2", "b", func(d v1alpha1.Device) bool { return d.Use.Class == "quicker" })
		deviceOn(w, "node2", "a", func(d v1alpha1.Device) bool { return d.Use.Class == "plain" })
		w.Settled(cluster)
		w.Healthy()
		load.Stop()
		w.Must(scenario.Holds(w.Ceph("tell "+a.Use.Daemon+" perf dump bluefs"), `"slow_used_bytes": 0,`))
		w.Must(scenario.Holds(w.On("node1", "sfdisk --verify "+lab.DiskPath("node1", "c")), "No errors detected"))
		w.Must(scenario.Holds(w.Keelson("disks", "--node", "node1"), "cluster main, slices", "cluster main, database", "Slice"))
		w.Refused(scenario.Failure(w.TryKeelson("disk", "wipe", "--yes", a.Database.FastDisk)), "is in use")
		w.Refused(scenario.Failure(w.TryKeelson("disk", "wipe", "--yes", a.Database.Disk)), "is in use")
	})
	w.Step("the node loses power with the operator down", func(w *scenario.World) {
		w.Operator(false)
		w.Must(w.Lab.NodeOff(w.Ctx(), "node1"))
		w.Must(w.Lab.NodeOn(w.Ctx(), "node1"))
		w.Write("writer", "after", 1)
		w.CephSays("osd stat", "4 osds: 4 up")
		w.Operator(true)
		w.Settled(cluster)
	})
	w.Step("a new data disk reuses the slice, and touches no other OSD", func(w *scenario.World) {
		neighbour := osdPod(w, b)
		w.Must(w.Lab.DiskPull(w.Ctx(), "node1", "a"))
		w.Write("writer", "after", 16)
		w.Stalled(cluster, "is missing")
		w.Keelson("disk", "replace", "--yes", a.ID)
		// A disk that came before the slice is blank would get a spare one.
		w.Await(func() error {
			return scenario.Holds(w.Field("disk/"+a.Database.Disk, ".status.state"), string(v1alpha1.DiskAvailable))
		})
		w.Must(w.Lab.DiskAdd(w.Ctx(), "node1", "d"))
		d := withDatabase(w, "node1", "d")
		scenario.Equal(w, "the slice", d.Database.Disk, a.Database.Disk)
		scenario.Equal(w, "the OSD", d.Use.Daemon, a.Use.Daemon)
		scenario.Equal(w, "the other OSD's pod", osdPod(w, b), neighbour)
		w.Healthy()
	})
	w.Step("a dead fast disk names its OSDs, and one command rebuilds them", func(w *scenario.World) {
		w.Must(w.Lab.DiskPull(w.Ctx(), "node1", "c"))
		w.Stalled("StorageNode/main.node1", "lab-node1-c is missing", a.Use.Daemon, b.Use.Daemon, "keelson disk rebuild "+b.Database.FastDisk)
		w.Must(scenario.Holds(w.Keelson("disks"), "Missing"))
		w.Refused(scenario.Failure(w.TryKeelson("disk", "rebuild", "--yes", b.Database.FastDisk)), "no room for its database")
		w.Must(w.Lab.DiskAdd(w.Ctx(), "node1", "e"))
		w.Await(func() error { return scenario.Holds(w.Keelson("disks"), "lab-node1-e-part4") })
		w.Keelson("disk", "rebuild", "--yes", "--timeout", scenario.Patience().String(), b.Database.FastDisk)
		for _, letter := range []string{"b", "d"} {
			w.Must(scenario.Holds(withDatabase(w, "node1", letter).Database.FastDiskPath, "lab-node1-e"))
		}
		w.Settled(cluster)
		w.Healthy()
		w.Reads("writer", "file", sum)
	})
	w.Step("the monitors are rebuilt from the OSDs", func(w *scenario.World) {
		w.Delete("pod/writer")
		recoverFromOSDs(w, "node1", "node2")
		w.CephSays("osd stat", "4 osds: 4 up")
		w.Pod("writer", "node1", "data")
		w.Reads("writer", "file", sum)
	})
	w.Step("Delete erases the slices too", func(w *scenario.World) { eraseCluster(w, "node1", "b", "d", "e") })
}

// TestRebuild rebuilds all disks of three nodes, whose data has nowhere to go meanwhile.
func TestRebuild(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.ApplyFile("quickstart.yaml")
	w.Claim("data", "fast", "256Mi")
	w.Pod("writer", "node2", "data")
	sum, load := w.Write("writer", "file", 32), w.StartLoad("writer")
	var old []string
	for _, node := range []string{"node1", "node2", "node3"} {
		old = append(old, deviceOn(w, node, "a", anyDevice).ID)
	}
	w.Refused(scenario.Failure(w.TryKeelson(append([]string{"disk", "rebuild"}, old...)...)), "--yes")
	w.Keelson(append([]string{"disk", "rebuild", "--yes", "--wait=false"}, old...)...)
	w.Within(3*scenario.Patience(), func() error {
		if up := scenario.CephJSON[struct {
			Up int `json:"num_up_osds"`
		}](w, "osd stat").Up; up < 2 {
			w.Fatalf("only %d OSDs are up", up)
		}
		if dump := w.Ceph("osd dump"); slices.ContainsFunc(old, func(id string) bool { return strings.Contains(dump, id) }) {
			return fmt.Errorf("an old OSD is left: %s", dump)
		}
		return nil
	})
	w.CephSays("osd stat", "3 osds: 3 up")
	w.Settled(cluster)
	w.Healthy()
	load.Stop()
	w.Delete("pod/writer")
	w.Pod("writer", "node1", "data")
	w.Reads("writer", "file", sum)
}
