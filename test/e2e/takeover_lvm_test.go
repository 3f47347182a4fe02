//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// layOutWithCephVolume makes a raw OSD on node1, and two on the machine that share a metadata device. The first of those is
// encrypted. It returns the UUIDs of all three.
func layOutWithCephVolume(w *scenario.World) (uuids []string) {
	f := &rookFixture{World: inRook(w), hostNetwork: true, fsid: uuid.NewString()}
	w.Must(w.Lab.DiskAdd(w.Ctx(), scenario.Machine, "c"))
	f.defineKinds()
	applyEverywhere(w, strings.ReplaceAll(rookData(w, "lvm.yaml"), "$IMAGE", *rookCeph))
	f.startOperator()
	f.startMonitors("a")
	askRooksCeph(w, "config set global osd_pool_default_size 2")
	f.start(fixtureDaemon{kind: "mgr", id: "a", name: "a", node: 1})
	path := func(letter string) string {
		return w.On(scenario.Machine, "readlink -e "+lab.DiskPath(scenario.Machine, letter))
	}
	database := " --block.db " + path("b") + " --block.db-size 2G"
	for i, prepare := range []string{"", "--dmcrypt --data " + path("a") + database, "--data " + path("c") + database} {
		id, node := fmt.Sprint(i), min(i+1, 2)
		uuids = append(uuids, uuid.NewString())
		d := fixtureDaemon{kind: "osd", id: id, name: id, node: node, labels: map[string]string{"ceph-osd-id": id}, env: map[string]string{
			"ROOK_OSD_UUID": uuids[i], "ROOK_BLOCK_PATH": lab.DiskPath("node1", "a"), "NODE": fmt.Sprint("node", node), "PREPARE": prepare,
		}}
		if prepare != "" {
			d.script = "lvm.sh"
		}
		f.start(d)
		f.Await(func() error { return scenario.Holds(askRooksCeph(w, "osd stat"), fmt.Sprint(i+1, " up")) })
	}
	askRooksCeph(w, "osd pool create fast 4 4 replicated replicated_rule --size 2 --autoscale-mode off")
	askRooksCeph(w, "osd pool application enable fast rbd")
	return uuids
}

func TestTakeoverOfLogicalVolumes(t *testing.T) {
	w := scenario.WithMachine(t, "")
	uuids := layOutWithCephVolume(w)
	const downtime = "--allow-downtime"
	inRook(w).Kubectl("exec", "deploy/rook-ceph-mon-a", "--", "sh", "-c", "yes "+marker+" | head -c 100000 | "+
		"rados --mon-host $ROOK_CEPH_MON_HOST --keyring /etc/ceph/keyring-store/keyring -p fast put planted -")
	rooksKey := askRooksCeph(w, "config-key get dm-crypt/osd/"+uuids[1]+"/luks")
	device := func(w *scenario.World, path string) (found v1alpha1.Device) {
		var node v1alpha1.StorageNode
		w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Name: "main." + scenario.Machine}, &node))
		vg := w.On(scenario.Machine, "pvs --noheadings -o vg_name "+path)
		for _, d := range node.Status.Devices {
			if strings.Contains(d.Disk, strings.TrimSpace(vg)) {
				found = d
			}
		}
		return found
	}
	// Reads go to the primary, which is on the machine once osd.0 declines to be one.
	isWhole := func(w *scenario.World) {
		w.CephSays("osd stat", "3 osds: 3 up")
		w.Must(scenario.Holds(w.AsAdmin("ceph osd primary-affinity 0 0; timeout 600 rados -p fast get planted - | head -n 1"), marker))
		for _, id := range []string{"1", "2"} {
			w.CephSays("osd metadata "+id, `"bluefs_dedicated_db": "1"`)
		}
	}

	w.Step("the check asks for a key", func(w *scenario.World) {
		w.Refused(scenario.Failure(w.TryKeelson("takeover", "rook", "--check", downtime)), "create secret generic main-disk-key")
		inSystem(w).Apply("{apiVersion: v1, kind: Secret, metadata: {name: main-disk-key}, stringData: {key: %q}}", firstKey)
		w.Await(func() error { return scenario.Failure(w.TryKeelson("takeover", "rook", "--check", downtime)) })
	})
	w.Step("ceph-volume activates the OSDs again on the way back", func(w *scenario.World) {
		takeoverUntil(w, "", "--reversible", downtime)
		isWhole := func() error { return scenario.Holds(askRooksCeph(w, "osd stat"), "3 up") }
		w.Must(isWhole())
		takeoverUntil(w, "", "--back", downtime)
		w.Await(isWhole)
	})
	w.Step("only Keelson's key fits afterwards", func(w *scenario.World) {
		w.Await(func() error { return scenario.Failure(w.TryKeelson("takeover", "rook", "--check", downtime)) })
		takeoverUntil(w, "", downtime)
		isWhole(w)
		encrypted := device(w, lab.DiskPath(scenario.Machine, "a"))
		scenario.Equal(w, "the encrypted OSD", encrypted.ID, uuids[1])
		for _, path := range []string{encrypted.Path, w.Field("disk/"+encrypted.Database.Disk, ".status.path")} {
			scenario.Equal(w, "Rook's passphrase fits "+path, unlocks(w, path, rooksKey), false)
			scenario.Equal(w, "Keelson's fits "+path, unlocks(w, path, passphraseOf(w, encrypted)), true)
		}
		scenario.Equal(w, "the monitors keep Rook's", strings.Contains(w.Ceph("config-key ls"), "dm-crypt"), false)
		scenario.Equal(w, "what is left of the pod", strings.Contains(inSystem(w).Kubectl("get", "pods,secrets"), "relabel"), false)
	})
	w.Step("the node loses power", func(w *scenario.World) {
		w.Must(w.Lab.NodeOff(w.Ctx(), scenario.Machine))
		// One host's report does not suffice for that.
		w.Ceph("osd down osd.1 osd.2")
		w.Must(w.Lab.NodeOn(w.Ctx(), scenario.Machine))
		isWhole(w)
	})
	w.Step("the plain OSD is rebuilt on its logical volumes", func(w *scenario.World) {
		w.Stalled(cluster, "keelson disk encrypt main")
		plain := device(w, lab.DiskPath(scenario.Machine, "c"))
		w.Keelson("disk", "encrypt", "main", "--yes", "--timeout", scenario.Patience().String())
		w.Settled(cluster)
		rebuilt := device(w, lab.DiskPath(scenario.Machine, "c"))
		scenario.Equal(w, "its volumes", rebuilt.Disk+" "+rebuilt.Database.Disk, plain.Disk+" "+plain.Database.Disk)
		scenario.Equal(w, "it is encrypted", isEncrypted(rebuilt), true)
		isWhole(w)
	})
}
