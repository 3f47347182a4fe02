package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

const healthOK, healthWarn, healthErr = "HEALTH_OK", "HEALTH_WARN", "HEALTH_ERR"

func (c *Cluster) healthCommands() command.Table {
	return command.Table{
		"status":        command.Shows(c.status),
		"versions":      command.Shows(c.versions),
		"health":        command.Reads("", func(a command.Args) (any, error) { return c.health(a.Text("detail") != ""), nil }),
		"health mute":   command.Writes("code", c.mute),
		"health unmute": command.Writes("code", func(a command.Args) error { delete(c.mutes, a.Text("code")); return nil }),
	}
}

// check is a health check that fails, with a line of detail for each thing that is wrong.
type check struct {
	severity, summary string
	detail            []string
}

type checks map[string]*check

// add takes a summary in which %d stands for the number of lines.
func (all checks) add(code, severity, summary, detail string, args ...any) {
	if all[code] == nil {
		all[code] = &check{severity: severity, summary: summary}
	}
	all[code].detail = append(all[code].detail, fmt.Sprintf(detail, args...))
}

func (c *Cluster) checks() checks {
	all := checks{}
	quorum := c.monitors.QuorumRanks()
	for rank, m := range c.monitors.Members {
		if !slices.Contains(quorum, rank) {
			all.add("MON_DOWN", healthWarn, fmt.Sprintf("%%d/%d mons down", len(c.monitors.Members)),
				"mon.%s (rank %d) addr v2:%s/0 is down (out of quorum)", m.Name, rank, m.Address)
		}
	}
	if c.managers.Active == nil && len(c.osds.byID) > 0 {
		all["MGR_DOWN"] = &check{severity: healthWarn, summary: "no active mgr"}
	}
	for _, fs := range c.files.Filesystems {
		if fs.Active == nil {
			all.add("MDS_ALL_DOWN", healthErr, "%d filesystem is offline", "fs %s is offline because no MDS is active for it.", fs.Name)
		}
	}
	use := c.usage()
	c.checkOSDs(all, use)
	c.checkPools(all, use)
	for _, group := range c.badCopies.Groups() {
		bad := c.badCopies[group]
		all.add("PG_DAMAGED", healthErr, "Possible data damage: %d pg", "pg %s is "+bad.State(), group)
		if bad.Unfound {
			all.add("OBJECT_UNFOUND", healthWarn, "%d objects unfound", "pg %s has 1 unfound objects", group)
		}
	}
	return all
}

func (c *Cluster) checkOSDs(all checks, use map[*osd]usage) {
	m := &c.osds
	for _, o := range m.all() {
		if host := c.crush.Parents[o.id]; !o.up && o.in && !o.fresh && host != nil {
			all.add("OSD_DOWN", healthWarn, "%d osds down", "%s (root=default,host=%s) is down", o.name(), host.Name)
			if host.Items[0] == o.id && !slices.ContainsFunc(c.crush.Leaves(host), func(id int) bool { return m.byID[id].up }) {
				all.add("OSD_HOST_DOWN", healthWarn, "%d host down", "host %s (root=default) (%d osds) is down", host.Name, len(host.Items))
			}
		}
		if ratio := use[o].ratio(); ratio >= m.full {
			all.add("OSD_FULL", healthErr, "%d full osd(s)", "%s is full", o.name())
		} else if ratio >= m.nearFull {
			all.add("OSD_NEARFULL", healthWarn, "%d nearfull osd(s)", "%s is near full", o.name())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.flags)) {
		flags := strings.Join(m.flags[name], ",")
		if name == "" {
			all["OSDMAP_FLAGS"] = &check{severity: healthWarn, summary: flags + " flag(s) set"}
			continue
		}
		if b := c.crush.Bucket(name); b != nil {
			name = b.Kind + " " + name
		}
		all.add("OSD_FLAGS", healthWarn, "%d OSDs or CRUSH {nodes, device-classes} have {NOUP,NODOWN,NOIN,NOOUT} flags set", "%s has flags %s", name, flags)
	}
}

