//go:build lab

package e2e_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/google/uuid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// unlimitedSnapshots is Python that makes snapshots as Keelson did before it had a limit.
const unlimitedSnapshots = `
import threading
cutting = threading.Lock()
def checksum(name, snapshot):
    with rbd.Image(io, name, snapshot=snapshot, read_only=True) as image:
        return hashlib.sha256(image.read(0, image.size())).hexdigest()
def mark(image, name, source):
    image.metadata_set("keelson.v1.origin", json.dumps({"name": name, "source": source}))
def snapshot(volume, name):
    with cutting:
        volume.create_snap(name, rbd.RBD_SNAP_CREATE_SKIP_QUIESCE)
    rbd.RBD().clone(io, volume.get_name(), name, io, name, features=33)
    with rbd.Image(io, name) as image:
        image.create_snap("keelson")
        mark(image, name, volume.get_name())
    with cutting:
        volume.remove_snap(name)
    return name
`

func rbdSnapshots(w *scenario.World, volume string) int {
	n, err := strconv.Atoi(withLibrbd(w, "fast", fmt.Sprintf(`print(len(list(rbd.Image(io, %q, read_only=True).list_snaps())))`, volume)))
	w.Must(err)
	return n
}

// awaitRBDSnapshots waits for as long as their number keeps falling.
func awaitRBDSnapshots(w *scenario.World, volume string, most int) {
	w.Helper()
	for least := 1 << 30; least > most; {
		w.Await(func() error {
			n := rbdSnapshots(w, volume)
			if n >= least {
				return fmt.Errorf("the volume has %d RBD snapshots; the Pool says: %s", n, w.Field("Pool/fast", ".status.conditions[*].message"))
			}
			least = n
			return nil
		})
		w.Logf("%s: %d RBD snapshots", time.Now().Format(time.TimeOnly), least)
		time.Sleep(5 * time.Second)
	}
}

// quickCommits spares a scenario the monitors' pauses, of which each snapshot meets several.
func quickCommits(w *scenario.World) {
	w.Ceph("config set mon paxos_propose_interval 0.03")
	w.Ceph("config set mon paxos_min_wait 0.01")
}

var snapshotCount = flag.Int("snapshots", 1000, "how many snapshots TestThousandSnapshots makes, from 513 on")

