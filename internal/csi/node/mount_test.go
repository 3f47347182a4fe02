//go:build apiserver

package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/types"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/plugin"
)

func TestABlockVolumeIsFormattedOnceAndGrowsWithItsDevice(t *testing.T) {
	k := newKubelet(t, blockID)
	resize := k.withDisk()
	k.expectRefusal("publishing before staging", k.publish("writer"), "not staged")
	must(t, errors.Join(k.stage(), k.publish("writer"), k.publish("reader"), os.WriteFile(k.path("writer", "file"), []byte("kept"), 0o600)))
	if err := os.WriteFile(k.path("reader", "file"), nil, 0o600); !errors.Is(err, unix.EROFS) {
		t.Errorf("writing through a read-only mount: %v", err)
	}
	k.release("writer", "reader")
	if volumes, err := k.all(); len(volumes) > 0 || err != nil {
		t.Errorf("records are left: %v, %v", volumes, err)
	}

	resize(256 << 20)
	must(t, errors.Join(k.stage(), k.publish("writer")))
	if got, err := os.ReadFile(k.path("writer", "file")); string(got) != "kept" || k.totalBytes("writer") < 200<<20 {
		t.Errorf("the file holds %q (%v), in a filesystem of %d bytes", got, err, k.totalBytes("writer"))
	}
	k.release("writer")

	k.capability.GetMount().FsType = "xfs"
	must(t, errors.Join(k.stage(), k.publish("writer")))
	if got, err := os.ReadFile(k.path("writer", "file")); string(got) != "kept" {
		t.Errorf("in a class with another filesystem, the file holds %q (%v)", got, err)
	}
	k.release("writer")
}

func TestReadersOfAFileVolumeGetAMountOfTheirOwn(t *testing.T) {
	k := newKubelet(t, fileID)
	must(t, errors.Join(k.stage(), k.publish("writer")))
	k.capability.AccessMode.Mode = spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	must(t, errors.Join(k.publish("guest"), k.publish("guest")))
	readers, err := k.load(k.dirOf(fileID + readersSuffix))
	must(t, err)
	if _, has := readers.Pods[k.path("guest")]; !has || len(readers.Pods) != 1 || !slices.Equal(readers.Options, []string{"ro"}) || k.totalBytes("guest") == 0 {
		t.Errorf("the readers have %+v", readers)
	}
	k.release("writer", "guest")
	if volumes, err := k.all(); len(volumes) > 0 || err != nil {
		t.Errorf("records are left: %v, %v", volumes, err)
	}
}

func TestNothingIsFormattedThatMayHoldDataOrInAFullPool(t *testing.T) {
	k := newKubelet(t, blockID)
	k.withDisk()
	k.client.set(faults{poolFull: true})
	k.expectRefusal("a full pool", k.stage(), "cannot be formatted while Pool fast is full")
	k.client.set(faults{})
	must(t, os.WriteFile(k.client.device, []byte("somebody's data"), 0))
	k.expectRefusal("unknown data", k.stage(), "holds data but no filesystem")
}

func TestARawVolumeIsItsDeviceAndHasOnePodIfAsked(t *testing.T) {
	k := newKubelet(t, blockID).raw()
	resize := k.withDisk()
	k.capability.AccessMode.Mode = spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	must(t, errors.Join(k.stage(), k.publish("first")))
	k.expectRefusal("a second pod", k.publish("second"), "ReadWriteOncePod")
	expand := func(pod string) error {
		_, err := k.NodeExpandVolume(t.Context(), &spec.NodeExpandVolumeRequest{
			VolumeId: k.id, VolumePath: k.path(pod), CapacityRange: &spec.CapacityRange{RequiredBytes: 128 << 20},
		})
		return err
	}
	k.expectRefusal("growing on a path that does not have it", expand("second"), "not mounted on")
	k.expectRefusal("growing before the device has", expand("first"), "has 67108864 bytes so far")
	resize(128 << 20)
	if err := expand("first"); err != nil || !isBlockDevice(k.path("first")) || k.totalBytes("first") != 128<<20 {
		t.Errorf("growing: %v, to %d bytes", err, k.totalBytes("first"))
	}
	k.release("first")
}

