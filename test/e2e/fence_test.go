//go:build lab

package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"keelson.dev/keelson/test/scenario"
)

type fenceRecord struct {
	Node       string    `json:"node"`
	Addresses  []string  `json:"addresses"`
	AbsentFrom time.Time `json:"absentFrom,omitzero"`
	AbsentTo   time.Time `json:"absentTo,omitzero"`
}

// fenceOn waits for a record that matches, and returns it with its key.
func fenceOn(w *scenario.World, match func(fenceRecord) bool) (key string, record fenceRecord) {
	w.Helper()
	w.Await(func() error {
		all := scenario.CephJSON[map[string]string](w, "config-key dump keelson/v1/fence/")
		for key = range all {
			record = fenceRecord{}
			if w.Must(json.Unmarshal([]byte(all[key]), &record)); match(record) {
				return nil
			}
		}
		return fmt.Errorf("the fences are %v", all)
	})
	return key, record
}

// longAbsent makes a record say that its client has been away for ten days.
func longAbsent(w *scenario.World, key string, record fenceRecord) {
	record.AbsentFrom, record.AbsentTo = time.Now().Add(-10*24*time.Hour), time.Now().Add(-time.Minute)
	text, err := json.Marshal(record)
	w.Must(err)
	w.Ceph("config-key set " + key + " " + string(text))
}

func isBlocked(w *scenario.World, record fenceRecord) bool {
	_, nonce, _ := strings.Cut(record.Addresses[0], "/")
	return strings.Contains(w.Ceph("osd blocklist ls"), "/"+nonce+" ")
}

func awaitUnblocked(w *scenario.World, record fenceRecord) {
	w.Helper()
	w.Await(func() error {
		if isBlocked(w, record) {
			return errors.New("the client is still on the blocklist; the cluster says: " + w.Field(cluster, ".status.conditions[*].message"))
		}
		return nil
	})
}

// endingFences needs a node2 that runs no daemon. It deletes that node.
func endingFences(w *scenario.World) {
	w.Ceph("config set mon mon_session_timeout 40")
	w.Claim("lifted", "fast", "64Mi")
	w.Claim("lost", "fast", "64Mi")
	w.Launch("lifted", "node1", "lifted")
	w.Pod("lost", "node2", "lost")
	w.Running("lifted")
	detach := func(claim, node string) (string, fenceRecord) {
		_, err := spec.NewControllerClient(connect(w, controllerSocket(w))).ControllerUnpublishVolume(w.Ctx(),
			&spec.ControllerUnpublishVolumeRequest{VolumeId: w.Field("pv/"+w.Bound(claim), ".spec.csi.volumeHandle"), NodeId: node})
		w.Must(err)
		key, record := fenceOn(w, func(r fenceRecord) bool { return r.Node == node })
		scenario.Equal(w, "the client on "+node+" is on the blocklist", isBlocked(w, record), true)
		return key, record
	}

	// A client that goes on running, with an entry that has no record.
	w.AsAdmin(`python3 -c 'import rados, time
c = rados.Rados(conffile=""); c.conf_parse_env(); c.connect(); print(c.get_addrs(), flush=True); time.sleep(3600)' >/tmp/client 2>&1 &
until [ -s /tmp/client ]; do sleep 0.2; done`)
	running := fenceRecord{Addresses: []string{w.AsAdmin("cat /tmp/client")}}
	w.Ceph("osd blocklist add " + running.Addresses[0] + " 630720000")
	w.Kubectl("cordon", "node2")
	w.CrashOperator()
	runningKey, _ := fenceOn(w, func(r fenceRecord) bool { return r.Node == "" })
	longAbsent(w, runningKey, running)

	w.Must(w.Lab.NodeCut(w.Ctx(), "node2"))
	detach("lost", "node2")
	w.Delete("node/node2")
	_, lifted := detach("lifted", "node1")

	w.Step("a lifted fence leaves the blocklist", func(w *scenario.World) { awaitUnblocked(w, lifted) })
	w.Step("a client that reaches a monitor stays fenced", func(w *scenario.World) {
		fenceOn(w, func(r fenceRecord) bool { return r.Node == "" && r.AbsentFrom.IsZero() })
		scenario.Equal(w, "it is on the blocklist", isBlocked(w, running), true)
	})
	w.Step("a deleted node's fence ends once its client cannot return", func(w *scenario.World) {
		key, lost := fenceOn(w, func(r fenceRecord) bool { return r.Node == "node2" && !r.AbsentFrom.IsZero() })
		scenario.Equal(w, "it is on the blocklist while its tickets last", isBlocked(w, lost), true)
		longAbsent(w, key, lost)
		awaitUnblocked(w, lost)
		w.Await(func() error { return scenario.Holds(fmt.Sprintf("[%d]", fences(w)), "[1]") })
	})
}
