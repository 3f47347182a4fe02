// Package scrubs simulates what scrubs report of bad copies, and their repair.
package scrubs

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

// BadCopy is one that a scrub has found to fail its checksum. A repair always mends it, and at once.
type BadCopy struct {
	OSD int
	// InSnapshot is true if the object belongs to a snapshot.
	InSnapshot bool

	stamp string
}

// Findings holds the bad copies that have not been repaired, by placement group.
type Findings map[string]BadCopy

func (f Findings) Commands() command.Table {
	return command.Table{
		"log last":  command.Shows(f.loggedErrors),
		"pg repair": command.Writes("pgid", func(a command.Args) error { delete(f, a.Text("pgid")); return nil }).OfManager(),
	}
}

// Add records what a scrub has found at a time.
func (f Findings) Add(group string, bad BadCopy, at time.Time) {
	bad.stamp = command.Stamp(at)
	f[group] = bad
}

// Groups names the inconsistent placement groups, in order.
func (f Findings) Groups() []string { return slices.Sorted(maps.Keys(f)) }

// List is the answer to "pg ls inconsistent".
func (f Findings) List() command.Object {
	return command.Object{"pg_ready": true, "pg_stats": lists.Map(f.Groups(), func(group string) command.Object {
		return command.Object{"pgid": group, "state": "active+clean+inconsistent", "last_scrub_stamp": f[group].stamp}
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
