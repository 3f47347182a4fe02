package retire

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestOnlyADeadDiskIsReplacedAtOnce(t *testing.T) {
	const atOnce, moves, waits, refused = "goes at once", "moves", "waits", "is refused"
	noRoom := errors.New("no room")
	for name, c := range map[string]struct {
		l                 leaver
		withRoom, without string
	}{
		"it is up":                        {leaver{replace: true}, moves, refused},
		"it blinks while its data moves":  {leaver{replace: true, moving: true, downFor: time.Second}, moves, waits},
		"it blinks as it is listed":       {leaver{replace: true, downFor: time.Second}, moves, waits},
		"its node takes six minutes":      {leaver{replace: true, downFor: 6 * time.Minute}, moves, waits},
		"its cable slips during the move": {leaver{replace: true, moving: true, missing: true, downFor: time.Second}, moves, waits},
		"it dies during the move":         {leaver{replace: true, moving: true, downFor: time.Hour}, moves, atOnce},
		"it has been taken out":           {leaver{replace: true, missing: true, downFor: time.Second}, atOnce, atOnce},
		"it has long been down":           {leaver{replace: true, downFor: time.Hour}, atOnce, atOnce},
		"it is dead, and only removed":    {leaver{missing: true, downFor: time.Hour}, moves, refused},
	} {
		if c.l.OSD = (&model.OSD{}); c.l.downFor == 0 {
			c.l.Up = 1
		}
		for room, want := range map[bool]string{true: c.withRoom, false: c.without} {
			d := decideDeparture([]leaver{c.l}, func(osds []int) error {
				if room || len(osds) == 0 {
					return nil
				}
				return noRoom
			})
			got := waits
			switch {
			case len(d.atOnce) > 0:
				got = atOnce
			case len(d.movers) > 0:
				got = moves
			case errors.Is(d.held, noRoom):
				got = refused
			}
			if got != want {
				t.Errorf("%s, and room is %v: it %s; want that it %s", name, room, got, want)
			}
		}
	}
}

func TestUnfoundObjectsKeepADownOSD(t *testing.T) {
	down := leaver{OSD: &model.OSD{ID: 3}, node: "n1"}
	osdtest.WantError(t, "none", checkUnfound(down, 0), "")
	osdtest.WantError(t, "two", checkUnfound(down, 2), "osd.3 on n1 is down, and may hold the last copy of 2 objects")
}

func TestCheckRoom(t *testing.T) {
	for _, c := range []struct {
		movers     []int
		size, rule int
		usedOnN0   int64
		want       string
	}{
		{movers: []int{1}, size: 3, usedOnN0: 40},
		{movers: []int{1}, size: 3, usedOnN0: 45, want: "90 MiB would have to fit on the 100 MiB left in n0"},
		{movers: []int{1}, size: 2, usedOnN0: 45},
		{movers: []int{2}, size: 3, want: "needs 3 hosts, and 2 would be left"},
		{movers: []int{0, 1}, size: 3, want: "needs 3 hosts, and 2 would be left"},
		{movers: []int{3}, size: 3, rule: 1},
		{movers: []int{2}, size: 3, rule: 1, want: "needs 3 disks, and 2 would be left"},
		{movers: []int{0, 1, 2, 3}, size: 1, want: "no other disk"},
	} {
		fill := &model.Fill{}
		for id, used := range []int64{c.usedOnN0, c.usedOnN0, 1, 1} {
			fill.OSDs = append(fill.OSDs, model.OSDUse{ID: id, KiB: 100 << 10, UsedKiB: used << 10})
		}
		osdmap, crush := osdtest.Maps("uu u u", model.Pool{Name: model.ManagerPool, Size: 3}, model.Pool{Name: "fast", Size: c.size, Rule: c.rule})
		// Rule 1 takes only the class ssd, which osd.3 does not have.
		crush.Devices[3].Class, crush.Rules[1].Steps[0].Item = "hdd", "default~ssd"
		osdtest.WantError(t, fmt.Sprintf("%+v", c), checkRoom(c.movers, osd.Maps{OSDs: osdmap, Crush: crush}, fill), c.want)
	}
}

func TestCheckRoomWaitsForANewOSDsSize(t *testing.T) {
	osdmap, crush := osdtest.Maps("uu u u", model.Pool{Name: "fast", Size: 3})
	fill := &model.Fill{OSDs: []model.OSDUse{{ID: 0}, {ID: 1, KiB: 100 << 10, UsedKiB: 1 << 10}}}
	m := osd.Maps{OSDs: osdmap, Crush: crush}
	osdtest.WantError(t, "beside a new OSD", checkRoom([]int{1}, m, fill), "osd.0 has not yet reported its size")
	osdmap.OSDs[0].Up, osdmap.OSDs[0].In, fill.OSDs[1].UsedKiB = 0, 0, 1
	osdtest.WantError(t, "beside a dead OSD", checkRoom([]int{1}, m, fill), "nowhere to go")
	m.Records = osdtest.Records("vacancy/0", "{}")
	osdtest.WantError(t, "beside an OSD that is being replaced", checkRoom([]int{1}, m, fill), "osd.0 has to be back")
}

