//go:build lab

package bench_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// writerScript prints a line after each write that has been flushed, and the node's runtime adds the time.
const writerScript = "while date | dd of=/data/file conv=fsync 2>/dev/null; do echo written; sleep 0.25; done"

// writesOf returns the times of a pod's writes since a time.
func writesOf(w *scenario.World, pod string, since time.Time) (times []time.Time, _ error) {
	log, err := w.TryKubectl("logs", "--timestamps", pod)
	for line := range strings.Lines(log) {
		if at, err := time.Parse(time.RFC3339Nano, strings.Fields(line)[0]); err == nil && at.After(since) {
			times = append(times, at)
		}
	}
	return times, err
}

// longestPause waits until a pod writes, and returns the longest that it has not since a time.
func longestPause(w *scenario.World, pod string, since time.Time) (longest float64) {
	now := time.Now()
	w.Await(func() error {
		times, err := writesOf(w, pod, since)
		if len(times) == 0 || times[len(times)-1].Before(now) {
			return cmp.Or(err, errors.New(pod+" does not write"))
		}
		for _, at := range times {
			longest, since = max(longest, at.Sub(since).Seconds()), at
		}
		return nil
	})
	return longest
}

// The node that loses power has an OSD, a manager, and the monitor that leads the others.
const victim = "node1"

func isWhole(w *scenario.World) {
	w.Helper()
	w.Healthy("OSD_SLOW_PING_TIME_BACK", "OSD_SLOW_PING_TIME_FRONT")
	w.CephSays("mgr stat", `"available": true`, `"num_standby": 1`)
}

func placeManager(w *scenario.World, onVictim bool) {
	active := scenario.CephJSON[struct {
		Name string `json:"active_name"`
	}](w, "mgr stat").Name
	if (daemonPod(w, "mgr", active).Spec.NodeName == victim) != onVictim {
		w.Ceph("mgr fail " + active)
		isWhole(w)
	}
}

func daemonPod(w *scenario.World, daemonType, id string) corev1.Pod {
	pods := w.Daemons(daemonType)
	return pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Labels[v1alpha1.LabelDaemonID] == id })]
}

func activeServer(w *scenario.World) (name string) {
	for _, server := range scenario.CephJSON[struct {
		MDSMap struct {
			Info map[string]struct{ Name, State string }
		}
	}](w, "fs get shared").MDSMap.Info {
		if server.State == "up:active" {
			name = server.Name
		}
	}
	return name
}

func TestFailoverFigures(t *testing.T) {
	figures, w := newTable(t), scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.ApplyFile("quickstart.yaml")
	w.Patch("Pool/fast", "failover: Automatic")
	w.Claim("block", "fast", "256Mi")
	w.StatefulSet("block", victim, writerScript)
	for range *rounds {
		for _, c := range []struct {
			row, leader string
			manager     bool
		}{
			{"A pod writes again after its node has lost power, s", "node2", false},
			{"The same, with the leading operator on that node, s", victim, false},
			{"The same, with the active manager on that node, s", "node2", true},
		} {
			w.FieldIs("node/"+victim, ".spec.taints", "")
			w.PlaceOperator(c.leader, "node3")
			if w.Field("pod/block-0", ".spec.nodeName") != victim {
				w.Delete("pod/block-0")
				w.FieldIs("pod/block-0", ".spec.nodeName", victim)
			}
			isWhole(w)
			placeManager(w, c.manager)
			longestPause(w, "block-0", time.Now())

			lost := time.Now()
			w.Must(w.Lab.NodeOff(w.Ctx(), victim))
			w.Await(func() error {
				if node, err := w.TryKubectl("get", "pod/block-0", "-o", "jsonpath={.spec.nodeName}"); err != nil || node == victim {
					return cmp.Or(err, errors.New("the pod has not moved"))
				}
				return nil
			})
			moved, pause := time.Since(lost), longestPause(w, "block-0", lost)
			w.Logf("%s: %.1f, and the new pod had its node after %s", c.row, pause, moved.Round(time.Second))
			figures.add(figures.keelson, c.row, pause)
			w.Must(w.Lab.NodeOn(w.Ctx(), victim))
		}
	}
}

func TestHungDaemonFigures(t *testing.T) {
	figures, w := newTable(t), scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.ApplyFile("quickstart.yaml")
	w.ApplyFile("filesystem.yaml")
	w.Put("ObjectStore/s3", "cluster: main, instances: 1")
	w.Put("Bucket/photos", "store: s3")
	w.Claim("block", "fast", "256Mi")
	w.Claim("files", "shared", "256Mi", scenario.Mode(corev1.ReadWriteMany))
	w.StatefulSet("block", "node2", writerScript)
	w.StatefulSet("files", "node3", writerScript)
	photos := w.OpenBucket("photos")
	// freeze returns when another process runs in the daemon's place.
	freeze := func(daemon string, pod corev1.Pod) (at time.Time) {
		isWhole(w)
		// A process that has just started is left to its liveness probe.
		time.Sleep(time.Until(pod.Status.ContainerStatuses[0].State.Running.StartedAt.Add(45 * time.Second)))
		at = time.Now()
		w.Signal(pod, "STOP")
		w.Await(func() error {
			for _, now := range w.Daemons(pod.Labels[v1alpha1.LabelDaemon]) {
				running := now.Status.ContainerStatuses[0].State.Running
				if now.Labels[v1alpha1.LabelDaemonID] == pod.Labels[v1alpha1.LabelDaemonID] && running != nil && running.StartedAt.After(at) {
					return nil
				}
			}
			return errors.New(pod.Name + " has not been restarted")
		})
		figures.add(figures.keelson, "A frozen "+daemon+" is restarted, s", time.Since(at).Seconds())
		return at
	}
	for round := range *rounds {
		at := freeze("OSD", daemonPod(w, "osd", fmt.Sprint(round%3)))
		figures.add(figures.keelson, "A block volume's writes pause for it, s", longestPause(w, "block-0", at))

		at = freeze("metadata server", daemonPod(w, "mds", activeServer(w)))
		figures.add(figures.keelson, "A file volume's writes pause for it, s", longestPause(w, "files-0", at))

		at = freeze("gateway", w.Daemons("rgw")[0])
		w.Await(func() error { return photos.Put("key", "value") })
		figures.add(figures.keelson, "The only gateway takes writes again, s", time.Since(at).Seconds())
	}
}