func TestANodeWithoutAClientSaysWhy(t *testing.T) {
	k := newKubelet(t, blockID)
	k.Clients[0].Type, k.Clients[0].Message = v1alpha1.NoClient, "the kernel has no module"
	k.expectRefusal("no client", k.stage(), "the kernel has no module")
	k.Clients, k.Drivers = nil, nil
	k.expectRefusal("no driver", k.stage(), `no driver "fake"`)
}

func TestPodsAreToldOfADeadClientAndTheNextGetsANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKubelet(t, fileID)
		// A check that hangs must not delay the others.
		go k.patrol(t.Context(), func(ctx context.Context, _ []*volume) { <-ctx.Done() }, k.checkClients())
		must(t, errors.Join(k.stage(), k.publish("first")))
		if _, users, err := k.Logins("main"); !slices.Equal(users, []string{"pod web/first"}) || err != nil {
			t.Errorf("the users without a login are %v, %v", users, err)
		}
		if time.Sleep(time.Minute); k.reasons() != "" {
			t.Error("a pod with a working volume was warned")
		}
		k.client.set(faults{dead: errors.New("it has died")})
		time.Sleep(remindAfter + time.Minute)
		if got := k.reasons(); got != reasonClientDied+" "+reasonClientDied {
			t.Errorf("want a warning and a reminder, got %q", got)
		}
		must(t, errors.Join(k.publish("second"), os.WriteFile(k.path("second", "file"), nil, 0o600)))
		if k.client.clients != 2 {
			t.Errorf("%d clients were started", k.client.clients)
		}
		k.release("first", "second")
	})
}

func TestAnEvictedClientIsReplacedUnderItsPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKubelet(t, fileID)
		go k.patrol(t.Context(), k.checkEvictions())
		must(t, errors.Join(k.stage(), k.publish("reader")))
		k.client.folder = t.TempDir()
		must(t, os.WriteFile(k.client.folder+"/new", nil, 0o600))
		k.client.set(faults{evicted: true})
		time.Sleep(time.Minute)
		if got := k.reasons(); got != reasonClientDied {
			t.Errorf("the Events are %q", got)
		}
		_, statErr := os.Stat(k.path("reader", "new"))
		if err := os.WriteFile(k.path("reader", "new"), nil, 0o600); statErr != nil || !errors.Is(err, unix.EROFS) {
			t.Errorf("the pod's path lacks the new mount (%v), or is no longer read-only (%v)", statErr, err)
		}
		k.release("reader")
	})
}

func TestAClientInAFullPoolIsEndedOnlyOnceItsPodShouldHaveStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKubelet(t, blockID).raw()
		k.withDisk()
		must(t, errors.Join(k.stage(), k.publish("writer")))
		if _, inFlight := writesOf(k.client.device); inFlight {
			t.Error("an idle device has writes in flight")
		}
		// As with the kernel's client, the writes wait even after the client has been told to end.
		f := &fullPools{Server: k.Server, diagnoses: map[string]diagnosis{}, writes: func(string) (string, bool) { return "7", true }}
		afterAMinute := func() (report v1alpha1.FullPoolReport) {
			for range time.Minute / checkEvery {
				volumes, err := k.all()
				must(t, err)
				report = f.tend(t.Context(), volumes)
				time.Sleep(checkEvery)
			}
			return report
		}
		k.client.set(faults{diagnosis: errors.New("a disk is down")})
		if report := afterAMinute(); len(report.BlockedPods) > 0 || k.reasons() != "" {
			t.Errorf("a wait with another cause gives %+v", report)
		}
		k.client.set(faults{diagnosis: driver.ErrFull})
		if report := afterAMinute(); len(report.BlockedPods) != 1 || len(report.NeedRoom) > 0 || k.reasons() != "VolumeFull" || k.client.forced > 0 {
			t.Errorf("a running pod gives %+v, and %d ended clients", report, k.client.forced)
		}
		f.stopped = []types.UID{"writer"}
		if report := afterAMinute(); !slices.Equal(report.NeedRoom, []string{"fast"}) || k.reasons() == "" || k.client.forced == 0 {
			t.Errorf("a pod that should have stopped gives %+v, and %d ended clients", report, k.client.forced)
		}
		k.release("writer")
	})
}

