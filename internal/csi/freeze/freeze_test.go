//go:build apiserver

package freeze

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/detached"
	"keelson.dev/keelson/internal/apitest"
)

// TestMain is also the holder. It starts the tests again in a mount namespace of their own, so that no mount outlives them.
func TestMain(m *testing.M) {
	const isolated = "KEELSON_TEST_ISOLATED"
	if len(os.Args) == 3 && os.Args[1] == holderCommand {
		holder := HolderCommand()
		if holder.SetArgs(os.Args[2:]); holder.Execute() != nil {
			os.Exit(1)
		}
		os.Exit(0)
	} else if os.Getenv(isolated) != "" {
		os.Exit(m.Run())
	}
	runtime.LockOSThread()
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWNS), unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")); err != nil {
		log.Fatalf("These tests mount filesystems, and need root: %v", err)
	}
	log.Fatal(unix.Exec("/proc/self/exe", os.Args, append(os.Environ(), isolated+"=1")))
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// node has one ext4, and one pod with two volumes that cannot be frozen. Plain files stand for the pod's cgroup.
type node struct {
	*testing.T
	Operator
	agent      *Agent
	filesystem Filesystem
	freezer    string
}

func newNode(t *testing.T) *node {
	dir := t.TempDir()
	image, mount, cgroup := filepath.Join(dir, "image"), filepath.Join(dir, "mount"), filepath.Join(dir, "freezer/kubepods/pod1_2")
	n := &node{T: t, filesystem: Filesystem{Path: mount}, freezer: filepath.Join(cgroup, "freezer.state")}
	var stat unix.Stat_t
	must(t, os.Mkdir(mount, 0o700), os.MkdirAll(cgroup, 0o700), os.WriteFile(n.freezer, nil, 0o600), exec.Command("mkfs.ext4", "-q", image, "16M").Run(),
		exec.Command("mount", "-o", "loop", image, mount).Run(), unix.Stat(mount, &stat))
	n.filesystem.Device = stat.Dev
	// A holder moves itself to the cgroups that the node's first process sees, so that process gets a stand-in too.
	first := t.TempDir()
	must(t, os.MkdirAll(first+"/root/sys/fs/cgroup/pids", 0o700), os.WriteFile(first+"/root/sys/fs/cgroup/pids/cgroup.procs", nil, 0o600),
		unix.Mount(first, "/proc/1", "", unix.MS_BIND, ""))
	t.Cleanup(func() {
		plan{Filesystems: []Filesystem{n.filesystem}}.thaw()
		must(t, unix.Unmount(mount, unix.MNT_DETACH), unix.Unmount("/proc/1", unix.MNT_DETACH))
	})
	scheme, object := apiruntime.NewScheme(), &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	must(t, v1alpha1.AddToScheme(scheme))
	api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(object).WithStatusSubresource(object).Build()
	n.Operator = Operator{api, api}
	n.agent = &Agent{Client: api, Dir: dir, Cgroups: dir, inputs: map[string]io.Closer{}, started: make(chan struct{}, 1)}
	n.agent.Staged = func(volume string) (Staged, error) {
		if volume == "block" {
			return Staged{Filesystem: &n.filesystem}, nil
		}
		return Staged{Writers: []types.UID{"1-2"}}, nil
	}
	var agent wait.Group
	agent.Start(func() { _ = n.agent.watchHolders(t.Context()) })
	agent.StartWithContext(t.Context(), func(ctx context.Context) {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			_, _ = n.agent.reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		}, poll)
	})
	t.Cleanup(agent.Wait)
	return n
}

// isFrozen tries to freeze the filesystem itself.
func (n *node) isFrozen() bool {
	dir, err := n.filesystem.open()
	must(n.T, err)
	defer func() { must(n.T, dir.Close()) }()
	if err = control(dir, ioctlFreeze); err == nil {
		must(n.T, control(dir, ioctlThaw))
	}
	return errors.Is(err, unix.EBUSY)
}

func (n *node) isPaused() bool { return isPaused(filepath.Dir(n.freezer)) }

func (n *node) hold(work func(holder string), volumes ...string) error {
	return n.Hold(n.Context(), "group", map[string][]string{"node": volumes}, func() error {
		holders, err := filepath.Glob(filepath.Join(n.agent.holdersDir(), "*", startedFile))
		work(filepath.Dir(holders[0]))
		return err
	})
}

func (n *node) awaitThaw() {
	apitest.Eventually(n.T, func() error {
		if holders, _ := os.ReadDir(n.agent.holdersDir()); len(holders) > 0 || n.isFrozen() || n.isPaused() {
			return errors.New("something is still frozen")
		}
		return nil
	})
}

func TestOnlyAPodWithTwoUnfreezableVolumesIsPaused(t *testing.T) {
	n := newNode(t)
	for _, volumes := range [][]string{{"block", "file"}, {"block", "file", "raw"}} {
		must(t, n.hold(func(string) {
			if !n.isFrozen() || n.isPaused() != (len(volumes) == 3) {
				t.Errorf("with %v, frozen is %t and paused is %t", volumes, n.isFrozen(), n.isPaused())
			}
		}, volumes...))
		n.awaitThaw()
	}
}

func TestAnEarlyThawIsReportedAndNothingStaysFrozen(t *testing.T) {
	n := newNode(t)
	for name, fault := range map[string]func(holder string){
		"the holder is killed":  func(holder string) { must(t, detached.Stop(t.Context(), holder, 0)) },
		"the holder is stopped": func(holder string) { must(t, detached.Stop(t.Context(), holder, time.Minute)) },
		"somebody thaws":        func(string) { plan{Filesystems: []Filesystem{n.filesystem}}.thaw() },
	} {
		wasFrozen := false
		if err := n.hold(func(holder string) { wasFrozen = n.isFrozen(); fault(holder) }, "block", "file", "raw"); !wasFrozen || !errors.Is(err, ErrNotHeld) {
			t.Errorf("%s, and the result is %v", name, err)
		}
		n.awaitThaw()
	}
}

func TestAHolderThawsAtItsLimitAndFreezesNoOtherFilesystem(t *testing.T) {
	n, dir := newNode(t), t.TempDir()
	silent, _ := io.Pipe()
	for want, filesystem := range map[string]Filesystem{"after the limit": n.filesystem, "no longer mounted": {Path: dir, Device: n.filesystem.Device}} {
		text, err := json.Marshal(plan{Filesystems: []Filesystem{filesystem}, Cgroups: []string{filepath.Dir(n.freezer)}})
		must(t, err, os.WriteFile(filepath.Join(dir, planFile), text, 0o600))
		if err := hold(t.Context(), dir, silent, 200*time.Millisecond); err == nil || !strings.Contains(err.Error(), want) || has(dir, thawedFile) {
			t.Errorf("got %v, want %q", err, want)
		}
		n.awaitThaw()
	}
}
