// Package filesystems simulates the filesystem map, the metadata servers and the subvolumes.
package filesystems

import (
	"slices"
	"syscall"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

// serverGrace is how long a metadata server that has ended keeps its place.
const serverGrace = 15 * time.Second

// Map is the filesystem map.
type Map struct {
	processes *process.Table

	Filesystems []*Filesystem
	Standbys    []*process.Process
}

// New returns a map without filesystems.
func New(processes *process.Table) *Map { return &Map{processes: processes} }

// Filesystem is an entry of the map.
type Filesystem struct {
	Name string
	// Metadata and Data are the IDs of its pools.
	Metadata        int
	Data            []int
	joinable        bool
	ownStandbysOnly bool
	// standbyReplay has a standby shown as following the rank.
	standbyReplay bool
	// Active has had the filesystem's one rank since assigned, and Serving is true once it has read the journal.
	Active   *process.Process
	assigned time.Time
	Serving  bool
	// subvolumes holds the size of each, by group and name.
	subvolumes map[string]map[string]int
}

func (m *Map) Commands() command.Table {
	return command.Table{
		"fs dump": command.Shows(m.dump),
		"fs set":  m.Edits("var val", (*Filesystem).set),
		"fs fail": m.Edits("", (*Filesystem).fail),
		"fs rm":   command.Writes("fs_name", m.remove),
		"fs volume ls": command.Shows(func() any {
			return lists.Map(m.Filesystems, func(fs *Filesystem) command.Object { return command.Object{"name": fs.Name} })
		}).OfManager(),
		"fs subvolumegroup create": m.inVolume("group_name", (*Filesystem).createGroup).Writing(),
		"fs subvolume create":      m.inVolume("sub_name", (*Filesystem).createSubvolume).Writing(),
		"fs subvolume rm":          m.inVolume("sub_name", (*Filesystem).removeSubvolume).Writing(),
		"fs subvolumegroup ls":     m.inVolume("", (*Filesystem).listGroups),
		"fs subvolume info":        m.inVolume("sub_name", (*Filesystem).describeSubvolume),
		"fs subvolume ls":          m.inVolume("", (*Filesystem).listSubvolumes),
	}
}

// Add enters a new filesystem.
func (m *Map) Add(name string, metadata, data int, joinable bool) {
	m.Filesystems = append(m.Filesystems, &Filesystem{
		Name: name, Metadata: metadata, Data: []int{data}, joinable: joinable, subvolumes: map[string]map[string]int{"": {}},
	})
}

// Named returns nil if there is no such filesystem.
func (m *Map) Named(name string) *Filesystem {
	return lists.Find(m.Filesystems, func(fs *Filesystem) bool { return fs.Name == name })
}

// Uses reports whether a pool belongs to a filesystem.
func (m *Map) Uses(pool int) bool {
	return lists.Find(m.Filesystems, func(fs *Filesystem) bool { return fs.Metadata == pool || slices.Contains(fs.Data, pool) }) != nil
}

// Listed returns the metadata servers in the map, some of which may have ended.
func (m *Map) Listed() []*process.Process {
	listed := slices.Clone(m.Standbys)
	for _, fs := range m.Filesystems {
		if fs.Active != nil {
			listed = append(listed, fs.Active)
		}
	}
	return listed
}

// Watch follows the metadata servers that have started and ended, and gives each filesystem one.
func (m *Map) Watch() {
	missed := func(p *process.Process) bool { return m.processes.Missed(p, serverGrace) }
	m.Standbys = slices.DeleteFunc(m.Standbys, missed)
	for _, p := range m.processes.OfKind("mds") {
		if !slices.Contains(m.Listed(), p) && m.processes.Due(p.Started.Add(process.BootTakes)) {
			m.Standbys = append(m.Standbys, p)
		}
	}
	for _, fs := range m.Filesystems {
		if fs.Active != nil && missed(fs.Active) {
			fs.Active = nil
		}
		i := slices.IndexFunc(m.Standbys, func(p *process.Process) bool { return p.Filesystem == fs.Name })
		if i < 0 {
			i = slices.IndexFunc(m.Standbys, func(p *process.Process) bool { return p.Filesystem == "" || !fs.ownStandbysOnly })
		}
		if fs.Active == nil && fs.joinable && i >= 0 {
			fs.Active, fs.assigned = m.Standbys[i], m.processes.Now
			m.Standbys = slices.Delete(m.Standbys, i, i+1)
		}
		fs.Serving = fs.Active != nil && m.processes.Due(fs.assigned.Add(process.ActivationTakes))
	}
}

func (m *Map) dump() any {
	standbys, followers := slices.Clone(m.Standbys), map[*Filesystem]*process.Process{}
	for _, fs := range m.Filesystems {
		if i := slices.IndexFunc(standbys, func(p *process.Process) bool { return p.Filesystem == fs.Name }); i >= 0 && fs.Serving && fs.standbyReplay {
			followers[fs], standbys = standbys[i], slices.Delete(slices.Clone(standbys), i, i+1)
		}
	}
	return command.Object{
		"standbys": lists.Map(standbys, func(p *process.Process) command.Object { return command.Object{"name": p.ID(), "state": "up:standby"} }),
		"filesystems": lists.Map(m.Filesystems, func(fs *Filesystem) command.Object {
			servers, state := command.Object{}, "up:replay"
			if fs.Serving {
				state = "up:active"
			}
			if fs.Active != nil {
				servers["gid_1"] = command.Object{"name": fs.Active.ID(), "state": state}
			}
			if follower := followers[fs]; follower != nil {
				servers["gid_2"] = command.Object{"name": follower.ID(), "state": "up:standby-replay"}
			}
			return command.Object{"mdsmap": command.Object{
				"fs_name": fs.Name, "metadata_pool": fs.Metadata, "data_pools": fs.Data,
				"damaged": []int{}, "info": servers, "in": []int{0}, "max_mds": 1,
				"flags_state": command.Object{
					"joinable": fs.joinable, "refuse_standby_for_another_fs": fs.ownStandbysOnly, "allow_standby_replay": fs.standbyReplay,
				},
			}}
		}),
	}
}

// Edits is for a command that changes a filesystem which must exist.
func (m *Map) Edits(needs string, run func(*Filesystem, command.Args) error) command.Handler {
	return command.Writes("fs_name "+needs, func(a command.Args) error {
		if fs := m.Named(a.Text("fs_name")); fs != nil {
			return run(fs, a)
		}
		return command.Refuse(syscall.ENOENT, "Filesystem not found: '%s'", a.Text("fs_name"))
	})
}

func (fs *Filesystem) set(a command.Args) error {
	switch set := a.Text("val") == "true"; a.Text("var") {
	case "joinable":
		fs.joinable = set
	case "allow_standby_replay":
		fs.standbyReplay = set
	case "refuse_standby_for_another_fs":
		fs.ownStandbysOnly = set
	default:
		return command.Refuse(syscall.EINVAL, "unknown variable %s", a.Text("var"))
	}
	return nil
}

func (fs *Filesystem) fail(command.Args) error {
	fs.joinable, fs.Active = false, nil
	return nil
}

func (m *Map) remove(a command.Args) error {
	switch fs := m.Named(a.Text("fs_name")); {
	case fs == nil:
	case fs.Active != nil:
		return command.Refuse(syscall.EINVAL, "all MDS daemons must be inactive/failed before removing filesystem. See `ceph fs fail`.")
	case !a.Flag("yes_i_really_mean_it"):
		return command.Refuse(syscall.EPERM, "this is a DESTRUCTIVE operation and will make data in your filesystem permanently inaccessible")
	default:
		m.Filesystems = slices.DeleteFunc(m.Filesystems, func(other *Filesystem) bool { return other == fs })
	}
	return nil
}
