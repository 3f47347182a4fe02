package health

import (
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestAnotherPrimaryIsTriedForWhatARepairLeftUnfound(t *testing.T) {
	const unfound, recovering = "active+recovery_unfound+degraded", "active+recovering+degraded"
	now := time.Now()
	earlier := now.Add(-loanTakes)
	osdmap := &model.OSDMap{Pools: []model.Pool{{ID: 1}, {ID: 2, Profile: "coded"}}}
	ended := []string{"osd rm-primary-temp", "config-key rm"}
	for name, c := range map[string]struct {
		id, state string
		primary   int
		loan      loan
		want      []string
	}{
		"after a repair":          {id: "1.0", state: unfound, primary: 5, want: []string{"osd:3", "id=3"}},
		"without a repair":        {id: "1.1", state: unfound, primary: 5},
		"an erasure-coded pool":   {id: "2.0", state: unfound, primary: 5},
		"a repair that works":     {id: "1.0", state: recovering, primary: 5},
		"the report is old":       {id: "1.0", state: unfound, primary: 5, loan: loan{3, now, 1}},
		"the next has no copy":    {id: "1.0", state: unfound, primary: 3, loan: loan{3, earlier, 1}, want: []string{"attempts:2", "id=4"}},
		"none has one":            {id: "1.0", state: unfound, primary: 3, loan: loan{3, earlier, mostAttempts}},
		"it is being copied":      {id: "1.0", state: recovering, primary: 3, loan: loan{3, earlier, 1}},
		"the group is peering":    {id: "1.0", loan: loan{3, now, 1}},
		"it has been copied":      {id: "1.0", loan: loan{3, earlier, 1}, want: ended},
		"the OSD has lost its PG": {id: "1.0", state: recovering, primary: 9, loan: loan{9, earlier, 1}, want: ended},
	} {
		r := recoveries{osdmap: osdmap, scrubbed: map[string]scrubRecord{"1.0": {}, "2.0": {}}}
		if c.state != "" {
			r.groups = []recoveringGroup{{model.PGState{ID: c.id, State: c.state, Acting: []int{5, 3, 4}}, c.primary}}
		}
		if c.loan.Attempts > 0 {
			r.loans = map[string]loan{c.id: c.loan}
		}
		osdtest.WantWrites(t, name, slices.Concat(r.endLoans(now), r.lend(now)), c.want...)
	}
}
