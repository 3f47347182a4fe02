package sim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/crush"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

// Truth is how things really stand, whatever Ceph has noticed so far.
type Truth struct {
	// Monitors names those in the map, such as mon.a.
	Monitors []string
	// Elected is true if a majority of them runs and has held its election.
	Elected bool
	// Regained is when the monitors last formed a quorum after they had had none, however briefly.
	Regained time.Time
	// Versions has an entry for each daemon that runs.
	Versions map[string]string
	// Standbys names the managers and metadata servers that run, and that the monitors could give work to.
	Standbys []string
	// TakingOver names those that have been given work, and do not serve yet.
	TakingOver []string
	// Release is the oldest that an OSD may have.
	Release string
	OSDs    []OSD
	Groups  []Group
	// Vacancies names the former disk of each OSD that is destroyed, and waits for another.
	Vacancies []string
	// Flags holds those of each OSD and bucket that has any.
	Flags map[string][]string
}

// OSD is an entry of the OSD map that is not destroyed.
type OSD struct {
	Name, Disk string
	Up, In     bool
	// DownSince is when it was last marked down.
	DownSince time.Time
	// Host is its bucket, if it has one, and Weight its weight there.
	Host   string
	Weight float64
}

// Group is a placement group.
type Group struct {
	ID, Pool string
	// Size is how many copies it should have. It serves with MinSize of them, and can be read from Needed.
	Size, MinSize, Needed int
	// Made is false until it has had any OSD.
	Made bool
	// Copies names the OSDs whose disks hold all that has been written, whether or not they run.
	Copies []string
	// CatchingUp names the OSDs that take its writes while they recover earlier ones.
	CatchingUp []string
	// Stopped is when it last could not serve, not counting the moments in which its OSDs peer. It is now if it cannot.
	Stopped time.Time
	// Clean is true if it has all of its copies, and none is moving.
	Clean bool
}

// Truth returns a copy that later changes leave alone.
func (c *Cluster) Truth() Truth {
	defer c.look()()
	t := Truth{Versions: map[string]string{}, Flags: map[string][]string{}, Release: c.osds.release, Elected: c.monitors.HasQuorum()}
	t.Regained = c.monitors.Regained
	t.Monitors = lists.Map(c.monitors.Members, func(m process.Monitor) string { return "mon." + m.Name })
	for name, p := range c.processes.Running {
		t.Versions[name] = p.Version
	}
	for _, p := range slices.Concat(c.managers.Standbys, c.files.Standbys) {
		if p.Alive() {
			t.Standbys = append(t.Standbys, p.Name)
		}
	}
	if !c.managers.Available && c.managers.Active.Alive() {
		t.TakingOver = append(t.TakingOver, c.managers.Active.Name)
	}
	for _, fs := range c.files.Filesystems {
		if !fs.Serving && fs.Active.Alive() {
			t.TakingOver = append(t.TakingOver, fs.Active.Name)
		}
	}
	for name, flags := range c.osds.flags {
		t.Flags[name] = slices.Clone(flags)
	}
	for _, o := range where(c.osds.all(), func(o *osd) bool { return !o.destroyed }) {
		entry := OSD{Name: o.name(), Disk: o.uuid, Up: o.up, In: o.in, DownSince: o.downSince, Weight: float64(c.crush.Weights[o.id]) / crush.WeightUnit}
		if host := c.crush.Parents[o.id]; host != nil {
			entry.Host = host.Name
		}
		t.OSDs = append(t.OSDs, entry)
	}
	for _, o := range where(c.osds.all(), func(o *osd) bool { return o.destroyed }) {
		t.Vacancies = append(t.Vacancies, o.formerDisk)
	}
	t.Groups = lists.Map(c.groups(), func(g *group) Group {
		p, catchingUp := g.pool, where(g.acting, func(o *osd) bool { return g.copies[o] > 0 && !g.current(o) })
		if g.version == 1 {
			// It is empty, so an OSD that joins it has nothing to copy.
			catchingUp = where(g.up, func(o *osd) bool { return !g.current(o) })
		}
		return Group{
			ID: strconv.Itoa(p.id) + "." + strconv.FormatInt(int64(g.number), 16), Pool: p.name,
			Size: p.size, MinSize: p.minSize, Needed: p.needed, Made: g.version > 0, Clean: g.clean(), Stopped: cmp.Or(g.activeSince, c.processes.Now),
			Copies:     lists.Map(where(g.holders(), g.current), (*osd).name),
			CatchingUp: lists.Map(catchingUp, (*osd).name),
		}
	})
	return t
}

// Running counts those of the daemons that run, and would still if some others were stopped.
func (t Truth) Running(daemons []string, stopped ...string) int {
	return lists.Count(daemons, func(name string) bool { return t.Versions[name] != "" && !slices.Contains(stopped, name) })
}

// HasQuorum reports whether a majority of the monitors runs, and would still if some daemons were stopped.
func (t Truth) HasQuorum(stopped ...string) bool {
	return t.Running(t.Monitors, stopped...) > len(t.Monitors)/2
}

// CanServe reports whether enough of a placement group's OSDs run, and would still if some daemons were stopped.
func (t Truth) CanServe(g Group, stopped ...string) bool {
	complete := t.Running(g.Copies, stopped...)
	return complete >= g.Needed && complete+t.Running(g.CatchingUp, stopped...) >= g.MinSize
}

// Lost reports whether the data can never be read again, whichever daemons return.
func (g Group) Lost() bool { return g.Made && len(g.Copies) < g.Needed }
