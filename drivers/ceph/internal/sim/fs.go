package sim

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"
)

// serverGrace is how long a metadata server that has ended keeps its place.
const serverGrace = 15 * time.Second

type fsMap struct {
	filesystems []*filesystem
	standbys    []*process
}

type filesystem struct {
	name            string
	metadata        *pool
	data            []*pool
	joinable        bool
	ownStandbysOnly bool
	// standbyReplay has a standby shown as following the rank.
	standbyReplay bool
	// active has had the filesystem's one rank since assigned, and serving is true once it has read the journal.
	active   *process
	assigned time.Time
	serving  bool
	// subvolumes holds the size of each, by group and name.
	subvolumes map[string]map[string]int
}

var fsCommands = map[string]command{
	"fs dump":          shows((*Cluster).dumpFilesystems),
	"fs new":           editsOSDs("fs_name metadata data", (*Cluster).newFilesystem),
	"fs add_data_pool": editsFilesystem("pool", (*Cluster).addDataPool),
	"fs set":           editsFilesystem("var val", (*Cluster).setInFilesystem),
	"fs fail":          editsFilesystem("", (*Cluster).failFilesystem),
	"fs rm":            writes("fs_name", (*Cluster).removeFilesystem),
	"fs volume ls": shows(func(c *Cluster) any {
		return each(c.files.filesystems, func(fs *filesystem) object { return object{"name": fs.name} })
	}).ofManager(),
	"fs subvolumegroup create": inVolume("group_name", (*filesystem).createGroup).writing(),
	"fs subvolume create":      inVolume("sub_name", (*filesystem).createSubvolume).writing(),
	"fs subvolume rm":          inVolume("sub_name", (*filesystem).removeSubvolume).writing(),
	"fs subvolumegroup ls":     inVolume("", (*filesystem).listGroups),
	"fs subvolume info":        inVolume("sub_name", (*filesystem).describeSubvolume),
	"fs subvolume ls":          inVolume("", (*filesystem).listSubvolumes),
}

func (m *fsMap) filesystem(name string) *filesystem {
	return find(m.filesystems, func(fs *filesystem) bool { return fs.name == name })
}

func (m *fsMap) uses(p *pool) bool {
	return find(m.filesystems, func(fs *filesystem) bool { return fs.metadata == p || slices.Contains(fs.data, p) }) != nil
}

func (m *fsMap) listed() []*process {
	listed := slices.Clone(m.standbys)
	for _, fs := range m.filesystems {
		if fs.active != nil {
			listed = append(listed, fs.active)
		}
	}
	return listed
}

func (c *Cluster) watchServers() {
	m := &c.files
	missed := func(p *process) bool {
		return !p.alive() && (c.running[p.Name] != nil || c.due(p.ended.Add(serverGrace)))
	}
	m.standbys = slices.DeleteFunc(m.standbys, missed)
	for _, p := range c.processes("mds") {
		if !slices.Contains(m.listed(), p) && c.due(p.started.Add(bootTakes)) {
			m.standbys = append(m.standbys, p)
		}
	}
	for _, fs := range m.filesystems {
		if fs.active != nil && missed(fs.active) {
			fs.active = nil
		}
		i := slices.IndexFunc(m.standbys, func(p *process) bool { return p.Filesystem == fs.name })
		if i < 0 {
			i = slices.IndexFunc(m.standbys, func(p *process) bool { return p.Filesystem == "" || !fs.ownStandbysOnly })
		}
		if fs.active == nil && fs.joinable && i >= 0 {
			fs.active, fs.assigned = m.standbys[i], c.now
			m.standbys = slices.Delete(m.standbys, i, i+1)
		}
		fs.serving = fs.active != nil && c.due(fs.assigned.Add(activationTakes))
	}
}

func (c *Cluster) dumpFilesystems() any {
	standbys, followers := slices.Clone(c.files.standbys), map[*filesystem]*process{}
	for _, fs := range c.files.filesystems {
		if i := slices.IndexFunc(standbys, func(p *process) bool { return p.Filesystem == fs.name }); i >= 0 && fs.serving && fs.standbyReplay {
			followers[fs], standbys = standbys[i], slices.Delete(slices.Clone(standbys), i, i+1)
		}
	}
	return object{
		"standbys": each(standbys, func(p *process) object { return object{"name": p.id(), "state": "up:standby"} }),
		"filesystems": each(c.files.filesystems, func(fs *filesystem) object {
			servers, state := object{}, "up:replay"
			if fs.serving {
				state = "up:active"
			}
			if fs.active != nil {
				servers["gid_1"] = object{"name": fs.active.id(), "state": state}
			}
			if follower := followers[fs]; follower != nil {
				servers["gid_2"] = object{"name": follower.id(), "state": "up:standby-replay"}
			}
			return object{"mdsmap": object{
				"fs_name": fs.name, "metadata_pool": fs.metadata.id, "data_pools": each(fs.data, func(p *pool) int { return p.id }),
				"damaged": []int{}, "info": servers, "in": []int{0}, "max_mds": 1,
				"flags_state": object{
					"joinable": fs.joinable, "refuse_standby_for_another_fs": fs.ownStandbysOnly, "allow_standby_replay": fs.standbyReplay,
				},
			}}
		}),
	}
}

