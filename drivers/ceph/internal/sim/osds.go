package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

const (
	noUp  = "noup"
	noOut = "noout"
	// leastInRatio is the share of OSDs below which the monitors mark no more out.
	leastInRatio = 0.75
)

type osdMap struct {
	epoch int
	// byID has nil for an ID that is free.
	byID     []*osd
	pools    []*pool
	lastPool int
	profiles map[string]map[string]string
	release  string
	// flags holds the cluster's under the empty name, and those of each OSD and bucket under theirs.
	flags                        map[string][]string
	full, backfillFull, nearFull float64
	blocklist                    map[string]time.Time
	// downEpochs holds the time of each epoch in which an OSD went down.
	downEpochs   map[int]time.Time
	lastUpChange time.Time
}

// osd is one ID with one disk. An ID that is given to another disk gets another osd.
type osd struct {
	id        int
	uuid      string
	up, in    bool
	upFrom    int
	downAt    int
	downSince time.Time
	// downStamp is the downSince that Ceph shows. It keeps its old value when an OSD is known at once to have ended.
	downStamp time.Time
	// fresh is true until it has been up, and autoOut if the monitors have marked it out. Either is marked in at boot.
	fresh, autoOut bool
	destroyed      bool
	formerDisk     string
	// process is the one that last booted.
	process *process.Process
}

func (o *osd) name() string { return "osd." + strconv.Itoa(o.id) }

// serves is false of an OSD that has ended, even if it has not been missed yet.
func (o *osd) serves() bool { return o.up && o.process.Alive() }

func newOSDMap() osdMap {
	return osdMap{
		epoch: 1, full: 0.95, backfillFull: 0.9, nearFull: 0.85, flags: map[string][]string{}, blocklist: map[string]time.Time{},
		downEpochs: map[int]time.Time{}, profiles: map[string]map[string]string{"default": {"k": "2", "m": "2"}},
	}
}

func (c *Cluster) osdCommands() command.Table {
	return command.Table{
		"osd stat":                   command.Shows(c.osdStat),
		"osd dump":                   command.Reads("", c.dumpEpoch),
		"osd new":                    command.Reads("uuid", c.newOSD).Writing(),
		"osd down":                   c.editsOSDs("ids", c.forOSDs(c.markDown)),
		"osd out":                    c.editsOSDs("ids", c.forOSDs(func(o *osd) { c.mark(o, false) })),
		"osd in":                     c.editsOSDs("ids", c.forOSDs(func(o *osd) { c.mark(o, true) })),
		"osd destroy-actual":         c.editsOSDs("id", func(a command.Args) error { return c.destroy(a, false) }),
		"osd purge-actual":           c.editsOSDs("id", func(a command.Args) error { return c.destroy(a, true) }),
		"osd set":                    c.editsOSDs("key", func(a command.Args) error { return c.flag("", a.Text("key"), true) }),
		"osd unset":                  c.editsOSDs("key", func(a command.Args) error { return c.flag("", a.Text("key"), false) }),
		"osd set-group":              c.editsOSDs("flags who", func(a command.Args) error { return c.flagGroup(a, true) }),
		"osd unset-group":            c.editsOSDs("flags who", func(a command.Args) error { return c.flagGroup(a, false) }),
		"osd set-full-ratio":         c.setsRatio(func(m *osdMap) *float64 { return &m.full }),
		"osd set-backfillfull-ratio": c.setsRatio(func(m *osdMap) *float64 { return &m.backfillFull }),
		"osd set-nearfull-ratio":     c.setsRatio(func(m *osdMap) *float64 { return &m.nearFull }),
		"osd require-osd-release":    c.editsOSDs("release", c.requireRelease),
		"osd blocklist":              c.editsOSDs("blocklistop addr", c.editBlocklist),
	}
}

// editsOSDs is for a command that makes a new epoch of the OSD map.
func (c *Cluster) editsOSDs(needs string, run func(command.Args) error) command.Handler {
	return command.Writes(needs, func(a command.Args) error {
		err := run(a)
		if err == nil {
			c.osds.epoch++
		}
		return err
	})
}

// forOSDs passes over an ID that does not exist, as Ceph does.
func (c *Cluster) forOSDs(edit func(*osd)) func(command.Args) error {
	return func(a command.Args) error {
		for _, name := range a.List("ids") {
			if o := c.osds.named(name); o != nil {
				edit(o)
			}
		}
		return nil
	}
}

func (c *Cluster) setsRatio(field func(*osdMap) *float64) command.Handler {
	return c.editsOSDs("ratio", func(a command.Args) error {
		ratio, err := a.Float("ratio")
		if err == nil {
			*field(&c.osds) = ratio
		}
		return err
	})
}

