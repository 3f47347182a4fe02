package pool

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestALargeHostCannotBeFilled(t *testing.T) {
	crush := &model.CrushMap{}
	if err := json.Unmarshal([]byte(`{"rules": [{"rule_id": 0, "steps": [{"item_name": "default"}, {"type": "host"}]}], "buckets": [
		{"id": -1, "name": "default", "type_name": "root", "items": [{"id": -2}, {"id": -3}, {"id": -4}]},
		{"id": -2, "type_name": "host", "items": [{"id": 0, "weight": 10}]},
		{"id": -3, "type_name": "host", "items": [{"id": 1, "weight": 10}, {"id": 2, "weight": 10}]},
		{"id": -4, "type_name": "host", "items": [{"id": 3, "weight": 10}]}]}`), crush); err != nil {
		t.Fatal(err)
	}
	for size, want := range map[int]float64{1: 1, 2: 1, 3: 0.75, 4: 1} {
		if got := fillable(&model.OSDMap{}, crush, &model.Pool{Size: size}); got != want {
			t.Errorf("%d copies: got %v, want %v", size, got, want)
		}
	}
	for size, want := range map[int]float64{1: 0.75, 2: 0.5, 3: 0.75} {
		if got := fillable(&model.OSDMap{OSDs: []model.OSD{{ID: 0, In: 0}}}, crush, &model.Pool{Size: size}); got != want {
			t.Errorf("%d copies, with an OSD that is out: got %v, want %v", size, got, want)
		}
	}
}

