//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// evict has the active metadata server evict the one client that has a claim's volume mounted on a host.
func evict(w *scenario.World, claim, host string) {
	w.Helper()
	volume, evicted := w.Bound(claim), 0
	for _, session := range scenario.CephJSON[[]struct {
		ID       int64
		Metadata struct{ Root, Hostname string } `json:"client_metadata"`
	}](w, "tell mds.shared:0 client ls") {
		if strings.Contains(session.Metadata.Root, volume) && session.Metadata.Hostname == host {
			w.Ceph(fmt.Sprintf("tell mds.shared:0 client evict id=%d", session.ID))
			evicted++
		}
	}
	scenario.Equal(w, "the clients that were evicted", evicted, 1)
}

// holdOpen keeps /data/file open, reads it through that descriptor whenever /tmp/ask appears, and answers in /tmp/answer.
const holdOpen = `(exec 3</data/file; cat /data/file; while sleep 0.2; do
  if [ -e /tmp/ask ]; then rm /tmp/ask; head -c 3 <&3 >/tmp/new 2>&1 || true; mv /tmp/new /tmp/answer; fi
done) >/dev/null 2>&1 &`

func TestEvictedFileClient(t *testing.T) {
	w := scenario.Quickstart(t)
	withFilesystem(w)
	w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	w.Launch("other", "node1", "files")
	w.Pod("victim", "node2", "files")
	w.Running("other")
	w.In("other", "echo old >/data/file; sync /data/file")
	// This one exits when it meets an error, as most applications do.
	w.StatefulSet("files", "node2", "cd /data; while sleep 0.5; do date +%s >beat; cp file seen; done")
	w.In("victim", holdOpen)

	// A client that reconnects by itself does so once in half an hour, so the second time is another case.
	for round, text := range []string{"new", "end"} {
		pod := fmt.Sprint("next", round)
		w.Step("eviction "+fmt.Sprint(round+1), func(w *scenario.World) {
			evict(w, "files", "node2")
			w.In("other", "echo "+text+" | dd of=/data/file conv=notrunc,fsync")
			if read, err := w.TryIn("victim", "cat /data/file"); err == nil && read != text {
				w.Fatalf("a new open has read %q, although the file holds %q", read, text)
			}
			if read := w.In("victim", "rm -f /tmp/answer; : >/tmp/ask; until [ -e /tmp/answer ]; do sleep 0.1; done; cat /tmp/answer"); read == "old" {
				w.Fatalf("an open file has read %q, although it holds %q", read, text)
			}
			w.Await(func() error { return w.Told("victim", "VolumeClientDied", "evicted", "Delete the pod") })
			w.Pod(pod, "node2", "files")
			scenario.Equal(w, "what the next pod reads", w.In(pod, "cat /data/file"), text)
			w.Write(pod, "more", 1)
			w.Await(func() error { return scenario.Holds(w.In("other", "cat /data/seen"), text) })
		})
	}
	scenario.Equal(w, "a pod on another node was told", w.Told("other", "VolumeClientDied") == nil, false)
	w.Delete("statefulset/files")
	w.Delete("pods", "--all")
	nothingLeft(w, "node2")
}
