package stop

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestADrainOverrulesOnlyForSingleCopies(t *testing.T) {
	osdmap := &model.OSDMap{Pools: []model.Pool{
		{ID: 1, Name: "single", Size: 1, MinSize: 1, Rule: 1}, {ID: 11, Name: "by-host", Size: 3, MinSize: 2},
		{ID: 3, Name: "by-disk", Size: 3, MinSize: 2, Rule: 1}, {ID: 4, Name: "tight", Size: 3, MinSize: 3},
	}}
	for _, c := range []struct {
		report   string
		notAlone bool
		want     string
	}{
		{report: `"num_not_ok_pgs": 2, "bad_become_inactive": ["1.0", "1.a"]`},
		{report: `"num_not_ok_pgs": 1, "bad_become_inactive": ["1.0"], "unknown_pgs": ["1.1"]`},
		{report: `"num_not_ok_pgs": 1, "bad_become_inactive": ["1.0"]`, notAlone: true, want: "1 placement groups would be unavailable"},
		{report: `"num_not_ok_pgs": 2, "bad_become_inactive": ["1.0", "3.1"]`, want: "the pool by-disk would stop, because it has too many of its copies on this node"},
		{report: `"num_not_ok_pgs": 1, "bad_become_inactive": ["4.0"]`, want: "the pool tight would stop, because it needs all 3"},
		{report: `"num_not_ok_pgs": 2, "bad_become_inactive": ["11.0", "1.0"]`, want: "2 placement groups would be unavailable"},
		{report: `"num_not_ok_pgs": 1, "bad_already_inactive": ["3.0"]`, want: "1 placement groups would be unavailable"},
		{report: `"num_not_ok_pgs": 2, "bad_become_inactive": ["1.0"]`, want: "2 placement groups would be unavailable"},
		{report: `"unknown_pgs": ["11.0"]`, want: "cannot yet tell"},
		{report: ``, want: "cannot yet tell"},
	} {
		o, err := client.Decode[objection]([]byte("{"+c.report+"}"), nil)
		if err != nil {
			t.Fatal(err)
		}
		_, crush := osdtest.Maps("uu u u")
		osdtest.WantError(t, c.report, o.toDrain(maps{osds: osdmap, crush: crush}, !c.notAlone), c.want)
	}
}

func TestOnlyMountsOfSingleCopiesHoldADrainUp(t *testing.T) {
	osdmap := &model.OSDMap{Pools: []model.Pool{
		{Name: "one", Size: 1}, {Name: "unused", Size: 1}, {Name: "three", Size: 3}, {Name: "files.fs.data", Size: 1}, {Name: "files.fs.meta", Size: 1},
	}}
	ceph := osdtest.New(t, map[string]string{"osd dump": osdtest.JSON(osdmap)})
	node := driver.Node{Logins: []string{"keelson.pool.one.aes", "keelson.pool.three", "keelson.filesystem.files", "keelson.filesystem.unused"}}
	osdtest.WantError(t, "without OSDs", AwaitUnmounts(t.Context(), ceph.View.Ceph, node), "")
	node.Devices = make([]v1alpha1.Device, 1)
	osdtest.WantError(t, "with one", AwaitUnmounts(t.Context(), ceph.View.Ceph, node), "volumes of one, files are mounted")
}

// scene is a cluster of three monitors, and the answers of its Ceph.
type scene struct {
	layout, quorum, groups string
	objects                bool
}

func (s scene) reader(t *testing.T) *client.Reader {
	osdmap, crush := osdtest.Maps(s.layout, model.Pool{Name: "fast", Size: 3})
	ceph := osdtest.New(t, map[string]string{
		"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush),
		"mon dump": `{"mons": [{"name": "a"}, {"name": "b", "rank": 1}, {"name": "c", "rank": 2}], "quorum": [` + s.quorum + `]}`,
		"status":   `{"pgmap": {"pgs_by_state": [{"state_name": "` + s.groups + `"}]}}`,
	})
	if s.objects {
		ceph.Refusals = map[string]syscall.Errno{"osd ok-to-stop": syscall.EBUSY}
	}
	return ceph.View.Ceph
}

func workloads(names string) (all []driver.Workload) {
	for name := range strings.FieldsSeq(names) {
		daemonType, id, _ := strings.Cut(name, ".")
		all = append(all, driver.Workload{Type: daemonType, ID: id})
	}
	return all
}