func TestThousandSnapshots(t *testing.T) {
	w := lightLab(t, scenario.MachineSize(""))
	quickCommits(w)
	// The volume is a clone, so that zeroing part of it hides data of its parent's.
	w.Claim("base", "fast", "16Mi", scenario.Raw)
	withLibrbd(w, "fast", fmt.Sprintf(`with rbd.Image(io, %q) as image: image.write(os.urandom(16 << 20), 0)`, w.Bound("base")))
	w.Claim("data", "fast", "16Mi", scenario.Raw, scenario.FromClaim("base"))
	volume := w.Bound("data")
	mapDevice := func(claim string) string {
		w.Pod(claim, machine, claim, scenario.Device)
		return "/dev/keelson/" + w.Bound(claim)
	}
	data := mapDevice("data")
	checksum := func(device string) string {
		return w.On(machine, "dd if="+device+" bs=4M iflag=direct status=none | sha256sum")[:64]
	}
	changes := 0
	change := func() {
		changes++
		w.On(machine, fmt.Sprintf("dd if=/dev/urandom of=%s bs=4k count=2 seek=%d oflag=direct conv=notrunc status=none", data, changes*37%2000))
	}
	// Both hold checksums: those of VolumeSnapshots, which the kernel reads back, and those of snapshots' images.
	byKernel, byImage := map[string]string{}, map[string]string{}
	take := func(w *scenario.World, name string) {
		change()
		byKernel[name] = checksum(data)
		w.Snapshot(name, "fast", "data")
		change()
	}
	take(w, "first")

	w.Step("a mounted volume is past the kernel's limit", func(w *scenario.World) {
		for i, count := range []int{260, 60, 60, 60, 60, 10} {
			if change(); i == 2 {
				w.On(machine, "blkdiscard -z -o 8M -l 4M "+data)
			}
			sum := checksum(data)
			for _, name := range strings.Fields(withLibrbd(w, "fast", unlimitedSnapshots+fmt.Sprintf(`with rbd.Image(io, %q) as volume:
    names = list(ThreadPoolExecutor(3).map(lambda i: snapshot(volume, "snap-%%s" %% uuid.uuid4()), range(%d)))
print(names[0], names[-1])`, volume, count))) {
				byImage[name] = sum
			}
			w.Logf("%s: made %d more", time.Now().Format(time.TimeOnly), count)
		}
		scenario.Equal(w, "RBD snapshots", rbdSnapshots(w, volume), 511)
		w.Await(func() error { return scenario.Holds(w.On(machine, "dmesg | grep ceph"), "preallocated") })
	})
	w.Step("it is mended, and the kernel goes on", func(w *scenario.World) {
		w.CrashOperator()
		awaitRBDSnapshots(w, volume, 495)
		take(w, "mended")
		// Moves are under way, and must be taken up again.
		w.CrashOperator()
		awaitRBDSnapshots(w, volume, rbdSnapshots(w, volume)-10)
		w.Is("Pool/fast", v1alpha1.ConditionReconciling, false)
	})
	handle := w.Field("pv/"+volume, ".spec.csi.volumeHandle")
	controller := spec.NewControllerClient(connect(w, controllerSocket(w)))
	w.Step("a thousand", func(w *scenario.World) {
		for n := 513; n < *snapshotCount; n++ {
			if n%5 == 0 {
				change()
			}
			name := uuid.NewString()
			if n%50 == 0 {
				byImage["snap-"+name] = checksum(data)
				w.Logf("%s: snapshot %d; the volume has %d", time.Now().Format(time.TimeOnly), n, rbdSnapshots(w, volume))
			}
			w.Await(func() error {
				_, err := controller.CreateSnapshot(w.Ctx(), &spec.CreateSnapshotRequest{SourceVolumeId: handle, Name: "snapshot-" + name})
				return err
			})
		}
		take(w, "last")
		awaitRBDSnapshots(w, volume, 255)
	})
	w.Step("each has its own contents, and shares the rest", func(w *scenario.World) {
		want, err := json.Marshal(byImage)
		w.Must(err)
		scenario.Equal(w, "snapshots with wrong contents", withLibrbd(w, "fast", unlimitedSnapshots+
			fmt.Sprintf(`print([name for name, sum in %s.items() if checksum(name, "keelson") != sum])`, want)), "[]")
		scenario.Equal(w, "snapshots", w.AsAdmin("rbd ls fast | grep -c '^snap-[^.]*$'"), strconv.Itoa(*snapshotCount))
		used := scenario.CephJSON[struct {
			Pools []struct {
				Name  string
				Stats struct {
					// Unlike "stored", this counts shared data once for each replica.
					Used int64 `json:"bytes_used"`
				}
			}
		}](w, "df")
		for _, pool := range used.Pools {
			if w.Logf("pool %s takes %d MiB for each replica", pool.Name, pool.Stats.Used/2>>20); pool.Stats.Used/2 > 20*16<<20 {
				w.Error("that is over twenty copies of the volume")
			}
		}
		now := checksum(data)
		unmountFromMachine(w, "data", "data")
		scenario.Equal(w, "the volume, mapped again", checksum(mapDevice("data")), now)
		for name, sum := range byKernel {
			w.Claim(name, "fast", "16Mi", scenario.Raw, scenario.FromSnapshot(name))
			scenario.Equal(w, "the snapshot "+name, checksum(mapDevice(name)), sum)
		}
	})
}