func (m *osdMap) all() []*osd {
	return slices.DeleteFunc(slices.Clone(m.byID), func(o *osd) bool { return o == nil })
}

func (m *osdMap) numbered(id int) *osd {
	if id < 0 || id >= len(m.byID) {
		return nil
	}
	return m.byID[id]
}

// named takes both 3 and osd.3.
func (m *osdMap) named(name string) *osd {
	id, err := strconv.Atoi(strings.TrimPrefix(name, "osd."))
	if err != nil {
		return nil
	}
	return m.numbered(id)
}

func (c *Cluster) admitOSD(p *process.Process) error {
	switch o := c.osds.named(p.Name); {
	case o == nil || o.destroyed:
		return errors.New("the OSD map does not have it, or has it as destroyed")
	case o.uuid != p.Disk:
		return errors.New("the OSD map has another disk under its ID")
	case slices.Index(process.Releases, process.ReleaseOf(p.Version)) < slices.Index(process.Releases, c.osds.release):
		return fmt.Errorf("the OSD map requires %s", c.osds.release)
	}
	return nil
}

func (c *Cluster) watchOSDs() {
	m := &c.osds
	for _, o := range m.all() {
		if o.serves() {
			continue
		}
		next := c.processes.Running[o.name()]
		if o.up && (next != nil || c.processes.Due(process.Later(o.process.Ended, c.monitors.Regained).Add(HeartbeatGrace))) {
			c.markDown(o)
		}
		switch {
		case o.up:
		case next != nil && !c.flagged(o, noUp):
			if c.processes.Due(process.Later(next.Started, o.downSince).Add(process.BootTakes)) {
				c.boot(o, next)
			}
		case o.in && !o.fresh && c.processes.Due(process.Later(o.downSince, c.monitors.Regained).Add(DownOutInterval)) && c.mayMarkOut(o):
			c.mark(o, false)
			o.autoOut, m.epoch = true, m.epoch+1
		}
	}
	for address, until := range m.blocklist {
		if c.processes.Due(until) {
			delete(m.blocklist, address)
			m.epoch++
		}
	}
}

func (c *Cluster) boot(o *osd, p *process.Process) {
	c.osds.epoch++
	o.up, o.upFrom, o.process, c.osds.lastUpChange = true, c.osds.epoch, p, c.processes.Now
	if o.fresh || o.autoOut {
		c.mark(o, true)
	}
	o.fresh = false
}

func (c *Cluster) markDown(o *osd) {
	if o.up {
		o.downStamp = c.processes.Now
		c.markDead(o)
	}
}

// markDead is for an OSD that has said goodbye, or whose port refuses its peers.
func (c *Cluster) markDead(o *osd) {
	if m := &c.osds; o.up {
		m.epoch++
		o.up, o.downAt, o.downSince = false, m.epoch, c.processes.Now
		m.downEpochs[m.epoch], m.lastUpChange = c.processes.Now, c.processes.Now
	}
}

// dumpEpoch gives only the time of an earlier map, and only for one in which an OSD went down.
func (c *Cluster) dumpEpoch(a command.Args) (any, error) {
	if a.Number("epoch") == 0 {
		return c.dumpOSDs(), nil
	}
	if at, known := c.osds.downEpochs[a.Number("epoch")]; known {
		return command.Object{"epoch": a.Number("epoch"), "modified": command.Stamp(at)}, nil
	}
	return nil, command.Refuse(syscall.ENOENT, "there is no map for epoch %d", a.Number("epoch"))
}

func (c *Cluster) mark(o *osd, in bool) {
	c.crush.Stale = c.crush.Stale || o.in != in
	o.in, o.autoOut = in, false
}

// mayMarkOut is false if too few OSDs would be in, or a whole rack or more is down and the limit for that is not root.
func (c *Cluster) mayMarkOut(o *osd) bool {
	all := c.osds.all()
	if c.flagged(o, noOut) || float64(lists.Count(all, func(o *osd) bool { return o.in })) < leastInRatio*float64(len(all)) {
		return false
	}
	for b := c.crush.Parents[o.id]; b != nil; b = c.crush.Parents[b.ID] {
		if b.Kind == "root" || (b.Kind != "host" && c.config.Get("mon", "mon_osd_down_out_subtree_limit") != "root") {
			return slices.ContainsFunc(c.crush.Leaves(b), func(id int) bool { return c.osds.byID[id].up })
		}
	}
	return true
}