func TestWhatMayStop(t *testing.T) {
	const all, clean = "0, 1, 2", "active+clean"
	for name, c := range map[string]struct {
		scene
		daemons, restart, drain string
	}{
		"all is well":                  {scene{"uu u u", all, clean, false}, "osd.0", "", ""},
		"two OSDs of a host":           {scene{"uu u u", all, clean, false}, "osd.0 osd.1", "", ""},
		"OSDs of two hosts":            {scene{"uu u u", all, clean, true}, "osd.0 osd.2", "osd.2 has to serve again", "cannot yet tell"},
		"a monitor and an OSD":         {scene{"uu u u", all, clean, false}, "mon.a osd.0", "osd.0 has to serve again", ""},
		"another monitor is out":       {scene{"uu u u", "0, 1", clean, false}, "mon.a", "only 1 of 3 monitors", "only 1 of 3 monitors"},
		"the monitor that is out":      {scene{"uu u u", "0, 1", clean, false}, "mon.c", "", ""},
		"no moment would be better":    {scene{"uu u u", all, clean, true}, "osd.0", "", "cannot yet tell"},
		"another OSD is down":          {scene{"uu u d", all, clean, true}, "osd.0", "cannot yet tell", "cannot yet tell"},
		"data is catching up":          {scene{"uu u u", all, "active+degraded", true}, "osd.0", "cannot yet tell", "cannot yet tell"},
		"the OSD that is down already": {scene{"uu u d", all, "active+degraded", true}, "osd.3", "", ""},
	} {
		daemons := workloads(c.daemons)
		osdtest.WantError(t, name+", for a restart", MayRestart(t.Context(), c.reader(t), daemons[0], daemons[1:]), c.restart)
		osdtest.WantError(t, name+", for a drain", MayDrain(t.Context(), c.reader(t), daemons), c.drain)
	}
}

func TestAnOSDThatIsCatchingUpMayBeNeeded(t *testing.T) {
	for _, c := range []struct{ layout, acting, want string }{
		{"u u d", "1, 0", "1 placement groups would be unavailable"},
		{"u u d", "1, 0, 2", "1 placement groups would be unavailable"},
		// osd.0 may be one of only two that have every object.
		{"u u u", "1, 0, 2", "1 placement groups would be unavailable"},
		{"u u u", "1, 2", ""},
	} {
		osdmap, crush := osdtest.Maps(c.layout, model.Pool{ID: 1, Name: "fast", Size: 3, MinSize: 2})
		// Ceph itself has no objection.
		r := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "mon dump": `{"mons": [{}], "quorum": [0]}`,
			"status":  `{"pgmap": {"pgs_by_state": [{"state_name": "active+recovering+degraded"}]}}`,
			"pg dump": `{"pg_stats": [{"pgid": "1.0", "state": "active+recovering+degraded", "acting": [` + c.acting + `]}]}`,
		}).View.Ceph
		osdtest.WantError(t, c.layout+" for a restart", MayRestart(t.Context(), r, workloads("osd.0")[0], nil), c.want)
		osdtest.WantError(t, c.layout+" for a drain", MayDrain(t.Context(), r, workloads("osd.0")), c.want)
	}
}

func TestCleanGroupsThatCephOverlooks(t *testing.T) {
	for _, c := range []struct {
		daemons       string
		minSize, rule int
		want          string
		listings      int
	}{
		{"osd.0", 2, 0, "", 0},
		{"osd.0", 2, 1, "", 1},
		{"osd.0 osd.1", 2, 0, "1 placement groups would be unavailable", 1},
		{"osd.0", 3, 0, "needs all 3 of its copies", 1},
	} {
		osdmap, crush := osdtest.Maps("u u u", model.Pool{ID: 1, Name: "fast", Size: 3, MinSize: c.minSize, Rule: c.rule})
		ceph := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "mon dump": `{"mons": [{}], "quorum": [0]}`,
			"pg dump": `{"pg_stats": [{"pgid": "1.0", "state": "active+clean", "acting": [0, 1, 2]}]}`,
		})
		osdtest.WantError(t, c.daemons, MayDrain(t.Context(), ceph.View.Ceph, workloads(c.daemons)), c.want)
		if got := len(ceph.Sent("pg dump")); got != c.listings {
			t.Errorf("%+v: the placement groups were listed %d times", c, got)
		}
	}
}

func TestOneHostNeedsNoGuard(t *testing.T) {
	for layout, want := range map[string]bool{"uuu": false, "u u": true} {
		if got, err := NeedsGuard(t.Context(), scene{layout: layout}.reader(t)); got != want || err != nil {
			t.Errorf("%s: got %v, %v", layout, got, err)
		}
	}
}

