package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/managers"
)

// group is a placement group. Clients are taken to write to it all the time, so a copy falls behind as soon as the
// group is active without it.
type group struct {
	pool   *pool
	number int
	// placed is where CRUSH wants its copies, and up those of them that are up. acting are the OSDs that serve it.
	placed, up, acting []*osd
	// version is zero until it has been made. copies holds the version on each disk that has any.
	version int
	copies  map[*osd]int
	// peered is when the OSDs will have agreed after their last change.
	peered time.Time
	// resting is true while nothing is left to do until its OSDs change.
	resting bool
	// activeSince is zero while it does not serve.
	activeSince time.Time
	// filled holds when each copy that is being made, or is catching up, will be current.
	filled map[*osd]time.Time
	// now is the report that its primary would give, shown the one that the manager has, and sent when the next is.
	now, shown report
	sent       time.Time
}

// report is what the manager hears of a placement group. Its state is empty if it has heard nothing.
type report struct {
	state      string
	up, acting []int
	// complete are the OSDs that lack no object, and stored all that hold any.
	complete, stored []int
	// degraded counts the copies that are missing, and misplaced those that are to move.
	degraded, misplaced int
}

func (r report) is(word string) bool {
	for part := range strings.SplitSeq(r.state, "+") {
		if part == word {
			return true
		}
	}
	return false
}

func (r report) equal(other report) bool {
	return r.state == other.state && slices.Equal(r.up, other.up) && slices.Equal(r.acting, other.acting) &&
		slices.Equal(r.complete, other.complete) && slices.Equal(r.stored, other.stored)
}

func idsOf(osds []*osd) []int { return lists.Map(osds, func(o *osd) int { return o.id }) }

func where(osds []*osd, match func(*osd) bool) (found []*osd) {
	for _, o := range osds {
		if match(o) {
			found = append(found, o)
		}
	}
	return found
}

// split brings a pool's groups in line with its number of them. A new one starts with its parent's copies.
func (c *Cluster) split(p *pool) {
	parents := len(p.groups)
	p.groups = p.groups[:min(parents, p.pgs)]
	for number := parents; number < min(p.pgs, c.options.Placements); number++ {
		g := &group{pool: p, number: number, copies: map[*osd]int{}, filled: map[*osd]time.Time{}}
		if parents > 0 {
			parent := p.groups[number%parents]
			g.version, g.copies = parent.version, maps.Clone(parent.copies)
		}
		p.groups = append(p.groups, g)
	}
	c.place(p)
}

func (c *Cluster) place(p *pool) {
	domains := c.crush.Domains(p.rule, c.crush.Bucket(p.rule.Root), func(id int) bool { return c.osds.byID[id].in })
	for _, g := range p.groups {
		g.placed = lists.Map(c.crush.Choose(domains, p.id<<16+g.number, p.size), c.osds.numbered)
	}
}

func (c *Cluster) groups() (all []*group) {
	for _, p := range c.osds.pools {
		all = append(all, p.groups...)
	}
	return all
}

func (c *Cluster) dropCopies(o *osd) {
	for _, g := range c.groups() {
		delete(g.copies, o)
		delete(g.filled, o)
	}
}

// Erase destroys what a disk holds, and ends its OSD. The maps do not change for it.
func (c *Cluster) Erase(disk string) {
	defer c.change()()
	if o := lists.Find(c.osds.byID, func(o *osd) bool { return o.uuid == disk }); o != nil {
		c.processes.End(o.name())
		c.dropCopies(o)
	}
}

func (c *Cluster) runGroups() {
	for _, p := range c.osds.pools {
		if c.crush.Stale {
			c.place(p)
		}
		for _, g := range p.groups {
			c.runGroup(g)
			c.sendReport(g)
		}
		if p.creating && c.monitors.HasQuorum() && lists.Find(p.groups, func(g *group) bool { return g.version == 0 }) == nil {
			p.creating, c.osds.epoch = false, c.osds.epoch+1
		}
	}
	c.crush.Stale = false
}

func (g *group) current(o *osd) bool { return g.version > 0 && g.copies[o] == g.version }

// holders lists the OSDs that have any version, by ID.
func (g *group) holders() []*osd {
	return slices.SortedFunc(maps.Keys(g.copies), func(a, b *osd) int { return a.id - b.id })
}

// chooseActing prefers current copies where they belong, then those elsewhere, then those that can catch up, likewise.
func (g *group) chooseActing() []*osd {
	acting := where(g.up, g.current)
	if len(acting) < g.pool.size {
		acting = slices.Concat(acting,
			where(g.holders(), func(o *osd) bool { return o.up && g.current(o) && !slices.Contains(g.up, o) }),
			where(g.up, func(o *osd) bool { return !g.current(o) && g.copies[o] > 0 }),
			where(g.holders(), func(o *osd) bool { return o.up && !g.current(o) && !slices.Contains(g.up, o) }))
	}
	if len(acting) == 0 {
		return g.up
	}
	return acting[:min(len(acting), g.pool.size)]
}

