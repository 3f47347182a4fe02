package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestCheckImage(t *testing.T) {
	running := versions{model.TypeMon: {"ceph version 18.2.7 (6b0e) reef (stable)": 2}, model.TypeOSD: {"ceph version 18.2.10 (6b0e) reef (stable)": 1}}.running()
	for text, want := range map[string]string{
		"ceph version 20.2.4 (7f79) tentacle (stable)":         "",
		"ceph version 18.2.10-1.el9 (6b0e) reef (stable)":      "",
		"ceph version 18.2.8 (6b0e) reef (stable)":             "a downgrade from 18.2.10",
		"ceph version 21.2.0 (7f79) umbrella (stable)":         "Upgrade to Ceph 20 first",
		"ceph version Development (no_version) umbrella (dev)": "not a Ceph image",
		"it has no ceph-mon":                                   "not a Ceph image (it has no ceph-mon)",
	} {
		_, err := checkImage("image", driver.Inspection{Text: text}, running)
		osdtest.WantError(t, text, err, want)
	}
}

func TestAnImageMustReadTheKeys(t *testing.T) {
	for step, want := range map[[2]string]string{
		{"19.2.6", "20.2.0"}: "cannot read the aes256k keys that 19.2.6 uses. Use 20.2.4 or later",
		{"19.2.7", "20.2.3"}: "cannot read the aes256k keys",
		{"19.2.6", "20.2.4"}: "", {"19.2.6", "21.2.0"}: "", {"19.2.5", "20.2.0"}: "", {"18.2.7", "20.2.2"}: "", {"19.2.5", "19.2.6"}: "",
	} {
		running := versions{model.TypeMon: {"ceph version " + step[0] + " (6b0e) name (stable)": 3}}.running()
		_, err := checkImage("image", driver.Inspection{Text: "ceph version " + step[1] + " (7f79) name (stable)"}, running)
		osdtest.WantError(t, fmt.Sprint(step), err, want)
	}
}

