package sim

import (
	"maps"
	"slices"
	"time"
)

var scrubCommands = map[string]command{
	"pg repair": writes("pgid", func(c *Cluster, a arguments) error { delete(c.badCopies, a.text("pgid")); return nil }).ofManager(),
}

// BadCopy is one that a scrub has found to fail its checksum. A repair always mends it, and at once.
type BadCopy struct {
	OSD   int
	Found time.Time
}

// FindBadCopy has a scrub find that an OSD's copy of a placement group is bad.
func (c *Cluster) FindBadCopy(group string, osd int) {
	defer c.change()()
	c.badCopies[group] = BadCopy{osd, c.now}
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
		return object{"pgid": group, "state": "active+clean+inconsistent", "last_scrub_stamp": c.badCopies[group].Found}
	})}
}