func TestShortfall(t *testing.T) {
	for _, c := range []struct {
		layout, domain string
		recovering     bool
		want           driver.Shortfall
	}{
		{"u u u", "host", false, driver.Shortfall{}},
		{"u u un", "host", false, driver.Shortfall{}},
		{"u u n", "host", false, driver.Shortfall{}},
		{"u u n", "host", true, driver.Shortfall{Missing: 1}},
		{"u u d", "host", false, driver.Shortfall{Missing: 1}},
		{"u u o", "host", false, driver.Shortfall{Missing: 1}},
		{"u o d", "host", true, driver.Shortfall{Missing: 2}},
		{"uu uu dd uu", "host", true, driver.Shortfall{Missing: 1}},
		{"ud ud uu uu", "host", true, driver.Shortfall{Missing: 2, Estimated: true}},
		{"u u u o", "host", true, driver.Shortfall{Missing: 1, Estimated: true}},
		{"u u u o", "host", false, driver.Shortfall{}},
		{"udd", "osd", true, driver.Shortfall{Missing: 2}},
	} {
		osdmap, crush := hostsOfOSDs(c.layout, c.domain)
		if got := shortfallOf(&model.Pool{Size: 3}, osdmap, crush, c.recovering); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestPoolsServeWithoutAManager(t *testing.T) {
	for _, c := range []struct {
		down, out           string
		rule, size, minSize int
		want                string
	}{
		{size: 3, minSize: 2},
		{down: "03", size: 3, minSize: 2},
		{down: "01", size: 3, minSize: 2, want: "OSDs are down on 2 of 3 hosts"},
		{down: "01", out: "0", size: 3, minSize: 2},
		{down: "12", out: "1", size: 3, minSize: 2, want: "OSDs are down on 1 of 2 hosts"},
		{down: "0", size: 1, minSize: 1, want: "it needs 1 of its 1 copies"},
		{down: "03", rule: 1, size: 3, minSize: 2, want: "OSDs are down on 2 of 3 disks"},
		{down: "02", rule: 1, size: 3, minSize: 2},
	} {
		osdmap := &model.OSDMap{}
		for id := range 4 {
			osdmap.OSDs = append(osdmap.OSDs, model.OSD{ID: id, Up: 1 - strings.Count(c.down, fmt.Sprint(id)), In: 1 - strings.Count(c.out, fmt.Sprint(id))})
		}
		wantError(t, fmt.Sprintf("%+v", c), inactiveByMap(&model.Pool{Rule: c.rule, Size: c.size, MinSize: c.minSize}, osdmap, threeHosts(t), false), c.want)
	}
	osdmap, crush := hostsOfOSDs("u u d", "host")
	wantError(t, "one copy may have been written alone", inactiveByMap(&model.Pool{Size: 2, MinSize: 1}, osdmap, crush, true), "may be inactive")
	wantError(t, "no copy is ever written alone", inactiveByMap(&model.Pool{Size: 3, MinSize: 2}, osdmap, crush, true), "")
}

func TestWhoSaysThatAPoolIsActive(t *testing.T) {
	const (
		active   = `"mgrmap": {"available": true}, "pgmap": {"num_pgs": 2, "pgs_by_state": [{"state_name": "active+clean"}]}`
		behind   = `"mgrmap": {"available": true}, "pgmap": {"num_pgs": 0}`
		troubled = `"mgrmap": {"available": true}, "pgmap": {"num_pgs": 2, "pgs_by_state": [{"state_name": "down"}]}`
		orphaned = `"pgmap": {"num_pgs": 2, "pgs_by_state": [{"state_name": "active+clean"}]}`

		both     = `"pg_ready": true, "pg_stats": [{"pgid": "7.0", "state": "active"}, {"pgid": "7.1", "state": "active+degraded"}]`
		one      = `"pg_ready": true, "pg_stats": [{"pgid": "7.0", "state": "active"}, {"pgid": "7.1", "state": "stale+active"}]`
		late     = `"pg_ready": true, "pg_stats": [{"pgid": "7.0", "state": "unknown"}, {"pgid": "7.1", "state": "creating+peering"}]`
		starting = `"pg_ready": false, "pg_stats": [{"pgid": "7.0", "state": "unknown"}, {"pgid": "7.1", "state": "unknown"}]`
	)
	for name, c := range map[string]struct {
		status, flags, report, osds string
		asks                        bool
		want                        string
	}{
		"all is active":                      {status: active, osds: "u u u"},
		"another pool is in trouble":         {status: troubled, report: both, osds: "u u u", asks: true},
		"this one is":                        {status: troubled, report: one, osds: "u u u", asks: true, want: "1 of its 2"},
		"it is new":                          {status: behind, flags: "creating", osds: "u u u", want: "being created"},
		"the summary lacks its groups":       {status: behind, report: one, osds: "u u u", asks: true, want: "1 of its 2"},
		"the manager has yet to hear":        {status: behind, report: late, osds: "u u u", asks: true},
		"it has not heard of a dead OSD":     {status: behind, report: late, osds: "u u d", asks: true, want: "2 of its 2"},
		"its flag outlasts its creation":     {status: active, flags: "creating", report: both, osds: "u u u", asks: true},
		"no manager":                         {status: orphaned, osds: "u u d", asks: true},
		"no manager, and a stale summary":    {status: orphaned, osds: "u d d", asks: true, want: "may be inactive"},
		"the manager has only just begun":    {status: troubled, report: starting, osds: "u u u", asks: true},
		"it has, and too many OSDs are down": {status: troubled, report: starting, osds: "u d d", asks: true, want: "may be inactive"},
	} {
		seen := observation{status: decoded[model.Status](t, "{"+c.status+"}"), report: *decoded[groupReport](t, "{"+c.report+"}")}
		seen.osdmap, seen.crush = hostsOfOSDs(c.osds, "host")
		seen.osdmap.Pools = []model.Pool{{ID: 7, Flags: c.flags, PGs: 2, Size: 3, MinSize: 2}}
		pool := &seen.osdmap.Pools[0]
		if asks := seen.inDoubt([]*model.Pool{pool}); asks != c.asks {
			t.Errorf("%s: asking the manager is %t", name, asks)
		}
		wantError(t, name, seen.inactive(pool), c.want)
	}
}

func TestAFullPoolStillServes(t *testing.T) {
	for _, c := range []struct {
		flags, osdState string
		rule            int
		fullness        driver.Fullness
		want            string
	}{
		{osdState: "nearfull"},
		{osdState: "backfillfull", fullness: driver.NearlyFull},
		{osdState: "full", flags: "full", fullness: driver.Full, want: "a disk has no space left"},
		{osdState: "full", rule: 1},
		{flags: "full,full_quota", want: "it has reached its quota"},
	} {
		// Only osd.2 is of class hdd, which rule 1 leaves out.
		osdmap := &model.OSDMap{OSDs: []model.OSD{{Up: 1, In: 1}, {ID: 2, Up: 1, In: 1, State: []string{c.osdState}}}}
		usage := decoded[model.Usage](t, `{"pools": [{"name": "a", "stats": {"stored": 30, "max_avail": 500}}]}`)
		pool := &model.Pool{Name: "a", Flags: c.flags, Rule: c.rule, Size: 1, MinSize: 1, Quota: 100}
		seen := observation{osdmap: osdmap, crush: threeHosts(t), status: &model.Status{}, usage: usage}
		state := seen.stateOf(Set{DataPool: pool, MetaPool: pool, pools: []*model.Pool{pool}}, nil)
		wantError(t, fmt.Sprintf("%+v", c), state.Unusable, c.want)
		if !state.Serving || state.Fullness != c.fullness || state.Space != (driver.Space{Total: 100, Used: 30, Available: 70}) {
			t.Errorf("%+v: got %+v", c, state)
		}
	}
}

func TestWithoutAManagerMovingDataIsJudgedWhereItIs(t *testing.T) {
	for entry, want := range map[string]string{
		`{"pgid": "7.0", "osds": [0, 3]}`: "its placement group 7.0 has too few OSDs up",
		`{"pgid": "7.0", "osds": [0, 1]}`: "",
		`{"pgid": "8.0", "osds": [0, 3]}`: "",
	} {
		osdmap, crush := hostsOfOSDs("u u u d", "host")
		osdmap.Pools = []model.Pool{{ID: 7, Size: 3, MinSize: 2}, {ID: 8, Size: 3, MinSize: 2}}
		osdmap.Remapped = decoded[model.OSDMap](t, `{"pg_temp": [`+entry+`]}`).Remapped
		wantError(t, entry, inactiveByMap(&osdmap.Pools[0], osdmap, crush, false), want)
	}
}
