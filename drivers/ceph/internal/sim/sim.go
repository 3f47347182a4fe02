// Package sim is a simulated Ceph, for tests.
//
// A Cluster answers the JSON commands that librados sends to the monitors, with Ceph's refusals and error numbers.
// It keeps the monitor, manager, OSD, CRUSH and filesystem maps, and moves the copies of placement groups as time
// passes. It stores no objects: a copy is only a note of which OSD has which version of a placement group.
//
// A test plays the nodes. It starts, stops and kills daemons and erases disks, and Ceph notices as late as a real one
// would. So the maps can be behind what has happened, and the manager's figures behind the maps. Truth tells what
// has really happened, for checking what the code under test has concluded.
//
// The clock is time.Now, and nothing runs in the background: each call first catches up with the time that has
// passed. Inside testing/synctest a test controls that clock, and ten minutes take microseconds.
//
// This package has the OSDs, the pools and their placement groups. Each other map or store has a package below it.
// None imports anything of the driver; simlink connects the two. The contract test compares the answers with those of
// a real Ceph. To add a command, enter it in the table of its file, and add it to that test.
package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/auth"
	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/config"
	"keelson.dev/keelson/drivers/ceph/internal/sim/crush"
	"keelson.dev/keelson/drivers/ceph/internal/sim/filesystems"
	"keelson.dev/keelson/drivers/ceph/internal/sim/managers"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
	"keelson.dev/keelson/drivers/ceph/internal/sim/scrubs"
)

// Ceph's default timers, and how long its daemons usually take.
const (
	// HeartbeatGrace is how long an OSD that has fallen silent is still up.
	HeartbeatGrace = 20 * time.Second
	// DownOutInterval is how long an OSD is down before it is marked out.
	DownOutInterval = 10 * time.Minute

	peeringTakes = time.Second
)

// Options change a Cluster. The zero value suits most tests.
type Options struct {
	// Placements is how many different sets of OSDs a pool has at most. Its other placement groups share those,
	// which keeps a large pool cheap. The default is 16.
	Placements int
	// Recovery is how long a copy that is behind takes to catch up, and Backfill how long a new one takes to make.
	// The defaults are 5 and 30 seconds.
	Recovery, Backfill time.Duration
	// FullLength pads the OSD map to the length of a real one, for measuring.
	FullLength bool
}

// Cluster is one simulated Ceph. Its methods may be called from several goroutines.
type Cluster struct {
	options  Options
	commands command.Table

	mu sync.Mutex
	// answers holds the replies to reads since the last change.
	answers map[string][]byte
	writes  int
	unknown []string

	processes *process.Table
	monitors  *monitors.Map
	managers  *managers.Map
	keys      *auth.Store
	config    *config.Store
	crush     *crush.Map
	files     *filesystems.Map
	osds      osdMap
	badCopies scrubs.Findings
	mutes     map[string]bool
}

// New returns a cluster with no daemons. It forms once a majority of its founders has been started.
func New(options Options) *Cluster {
	options.Placements = cmp.Or(options.Placements, 16)
	options.Recovery = cmp.Or(options.Recovery, 5*time.Second)
	options.Backfill = cmp.Or(options.Backfill, 30*time.Second)
	c := &Cluster{
		options: options, answers: map[string][]byte{}, processes: &process.Table{Running: map[string]*process.Process{}},
		osds: newOSDMap(), crush: crush.New(), mutes: map[string]bool{}, badCopies: scrubs.Findings{},
	}
	c.monitors, c.managers, c.files = monitors.New(c.processes), managers.New(c.processes), filesystems.New(c.processes)
	c.keys, c.config = auth.New(c.monitors), config.New(c.managers)
	c.commands = c.allCommands()
	return c
}

// Start starts a daemon, in place of any of the same name. It returns the error with which a real one would exit.
func (c *Cluster) Start(d process.Daemon) error {
	defer c.change()()
	p := &process.Process{Daemon: d}
	var err error
	switch p.Kind() {
	case "mon":
		err = c.admitMonitor(p)
	case "osd":
		err = cmp.Or(c.keys.Admit(p), c.admitOSD(p))
	default:
		err = c.keys.Admit(p)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.Name, err)
	}
	c.processes.Start(d)
	return nil
}

func (c *Cluster) admitMonitor(p *process.Process) error {
	if founded, err := c.monitors.Admit(p); !founded {
		return err
	}
	c.osds.release = process.ReleaseOf(p.Version)
	return c.keys.Found(p.Keyring)
}

// Stop ends a daemon in good order. An OSD tells the monitors; the others are missed when their time is up.
func (c *Cluster) Stop(name string) {
	defer c.change()()
	if p := c.processes.End(name); p != nil && p.Kind() == "osd" && c.monitors.HasQuorum() {
		if o := c.osds.named(name); o != nil && o.process == p {
			c.markDead(o)
		}
	}
}

// Kill ends a daemon without a word, as the loss of its node does.
func (c *Cluster) Kill(name string) {
	defer c.change()()
	c.processes.End(name)
}

// Hang makes a manager's module volumes stop answering until the process ends. Its beacons go on.
func (c *Cluster) Hang(manager string) {
	defer c.change()()
	if p := c.processes.Running[manager]; p != nil {
		p.Hung = true
	}
}

// FindBadCopy has a scrub find that an OSD's copy of a placement group is bad.
func (c *Cluster) FindBadCopy(group string, bad scrubs.BadCopy) {
	defer c.change()()
	c.badCopies.Add(group, bad, c.processes.Now)
}

// BadCopies returns those that have not been repaired.
func (c *Cluster) BadCopies() scrubs.Findings {
	defer c.look()()
	return maps.Clone(c.badCopies)
}

// LogIn returns nil if a client that knows these addresses finds a monitor of the quorum, and that accepts its key.
func (c *Cluster) LogIn(addresses []string, entity, secret string) error {
	defer c.look()()
	return c.keys.LogIn(addresses, entity, secret)
}

// Runs reports whether a daemon runs. A monitor or an OSD that is removed from its map ends by itself.
func (c *Cluster) Runs(name string) bool {
	defer c.look()()
	return c.processes.Running[name] != nil
}

// Writes counts the commands that were meant to change something.
func (c *Cluster) Writes() int {
	defer c.look()()
	return c.writes
}

// Unknown names the commands that have been sent and are not simulated. A test should fail if there are any.
func (c *Cluster) Unknown() []string {
	defer c.look()()
	return slices.Compact(slices.Sorted(slices.Values(c.unknown)))
}

// look locks the cluster and brings it up to the present.
func (c *Cluster) look() (done func()) {
	c.mu.Lock()
	now := time.Now()
	for !c.processes.Next.IsZero() && !c.processes.Next.After(now) {
		c.processes.Now = c.processes.Next
		c.settle()
	}
	c.processes.Now = now
	return c.mu.Unlock
}

// change is look for a caller that changes something.
func (c *Cluster) change() (done func()) {
	unlock := c.look()
	return func() {
		c.settle()
		unlock()
	}
}

// settle does all that is due now, and finds the time of the next event.
func (c *Cluster) settle() {
	c.processes.Next = time.Time{}
	clear(c.answers)
	c.monitors.Elect()
	if c.monitors.HasQuorum() {
		c.managers.Watch()
		c.watchOSDs()
		c.files.Watch()
	}
	c.runGroups()
}