func TestTheFlagOfADrain(t *testing.T) {
	until := func(d time.Duration, expired bool) string {
		return osdtest.JSON(model.DrainRecord{Bucket: "n0", Until: time.Now().Add(d), Expired: expired})
	}
	running, overdue, expired := until(time.Hour, false), until(-time.Hour, false), until(-time.Hour, true)
	const set, unset, forget = "osd set-group flags=noout who=[n0]", "osd unset-group flags=noout who=[n0]", "rm key=drain/n0"
	for name, c := range map[string]struct {
		layout, record    string
		flagged, draining bool
		want              []string
	}{
		"a drain begins":                  {"u", "", false, true, []string{"set key=drain/n0", set}},
		"the operator died in between":    {"u", running, false, true, []string{set}},
		"an administrator's flag":         {"u", "", true, true, nil},
		"which outlasts the drain":        {"u", "", true, false, nil},
		"the flag has lasted its time":    {"d", overdue, true, true, []string{unset, "expired:true"}},
		"and is not set again":            {"d", expired, false, true, nil},
		"the node's OSDs are starting":    {"d", running, true, false, nil},
		"they are up":                     {"u", running, true, false, []string{unset, forget}},
		"the node is back after its time": {"d", expired, false, false, []string{forget}},
	} {
		osdmap, _ := osdtest.Maps(c.layout)
		if c.flagged {
			osdmap.BucketFlags = map[string][]string{"n0": {"noout"}}
		}
		records := []string{"host/n0", `{"bucket": "n0"}`}
		if c.record != "" {
			records = append(records, "drain/n0", c.record)
		}
		ceph := osdtest.New(t, map[string]string{"osd dump": osdtest.JSON(osdmap), "config-key dump": osdtest.JSON(osdtest.Records(records...))})
		node := driver.Node{Name: "n0", Devices: []v1alpha1.Device{{ID: "u0"}}}
		osdtest.WantError(t, name, Draining(t.Context(), ceph.Ceph, node, c.draining), "")
		osdtest.WantError(t, name, ExpireDrains(t.Context(), ceph.Ceph), "")
		osdtest.WantWrites(t, name, ceph.Writes(), c.want...)
	}
}

func TestTheOSDMapKnowsOfMovingDataBeforeTheManager(t *testing.T) {
	for acting, want := range map[string]string{"0, 1, 2": "1 placement groups would be unavailable", "0, 2, 3": ""} {
		osdmap, crush := osdtest.Maps("uu u u", model.Pool{ID: 1, Name: "fast", Size: 3, MinSize: 2})
		if err := json.Unmarshal([]byte(`[{"pgid": "1.0", "osds": [`+acting+`]}]`), &osdmap.Remapped); err != nil {
			t.Fatal(err)
		}
		// The manager still reports that all is clean, and has no objection.
		r := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "mon dump": `{"mons": [{}], "quorum": [0]}`,
		}).View.Ceph
		osdtest.WantError(t, acting, MayDrain(t.Context(), r, workloads("osd.0 osd.1")), want)
	}
}

func TestDataMayHaveArrivedSinceTheLastReport(t *testing.T) {
	for up, want := range map[string]string{
		"0, 1, 3": "1 placement groups would be unavailable", "0, 2, 4": "",
		// One copy can arrive before another.
		"1, 2, 4": "1 placement groups would be unavailable",
		// With no place for the third copy, one of the present OSDs stays.
		"0": "", "0, 2, 2147483647": "", "1, 2": "1 placement groups would be unavailable",
	} {
		osdmap, crush := osdtest.Maps("u u u u u", model.Pool{ID: 1, Name: "fast", Size: 3, MinSize: 2})
		r := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "mon dump": `{"mons": [{}], "quorum": [0]}`,
			"pg dump": `{"pg_stats": [{"pgid": "1.0", "state": "active+remapped+backfilling", "acting": [0, 2, 3], "up": [` + up + `]}]}`,
		}).View.Ceph
		osdtest.WantError(t, up, MayDrain(t.Context(), r, workloads("osd.0 osd.1")), want)
	}
}

func TestARecoveryThatAFullOSDHasStoppedHoldsNoRestartUp(t *testing.T) {
	for state, want := range map[string]string{"recovery_toofull": "", "recovery_wait": "1 placement groups would be unavailable"} {
		osdmap, crush := osdtest.Maps("u u u", model.Pool{ID: 1, Name: "fast", Size: 3, MinSize: 2})
		r := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "mon dump": `{"mons": [{}], "quorum": [0]}`,
			"status":  `{"pgmap": {"pgs_by_state": [{"state_name": "active+degraded+` + state + `"}]}}`,
			"pg dump": `{"pg_stats": [{"pgid": "1.0", "state": "active+degraded+` + state + `", "up": [0, 1, 2], "acting": [0, 1, 2]}]}`,
		}).View.Ceph
		osdtest.WantError(t, state, MayRestart(t.Context(), r, workloads("osd.0")[0], nil), want)
	}
}

func TestTheOSDMapKnowsOfARebuildBeforeTheManager(t *testing.T) {
	const refusal = "1 placement groups would be unavailable"
	for acting, want := range map[string]string{"0, 1, 3": refusal, "0, 1, 2": ""} {
		osdmap, crush := osdtest.Maps("u u u x", model.Pool{ID: 1, Name: "fast", Size: 3, MinSize: 2})
		// The manager still reports that all is clean, and has no objection.
		r := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "osd crush dump": osdtest.JSON(crush), "mon dump": `{"mons": [{}], "quorum": [0]}`,
			"pg dump": `{"pg_stats": [{"pgid": "1.0", "state": "active+clean", "up": [` + acting + `], "acting": [` + acting + `]}]}`,
		}).View.Ceph
		osdtest.WantError(t, acting+", for a drain", MayDrain(t.Context(), r, workloads("osd.0")), want)
		osdtest.WantError(t, acting+", for a restart", MayRestart(t.Context(), r, workloads("osd.0")[0], nil), want)
	}
}