func (c *Cluster) runGroup(g *group) {
	if g.resting && slices.Equal(g.placed, g.up) && lists.Count(g.up, (*osd).serves) == g.pool.size {
		return
	}
	g.resting = false
	up := where(g.placed, func(o *osd) bool { return o.up })
	if !slices.Equal(up, g.up) || slices.ContainsFunc(g.acting, func(o *osd) bool { return !o.up }) {
		g.peered = c.processes.Now.Add(peeringTakes)
	}
	g.up = up
	g.acting = g.chooseActing()
	maps.DeleteFunc(g.filled, func(o *osd, _ time.Time) bool { return !slices.Contains(up, o) && !slices.Contains(g.acting, o) })
	// An OSD that has ended holds the others up until it is marked down.
	answering := len(g.acting) > 0 && !slices.ContainsFunc(slices.Concat(g.acting, up), func(o *osd) bool { return !o.serves() })
	switch {
	case !answering:
		clear(g.filled)
	case !c.processes.Due(g.peered):
		g.describe("peering")
	case g.version == 0 && len(up) < g.pool.needed:
		g.describe("creating+incomplete")
	case g.version > 0 && lists.Count(g.acting, g.current) < g.pool.needed:
		g.describe(g.whyBlocked())
	default:
		c.fill(g)
		g.acting = g.chooseActing()
		g.write()
		g.describe(g.state())
		g.resting = g.now.state == "active+clean" && len(g.copies) == g.pool.size
	}
	switch {
	case lists.Count(g.acting, (*osd).serves) < g.pool.minSize || lists.Count(g.acting, g.current) < g.pool.needed:
		g.activeSince = time.Time{}
	case g.activeSince.IsZero() && answering && g.now.is("active"):
		g.activeSince = c.processes.Now
	}
}

func (g *group) whyBlocked() string {
	if lists.Count(g.holders(), func(o *osd) bool { return g.current(o) }) >= g.pool.needed {
		return "down"
	}
	return "incomplete"
}

// fill makes the copies that are missing. That goes on even while the group has too few to be active.
func (c *Cluster) fill(g *group) {
	// Until it has been active it is empty, and a copy takes no time.
	if g.version <= 1 {
		g.version = 1
		for _, o := range g.up {
			g.copies[o] = 1
		}
	}
	for _, o := range slices.Concat(g.up, g.acting) {
		if g.current(o) {
			continue
		}
		takes, halt := c.options.Backfill, "nobackfill"
		if g.copies[o] > 0 {
			takes, halt = c.options.Recovery, "norecover"
		}
		if _, begun := g.filled[o]; !begun {
			g.filled[o] = c.processes.Now.Add(takes)
			// Ceph makes all new copies of a placement group in one sweep.
			for other := range g.filled {
				if g.copies[o] == 0 && g.copies[other] == 0 {
					g.filled[other] = g.filled[o]
				}
			}
		}
		if !slices.Contains(c.osds.flags[""], halt) && c.processes.Due(g.filled[o]) {
			g.copies[o] = g.version
			delete(g.filled, o)
		}
	}
}

func (g *group) active() bool { return len(g.acting) >= g.pool.minSize }

func (g *group) clean() bool {
	return len(g.acting) == g.pool.size && lists.Count(g.acting, g.current) == g.pool.size && len(g.filled) == 0
}

// write leaves behind the copies outside the acting set. Once the group is clean, their OSDs delete them.
func (g *group) write() {
	if !g.active() {
		return
	}
	// A backfill that has ended while another goes on is kept up to date too.
	written := where(slices.Concat(g.acting, g.up), g.current)
	g.version++
	for _, o := range written {
		g.copies[o] = g.version
	}
	if g.clean() {
		maps.DeleteFunc(g.copies, func(o *osd, version int) bool { return version < g.version && o.serves() })
	}
}

func (g *group) remapped() bool {
	return len(g.acting) != len(g.up) || slices.ContainsFunc(g.acting, func(o *osd) bool { return !slices.Contains(g.up, o) })
}

func (g *group) state() string {
	recovering := slices.ContainsFunc(g.acting, func(o *osd) bool { return !g.current(o) })
	return strings.Join(wordsOf(
		word{"active", g.active()}, word{"clean", g.clean()}, word{"recovering", recovering},
		word{"undersized", len(g.acting) < g.pool.size}, word{"degraded", lists.Count(g.acting, g.current) < g.pool.size},
		word{"remapped", g.remapped()}, word{"backfilling", len(g.filled) > 0 && !recovering}, word{"peered", !g.active()},
	), "+")
}

func (g *group) describe(state string) {
	complete := where(g.acting, g.current)
	g.now = report{
		state: state, up: idsOf(g.up), acting: idsOf(g.acting), complete: idsOf(complete), stored: idsOf(g.holders()),
		degraded: g.pool.size - len(complete), misplaced: lists.Count(complete, func(o *osd) bool { return !slices.Contains(g.up, o) }),
	}
}

// sendReport needs a primary and a manager. Without the first, the manager marks the last report as stale.
func (c *Cluster) sendReport(g *group) {
	if !c.managers.Available || !c.managers.Active.Alive() {
		return
	}
	switch {
	case len(g.acting) == 0 || !g.acting[0].serves() || g.now.equal(g.shown):
		g.sent = time.Time{}
	case g.sent.IsZero():
		g.sent = c.processes.Now.Add(managers.ReportDelay)
		c.processes.Due(g.sent)
	case c.processes.Due(g.sent):
		g.shown, g.sent = g.now, time.Time{}
	}
	if len(g.shown.acting) > 0 {
		if primary := c.osds.numbered(g.shown.acting[0]); (primary == nil || !primary.up) && !g.shown.is("stale") {
			g.shown.state = "stale+" + g.shown.state
		}
	}
}
