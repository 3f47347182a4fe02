//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// busyWriter counts in the last block of the object busy until /tmp/stop exists. The other objects make a scrub last.
const busyWriter = `cat >/tmp/writer.py <<'END'
import os, rados, time
with rados.Rados(conffile="") as cluster, cluster.open_ioctx("busy") as pool:
    for number in range(300):
        pool.write_full("other%d" % number, b"x" * 100000)
    pool.write_full("busy", b"x" * 262144)
    open("/tmp/started", "w")
    while not os.path.exists("/tmp/stop"):
        number += 1
        pool.write("busy", b"%4096d" % number, 262144)
        time.sleep(0.01)
    open("/tmp/last", "wb").write(b"x" * 262144 + b"%4096d" % number)
END
setsid python3 /tmp/writer.py >/dev/null 2>&1 </dev/null &`

func TestRepairOfAnObjectInUse(t *testing.T) { testRepairInUse(t, "ceph:20", false) }

func TestRepairOfAnObjectInUseOnCeph18(t *testing.T) { testRepairInUse(t, "ceph:18", false) }

func TestRepairOfAChunkInUse(t *testing.T) { testRepairInUse(t, "ceph:20", true) }

func testRepairInUse(t *testing.T, image string, erasureCoded bool) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	w.Put(cluster, "driver: ceph, profile: Small, image: keelson.local/"+image+", "+firstDisks)
	w.Settled(cluster)
	damage := "injectdataerr busy busy"
	if erasureCoded {
		w.Ceph("osd erasure-code-profile set busy k=2 m=1")
		w.Ceph("osd pool create busy 1 1 erasure busy --autoscale-mode off")
		w.Ceph("osd pool set busy allow_ec_overwrites true")
		// The primary has the first chunk.
		damage += " 0"
	} else {
		w.Ceph("osd pool create busy 1 1 --autoscale-mode off")
	}
	w.Ceph("osd pool application enable busy rados")
	w.Ceph("config set osd bluestore_debug_inject_read_err true")
	w.Ceph("config set osd osd_scrub_chunk_max 5")
	w.AsAdmin(busyWriter)
	written := func(file string) {
		w.Await(func() error { return scenario.Holds(w.AsAdmin("ls /tmp"), file) })
	}
	written("started")
	type placement struct {
		PGID    string
		Primary int `json:"acting_primary"`
	}
	before := scenario.CephJSON[placement](w, "osd map busy busy")
	w.Ceph(fmt.Sprintf("tell osd.%d %s", before.Primary, damage))
	w.Ceph("pg deep-scrub " + before.PGID)
	if w.CephSays("log last 1000 error", "1 errors, 1 fixed"); !erasureCoded {
		// This shows that a write has come in between.
		w.CephSays("log last 1000 error", "failed because local copy is")
	}

	w.AsAdmin("touch /tmp/stop")
	written("last")
	w.Await(func() error {
		if strings.Contains(w.Ceph("config-key ls"), "keelson/v1/primary/") {
			return errors.New("the placement group still has another primary")
		}
		return nil
	})
	scenario.Equal(w, "the placement", scenario.CephJSON[placement](w, "osd map busy busy"), before)
	w.Healthy()
	w.AsAdmin("rados -p busy get busy - | cmp - /tmp/last")
}
