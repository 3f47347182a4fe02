package node

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMountPoints(t *testing.T) {
	// The agent's view is this test's own, and the node's is a tree in which the same path is a link.
	top, nodeRoot := t.TempDir(), t.TempDir()
	shared := filepath.Join(top, "kubelet")
	const snap = "/var/snap/microk8s/common/var/lib/kubelet"
	if err := errors.Join(
		os.MkdirAll(shared+"/pods/1", 0o755), os.MkdirAll(top+"/elsewhere/1", 0o755), os.Symlink(top+"/elsewhere", shared+"/moved"),
		os.MkdirAll(nodeRoot+snap+"/pods/1", 0o755), os.MkdirAll(nodeRoot+top, 0o755), os.Symlink(snap, nodeRoot+shared),
		os.Symlink(snap, nodeRoot+"/third-name"), os.MkdirAll(nodeRoot+"/data/kubelet/pods/1", 0o755),
	); err != nil {
		t.Fatal(err)
	}
	paths := NewPaths(shared, nodeRoot)
	for _, c := range []struct{ what, path, want, refusal string }{
		{"the usual path", shared + "/pods/1/mount", shared + "/pods/1/mount", ""},
		{"the folder that the link leads to", snap + "/pods/1/mount", shared + "/pods/1/mount", ""},
		{"another link to it", "/third-name/pods/1/mount", shared + "/pods/1/mount", ""},
		{"a target in another folder", "/data/kubelet/pods/1/mount", "", "--kubelet-dir=/data/kubelet "},
		{"a staging path in another folder", "/data/pods/k/plugins/kubernetes.io/csi/x/globalmount", "", "--kubelet-dir=/data/pods/k "},
		{"a folder whose name starts alike", shared + "2/pods/1/mount", "", "--kubelet-dir=" + shared + "2 "},
		{"a path that climbs out", shared + "/../elsewhere/1/mount", "", "--kubelet-dir"},
		{"a parent that the agent does not see", shared + "/pods/2/mount", "", "--kubelet-dir"},
		{"a link that leads out", shared + "/moved/1/mount", "", "--kubelet-dir"},
	} {
		got, err := paths.mountPoint(c.path)
		if got != c.want || (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %q, %v; want %q, %q", c.what, got, err, c.want, c.refusal)
		}
	}
	if got, err := NewPaths(shared, "/").mountPoint("/mnt/volume"); got != "/mnt/volume" || err != nil {
		t.Errorf("an agent that runs in no container: got %q, %v", got, err)
	}
}