func (c *Cluster) checkPools(all checks, use map[*osd]usage) {
	for _, p := range c.osds.pools {
		if p.size == 1 {
			all.add("POOL_NO_REDUNDANCY", healthWarn, "%d pool(s) have no replicas configured", "pool '%s' has no replicas configured", p.name)
		}
		if slices.Contains(c.fullness(p, use), "full") {
			all.add("POOL_FULL", healthWarn, "%d pool(s) full", "pool '%s' is full", p.name)
		}
		for _, g := range p.groups {
			// Ceph warns of the states that usually pass, such as peering, only when they have lasted.
			if r := g.shown; r.is("stale") || r.is("down") || r.is("incomplete") || r.is("peered") {
				all.add("PG_AVAILABILITY", healthWarn, "Reduced data availability: %d pgs inactive", "pg %d.%x is %s", p.id, g.number, r.state)
			}
			if g.shown.is("degraded") {
				all.add("PG_DEGRADED", healthWarn, "Degraded data redundancy: %d pgs degraded", "pg %d.%x is %s", p.id, g.number, g.shown.state)
			}
		}
	}
}

func (c *Cluster) health(detailed bool) command.Object {
	status, failing := healthOK, command.Object{}
	for code, check := range c.checks() {
		_, muted := c.mutes[code]
		if !muted && status != healthErr {
			status = check.severity
		}
		summary := strings.Replace(check.summary, "%d", fmt.Sprint(len(check.detail)), 1)
		entry := command.Object{"severity": check.severity, "summary": command.Object{"message": summary}, "muted": muted}
		if failing[code] = entry; detailed {
			entry["detail"] = lists.Map(check.detail, func(line string) command.Object { return command.Object{"message": line} })
		}
	}
	mutes := lists.Map(slices.Sorted(maps.Keys(c.mutes)), func(code string) command.Object { return command.Object{"code": code, "sticky": c.mutes[code]} })
	return command.Object{"status": status, "checks": failing, "mutes": mutes}
}

func (c *Cluster) mute(a command.Args) error {
	code := a.Text("code")
	if !a.Flag("sticky") && c.checks()[code] == nil {
		return command.Refuse(syscall.ENOENT, "health alert %s is not currently raised", code)
	}
	c.mutes[code] = a.Flag("sticky")
	return nil
}

// status repeats the last manager's figures for as long as there is no other.
func (c *Cluster) status() any {
	states, groups, total := map[string]int{}, c.groups(), 0
	for _, g := range groups {
		total += g.stands()
		states[cmp.Or(g.shown.state, "unknown")] += g.stands()
	}
	pgs, sum := recoveryOf(groups), c.total(c.usage(), "")
	pgs["pgs_by_state"] = lists.Map(slices.Sorted(maps.Keys(states)), func(name string) command.Object { return command.Object{"state_name": name, "count": states[name]} })
	pgs["num_pgs"] = total
	pgs["bytes_total"], pgs["bytes_used"], pgs["bytes_avail"] = sum.size, sum.used, sum.size-sum.used
	return command.Object{
		"health": c.health(false), "quorum": c.monitors.QuorumRanks(), "quorum_age": int(c.processes.Now.Sub(c.monitors.Elected).Seconds()),
		"osdmap": c.osdStat(), "pgmap": pgs, "mgrmap": command.Object{"available": c.managers.Available, "num_standbys": len(c.managers.Standbys)},
	}
}

// versions counts the daemons that the maps list as running.
func (c *Cluster) versions() any {
	counts := map[string]map[string]int{"overall": {}}
	listed := slices.Concat(c.monitors.Quorum, c.managers.Listed(), c.files.Listed())
	for _, o := range c.osds.all() {
		if o.up {
			listed = append(listed, o.process)
		}
	}
	for _, p := range listed {
		if counts[p.Kind()] == nil {
			counts[p.Kind()] = map[string]int{}
		}
		counts[p.Kind()][process.VersionLine(p.Version)]++
		counts["overall"][process.VersionLine(p.Version)]++
	}
	return counts
}