func TestCheckLastCopies(t *testing.T) {
	for pg, want := range map[string]string{
		`"state": "active+undersized+degraded", "acting": [1, 2]`:   "",
		`"state": "undersized+degraded+peered", "acting": [1]`:      "",
		`"state": "stale+active+clean", "acting": [0]`:              "may hold the last copy of 1 of 1",
		`"state": "stale+active+clean", "acting": [0, 1, 2]`:        "Waiting to learn",
		`"state": "active+clean", "acting": [1, 0, 2]`:              "Waiting to learn",
		`"state": "unknown", "pgid": "1.0"`:                         "may hold the last copy",
		`"state": "unknown", "pgid": "11.0"`:                        "Waiting to learn",
		`"state": "down", "acting": [1]`:                            "may hold the last copy",
		`"state": "creating+incomplete", "acting": [1]`:             "",
		`"state": "stale+creating+incomplete", "acting": [0]`:       "may hold the last copy",
		`"state": "active+recovery_unfound+degraded", "acting": []`: "may hold the last copy",
	} {
		groups, err := client.Decode[model.PGStates]([]byte(`{"pg_stats": [{`+pg+`}]}`), nil)
		if err != nil {
			t.Fatal(err)
		}
		osdmap := &model.OSDMap{Pools: []model.Pool{{ID: 1, Size: 1}, {ID: 11, Size: 3}}}
		osdtest.WantError(t, pg, checkLastCopies([]leaver{{OSD: &model.OSD{}}}, &groups, osdmap), want)
	}
}

func TestHowLongAnOSDHasBeenDown(t *testing.T) {
	crashed := model.OSD{UpFrom: 5, DownAt: 9}
	for name, c := range map[string]struct {
		osd      model.OSD
		modified time.Duration
		refusal  syscall.Errno
		dead     bool
		says     string
	}{
		"it is up":                 {osd: model.OSD{Up: 1, UpFrom: 5, DownAt: 4}, modified: time.Hour},
		"it has just crashed":      {osd: crashed, modified: time.Minute},
		"it crashed an hour ago":   {osd: crashed, modified: time.Hour, dead: true},
		"its map has been dropped": {osd: crashed, refusal: syscall.ENOENT, dead: true},
		"its map cannot be read":   {osd: crashed, refusal: syscall.EIO, says: "osd dump"},
		"it has never been up":     {dead: true},
	} {
		modified := time.Now().Add(-c.modified).Format("2006-01-02T15:04:05.000000-0700")
		ceph := osdtest.New(t, map[string]string{"osd dump": `{"modified": "` + modified + `"}`})
		ceph.Refusals = map[string]syscall.Errno{"osd dump": c.refusal}
		got, err := downFor(t.Context(), ceph.View.Ceph, &c.osd)
		if osdtest.WantError(t, name, err, c.says); err == nil && (got >= deadAfter) != c.dead {
			t.Errorf("%s: it has been down for %s", name, got)
		}
	}
}

func TestTidying(t *testing.T) {
	for name, c := range map[string]struct {
		records []string
		retire  v1alpha1.Retirement
		leavers []leaver
		want    []string
	}{
		"a request is withdrawn":        {records: []string{"leaving/0", `{"uuid": "u0", "weight": 2}`}, want: []string{"name=osd.0 weight=2.0", "rm key=leaving/0"}},
		"it still stands":               {records: []string{"leaving/0", `{"uuid": "u0", "weight": 2}`}, leavers: []leaver{{OSD: &model.OSD{}}}},
		"another disk has the ID":       {records: []string{"leaving/0", `{"uuid": "old", "weight": 2}`}, want: []string{"rm key=leaving/0"}},
		"a dismissal is withdrawn":      {records: []string{"dismissal/0", `{"uuid": "u0"}`}, want: []string{"unset-group flags=noup", "osd in ids=[0]", "rm key=dismissal/0"}},
		"it has ended in a vacancy":     {records: []string{"dismissal/1", `{"uuid": "old"}`}, want: []string{"unset-group flags=noup", "rm key=dismissal/1"}},
		"an ID waits for a disk":        {records: []string{"vacancy/1", `{"node": "n0", "uuid": "old", "upFrom": 5}`}},
		"its successor has been up":     {records: []string{"vacancy/0", `{"uuid": "old", "upFrom": 4}`}, want: []string{"rm key=vacancy/0"}},
		"no successor is to come":       {records: []string{"vacancy/1", `{"node": "n0", "uuid": "old", "upFrom": 5}`}, retire: v1alpha1.Retirement{Device: "old", Action: v1alpha1.RetireRemove}, want: []string{"purge-actual id=1"}},
		"a retired node still has OSDs": {records: []string{"host/n0", `{"bucket": "n0"}`}, retire: v1alpha1.Retirement{Node: "n0"}},
		"a retired node has none":       {records: []string{"host/n1", `{"bucket": "n1"}`}, retire: v1alpha1.Retirement{Node: "n1"}, want: []string{"crush rm name=n1", "host/n1", "drain/n1"}},
		"an empty node is not retired":  {records: []string{"host/n1", `{"bucket": "n1"}`}},
	} {
		osdmap, crush := osdtest.Maps("ux r")
		spec := &v1alpha1.StorageClusterSpec{Retire: []v1alpha1.Retirement{c.retire}}
		writes, err := tidy(spec, osd.Maps{OSDs: osdmap, Crush: crush, Records: osdtest.Records(c.records...)}, c.leavers)
		osdtest.WantError(t, name, err, "")
		osdtest.WantWrites(t, name, writes, c.want...)
	}
}