func TestStartOnlySettingsReachOnlyTheirDaemons(t *testing.T) {
	for section, want := range map[string]string{"global": "osd.1 osd.10 rgw.s3", "osd": "osd.1 osd.10", "osd.1": "osd.1", "client": "rgw.s3", "client.rgw.s": ""} {
		st := &State{Settings: []setting{{Section: section, Applied: new("1"), StartOnly: []string{model.TypeOSD, model.TypeRGW}}}}
		var got []string
		for _, name := range []string{"mon.a", "osd.1", "osd.10", "rgw.s3"} {
			if daemonType, id, _ := strings.Cut(name, "."); len(st.StartOnly(daemonType, id)) > 0 {
				got = append(got, name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", section, got, want)
		}
	}
}

func TestOnlyEditedSettingsOfMonitorsAndTheOperatorAreOverridden(t *testing.T) {
	st := &State{Settings: []setting{
		{Section: "mon", Name: "kept", Value: "1"}, {Section: "osd", Name: "dropped", Value: "1"},
		{Section: "client", Name: "dropped", Value: "1", Default: "c"}, {Section: "client.rgw.s3", Name: "dropped"}, {Section: "mon", Name: "mgr/dropped"},
		{Section: "global", Name: "changed_too", Value: "1", Default: "a"}, {Section: "mon.a", Name: "dropped", Value: "1", Default: "b"},
	}}
	st.OverrideEdited(map[string]v1alpha1.CephSection{"mon": {"kept": "1"}, "global": {"changed too": "2"}})
	if got := fmt.Sprint(st.MonitorOverrides("a"), st.OperatorOverrides()); got != "[{changed_too a} {dropped b}] [{dropped c} {changed_too a}]" {
		t.Errorf("got %s", got)
	}
}

func TestAMonitorKeepsItsOverrideUntilItHasHeardOfTheEdit(t *testing.T) {
	applied := setting{Section: "mon", Name: "option", Value: "bad", Default: "0", Applied: new("bad")}
	overridden, ofOne := applied, applied
	overridden.Overridden, ofOne.Section = true, "mon.b"
	for name, c := range map[string]struct {
		before    setting
		now, want string
	}{
		"it cost the quorum, and is removed": {before: overridden, want: "c"},
		"it cost the quorum, and is changed": {before: overridden, now: "good", want: "c"},
		"it cost one monitor":                {before: applied, want: "c"},
		"it is unchanged":                    {before: applied, now: "bad"},
		"it is another monitor's":            {before: ofOne},
	} {
		st := &State{Settings: []setting{c.before}}
		for _, step := range []struct{ quorum, want string }{{"0, 1", c.want}, {"0, 1", c.want}, {"1, 2", ""}} {
			ceph := osdtest.New(t, map[string]string{
				"config dump": "[]",
				"mon dump":    `{"mons": [{"name": "a"}, {"name": "b", "rank": 1}, {"name": "c", "rank": 2}], "quorum": [` + step.quorum + `]}`,
			})
			if c.now != "" {
				ceph.Spec.Ceph.Config = map[string]v1alpha1.CephSection{"mon": {"option": v1alpha1.CephValue(c.now)}}
				ceph.Answers["config-key dump"] = osdtest.JSON(osdtest.Records("setting/mon/option", `{"value": "`+c.now+`"}`))
			}
			osdtest.WantError(t, name, reconcile(t, st, ceph, driver.Survey{}), "")
			got := slices.DeleteFunc([]string{"a", "b", "c"}, func(monitor string) bool { return len(st.MonitorOverrides(monitor)) == 0 })
			if strings.Join(got, " ") != step.want {
				t.Errorf("%s, with the quorum %s: %v have overrides", name, step.quorum, got)
			}
		}
		if (len(st.Settings) == 0) != (c.now == "") {
			t.Errorf("%s: the state ends as %+v", name, st.Settings)
		}
	}
}

func TestOnlyRunningDaemonsAreUpgraded(t *testing.T) {
	osdmap, _ := osdtest.Maps("udoxu")
	present := presence{
		monitors: &model.MonMap{Mons: []model.MonMapEntry{{Name: "a"}, {Name: "b", Rank: 1}}, Quorum: []int{0}},
		managers: &model.MgrStat{Available: true, Active: "a"}, osds: osdmap,
	}
	workloads := []driver.Workload{{Type: model.TypeOSD, ID: "4", Node: "n", Image: "old"}}
	for name := range strings.FieldsSeq("mon.a mon.b mgr.a mgr.b osd.0 osd.1 osd.2 osd.3") {
		daemonType, id, _ := strings.Cut(name, ".")
		workloads = append(workloads, driver.Workload{Type: daemonType, ID: id, Node: "n", Image: "new"})
	}
	for daemonType, want := range map[string]string{
		model.TypeMon: "{1 [mon.b (down, on n)] []}", model.TypeMgr: "{1 [mgr.b (down, on n)] []}",
		model.TypeOSD: "{1 [osd.4 osd.1 (down, on n)] [osd.2 on n]}",
	} {
		if got := fmt.Sprint(present.stepOf(daemonType, "new", workloads)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// reconcile runs Plan and Configure as the core does, and requires that only Configure writes.
func reconcile(t *testing.T, st *State, ceph *osdtest.Ceph, survey driver.Survey) error {
	t.Helper()
	planned := st.PlanRelease(t.Context(), ceph.View, survey, &driver.Plan{})
	osdtest.WantWrites(t, "planning", ceph.Writes())
	return errors.Join(planned, st.ConfigureRelease(t.Context(), ceph.Handle))
}

func TestAnUpgrade(t *testing.T) {
	const reef, tentacle = "ceph version 18.2.7 (6b0e) reef (stable)", "ceph version 20.2.4 (7f79) tentacle (stable)"
	st := &State{Image: "old"}
	for _, c := range []struct {
		what, mon, osd, reported, layout, required string
		uninspected, paused, frail                 bool
		says, images                               string
		want                                       []string
	}{
		{what: "the image is new", uninspected: true, says: "Checking the image", images: "old old"},
		{what: "a pool has no copy to spare", frail: true, says: "the pool frail has no copy to spare", images: "old old"},
		{what: "it is paused", paused: true, says: "holds the upgrade to Ceph 20.2.4, step 1 of 6", images: "old old"},
		{what: "it begins", says: "still to do: mon.a", images: "new old"},
		{what: "the monitor has yet to report", mon: "new", says: "still reports Ceph 18.2.7", images: "new old"},
		{what: "it has", mon: "new", reported: tentacle, says: "still to do: osd.0", images: "new new"},
		{what: "the OSD is lost", mon: "new", osd: "new", reported: tentacle, layout: "o", says: "cannot end while OSDs are down", images: "new new"},
		{what: "all run it", mon: "new", osd: "new", reported: tentacle, says: "Every daemon", images: "new new", want: []string{"require-osd-release release=tentacle"}},
		{what: "Ceph requires it", mon: "new", osd: "new", reported: tentacle, required: "tentacle", says: "Every daemon", images: "new new"},
		{what: "it is over", images: "new new"},
	} {
		osdmap, _ := osdtest.Maps(cmp.Or(c.layout, "u"))
		if osdmap.Release = c.required; c.frail {
			osdmap.Pools = []model.Pool{{Name: "frail", Size: 2, MinSize: 2}}
		}
		ceph := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "mon dump": `{"mons": [{"name": "a"}], "quorum": [0]}`,
			"versions": osdtest.JSON(versions{model.TypeMon: {cmp.Or(c.reported, reef): 1}}),
		})
		ceph.Spec.Image, ceph.Spec.Upgrade.Paused = "new", c.paused
		survey := driver.Survey{Workloads: []driver.Workload{
			{Type: model.TypeMon, ID: "a", Image: cmp.Or(c.mon, "old")}, {Type: model.TypeOSD, ID: "0", Image: cmp.Or(c.osd, "old")},
		}}
		if !c.uninspected {
			survey.Inspection = &driver.Inspection{Text: tentacle}
		}
		osdtest.WantError(t, c.what, reconcile(t, st, ceph, survey), c.says)
		osdtest.WantWrites(t, c.what, ceph.Writes(), c.want...)
		if got := st.ImageFor(model.TypeMon) + " " + st.ImageFor(model.TypeOSD); got != c.images {
			t.Errorf("%s: the monitors and the OSDs get the images %s", c.what, got)
		}
	}
}

func TestFaultyReleasesAreNamed(t *testing.T) {
	for running, fixed := range map[string]string{
		"18.2.4": "", "18.2.5": "18.2.7", "18.2.6": "18.2.7", "18.2.7": "", "19.2.0": "19.2.4", "19.2.3": "19.2.4", "19.2.4": "", "20.2.4": "",
	} {
		line := map[string]int{"ceph version " + running + " (6b0e) name (stable)": 3}
		ceph := osdtest.New(t, map[string]string{"versions": osdtest.JSON(versions{model.TypeMon: line, model.TypeOSD: line})})
		var plan driver.Plan
		osdtest.WantError(t, running, (&State{Image: ceph.Spec.Image}).PlanRelease(t.Context(), ceph.View, driver.Survey{}, &plan), "")
		named := len(plan.Notices) == 1 && strings.HasPrefix(plan.Notices[0], "Ceph "+running) && strings.HasSuffix(plan.Notices[0], fixed+" or later")
		if (fixed == "" && len(plan.Notices) > 0) || (fixed != "" && !named) {
			t.Errorf("%s: the notices are %q", running, plan.Notices)
		}
	}
}

func TestAPauseHoldsOnlyTheRestartsOfAnUpgrade(t *testing.T) {
	st := &State{Image: "old", Images: map[string]string{model.TypeRGW: "new"}, Upgrade: &upgrade{Image: "new"}}
	server, osd := driver.Workload{Type: model.TypeNFS, Image: "old"}, driver.Workload{Type: model.TypeOSD, Image: "old"}
	osdtest.WantError(t, "an NFS server", st.CheckPause(true, server), "paused")
	osdtest.WantError(t, "without a pause", st.CheckPause(false, server), "")
	osdtest.WantError(t, "an OSD, whose turn has not come", st.CheckPause(true, osd), "")
}

func TestTheLifeOfASetting(t *testing.T) {
	const taken, applied = `{"value": "4K", "stored": "4096"}`, "[osd/cache_size=4K]"
	set, remove := []string{"config set who=osd name=cache_size value=4K", "key=setting/osd/cache_size"}, []string{"config rm", "config-key rm"}
	st := &State{}
	for _, c := range []struct {
		what, value, stored, receipt string
		refuses                      string
		want                         []string
		says, startOnly              string
	}{
		{what: "Ceph has no such option", value: "4K", refuses: "config help", says: "no such option", startOnly: "[]"},
		{what: "it is new", value: "4K", stored: "1", want: set, says: "Applying", startOnly: "[]"},
		{what: "Ceph has taken it", value: "4K", stored: "4096", receipt: taken, startOnly: applied},
		{what: "an earlier Keelson set it, with no receipt", value: "4K", stored: "4096", startOnly: applied},
		{what: "somebody changes it in Ceph", value: "4K", stored: "1", receipt: taken, want: set, says: "Applying", startOnly: applied},
		{what: "the monitors have been rebuilt", value: "4K", receipt: taken, want: set, says: "Applying", startOnly: applied},
		{what: "a bad value", value: "x", stored: "4096", receipt: taken, refuses: "config set", want: []string{"value=x"}, says: "osd.cache_size is not applied", startOnly: applied},
		{what: "Ceph lists it under another name", value: "4K", receipt: `{"value": "4K"}`, startOnly: applied},
		{what: "it leaves the spec", stored: "4096", receipt: taken, want: remove, says: "Applying", startOnly: applied},
		{what: "it has left Ceph", startOnly: "[]"},
		{what: "an administrator sets it by hand", stored: "1", startOnly: "[]"},
	} {
		ceph := osdtest.New(t, map[string]string{"config dump": "[]"})
		if c.value != "" {
			ceph.Spec.Ceph.Config = map[string]v1alpha1.CephSection{"osd": {"cache size": v1alpha1.CephValue(c.value)}}
		}
		if c.stored != "" {
			ceph.Answers["config dump"] = `[{"section": "osd", "name": "cache_size", "value": "` + c.stored + `"}]`
		}
		if c.receipt != "" {
			ceph.Answers["config-key dump"] = osdtest.JSON(osdtest.Records("setting/osd/cache_size", c.receipt))
		}
		ceph.Refusals = map[string]syscall.Errno{c.refuses: syscall.ENOENT}
		osdtest.WantError(t, c.what, reconcile(t, st, ceph, driver.Survey{}), c.says)
		osdtest.WantWrites(t, c.what, ceph.Writes(), c.want...)
		if got := fmt.Sprint(st.StartOnly(model.TypeOSD, "0")); got != c.startOnly {
			t.Errorf("%s: an OSD restarts for %s", c.what, got)
		}
	}
}

func TestOnlyKeelsonsOwnMutesAreUndone(t *testing.T) {
	st := &State{}
	for _, c := range []struct {
		wanted, muted, says string
		want                []string
	}{
		{wanted: "A", says: "Applying", want: []string{"health mute code=A sticky=true"}},
		{wanted: "A", muted: "A"},
		{muted: "A", says: "Applying", want: []string{"health unmute code=A"}},
		{},
		{muted: "A"},
	} {
		ceph := osdtest.New(t, map[string]string{"status": `{"health": {"mutes": [{"code": "` + c.muted + `"}]}}`})
		ceph.Spec.Ceph.MutedWarnings = strings.Fields(c.wanted)
		osdtest.WantError(t, fmt.Sprint(c), reconcile(t, st, ceph, driver.Survey{}), c.says)
		osdtest.WantWrites(t, fmt.Sprint(c), ceph.Writes(), c.want...)
	}
}