func (c *Cluster) newFilesystem(a arguments) error {
	name, metadata, data := a.text("fs_name"), c.osds.pool(a.text("metadata")), c.osds.pool(a.text("data"))
	switch have := c.files.filesystem(name); {
	case metadata == nil || data == nil:
		return refuse(syscall.ENOENT, "pool '%s' or '%s' does not exist", a.text("metadata"), a.text("data"))
	case have != nil && have.metadata == metadata && have.data[0] == data:
		return nil
	case have != nil || c.files.uses(metadata) || c.files.uses(data):
		return refuse(syscall.EINVAL, "the name or one of the pools is in use by a filesystem")
	case metadata.rule.erasure || (!a.flag("force") && (data.rule.erasure || metadata.stored > 0)):
		return refuse(syscall.EINVAL, "a pool is erasure-coded, or already contains some objects")
	}
	metadata.tag("metadata", name)
	data.tag("data", name)
	c.files.filesystems = append(c.files.filesystems, &filesystem{
		name: name, metadata: metadata, data: []*pool{data}, joinable: !a.flag("recover"), subvolumes: map[string]map[string]int{"": {}},
	})
	return nil
}

func (p *pool) tag(role, filesystem string) {
	if p.applications["cephfs"] == nil {
		p.applications["cephfs"] = map[string]string{}
	}
	p.applications["cephfs"][role] = filesystem
}

func editsFilesystem(needs string, run func(*Cluster, *filesystem, arguments) error) command {
	return writes("fs_name "+needs, func(c *Cluster, a arguments) error {
		if fs := c.files.filesystem(a.text("fs_name")); fs != nil {
			return run(c, fs, a)
		}
		return refuse(syscall.ENOENT, "Filesystem not found: '%s'", a.text("fs_name"))
	})
}

func (c *Cluster) addDataPool(fs *filesystem, a arguments) error {
	switch p := c.osds.pool(a.text("pool")); {
	case p == nil:
		return noPool(a.text("pool"))
	case p.rule.erasure && !slices.Contains(p.flags, "ec_overwrites"):
		return refuse(syscall.EINVAL, "pool '%s' is an erasure-coded pool, with no overwrite support", p.name)
	case !slices.Contains(fs.data, p):
		p.tag("data", fs.name)
		fs.data, c.osds.epoch = append(fs.data, p), c.osds.epoch+1
	}
	return nil
}

func (c *Cluster) setInFilesystem(fs *filesystem, a arguments) error {
	switch set := a.text("val") == "true"; a.text("var") {
	case "joinable":
		fs.joinable = set
	case "allow_standby_replay":
		fs.standbyReplay = set
	case "refuse_standby_for_another_fs":
		fs.ownStandbysOnly = set
	default:
		return refuse(syscall.EINVAL, "unknown variable %s", a.text("var"))
	}
	return nil
}

func (c *Cluster) failFilesystem(fs *filesystem, _ arguments) error {
	fs.joinable, fs.active = false, nil
	return nil
}

func (c *Cluster) removeFilesystem(a arguments) error {
	switch fs := c.files.filesystem(a.text("fs_name")); {
	case fs == nil:
	case fs.active != nil:
		return refuse(syscall.EINVAL, "all MDS daemons must be inactive/failed before removing filesystem. See `ceph fs fail`.")
	case !a.flag("yes_i_really_mean_it"):
		return refuse(syscall.EPERM, "this is a DESTRUCTIVE operation and will make data in your filesystem permanently inaccessible")
	default:
		c.files.filesystems = slices.DeleteFunc(c.files.filesystems, func(other *filesystem) bool { return other == fs })
	}
	return nil
}

// inVolume is for a command of the manager's module volumes, which waits for the filesystem to serve.
func inVolume(needs string, run func(*filesystem, arguments) (any, error)) command {
	return reads("vol_name "+needs, func(c *Cluster, a arguments) (any, error) {
		switch fs := c.files.filesystem(a.text("vol_name")); {
		case fs == nil:
			return nil, refuse(syscall.ENOENT, "FS '%s' not found", a.text("vol_name"))
		case !fs.serving:
			return nil, refuse(syscall.ETIMEDOUT, "")
		case fs.subvolumes[a.text("group_name")] == nil && strings.HasPrefix(a.text("prefix"), "fs subvolume "):
			return nil, refuse(syscall.ENOENT, "subvolume group '%s' does not exist", a.text("group_name"))
		default:
			return run(fs, a)
		}
	}).ofManager()
}

func (fs *filesystem) createGroup(a arguments) (any, error) {
	if group := a.text("group_name"); fs.subvolumes[group] == nil {
		fs.subvolumes[group] = map[string]int{}
	}
	return nil, nil
}

func (fs *filesystem) listGroups(arguments) (any, error) {
	return each(slices.Sorted(maps.Keys(fs.subvolumes)), func(name string) object { return object{"name": name} }), nil
}

func (fs *filesystem) createSubvolume(a arguments) (any, error) {
	fs.subvolumes[a.text("group_name")][a.text("sub_name")] = a.number("size")
	return nil, nil
}

func (fs *filesystem) removeSubvolume(a arguments) (any, error) {
	if _, err := fs.describeSubvolume(a); err != nil && !a.flag("force") {
		return nil, err
	}
	delete(fs.subvolumes[a.text("group_name")], a.text("sub_name"))
	return nil, nil
}

func (fs *filesystem) describeSubvolume(a arguments) (any, error) {
	group, name := a.text("group_name"), a.text("sub_name")
	size, exists := fs.subvolumes[group][name]
	if !exists {
		return nil, refuse(syscall.ENOENT, "subvolume '%s' does not exist", name)
	}
	info := object{"path": "/volumes/" + group + "/" + name + "/" + noUUID, "state": "complete", "bytes_quota": size}
	if size == 0 {
		info["bytes_quota"] = "infinite"
	}
	return info, nil
}

func (fs *filesystem) listSubvolumes(a arguments) (any, error) {
	names := slices.Sorted(maps.Keys(fs.subvolumes[a.text("group_name")]))
	return each(names, func(name string) object { return object{"name": name} }), nil
}
