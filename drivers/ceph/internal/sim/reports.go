package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

// These commands answer from what the manager has heard, which can be older than the OSD map.
func (c *Cluster) groupCommands() command.Table {
	return command.Table{
		"pg dump":             command.Shows(func() any { return c.listGroups(nil) }).OfManager(),
		"pg ls":               command.Reads("", c.groupsInStates).OfManager(),
		"osd ok-to-stop":      command.Reads("ids", c.okToStop).OfManager(),
		"osd safe-to-destroy": command.Reads("ids", c.safeToDestroy).OfManager(),
		"osd pool stats":      command.Shows(c.poolStats).OfManager(),
		"osd df":              command.Shows(c.osdUsage).OfManager(),
		"df":                  command.Shows(c.poolUsage),
	}
}

// objectsPerGroup is the number of objects that each placement group is said to have.
const objectsPerGroup = 10

func (c *Cluster) heard(g *group) report {
	if !c.managers.Informed {
		return report{}
	}
	return g.shown
}

// stands counts the placement groups that a group stands for.
func (g *group) stands() int {
	return (g.pool.pgs - g.number + len(g.pool.groups) - 1) / len(g.pool.groups)
}

func (g *group) ids() []string {
	ids := make([]string, g.stands())
	for i := range ids {
		ids[i] = strconv.Itoa(g.pool.id) + "." + strconv.FormatInt(int64(g.number+i*len(g.pool.groups)), 16)
	}
	return ids
}

func (c *Cluster) groupsInStates(a command.Args) (any, error) {
	if states := a.List("states"); len(states) > 0 && (states[0] == "inconsistent" || states[0] == "recovery_unfound") {
		return c.badCopies.List(states[0]), nil
	}
	return c.listGroups(a.List("states")), nil
}

// listGroups writes its JSON itself, since a large cluster has hundreds of thousands of placement groups.
func (c *Cluster) listGroups(states []string) []byte {
	list := func(ids []int) string { return strings.Join(lists.Map(ids, strconv.Itoa), ",") }
	primary := func(ids []int) int { return append(slices.Clip(ids), -1)[0] }
	out := fmt.Appendf(nil, `{"pg_ready":%t,"pg_stats":[`, c.managers.Informed)
	for _, g := range c.groups() {
		r := c.heard(g)
		if len(states) > 0 && !slices.ContainsFunc(states, r.is) {
			continue
		}
		rest := fmt.Sprintf(`","state":%q,"up":[%s],"acting":[%s],"up_primary":%d,"acting_primary":%d},`,
			cmp.Or(r.state, "unknown"), list(r.up), list(r.acting), primary(r.up), primary(r.acting))
		for _, id := range g.ids() {
			out = append(append(append(out, `{"pgid":"`...), id...), rest...)
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), "]}"...)
}