func TestTheKubeletFindsTheDriverThroughItsRegistration(t *testing.T) {
	// A socket's path is limited to about a hundred bytes, which a test's own folder exceeds.
	dir, err := os.MkdirTemp("", "")
	must(t, errors.Join(err, os.Mkdir(dir+"/plugins_registry", 0o700)))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	k := newKubelet(t, fileID)
	k.ReportFullPools = func(context.Context, v1alpha1.FullPoolReport) ([]types.UID, error) { return nil, nil }
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	ended := make(chan error)
	go func() { ended <- k.Run(ctx, dir) }()
	connect := func(socket string) *grpc.ClientConn {
		conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	plugin, err := registration.NewRegistrationClient(connect(registrationSocket(dir))).GetInfo(ctx, &registration.InfoRequest{}, grpc.WaitForReady(true))
	must(t, err)
	if info, err := spec.NewNodeClient(connect(plugin.Endpoint)).NodeGetInfo(ctx, &spec.NodeGetInfoRequest{}); info.GetNodeId() != "node1" {
		t.Errorf("got %v, %v", info, err)
	}
	stop()
	must(t, errors.Join(<-ended, Leave(dir)))
	if _, err := os.Stat(PluginDir(dir)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the driver's folder is left: %v", err)
	}
}

func TestReadersOfABlockVolumeGetAReadOnlyFilesystem(t *testing.T) {
	k := newKubelet(t, blockID)
	k.withDisk()
	k.sharing = plugin.SharedToRead
	k.expectRefusal("a blank volume", k.stage(), "holds no filesystem")
	k.sharing = ""
	must(t, errors.Join(k.stage(), k.publish("writer"), os.WriteFile(k.path("writer", "file"), []byte("kept"), 0o600)))
	k.release("writer")

	k.sharing, k.capability.GetMount().MountFlags = plugin.SharedToRead, []string{"colour=red"}
	k.expectRefusal("an unknown option", k.stage(), "does not accept the mount option colour=red")
	k.capability.GetMount().MountFlags = nil
	must(t, errors.Join(k.stage(), k.publish("guest")))
	got, err := os.ReadFile(k.path("guest", "file"))
	if writeErr := os.WriteFile(k.path("guest", "file"), nil, 0o600); string(got) != "kept" || !errors.Is(writeErr, unix.EROFS) {
		t.Errorf("the file holds %q (%v), and writing it gives %v", got, err, writeErr)
	}
	k.release("guest")
}

// oneLimit is a Traffic that limits the block volume.
type oneLimit struct{ Traffic }

func (oneLimit) Limits(context.Context) ([]v1alpha1.VolumeLimit, error) {
	return []v1alpha1.VolumeLimit{{Volume: blockID, IOPS: 200}}, nil
}

func TestABlockVolumeIsLimitedInThePodsCgroupOrItsPodsAreTold(t *testing.T) {
	k := newKubelet(t, blockID)
	k.withDisk()
	must(t, errors.Join(k.stage(), k.publish("writer")))
	defer k.release("writer")
	limitOnce := func() string {
		volumes, err := k.all()
		must(t, err)
		k.Traffic = oneLimit{}
		k.checkLimits()(t.Context(), volumes)
		return k.reasons()
	}
	if reasons := limitOnce(); reasons != "VolumeNotLimited" || !k.needsThrottler(t.Context(), blockID) {
		t.Errorf("without cgroup v2, the Events are %q", reasons)
	}
	k.Cgroups = t.TempDir()
	file := filepath.Join(k.Cgroups, "kubepods.slice", "io.max")
	must(t, errors.Join(os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600), os.WriteFile(k.Cgroups+"/cgroup.controllers", nil, 0o600)))
	reasons := limitOnce()
	if line, err := os.ReadFile(file); reasons != "" || !strings.HasPrefix(string(line), "7:") || !strings.Contains(string(line), "wiops=200") {
		t.Errorf("io.max has %q (%v), and the Events are %q", line, err, reasons)
	}
}

func TestABlockVolumesWritesAreCounted(t *testing.T) {
	k := newKubelet(t, blockID).raw()
	k.withDisk()
	must(t, k.stage())
	defer k.release()
	v, err := k.load(k.dirOf(blockID))
	must(t, err)
	before, err := v.countIO()
	device, openErr := os.OpenFile(v.Device, os.O_WRONLY|os.O_SYNC, 0)
	must(t, errors.Join(err, openErr))
	_, err = device.Write(make([]byte, 1<<20))
	must(t, errors.Join(err, device.Close()))
	if after, err := v.countIO(); err != nil || after.WrittenBytes-before.WrittenBytes != 1<<20 {
		t.Errorf("the count went from %+v to %+v: %v", before, after, err)
	}
}
