//go:build lab

package scenario

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
)

// Release is the commit of the latest release.
const Release = "d0a30c8"

// ReleasedPrograms builds the release from the repository's history, once, and returns the folder of its programs.
func (w *World) ReleasedPrograms() string {
	cache, err := os.UserCacheDir()
	w.Must(err)
	programs := filepath.Join(cache, "keelson", "release-"+Release)
	if _, err := os.Stat(programs); err == nil {
		return programs
	}
	w.Must(os.MkdirAll(filepath.Dir(programs), 0o755))
	source, err := os.MkdirTemp(filepath.Dir(programs), "source-")
	w.Must(err)
	defer func() { w.Must(os.RemoveAll(source)) }()
	archive := filepath.Join(source, "source.tar")
	// The tests run as root, and the checkout may be another user's.
	if out, err := exec.Command("git", "-c", "safe.directory=*", "-C", Path(), "archive", "-o", archive, Release).CombinedOutput(); err != nil {
		w.Fatalf("this test needs commit %s in the checkout's history; in a shallow clone, run git fetch --unshallow: %v: %s", Release, err, out)
	}
	for _, command := range [][]string{{"tar", "-xf", archive, "-C", source}, {"make", "-C", source, "build", "VERSION=" + Release}} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			w.Fatalf("building the release: %v: %s", err, out)
		}
	}
	// The lab itself is always this checkout's.
	w.Must(os.Remove(filepath.Join(source, "bin", "keelson-lab")))
	w.Must(os.Rename(filepath.Join(source, "bin"), programs))
	return programs
}

// Released starts a new lab and installs the latest release, with that release's own keelson command.
func Released(t *testing.T, size lab.Size) *World {
	w := open(t)
	released, programs := w.ReleasedPrograms(), t.TempDir()
	for name, from := range map[string]string{"keelsond": released, "keelson-helper": released, "keelson-lab": Path("bin")} {
		w.Must(os.Symlink(filepath.Join(from, name), filepath.Join(programs, name)))
	}
	var err error
	w.Lab, err = lab.Open(programs, io.Discard)
	w.Must(err)
	w.up(size)
	w.InstallRelease()
	return w
}

// InstallRelease is for the second site of a lab that Released has started.
func (w *World) InstallRelease() {
	w.Helper()
	w.must(Output(w.Command(filepath.Join(w.ReleasedPrograms(), "keelson"), "install")))
}

// UpgradeKeelson installs this checkout over the release.
func (w *World) UpgradeKeelson() {
	w.Helper()
	const next = "keelson.local/keelson:next"
	current, err := lab.Open(Path("bin"), io.Discard)
	w.Must(err)
	if w.isSiteB {
		current, err = current.Site("b")
		w.Must(err)
	}
	w.Must(current.Load(w.Ctx()))
	for _, node := range strings.Fields(w.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}")) {
		w.On(node, "ctr -n k8s.io images tag "+image.Keelson+" "+next)
	}
	w.Keelson("install", "--image", next)
}
