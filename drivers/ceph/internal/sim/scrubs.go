package sim

import (
	"fmt"
	"maps"
	"slices"
)

var scrubCommands = map[string]command{
	"log last":  shows((*Cluster).loggedErrors),
	"pg repair": writes("pgid", func(c *Cluster, a arguments) error { delete(c.badCopies, a.text("pgid")); return nil }).ofManager(),
}

// BadCopy is one that a scrub has found to fail its checksum. A repair always mends it, and at once.
type BadCopy struct {
	OSD int
	// InSnapshot is true if the object belongs to a snapshot.
	InSnapshot bool

	stamp string
}

// FindBadCopy has a scrub find that an OSD's copy of a placement group is bad.
func (c *Cluster) FindBadCopy(group string, bad BadCopy) {
	defer c.change()()
	bad.stamp = c.now.Format("2006-01-02T15:04:05.000000-0700")
	c.badCopies[group] = bad
}

// BadCopies returns those that have not been repaired, by placement group.
func (c *Cluster) BadCopies() map[string]BadCopy {
	defer c.look()()
	return maps.Clone(c.badCopies)
}

func (c *Cluster) checkScrubs(all checks) {
	for _, group := range slices.Sorted(maps.Keys(c.badCopies)) {
		all.add("PG_DAMAGED", healthErr, "Possible data damage: %d pg inconsistent", "pg %s is active+clean+inconsistent", group)
	}
}

func (c *Cluster) listInconsistent() object {
	return object{"pg_ready": true, "pg_stats": each(slices.Sorted(maps.Keys(c.badCopies)), func(group string) object {
		return object{"pgid": group, "state": "active+clean+inconsistent", "last_scrub_stamp": c.badCopies[group].stamp}
	})}
}

// loggedErrors has only the lines of the scrubs whose bad copies are still there.
func (c *Cluster) loggedErrors() any {
	lines := []object{}
	for _, group := range slices.Sorted(maps.Keys(c.badCopies)) {
		bad, snapshot := c.badCopies[group], "head"
		if bad.InSnapshot {
			snapshot = "12"
		}
		fault := fmt.Sprintf("%s shard %d soid 1:23266e68:::object:%s : candidate had a read error", group, bad.OSD, snapshot)
		lines = append(lines,
			object{"name": "osd.0", "stamp": "2000-01-01T00:00:00.000000+0000", "message": fault},
			object{"name": "osd.0", "stamp": bad.stamp, "message": group + " deep-scrub 1 errors"})
	}
	return lines
}
