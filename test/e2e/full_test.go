//go:build lab

package e2e_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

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