// flagged reports whether a flag is set on the cluster, on the OSD or on a bucket above it.
func (c *Cluster) flagged(o *osd, flag string) bool {
	names := []string{"", o.name()}
	for b := c.crush.Parents[o.id]; b != nil; b = c.crush.Parents[b.ID] {
		names = append(names, b.Name)
	}
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(c.osds.flags[name], flag) })
}

func (c *Cluster) flag(name, flag string, set bool) error {
	known := []string{noUp, noOut, "nodown", "noin"}
	if name == "" {
		known = append(known, "nobackfill", "norecover", "norebalance", "noscrub", "nodeep-scrub")
	}
	if !slices.Contains(known, flag) {
		return command.Refuse(syscall.EINVAL, "unrecognized flag '%s'", flag)
	}
	flags := slices.DeleteFunc(c.osds.flags[name], func(have string) bool { return have == flag })
	if set {
		flags = append(flags, flag)
	}
	if c.osds.flags[name] = flags; len(flags) == 0 {
		delete(c.osds.flags, name)
	}
	return nil
}

// flagGroup passes over a name that stands for nothing, as Ceph does.
func (c *Cluster) flagGroup(a command.Args, set bool) error {
	var errs []error
	for _, name := range a.List("who") {
		if o := c.osds.named(name); o != nil {
			name = o.name()
		} else if c.crush.Bucket(name) == nil {
			continue
		}
		for flag := range strings.SplitSeq(a.Text("flags"), ",") {
			errs = append(errs, c.flag(name, flag, set))
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) newOSD(a command.Args) (any, error) {
	var given struct {
		Key   string `json:"cephx_secret"`
		Class string `json:"crush_device_class"`
	}
	if len(a.Input) > 0 && json.Unmarshal(a.Input, &given) != nil {
		return nil, command.Refuse(syscall.EINVAL, "the input is not JSON")
	}
	m, uuid := &c.osds, a.Text("uuid")
	if o := lists.Find(m.byID, func(o *osd) bool { return o.uuid == uuid }); o != nil {
		if have := c.keys.Secret(o.name()); (a.Has("id") && a.Number("id") != o.id) || (have != "" && given.Key != "" && have != given.Key) {
			return nil, command.Refuse(syscall.EEXIST, "%s exists with another ID or key", o.name())
		}
		return command.Object{"osdid": o.id}, nil
	}
	o := &osd{id: slices.Index(append(slices.Clip(m.byID), nil), nil), uuid: uuid, in: true, fresh: true}
	if a.Has("id") {
		o.id = a.Number("id")
	}
	old := m.numbered(o.id)
	switch {
	case old != nil && !old.destroyed:
		return nil, command.Refuse(syscall.EINVAL, "id %d already in use and does not match uuid %s", o.id, uuid)
	case c.keys.Secret(o.name()) != "" && c.keys.Secret(o.name()) != given.Key:
		return nil, command.Refuse(syscall.EEXIST, "entity %s exists but key does not match", o.name())
	case old != nil:
		// An ID that is used again keeps its history, and Ceph ignores the class.
		o.in, o.upFrom, o.downAt, o.downSince, o.downStamp = old.in, old.upFrom, old.downAt, old.downSince, old.downStamp
	case given.Class != "":
		c.crush.Classes[o.id] = given.Class
		c.crush.Version++
	}
	if given.Key != "" {
		caps := map[string]string{"mgr": "allow profile osd", "mon": "allow profile osd", "osd": "allow *"}
		c.keys.Put(o.name(), given.Key, caps)
	}
	m.byID = append(m.byID, make([]*osd, max(o.id+1-len(m.byID), 0))...)
	m.byID[o.id], m.epoch, c.crush.Stale = o, m.epoch+1, true
	return command.Object{"osdid": o.id}, nil
}

// destroy does not ask whether the OSD holds the last copy of anything. Nor do Ceph's commands that end in -actual.
func (c *Cluster) destroy(a command.Args, purge bool) error {
	o := c.osds.numbered(a.Number("id"))
	switch {
	case !a.Flag("yes_i_really_mean_it"):
		return command.Refuse(syscall.EPERM, "Are you SURE?  Did you verify with 'ceph osd safe-to-destroy'?")
	case o == nil:
		return nil
	case o.up:
		return command.Refuse(syscall.EBUSY, "%s is not `down`.", o.name())
	}
	c.processes.End(o.name())
	c.dropCopies(o)
	c.keys.Remove(o.name())
	o.destroyed, o.formerDisk, o.uuid = true, cmp.Or(o.formerDisk, o.uuid), command.NoUUID
	if purge {
		c.crush.RemoveDevice(o.id)
		delete(c.osds.flags, o.name())
		c.osds.byID[o.id] = nil
	}
	return nil
}

func (c *Cluster) requireRelease(a command.Args) error {
	release := slices.Index(process.Releases, a.Text("release"))
	if release < 0 {
		return command.Refuse(syscall.EINVAL, "unrecognized release %s", a.Text("release"))
	}
	if release < slices.Index(process.Releases, c.osds.release) {
		return command.Refuse(syscall.EPERM, "require_osd_release cannot be lowered once it has been set")
	}
	for _, o := range c.osds.all() {
		if o.up && slices.Index(process.Releases, process.ReleaseOf(o.process.Version)) < release {
			return command.Refuse(syscall.EPERM, "not all up OSDs have the feature of %s", process.Releases[release])
		}
	}
	c.osds.release = process.Releases[release]
	return nil
}

func (c *Cluster) editBlocklist(a command.Args) (err error) {
	address, seconds := a.Text("addr"), time.Hour.Seconds()
	if !strings.Contains(address, "/") {
		address += "/0"
	}
	if a.Has("expire") {
		seconds, err = a.Float("expire")
	}
	switch operation := a.Text("blocklistop"); {
	case err != nil:
		return err
	case operation == "add":
		c.osds.blocklist[address] = c.processes.Now.Add(time.Duration(seconds * float64(time.Second)))
	case operation == "rm":
		delete(c.osds.blocklist, address)
	}
	return nil
}

func (c *Cluster) osdStat() any {
	all := c.osds.all()
	return command.Object{
		"epoch": c.osds.epoch, "num_osds": len(all),
		"num_up_osds": lists.Count(all, func(o *osd) bool { return o.up }), "num_in_osds": lists.Count(all, func(o *osd) bool { return o.in }),
	}
}

// padding stands for the fields of an OSD or a pool that the driver does not read.
var padding = json.RawMessage("[" + strings.Repeat(`{"addrvec":[{"type":"v2","addr":"10.200.0.11:6800","nonce":2007594713}]},`, 15) + "{}]")

func (c *Cluster) padded(entry command.Object) command.Object {
	if c.options.FullLength {
		entry["padding"] = padding
	}
	return entry
}

func (c *Cluster) dumpOSDs() any {
	m := &c.osds
	bucketFlags, blocklist := maps.Clone(m.flags), command.Object{}
	maps.DeleteFunc(bucketFlags, func(name string, _ []string) bool { return c.crush.Bucket(name) == nil })
	for address, until := range m.blocklist {
		blocklist[address] = command.Stamp(until)
	}
	return command.Object{
		"epoch": m.epoch, "crush_version": c.crush.Version, "require_osd_release": m.release, "last_up_change": command.Stamp(m.lastUpChange),
		"flags_set":  slices.Concat(m.flags[""], []string{"pglog_hardlimit", "purged_snapdirs", "recovery_deletes", "sortbitwise"}),
		"full_ratio": m.full, "backfillfull_ratio": m.backfillFull, "nearfull_ratio": m.nearFull,
		"crush_node_flags": bucketFlags, "blocklist": blocklist, "pools": c.dumpPools(), "erasure_code_profiles": m.profiles,
		"pg_temp": c.dumpRemapped(),
		"osd_xinfo": lists.Map(m.all(), func(o *osd) command.Object {
			return command.Object{"osd": o.id, "down_stamp": command.Stamp(o.downStamp)}
		}),
		"osds": lists.Map(m.all(), func(o *osd) command.Object {
			state := wordsOf(word{"autoout", o.autoOut}, word{"destroyed", o.destroyed}, word{"exists", true}, word{"new", o.fresh}, word{"up", o.up})
			state = append(state, m.flags[o.name()]...)
			slices.Sort(state)
			return c.padded(command.Object{"osd": o.id, "uuid": o.uuid, "up": command.Bit(o.up), "in": command.Bit(o.in), "up_from": o.upFrom, "down_at": o.downAt, "state": state})
		}),
	}
}

func (c *Cluster) dumpRemapped() []command.Object {
	entries := []command.Object{}
	for _, g := range c.groups() {
		if g.remapped() {
			for _, id := range g.ids() {
				entries = append(entries, command.Object{"pgid": id, "osds": idsOf(g.acting)})
			}
		}
	}
	return entries
}

// word is one part of a state.
type word struct {
	text    string
	applies bool
}

func wordsOf(words ...word) (texts []string) {
	for _, w := range words {
		if w.applies {
			texts = append(texts, w.text)
		}
	}
	return texts
}