func TestManyClones(t *testing.T) {
	w := lightLab(t, lab.Size{Nodes: 1, Disks: 2})
	quickCommits(w)
	w.Claim("golden", "fast", "8Mi", scenario.Raw)
	golden := w.Bound("golden")
	write := func() string {
		return withLibrbd(w, "fast", unlimitedSnapshots+fmt.Sprintf(`with rbd.Image(io, %[1]q) as image: image.write(os.urandom(65536), 1 << 20)
print(checksum(%[1]q, None))`, golden))
	}
	reads := func(w *scenario.World, sum string, volumes ...string) {
		for _, volume := range volumes {
			scenario.Equal(w, "the clone "+volume, withLibrbd(w, "fast", unlimitedSnapshots+fmt.Sprintf(`print(checksum(%q, None))`, volume)), sum)
		}
	}
	oldSum := write()
	var old []string
	for range 4 {
		old = append(old, strings.Fields(withLibrbd(w, "fast", unlimitedSnapshots+fmt.Sprintf(`def clone(i):
    name = "pvc-%%s" %% uuid.uuid4()
    rbd.RBD().clone(io, snapshot(volume, name + ".source"), "keelson", io, name, features=33)
    rbd.RBD().trash_move(io, name + ".source", 0)
    return name
with rbd.Image(io, %q) as volume:
    names = list(ThreadPoolExecutor(3).map(clone, range(128)))
print(names[0], names[-1])`, golden)))...)
		w.Logf("%s: made 128 more", time.Now().Format(time.TimeOnly))
	}
	newSum := write()

	w.Step("no more clones are flattened than it takes to mend the volume", func(w *scenario.World) {
		w.CrashOperator()
		awaitRBDSnapshots(w, golden, 490)
		w.Settled("Pool/fast")
		scenario.Equal(w, "RBD snapshots", rbdSnapshots(w, golden), 490)
		reads(w, oldSum, old...)
	})
	w.Step("further clones come from an archive", func(w *scenario.World) {
		const count = 25
		for i := range count {
			w.Claim(fmt.Sprint("clone-", i), "fast", "8Mi", scenario.Raw, scenario.FromClaim("golden"))
		}
		for i := range count {
			w.Bound(fmt.Sprint("clone-", i))
		}
		reads(w, newSum, w.Bound("clone-0"), w.Bound("clone-24"))
		awaitRBDSnapshots(w, golden, 492)
	})
	w.Step("a volume that loses its PersistentVolume is found among them", func(w *scenario.World) {
		w.Claim("forgotten", "fast", "9Mi", scenario.Raw)
		volume := w.Bound("forgotten")
		withLibrbd(w, "fast", fmt.Sprintf(`rbd.Image(io, %q).resize(11 << 20)`, volume))
		w.Pod("forgotten", "node1", "forgotten", scenario.Device)
		w.Forget("forgotten")
		w.Await(func() error { return scenario.Holds(w.Field("Pool/fast", ".status.lost"), "/forgotten") })
		w.Keelson("recover", "volumes", "--yes")
		w.FieldIs("pv/"+volume, ".spec.capacity.storage", "11Mi")
	})
	w.Step("the archive goes with its last clone", func(w *scenario.World) {
		for i := range 25 {
			w.Delete(fmt.Sprint("pvc/clone-", i), "--wait=false")
		}
		awaitTrash(w, "fast", 512)
		w.Await(func() error {
			return scenario.Holds("["+w.AsAdmin("rbd ls fast | grep archive || true; rados -p fast listomapkeys keelson.v1.archives")+"]", "[]")
		})
	})
	w.Step("a long chain of clones is cut", func(w *scenario.World) {
		w.Claim("link-0", "fast", "8Mi", scenario.Raw)
		golden = w.Bound("link-0")
		sum := write()
		for i := range 9 {
			w.Claim(fmt.Sprint("link-", i+1), "fast", "8Mi", scenario.Raw, scenario.FromClaim(fmt.Sprint("link-", i)))
			reads(w, sum, w.Bound(fmt.Sprint("link-", i+1)))
		}
		depth, err := strconv.Atoi(withLibrbd(w, "fast", fmt.Sprintf(`image, depth = rbd.Image(io, %q, read_only=True), 0
try:
    while True:
        image, depth = rbd.Image(io, image_id=image.parent_id(), read_only=True), depth + 1
except rbd.ImageNotFound:
    image.close()
    print(depth)`, w.Bound("link-9"))))
		if w.Must(err); depth < 2 || depth > 12 {
			w.Errorf("the last clone has %d ancestors", depth)
		}
	})
	w.Step("an administrator's snapshots are left alone, and named as the cause", func(w *scenario.World) {
		w.Claim("plain", "fast", "8Mi", scenario.Raw)
		plain := w.Bound("plain")
		withLibrbd(w, "fast", fmt.Sprintf(`with rbd.Image(io, %q) as image:
    for i in range(511): image.create_snap("snap-%%d" %% i)`, plain))
		_, err := spec.NewControllerClient(connect(w, controllerSocket(w))).CreateSnapshot(w.Ctx(),
			&spec.CreateSnapshotRequest{SourceVolumeId: w.Field("pv/"+plain, ".spec.csi.volumeHandle"), Name: "one-more"})
		w.Refused(err, "511 RBD snapshots")
		w.Stalled("Pool/fast", "TooManySnapshots", plain, "rbd snap rm")
		scenario.Equal(w, "RBD snapshots", rbdSnapshots(w, plain), 511)
	})
}