func numbersIn(names []string) ([]int, error) {
	ids := make([]int, len(names))
	for i, name := range names {
		var err error
		if ids[i], err = strconv.Atoi(strings.TrimPrefix(name, "osd.")); err != nil {
			return nil, command.Refuse(syscall.EINVAL, "invalid osd id '%s'", name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

func (c *Cluster) okToStop(a command.Args) (any, error) {
	ids, err := numbersIn(a.List("ids"))
	if err != nil {
		return nil, err
	}
	// Ceph 20.2.4 passes over a placement group unless the last of its OSDs is asked about. The contract test shows it.
	looksAtLastOnly := c.managers.Active.Version == "20.2.4"
	faulty, ok, notOK := map[string][]string{}, 0, 0
	for _, g := range c.groups() {
		r := c.heard(g)
		serving := r.acting
		if r.is("degraded") {
			serving = r.complete
		}
		left := lists.Count(serving, func(id int) bool { return !slices.Contains(ids, id) })
		touched := left < len(serving)
		if touched && looksAtLastOnly {
			touched = slices.Contains(ids, serving[len(serving)-1])
		}
		faults := wordsOf(word{"unknown_pgs", r.state == ""},
			word{"bad_already_inactive", touched && !r.is("active")}, word{"bad_become_inactive", touched && left < g.pool.minSize})
		for _, fault := range faults {
			faulty[fault] = append(faulty[fault], g.ids()...)
		}
		if touched && len(faults) > 0 {
			notOK += g.stands()
		} else if touched {
			ok += g.stands()
		}
	}
	answer := command.Object{"ok_to_stop": len(faulty) == 0, "osds": ids, "num_ok_pgs": ok, "num_not_ok_pgs": notOK}
	for name, list := range faulty {
		answer[name] = list
	}
	if unknown := len(faulty["unknown_pgs"]); unknown > 0 {
		return answer, command.Refuse(syscall.EAGAIN, "%d pgs have unknown state; cannot draw any conclusions", unknown)
	}
	if notOK > 0 {
		return answer, command.Refuse(syscall.EBUSY, "unsafe to stop osd(s) at this time (%d PGs are or would become offline)", notOK)
	}
	return answer, nil
}

// safeToDestroy gives a refusal as an answer and not as an error, as Ceph does in JSON.
func (c *Cluster) safeToDestroy(a command.Args) (any, error) {
	ids, err := numbersIn(a.List("ids"))
	if err != nil {
		return nil, err
	}
	reports := lists.Map(c.groups(), c.heard)
	some := func(match func(report) bool) bool { return slices.ContainsFunc(reports, match) }
	answer := map[string][]int{"safe_to_destroy": {}, "active": {}, "missing_stats": {}, "stored_pgs": {}}
	if some(func(r report) bool { return r.state == "" }) {
		return answer, nil
	}
	allClean := !some(func(r report) bool { return !r.is("active") || !r.is("clean") })
	for _, id := range ids {
		verdict := "safe_to_destroy"
		switch o := c.osds.numbered(id); {
		case o == nil:
		case some(func(r report) bool { return slices.Contains(r.acting, id) || slices.Contains(r.up, id) }):
			verdict = "active"
		case allClean:
		case !o.up:
			verdict = "missing_stats"
		case some(func(r report) bool { return slices.Contains(r.stored, id) }):
			verdict = "stored_pgs"
		}
		answer[verdict] = append(answer[verdict], id)
	}
	return answer, nil
}

// behind counts the objects' copies that are missing and those that are to move, and all that there should be.
func behind(groups []*group) (degraded, misplaced, total int) {
	for _, g := range groups {
		objects := g.stands() * objectsPerGroup
		degraded, misplaced, total = degraded+objects*g.shown.degraded, misplaced+objects*g.shown.misplaced, total+objects*g.pool.size
	}
	return degraded, misplaced, total
}

// recoveryOf leaves out a figure that is zero, as Ceph does.
func recoveryOf(groups []*group) command.Object {
	figures := command.Object{}
	degraded, misplaced, total := behind(groups)
	if degraded > 0 {
		figures["degraded_objects"], figures["degraded_total"] = degraded, total
	}
	if misplaced > 0 {
		figures["misplaced_objects"], figures["misplaced_total"] = misplaced, total
	}
	return figures
}

func (c *Cluster) poolStats() any {
	return lists.Map(c.osds.pools, func(p *pool) command.Object {
		return command.Object{"pool_id": p.id, "pool_name": p.name, "recovery": recoveryOf(p.groups)}
	})
}

// usage is that of one OSD. One that is out, or has never been up, has no size.
type usage struct {
	size, used int64
	pgs        int
}

func (u usage) ratio() float64 { return float64(u.used) / float64(max(u.size, 1)) }

func (c *Cluster) usage() map[*osd]usage {
	use := map[*osd]usage{}
	for _, o := range c.osds.all() {
		if o.process != nil && o.in {
			use[o] = usage{size: o.process.Size}
		}
	}
	for _, g := range c.groups() {
		for o := range g.copies {
			if u, counted := use[o]; counted {
				u.used += g.pool.stored / int64(g.pool.pgs*g.pool.needed) * int64(g.stands())
				u.pgs += g.stands()
				use[o] = u
			}
		}
	}
	return use
}

func (c *Cluster) total(use map[*osd]usage, class string) (sum usage) {
	for o, u := range use {
		if c.crush.InClass(o.id, class) {
			sum.size, sum.used = sum.size+u.size, sum.used+u.used
		}
	}
	return sum
}

func (c *Cluster) osdUsage() any {
	use := c.usage()
	placed := where(c.osds.all(), func(o *osd) bool { return c.crush.Parents[o.id] != nil })
	return command.Object{"nodes": lists.Map(placed, func(o *osd) command.Object {
		return command.Object{"id": o.id, "name": o.name(), "kb": use[o].size >> 10, "kb_used": use[o].used >> 10, "pgs": use[o].pgs}
	})}
}

func (c *Cluster) poolUsage() any {
	use, classes := c.usage(), command.Object{}
	for _, class := range c.crush.AllClasses() {
		classes[class] = command.Object{"total_bytes": c.total(use, class).size}
	}
	return command.Object{"stats_by_class": classes, "pools": lists.Map(c.osds.pools, func(p *pool) command.Object {
		sum := c.total(use, p.rule.Class)
		free := max(int64(float64(sum.size)*c.osds.full)-sum.used, 0)
		return command.Object{"name": p.name, "id": p.id, "stats": command.Object{
			"stored": p.stored, "bytes_used": p.stored * int64(p.size) / int64(p.needed), "max_avail": free * int64(p.needed) / int64(p.size),
		}}
	})}
}
