//go:build lab

package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

const twoDisks = "cluster: main, replicas: 2, failureDomain: disk"

// lightLab has one storage node with two OSDs and the Pool fast, which leaves the processor to the scenario.
func lightLab(t *testing.T, size lab.Size) *scenario.World {
	w := scenario.Fresh(t, size)
	w.Put(cluster, small+"storage: [{nodes: [node1], disks: {all: true}}]")
	w.Put("Pool/fast", twoDisks+", keepDeleted: 0s")
	w.Ready(cluster, "Pool/fast")
	return w
}

// withLibrbd runs Python as Ceph's administrator, with io open on a pool. The script must close its images.
// The client is then shut down, since its timers can crash a process that is exiting.
func withLibrbd(w *scenario.World, pool, script string) string {
	w.Helper()
	return w.Kubectl("-n", v1alpha1.Namespace, "exec", w.Daemons("mon")[0].Name, "--", "python3", "-c", `import hashlib, json, os, rados, rbd, uuid
from concurrent.futures import ThreadPoolExecutor
cluster = rados.Rados(conffile="", conf={"rbd_default_clone_format": "2", "rbd_cache": "false"})
cluster.conf_parse_env()
cluster.connect()
io = cluster.open_ioctx("`+pool+`")
`+script+`
io.close()
cluster.shutdown()`)
}

