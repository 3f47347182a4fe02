package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
)

const healthOK, healthWarn, healthErr = "HEALTH_OK", "HEALTH_WARN", "HEALTH_ERR"

var healthCommands = map[string]command{
	"status":        shows((*Cluster).status),
	"health":        reads("", func(c *Cluster, a arguments) (any, error) { return c.health(a.text("detail") != ""), nil }),
	"health mute":   writes("code", (*Cluster).mute),
	"health unmute": writes("code", func(c *Cluster, a arguments) error { delete(c.mutes, a.text("code")); return nil }),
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
	quorum := c.quorumRanks()
	for rank, m := range c.monitors.members {
		if !slices.Contains(quorum, rank) {
			all.add("MON_DOWN", healthWarn, fmt.Sprintf("%%d/%d mons down", len(c.monitors.members)),
				"mon.%s (rank %d) addr v2:%s/0 is down (out of quorum)", m.Name, rank, m.Address)
		}
	}
	if c.managers.active == nil && len(c.osds.byID) > 0 {
		all["MGR_DOWN"] = &check{severity: healthWarn, summary: "no active mgr"}
	}
	for _, fs := range c.files.filesystems {
		if fs.active == nil {
			all.add("MDS_ALL_DOWN", healthErr, "%d filesystem is offline", "fs %s is offline because no MDS is active for it.", fs.name)
		}
	}
	use := c.usage()
	c.checkOSDs(all, use)
	c.checkPools(all, use)
	c.checkScrubs(all)
	return all
}

func (c *Cluster) checkOSDs(all checks, use map[*osd]usage) {
	m := &c.osds
	for _, o := range m.all() {
		if host := c.crush.parents[o.id]; !o.up && o.in && !o.fresh && host != nil {
			all.add("OSD_DOWN", healthWarn, "%d osds down", "%s (root=default,host=%s) is down", o.name(), host.name)
			if host.items[0] == o.id && !slices.ContainsFunc(c.crush.leaves(host), func(id int) bool { return m.byID[id].up }) {
				all.add("OSD_HOST_DOWN", healthWarn, "%d host down", "host %s (root=default) (%d osds) is down", host.name, len(host.items))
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
		if b := c.crush.bucket(name); b != nil {
			name = b.kind + " " + name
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

func (c *Cluster) health(detailed bool) object {
	status, failing := healthOK, object{}
	for code, check := range c.checks() {
		_, muted := c.mutes[code]
		if !muted && status != healthErr {
			status = check.severity
		}
		summary := strings.Replace(check.summary, "%d", fmt.Sprint(len(check.detail)), 1)
		entry := object{"severity": check.severity, "summary": object{"message": summary}, "muted": muted}
		if failing[code] = entry; detailed {
			entry["detail"] = each(check.detail, func(line string) object { return object{"message": line} })
		}
	}
	mutes := each(slices.Sorted(maps.Keys(c.mutes)), func(code string) object { return object{"code": code, "sticky": c.mutes[code]} })
	return object{"status": status, "checks": failing, "mutes": mutes}
}

func (c *Cluster) mute(a arguments) error {
	code := a.text("code")
	if !a.flag("sticky") && c.checks()[code] == nil {
		return refuse(syscall.ENOENT, "health alert %s is not currently raised", code)
	}
	c.mutes[code] = a.flag("sticky")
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
	pgs["pgs_by_state"] = each(slices.Sorted(maps.Keys(states)), func(name string) object { return object{"state_name": name, "count": states[name]} })
	pgs["num_pgs"] = total
	pgs["bytes_total"], pgs["bytes_used"], pgs["bytes_avail"] = sum.size, sum.used, sum.size-sum.used
	return object{
		"health": c.health(false), "quorum": c.quorumRanks(), "quorum_age": int(c.now.Sub(c.monitors.elected).Seconds()),
		"osdmap": c.osdStat(), "pgmap": pgs, "mgrmap": object{"available": c.managers.available, "num_standbys": len(c.managers.standbys)},
	}
}