func TestSteps(t *testing.T) {
	const remove, replace = v1alpha1.RetireRemove, v1alpha1.RetireReplace
	dismissal := []string{"key=dismissal/0 val={uuid:u0}", "set-group flags=noup who=[osd.0]", "osd down ids=[0]", "osd out ids=[0]"}
	for name, c := range map[string]struct {
		state          string
		action         v1alpha1.RetireAction
		moving, busy   bool
		missing        bool
		prefix, answer string
		want           []string
		says           string
	}{
		"it is not listed":  {state: "u"},
		"it is just listed": {state: "u", action: remove, want: []string{"key=leaving/0 val={uuid:u0,weight:1.000000}", "weight=0.0"}, says: "Starting to move"},
		"its data is moving": {state: "u", action: remove, moving: true, busy: true, says: "it has 7 placement groups left; 100 objects are to be copied, in about 11s",
			prefix: "status", answer: `{"pgmap": {"misplaced_objects": 100, "recovering_objects_per_sec": 10}}`},
		"it blinks meanwhile": {state: "d", action: replace, moving: true, says: "is down, and is kept until"},
		"it is empty": {state: "u", action: remove, moving: true, prefix: "osd safe-to-destroy", answer: `{"safe_to_destroy": [0]}`,
			want: append(dismissal, "purge-actual id=0"), says: "osd.0 is leaving"},
		"a pulled disk is replaced": {state: "d", action: replace, missing: true,
			want: append(dismissal, "key=vacancy/0 val={node:n0,uuid:u0,upFrom:5}", "destroy-actual id=0"), says: "osd.0 is leaving"},
		"but it has a last copy": {state: "d", action: replace, missing: true, prefix: "pg dump", answer: `{"pg_stats": [{"state": "down"}]}`, says: "last copy"},
		"or an unfound object":   {state: "d", action: replace, missing: true, prefix: "status", answer: `{"pgmap": {"unfound_objects": 1}}`, says: "cannot find"},
	} {
		osdmap, crush := osdtest.Maps(c.state+" u u u", model.Pool{Name: "fast", Size: 3})
		records := []string{"manager-pool", `{"domain": "host", "replicas": 3}`}
		if c.moving {
			crush.Buckets[0].Items[0].Weight, records = 0, append(records, "leaving/0", `{"uuid": "u0", "weight": 1}`)
		}
		ceph := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "config-key dump": osdtest.JSON(osdtest.Records(records...)),
			"osd df": `{"nodes": [{"id": 0, "kb": 9, "pgs": 7}, {"id": 1, "kb": 9}]}`, c.prefix: c.answer,
		})
		if c.busy {
			ceph.Refusals = map[string]syscall.Errno{"osd safe-to-destroy": syscall.EBUSY}
		}
		if c.action != "" {
			ceph.Spec.Retire = []v1alpha1.Retirement{{Device: "u0", Action: c.action}}
		}
		devices := []v1alpha1.Device{{ID: "u0", Missing: c.missing}, {ID: "claim"}, {ID: "purged", Formatted: true}}
		removed, err := Step(t.Context(), ceph.Handle, []driver.Node{{Name: "n0", Devices: devices}})
		osdtest.WantError(t, name, err, c.says)
		osdtest.WantWrites(t, name, ceph.Writes(), c.want...)
		if fmt.Sprint(removed) != "[purged]" {
			t.Errorf("%s: it reports %v as removed", name, removed)
		}
	}
}
