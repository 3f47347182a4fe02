package retire

import (
	"fmt"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// upTo allows a question about so many OSDs.
func upTo(most int, refusal error) func([]int) error {
	return func(osds []int) error {
		if len(osds) > most {
			return refusal
		}
		return nil
	}
}

func TestRebuildsTakeTurns(t *testing.T) {
	down := func(l *leaver) { l.Up, l.downFor = 0, time.Hour }
	for name, c := range map[string]struct {
		// roomFor and mayLose count OSDs.
		roomFor, mayLose, minSize int
		unsettled, elsewhere      bool
		first                     func(*leaver)
		want, held                string
	}{
		"there is room for a host":      {roomFor: 2, mayLose: 2, want: "[0 1] []"},
		"there is room for one disk":    {roomFor: 1, mayLose: 2, want: "[0] []"},
		"there is no room":              {mayLose: 2, want: "[] [0 1]"},
		"copies are spread by disk":     {mayLose: 1, want: "[] [0]"},
		"Ceph cannot spare one yet":     {want: "[] []", held: "waiting to be rebuilt"},
		"a pool can never spare one":    {minSize: 3, want: "[] []", held: "Add a disk first"},
		"the last turn is not over":     {roomFor: 2, mayLose: 2, unsettled: true, want: "[] []", held: "4 OSDs will be rebuilt, but"},
		"one is moving":                 {roomFor: 2, first: func(l *leaver) { l.moving = true }, want: "[0] []", held: "afterwards"},
		"its disk would not be retaken": {roomFor: 2, first: func(l *leaver) { l.whyNotRetaken = "No key" }, want: "[] []", held: "No key"},
		"its node is off":               {unsettled: true, first: down, want: "[] []", held: "will be rebuilt"},
		"it no longer starts":           {unsettled: true, first: func(l *leaver) { down(l); l.nodeUpFor = time.Hour }, want: "[0] []"},
		"during another node's turn":    {elsewhere: true, first: func(l *leaver) { down(l); l.nodeUpFor = time.Hour }, want: "[] []", held: "no longer serves"},
		"its disk drops off":            {unsettled: true, first: func(l *leaver) { l.Up, l.missing, l.nodeUpFor = 0, true, time.Hour }, want: "[] []", held: "will be rebuilt"},
		"there is no new fast disk yet": {first: func(l *leaver) { down(l); l.lacksDatabase, l.whyNotRetaken = true, "No room" }, want: "[] []", held: "No room"},
		"its dismissal was cut short":   {unsettled: true, first: func(l *leaver) { l.Up, l.dismissing = 0, true }, want: "[0] []", held: "afterwards"},
		"it idles without its database": {mayLose: 1, unsettled: true, first: func(l *leaver) { l.lacksDatabase = true }, want: "[] [0]"},
	} {
		osdmap, crush := osdtest.Maps("uu uu uu", model.Pool{Name: "fast", Size: 3, MinSize: max(c.minSize, 2)})
		var leavers []leaver
		for id := range 4 {
			leavers = append(leavers, leaver{OSD: &osdmap.OSDs[id], replace: true, rebuild: true})
		}
		if c.first != nil {
			c.first(&leavers[0])
		}
		got := nextTurn(leavers, rebuildSurvey{
			Maps: osd.Maps{OSDs: osdmap, Crush: crush}, room: upTo(c.roomFor, kit.Stalled("NoRoom", "no room")), mayLose: upTo(c.mayLose, kit.Waiting("Unsafe", "unsafe")),
			serving: func(string) error { return map[bool]error{true: kit.Waiting("Busy", "busy")}[c.elsewhere] },
			settled: func() error { return map[bool]error{true: kit.Waiting("Unclean", "unclean")}[c.unsettled] },
		})
		if text := fmt.Sprint(idsOf(got.going), idsOf(got.inPlace)); text != c.want {
			t.Errorf("%s: those that go, and those that go with their data: got %s, want %s", name, text, c.want)
		}
		osdtest.WantError(t, name, got.held, c.held)
	}
}

func TestDataIsNotMovedToAnOSDOfTheSameDeadFastDisk(t *testing.T) {
	osdmap, crush := osdtest.Maps("uu uu", model.Pool{Name: "fast", Size: 2, MinSize: 1})
	var leavers []leaver
	for id := range 2 {
		leavers = append(leavers, leaver{OSD: &osdmap.OSDs[id], replace: true, rebuild: true, lacksDatabase: true})
	}
	got := nextTurn(leavers, rebuildSurvey{
		Maps: osd.Maps{OSDs: osdmap, Crush: crush}, room: upTo(1, kit.Stalled("NoRoom", "no room")), mayLose: upTo(2, nil),
		serving: func(string) error { return nil },
	})
	if text := fmt.Sprint(idsOf(got.going), idsOf(got.inPlace)); text != "[] [0 1]" {
		t.Errorf("those that go, and those that go with their data: got %s, want [] [0 1]", text)
	}
}

func TestATurnWaitsForTheLastOnesSuccessors(t *testing.T) {
	for want, c := range map[string]struct {
		layout   string
		records  []string
		cordoned bool
	}{
		"":                         {layout: "u u o"},
		"osd.0 has to be back":     {layout: "x u u", records: []string{"vacancy/0", "{}"}},
		"osd.1 has to serve first": {layout: "u u u", records: []string{"osd/u1", `{"owed": 1}`}},
		"osd.2 has to serve first": {layout: "u u d"},
		"n0 is cordoned":           {layout: "u u u", cordoned: true},
	} {
		osdmap, crush := osdtest.Maps(c.layout)
		nodes := []driver.Node{{Name: "n0", Cordoned: c.cordoned, Devices: []v1alpha1.Device{{}}}}
		osdtest.WantError(t, c.layout, checkSuccessors(osd.Maps{OSDs: osdmap, Crush: crush, Records: osdtest.Records(c.records...)}, nodes), want)
	}
}
