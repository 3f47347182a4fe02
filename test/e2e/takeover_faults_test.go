//go:build lab

package e2e_test

import (
	"bufio"
	"errors"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// takeoverThrough runs `keelson takeover rook` once. Each outage strikes just after the command has named its step, and is
// then taken out of the map.
func takeoverThrough(w *scenario.World, outages map[string]outage) error {
	cmd := w.Command(scenario.Path("bin", "keelson"), "takeover", "rook", "--yes", "--timeout", scenario.Patience().String())
	said, err := cmd.StderrPipe()
	w.Must(errors.Join(err, cmd.Start()))
	for lines := bufio.NewScanner(said); lines.Scan(); {
		w.Log(time.Now().Format(time.TimeOnly), lines.Text())
		for step, strike := range outages {
			if strings.HasSuffix(lines.Text(), "] "+step) {
				delete(outages, step)
				time.Sleep(2 * time.Second)
				strike(w)
			}
		}
	}
	return cmd.Wait()
}

// The client runs on node1, so the outages strike the other two nodes.
func TestTakeoverMeetsOutages(t *testing.T) {
	w := scenario.Bare(t, lab.Size{Nodes: 3, Disks: 1})
	startRook(w, "")
	w.Keelson("install")
	askRooksCeph(w, "osd pool set coded min_size 2")
	startRooksClient(w)
	w.Await(func() error { return scenario.Failure(w.TryKeelson("takeover", "rook", "--check")) })

	outages := map[string]outage{
		"Replacing mgr.a":         apiOutage,
		"Replacing mds.files-a":   networkCutOf("node3"),
		"Replacing osd.0":         powerCutOf("node3"), // Another OSD than the one that is being replaced.
		"Replacing osd.2":         powerCutOf("node3"),
		"Replacing mon.a":         networkCutOf("node2"),
		"Replacing mon.c":         powerCutOf("node3"),
		"Removing Rook's objects": apiOutage,
	}
	// An outage may end the command, which is then run again as its message says.
	for runs, most := 1, 1+len(outages); takeoverThrough(w, outages) != nil; runs++ {
		scenario.Equal(w, "the command has failed more often than there were outages", runs == most, false)
	}
	scenario.Equal(w, "outages that never struck", len(outages), 0)
	w.Settled(cluster, "Pool/blocks", "Pool/coded", "Filesystem/files", "ObjectStore/objects")
	w.CephSays("mon stat", "3 mons", "quorum 0,1,2")
	w.CephSays("osd stat", "3 osds: 3 up")
	rooksClientGoesOn(w)
	inRook(w).In("client", ": >/tmp/stop")
	w.Log("Rounds checked:", rooksClientSays(w, "checked", 10))
}
