package ceph

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/lineage"
)

func TestPlanRelief(t *testing.T) {
	type run struct {
		count int
		use   snapshotUse
	}
	for _, c := range []struct {
		name         string
		snapshots    []run
		throughClone bool
		// firstMoved is the position at which the moves start.
		moves, firstMoved, flattens int
		stuck                       bool
	}{
		{name: "a volume with few is left alone", snapshots: []run{{250, movable}}},
		{name: "the next one is moved", snapshots: []run{{251, movable}}, moves: 1, firstMoved: 250},
		{name: "a thousand are moved in batches, and none is flattened", snapshots: []run{{1000, movable}}, moves: movesAtOnce, firstMoved: 250},
		{name: "clones stay while they fit", snapshots: []run{{490, cloned}}},
		{name: "a snapshot that is about to be cloned is not moved early", snapshots: []run{{400, movable}}, throughClone: true},
		{name: "but it is once the volume is crowded", snapshots: []run{{400, cloned}, {1, movable}}, throughClone: true, moves: 1, firstMoved: 400},
		{name: "only the clones that do not fit are flattened", snapshots: []run{{512, cloned}}, flattens: 22},
		{name: "old snapshots are moved before any clone is flattened", snapshots: []run{{250, movable}, {250, cloned}}, moves: 10, firstMoved: 0},
		{name: "nothing is flattened for snapshots that are being erased", snapshots: []run{{480, cloned}, {100, leaving}}},
		{name: "an administrator's snapshots fill the volume", snapshots: []run{{500, fixed}}, stuck: true},
		{name: "they leave some room", snapshots: []run{{499, fixed}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var uses []snapshotUse
			for _, r := range c.snapshots {
				uses = append(uses, slices.Repeat([]snapshotUse{r.use}, r.count)...)
			}
			plan, err := planRelief(len(uses), func(int) bool { return c.throughClone }, func(i int) (snapshotUse, error) { return uses[i], nil })
			if err != nil || len(plan.move) != c.moves || len(plan.flatten) != c.flattens || plan.stuck != c.stuck || (c.moves > 0 && plan.move[0] != c.firstMoved) {
				t.Errorf("got %+v, %v", plan, err)
			}
		})
	}
}

func TestTheLimitsLeaveRoomForEachOther(t *testing.T) {
	if !slices.IsSorted([]int{keptSnapshots, mostCloned, mostUnmoved, mostSnapshots, lineage.KernelSnapshots}) || archiveSnapshots > mostCloned {
		t.Error("a snapshot or a clone could wait for room that relief never makes")
	}
}

func TestGeneratedNames(t *testing.T) {
	const id = "0e9d4c1c-54b7-4b0a-9a57-3f1f6f0f0a01"
	for name, want := range map[string]bool{
		"pvc-" + id: true, "snap-" + id: true, "pvc-" + id + ".source": true, "snap-0123456789abcdef0123456789abcdef": true, "snap-1a2b-3c4d.archive": true,
		"snap-backup": false, "snap-2026-01-01": false, "snap-" + id + "-copy": false, "pvc-mine.source": false,
	} {
		if generatedName.MatchString(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

func TestABurstOfRestartsRunsAJobOnceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var jobs chores
		var runs atomic.Int32
		failure := errors.New("failed")
		job := func() error {
			runs.Add(1)
			time.Sleep(time.Second)
			return failure
		}
		for range 100 {
			if err := jobs.restart("job", job); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Minute)
		if runs.Load() != 2 || jobs.isRunning("job") {
			t.Errorf("it ran %d times", runs.Load())
		}
		if err := jobs.start("job", job); !errors.Is(err, failure) {
			t.Errorf("the last run's error is %v", err)
		}
		time.Sleep(time.Minute)
	})
}
