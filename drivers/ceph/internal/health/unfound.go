package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// A repair marks a bad copy as missing only when its scrub ends, with the version that the scrub saw. If the copy is
// the primary OSD's, and a client has written to the object meanwhile, no replica has that version any more. Ceph then
// calls the object unfound, and its I/O waits for ever. Another primary sends its own, current copy instead, so
// FindUnfound lends the role to another OSD until the placement group has recovered.

const (
	codeUnfound  = "OBJECT_UNFOUND"
	stateUnfound = "recovery_unfound"
	loanRecords  = "primary/"
	// loanTakes covers the peering that follows a change of the primary, and the manager's hearing of it.
	loanTakes = 30 * time.Second
)

// loan records that an OSD has been made the primary of a placement group.
type loan struct {
	OSD   int       `json:"osd"`
	Since time.Time `json:"since"`
	// Attempts counts the OSDs that have been tried.
	Attempts int `json:"attempts"`
}

type recoveringGroup struct {
	model.PGState
	Primary int `json:"acting_primary"`
}

var listRecovering = client.NewRead[struct {
	Groups []recoveringGroup `json:"pg_stats"`
}]("pg ls", client.Arg("states", []string{stateUnfound, "recovering", "recovery_wait", "recovery_toofull"})).ViaManager()

// recoveries is what the loans depend on.
type recoveries struct {
	osdmap   *model.OSDMap
	groups   []recoveringGroup
	scrubbed map[string]scrubRecord
	loans    map[string]loan
}

// FindUnfound brings back the objects that a repair has left unfound. It asks the manager nothing while there are none.
func FindUnfound(ctx context.Context, ceph *client.Client) error {
	detail, checkErr := healthDetail.Cached(ctx, ceph.Reader)
	osdmap, osdErr := ceph.OSDMap(ctx)
	all, recordErr := ceph.Records(ctx)
	scrubbed, scrubErr := model.RecordsUnder[scrubRecord](all, scrubRecords)
	loans, loanErr := model.RecordsUnder[loan](all, loanRecords)
	if err := cmp.Or(checkErr, osdErr, recordErr, scrubErr, loanErr); err != nil {
		return err
	}
	if suspected := detail.Checks.has(codeUnfound) && len(scrubbed) > 0; !suspected && len(loans) == 0 {
		return nil
	}
	listed, err := listRecovering.Get(ctx, ceph.Reader)
	if err != nil {
		return err
	}
	r, now := recoveries{osdmap, listed.Groups, scrubbed, loans}, time.Now()
	for _, write := range slices.Concat(r.endLoans(now), r.lend(now)) {
		// A placement group may have gone with its pool, or in a merge.
		if err := client.IgnoreMissing(ceph.Do(ctx, write)); err != nil {
			return err
		}
	}
	return nil
}

// lend passes over erasure-coded pools, whose recovery asks for no version. It writes the record first, so that no loan is forgotten.
func (r recoveries) lend(now time.Time) (writes []client.Write) {
	for _, g := range r.groups {
		_, repaired := r.scrubbed[g.ID]
		pool, last := r.osdmap.PoolOfGroup(g.ID), r.loans[g.ID]
		if !repaired || !strings.Contains(g.State, stateUnfound) || pool == nil || r.osdmap.Erasure(pool) != nil || len(g.Acting) < 2 {
			continue
		}
		if last.Attempts >= mostAttempts || now.Sub(last.Since) < loanTakes {
			continue
		}
		next := g.Acting[(slices.Index(g.Acting, g.Primary)+1)%len(g.Acting)]
		writes = append(writes,
			client.SetRecord(loanRecords+g.ID, loan{OSD: next, Since: now.UTC(), Attempts: last.Attempts + 1}),
			client.NewWrite("osd primary-temp", client.Arg("pgid", g.ID), client.Arg("id", next)))
	}
	return writes
}

// endLoans also ends one whose OSD no longer has the placement group, since Ceph would leave it the primary.
func (r recoveries) endLoans(now time.Time) (writes []client.Write) {
	for _, id := range slices.Sorted(maps.Keys(r.loans)) {
		lent, g := r.loans[id], model.Find(r.groups, func(g *recoveringGroup) bool { return g.ID == id })
		if now.Sub(lent.Since) >= loanTakes && (g == nil || !slices.Contains(g.Acting, lent.OSD)) {
			writes = append(writes, client.NewWrite("osd rm-primary-temp", client.Arg("pgid", id)), client.RemoveRecord(loanRecords+id))
		}
	}
	return writes
}
