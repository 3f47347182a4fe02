//go:build lab

package chaos_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/test/scenario"
)

func TestChaos(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Patch("Pool/fast", "failover: Automatic")
	w.ApplyFile("filesystem.yaml")
	w.ApplyFile("objectstore.yaml")
	c := startClients(w)
	c.goOn(w)

	// The pod that is killed depends on where pods are, so it has a generator of its own.
	schedule, details := rand.New(rand.NewPCG(*seed, 0)), rand.New(rand.NewPCG(*seed, 1))
	counts := map[string]int{}
	for done, start := 0, time.Now(); done < *faults; {
		r := round{w, details, fmt.Sprint("node", 1+schedule.IntN(3))}
		chosen, lasting := choose(schedule)
		var ends []func()
		for _, f := range chosen[:min(len(chosen), *faults-done)] {
			done++
			counts[f.name]++
			w.Logf("%s, fault %d, %s: %s", time.Since(start).Round(time.Second), done, r.node, f.name)
			if end := f.start(r); end != nil {
				ends = append(ends, end)
			}
		}
		time.Sleep(lasting)
		for _, end := range slices.Backward(ends) {
			end()
		}
		c.goOn(w)
		whole(w)
	}
	// Ceph averages the slow heartbeats of a partition over 15 minutes.
	w.Within(20*time.Minute, func() error { return scenario.Holds(w.Ceph("health detail"), "HEALTH_OK") })
	w.Settled(cluster, "Pool/fast", "Filesystem/shared", "ObjectStore/s3")
	c.stop(w)
	w.Log("faults:", counts)
	for kind, err := range c.audit(w) {
		writers := map[string]bool{}
		for _, a := range c.acknowledged(kind) {
			writers[a.writer] = true
		}
		w.Logf("%s: %d writes were acknowledged, to %d writers in turn", kind, len(c.acknowledged(kind)), len(writers))
		w.Must(err)
	}

	w.Step("the audit fails when data is really damaged", func(w *scenario.World) {
		for kind, pool := range map[string]string{"block": "fast", "files": "shared.fs.data", "s3": "s3.s3.data"} {
			a := c.acknowledged(kind)[0]
			w.AsAdmin(fmt.Sprintf(damageScript, pool, fmt.Sprintf("record %d of %s", a.record, a.writer)))
		}
		for kind, err := range c.audit(w) {
			w.Refused(err, fmt.Sprintf("record %d is ", c.acknowledged(kind)[0].record))
		}
	})
}

// damageScript changes one letter of a record in Ceph's own objects, underneath the volume or the gateway.
const damageScript = `python3 - <<'END'
import rados
with rados.Rados(conffile="") as cluster, cluster.open_ioctx(%q) as pool:
    for found in list(pool.list_objects()):
        if (at := pool.read(found.key, 4 << 20).find(b%q)) >= 0:
            pool.write(found.key, b"R", at)
END`

// whole waits until the cluster could take the next round: every monitor in quorum, and every copy in place.
func whole(w *scenario.World) {
	w.Helper()
	w.Await(func() error {
		out, err := w.TryCeph("status --format json")
		var status struct {
			Quorum []int
			OSDMap struct {
				Up int `json:"num_up_osds"`
			}
			PGMap struct {
				States []struct {
					Name string `json:"state_name"`
				} `json:"pgs_by_state"`
			}
		}
		if err = cmp.Or(err, json.Unmarshal([]byte(out), &status)); err == nil && (len(status.Quorum) != 3 || status.OSDMap.Up != 3) {
			err = fmt.Errorf("%d monitors and %d OSDs are up", len(status.Quorum), status.OSDMap.Up)
		}
		for _, state := range status.PGMap.States {
			if !strings.HasPrefix(state.Name, "active+clean") {
				err = errors.New("placement groups are " + state.Name)
			}
		}
		return err
	})
}