func inTrash(w *scenario.World, pool string) (names []string) {
	var entries []struct{ Name string }
	w.Must(json.Unmarshal([]byte(w.AsAdmin("rbd trash ls --all --format json "+pool)), &entries))
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func awaitTrash(w *scenario.World, pool string, count int) {
	w.Helper()
	w.Await(func() error {
		if names := inTrash(w, pool); len(names) != count {
			return fmt.Errorf("the trash has %d entries, not %d: %.300s", len(names), count, fmt.Sprint(names))
		}
		return nil
	})
}

func dropClaims(w *scenario.World, names ...string) {
	w.Helper()
	for _, name := range names {
		volume := w.Bound(name)
		w.Delete("pvc/" + name)
		w.Delete("pv/"+volume, "--ignore-not-found")
	}
}

func TestErasingAndFences(t *testing.T) {
	w := lightLab(t, lab.Size{Nodes: 2, Disks: 2})
	w.Run("erasing", func(t *testing.T) {
		inner := *w
		inner.T = t
		erasing(&inner)
	})
	w.Step("fences", endingFences)
}

func erasing(w *scenario.World) {
	// scatter writes to objects all over a volume.
	scatter := func(w *scenario.World, pool, volume string, objects int) {
		withLibrbd(w, pool, fmt.Sprintf(`with rbd.Image(io, %q) as image:
    list(ThreadPoolExecutor(8).map(lambda i: image.write(b"x" * 4096, (image.size() - 4096) // (%[2]d - 1) * i // 4096 * 4096), range(%[2]d)))`, volume, objects))
	}
	dataObjects := func(w *scenario.World, pool string) string {
		return w.AsAdmin("rados -p " + pool + " ls | grep -c ^rbd_data || true")
	}
	w.Put("Pool/coded", "cluster: main, erasureCoded: {dataChunks: 2, codingChunks: 1}, failureDomain: disk, keepDeleted: 0s")
	w.Must(w.Lab.DiskAdd(w.Ctx(), "node1", "c"))
	w.Claim("kept", "fast", "64Mi")
	kept := w.Bound("kept")
	scatter(w, "fast", kept, 16)

	w.Step("huge volumes go at once, with their objects and no others", func(w *scenario.World) {
		w.Claim("empty", "fast", "1Pi")
		w.Claim("sparse", "fast", "1Pi")
		scatter(w, "fast", w.Bound("sparse"), 100)
		w.Snapshot("huge", "fast", "sparse")
		start := time.Now()
		w.Delete("volumesnapshot/huge")
		dropClaims(w, "empty", "sparse")
		awaitTrash(w, "fast", 0)
		w.Logf("two volumes of 1 PiB and a snapshot were deleted and erased in %s", time.Since(start).Round(time.Second))
		scenario.Equal(w, "objects", dataObjects(w, "fast"), "16")
	})
	w.Step("with a data pool", func(w *scenario.World) {
		w.Ready("Pool/coded")
		w.Claim("coded", "coded", "1Pi")
		scatter(w, "coded.meta", w.Bound("coded"), 20)
		dropClaims(w, "coded")
		awaitTrash(w, "coded.meta", 0)
		scenario.Equal(w, "objects", dataObjects(w, "coded"), "0")
	})
	w.Step("among many other objects, in a pool at its quota", func(w *scenario.World) {
		// Enough for the pool to be listed in two parts, and for the smaller volume's names to be tried one by one.
		w.Claim("filled", "fast", "1Ti")
		withLibrbd(w, "fast", fmt.Sprintf(`prefix = rbd.Image(io, %q, read_only=True).block_name_prefix()
list(ThreadPoolExecutor(32).map(lambda i: io.write_full("%%s.%%016x" %% (prefix, i), b""), range(33000)))`, w.Bound("filled")))
		w.Claim("listed", "fast", "1Pi")
		w.Claim("tried", "fast", "2Gi")
		scatter(w, "fast", w.Bound("listed"), 400)
		scatter(w, "fast", w.Bound("tried"), 50)
		w.Snapshot("at-quota", "fast", "tried")
		w.Patch("Pool/fast", "quota: 1Mi")
		w.CephSays("osd pool ls detail", "full_quota")
		start := time.Now()
		w.Delete("volumesnapshot/at-quota")
		dropClaims(w, "listed", "tried")
		awaitTrash(w, "fast", 0)
		w.Logf("erased in %s", time.Since(start).Round(time.Second))
		scenario.Equal(w, "objects", dataObjects(w, "fast"), "33016")
		w.Patch("Pool/fast", "quota: null")
		w.Settled("Pool/fast")
	})
	w.Step("a long erasure shows progress, holds up no other, and outlasts the operator", func(w *scenario.World) {
		w.Claim("quick", "fast", "1Pi")
		filled := w.Bound("filled")
		dropClaims(w, "filled")
		w.Await(func() error {
			if w.Field("deletedvolumes", ".items[*].spec.volume.erasedPercent") == "" {
				return errors.New("no DeletedVolume shows progress")
			}
			return nil
		})
		dropClaims(w, "quick")
		awaitTrash(w, "fast", 1)
		scenario.Equal(w, "what is still being erased", inTrash(w, "fast")[0], filled)
		w.Log("percent erased:", w.Field("deletedvolumes", ".items[*].spec.volume.erasedPercent"))
		w.CrashOperator()
		awaitTrash(w, "fast", 0)
		scenario.Equal(w, "objects", dataObjects(w, "fast"), "16")
	})
	w.Step("only what carries Keelson's mark is erased", func(w *scenario.World) {
		const id = "0e9d4c1c-54b7-4b0a-9a57-3f1f6f0f0a0"
		withLibrbd(w, "fast", fmt.Sprintf(`volume, id = %q, %q
def trashed(name, origin=None, delay=0):
    rbd.RBD().create(io, name, 1 << 24, features=33)
    if origin:
        with rbd.Image(io, name) as image:
            image.metadata_set("keelson.v1.origin", json.dumps({"name": origin}))
    rbd.RBD().trash_move(io, name, delay)
def clone(name, snapshot):
    with rbd.Image(io, volume) as image:
        image.create_snap(snapshot)
    rbd.RBD().clone(io, volume, snapshot, io, name, features=33)
    rbd.RBD().trash_move(io, name, 0)
trashed("snap-backup")
trashed("snap-" + id + "1")
trashed("pvc-" + id + "2")
trashed("pvc-" + id + "3", origin=volume)
trashed("pvc-" + id + "4", origin="pvc-" + id + "4", delay=86400)
clone("snap-copy", "snap-copy")
# These are as Keelson has always left them. The last is the snapshot behind an abandoned clone.
trashed("pvc-" + id + "5", origin="pvc-" + id + "5")
trashed("snap-" + id + "6", origin="snap-" + id + "6")
clone("pvc-" + id + "7.source", "pvc-" + id + "7.source")`, kept, id))
		w.Claim("trigger", "fast", "64Mi")
		dropClaims(w, "trigger")
		w.Patch("Pool/fast", "keepDeleted: 1s")
		awaitTrash(w, "fast", 6)
		w.Settled("Pool/fast")
		w.FieldIs("deletedvolumes", ".items[*].metadata.name", "")
		w.Must(scenario.Holds(strings.Join(inTrash(w, "fast"), " "), "snap-backup", "snap-copy", id+"1", id+"2", id+"3", id+"4"))
	})
}
