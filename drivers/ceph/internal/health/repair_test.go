package health

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/drivers/ceph/scrub"
)

func TestRepairs(t *testing.T) {
	now := time.Now()
	osdmap, _ := osdtest.Maps("u u u")
	group := inconsistentGroup{ID: "2.1", State: "active+clean+inconsistent", Stamp: "new"}
	sure := scrub.Finding{OSDs: []int{2}, Repairable: true}
	for name, c := range map[string]struct {
		last          scrubRecord
		finding       scrub.Finding
		command, says string
	}{
		"a good copy is known":        {finding: sure, command: "pg repair", says: "on the third disk. Ceph is repairing"},
		"none is":                     {finding: scrub.Finding{OSDs: []int{2}}, says: "on the third disk. Ceph cannot tell"},
		"the findings are lost":       {command: "pg deep-scrub", says: "finding out"},
		"no scrub blames a copy":      {last: scrubRecord{Stamp: "old", Attempts: mostAttempts}, says: "blames no copy"},
		"earlier repairs have worked": {last: scrubRecord{Stamp: "old", Attempts: mostAttempts, Mended: now}, finding: sure, command: "pg repair", says: "repairing"},
		"repairs have not worked":     {last: scrubRecord{Stamp: "old", Attempts: mostAttempts}, finding: sure, says: "keelson disk replace"},
		"the request has been lost":   {last: scrubRecord{Stamp: "new", Attempts: mostAttempts, Asked: now.Add(-2 * time.Hour)}, finding: sure, command: "pg repair", says: "repairing"},
	} {
		record, commands := group.afterFinding(c.last, c.finding, osdmap, now)
		got := ""
		for _, command := range commands {
			got += command.Prefix()
		}
		says, _ := describeScrubs("main", map[string]scrubRecord{group.ID: record}, map[string]string{"u2": "the third disk"})
		if !group.needsExamining(c.last, now) || group.needsExamining(record, now) || got != c.command || !strings.Contains(says, c.says) {
			t.Errorf("%s: got %q and %+v: %s", name, got, record, says)
		}
	}
	if group.State += "+scrubbing+deep+repair"; group.needsExamining(scrubRecord{}, now) {
		t.Error("a group is examined during its repair")
	}
}

func TestARepairedDiskIsNamedForADay(t *testing.T) {
	now, osdmap := time.Now(), &model.OSDMap{Pools: []model.Pool{{ID: 2}}}
	known := map[string]scrubRecord{"2.1": {Devices: []string{"u2"}, Repairable: true, Asked: now}}
	osdtest.WantWrites(t, "while it is inconsistent", settleScrubs(known, []inconsistentGroup{{ID: "2.1"}}, osdmap, now))
	osdtest.WantWrites(t, "once it is not", settleScrubs(known, nil, osdmap, now), "devices:[u2],repairable:true,mended:")
	known["2.1"] = scrubRecord{Devices: []string{"u2"}, Repairable: true, Mended: now}
	if _, mended := describeScrubs("main", known, map[string]string{"u2": "the third disk"}); !strings.Contains(mended, "the third disk") {
		t.Errorf("got %q", mended)
	}
	osdtest.WantWrites(t, "an hour later", settleScrubs(known, nil, osdmap, now.Add(time.Hour)))
	osdtest.WantWrites(t, "a day later", settleScrubs(known, nil, osdmap, now.Add(25*time.Hour)), "config-key rm")
}

func TestFindingsReachTheRepairThroughTheState(t *testing.T) {
	const found = `{"2.1": {"osds": [2], "repairable": true}}`
	asked := osdtest.JSON(scrubRecord{Stamp: "s", Asked: time.Now()})
	var st State
	var task string
	for _, c := range []struct {
		what, result, record, refuses string
		tasks, findings               int
		want                          []string
		plans, repairs                string
	}{
		{what: "the task has no key", refuses: "auth get", plans: "Issuing", want: []string{"auth get-or-create"}},
		{what: "it runs", tasks: 1, plans: "Reading which copies"},
		{what: "it fails", result: "panic", tasks: 1, plans: "cannot be read"},
		{what: "the repair is refused", result: found, refuses: "pg repair", findings: 1, repairs: "pg repair", want: []string{"devices:[u2]", "pg repair"}},
		{what: "it is taken", result: found, findings: 1, want: []string{"devices:[u2]", "pg repair pgid=2.1", "devices:[u2]"}},
		{what: "it is under way", record: asked, want: []string{"auth rm"}},
	} {
		const key = `[{"key": "k", "caps": {"mon": "allow r", "osd": "allow r"}}]`
		osdmap, _ := osdtest.Maps("u u u", model.Pool{ID: 2})
		ceph := osdtest.New(t, map[string]string{
			"osd dump": osdtest.JSON(osdmap), "health": `{"checks": {"PG_DAMAGED": {}}}`, "auth get": key, "auth get-or-create": key, "log last": "[]",
			"pg ls": `{"pg_stats": [{"pgid": "2.1", "state": "active+clean+inconsistent", "last_scrub_stamp": "s"}]}`,
		})
		ceph.Refusals = map[string]syscall.Errno{c.refuses: syscall.ENOENT}
		if c.record != "" {
			ceph.Answers["config-key dump"] = osdtest.JSON(osdtest.Records("scrub/2.1", c.record))
		}
		var plan driver.Plan
		var survey driver.Survey
		if c.result != "" {
			survey.Results = map[string]driver.Inspection{task: {Text: c.result}}
		}
		osdtest.WantError(t, c.what, st.PlanRepairs(t.Context(), ceph.View, survey, &plan), c.plans)
		if len(plan.Tasks) != c.tasks || len(st.Findings) != c.findings || len(ceph.Writes()) > 0 {
			t.Fatalf("%s: planning gives %d tasks and %+v, and sends %v", c.what, len(plan.Tasks), st, ceph.Writes())
		} else if c.tasks > 0 {
			task = plan.Tasks[0].ID
		}
		osdtest.WantError(t, c.what, st.Repair(t.Context(), ceph.Handle), c.repairs)
		osdtest.WantWrites(t, c.what, ceph.Writes(), c.want...)
	}
}
