// Package scrubs simulates what scrubs report of bad copies, and their repair.
package scrubs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

// BadCopy is one that a scrub has found to fail its checksum. A repair mends it at once, unless it is InUse.
type BadCopy struct {
	OSD int
	// InSnapshot is true if the object belongs to a snapshot.
	InSnapshot bool
	// InUse is true if the copy is the primary's, and its object is written to during the repair. The object is then
	// Unfound until the placement group gets another primary.
	InUse, Unfound bool

	stamp string
}

// Findings holds the bad copies that have not been repaired, by placement group.
type Findings map[string]BadCopy

func (f Findings) Commands() command.Table {
	return command.Table{
		"log last":            command.Shows(f.loggedErrors),
		"pg repair":           command.Writes("pgid", f.repair).OfManager(),
		"osd primary-temp":    command.Writes("pgid id", f.changePrimary),
		"osd rm-primary-temp": command.Writes("pgid", func(command.Args) error { return nil }),
	}
}

func (f Findings) repair(a command.Args) error {
	if bad := f[a.Text("pgid")]; bad.InUse {
		bad.Unfound = true
		f[a.Text("pgid")] = bad
	} else {
		delete(f, a.Text("pgid"))
	}
	return nil
}

func (f Findings) changePrimary(a command.Args) error {
	if bad := f[a.Text("pgid")]; bad.Unfound && a.Number("id") != bad.OSD {
		delete(f, a.Text("pgid"))
	}
	return nil
}

// Add records what a scrub has found at a time.
func (f Findings) Add(group string, bad BadCopy, at time.Time) {
	bad.stamp = command.Stamp(at)
	f[group] = bad
}

// Groups names the placement groups that have a bad copy, in order.
func (f Findings) Groups() []string { return slices.Sorted(maps.Keys(f)) }

// State is that of the copy's placement group.
func (b BadCopy) State() string {
	if b.Unfound {
		return "active+recovery_unfound+degraded"
	}
	return "active+clean+inconsistent"
}

// List is the answer to "pg ls STATE". It puts every placement group on the first three OSDs.
func (f Findings) List(state string) command.Object {
	groups := slices.DeleteFunc(f.Groups(), func(group string) bool { return !strings.Contains(f[group].State(), state) })
	return command.Object{"pg_ready": true, "pg_stats": lists.Map(groups, func(group string) command.Object {
		bad := f[group]
		return command.Object{"pgid": group, "state": bad.State(), "last_scrub_stamp": bad.stamp, "acting": []int{0, 1, 2}, "acting_primary": bad.OSD}
	})}
}

// loggedErrors has only the lines of the scrubs whose bad copies are still there.
func (f Findings) loggedErrors() any {
	lines := []command.Object{}
	for _, group := range f.Groups() {
		bad, snapshot := f[group], "head"
		if bad.InSnapshot {
			snapshot = "12"
		}
		fault := fmt.Sprintf("%s shard %d soid 1:23266e68:::object:%s : candidate had a read error", group, bad.OSD, snapshot)
		lines = append(lines,
			command.Object{"name": "osd.0", "stamp": "2000-01-01T00:00:00.000000+0000", "message": fault},
			command.Object{"name": "osd.0", "stamp": bad.stamp, "message": group + " deep-scrub 1 errors"})
	}
	return lines
}
