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
// The package imports nothing of the driver; simlink connects the two. The contract test compares its answers with
// those of a real Ceph. To add a command, enter it in the table of its file, and add it to that test.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Ceph's default timers, and how long its daemons usually take.
const (
	// MonitorLease is how long a monitor that has stopped is still listed in the quorum.
	MonitorLease = 10 * time.Second
	// HeartbeatGrace is how long an OSD that has fallen silent is still up.
	HeartbeatGrace = 20 * time.Second
	// BeaconGrace is the same for a manager.
	BeaconGrace = 30 * time.Second
	// DownOutInterval is how long an OSD is down before it is marked out.
	DownOutInterval = 10 * time.Minute
	// ReportDelay is how far the manager's view of a placement group is behind.
	ReportDelay = 2 * time.Second

	electionTakes   = time.Second
	activationTakes = 2 * time.Second
	bootTakes       = time.Second
	peeringTakes    = time.Second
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
	options Options

	mu sync.Mutex
	// now is the time up to which the cluster has been simulated, and next the time of its next event, if any.
	now, next time.Time
	// answers holds the replies to reads since the last change.
	answers map[string][]byte
	writes  int
	unknown []string

	running  map[string]*process
	monitors monitorMap
	managers managerMap
	osds     osdMap
	crush    crushMap
	files    fsMap
	keys     map[string]*key
	records  map[string]string
	settings []setting
	mutes    map[string]bool
	// badCopies are keyed by placement group.
	badCopies map[string]BadCopy
}

// New returns a cluster with no daemons. It forms once a majority of its founders has been started.
func New(options Options) *Cluster {
	options.Placements = cmp.Or(options.Placements, 16)
	options.Recovery = cmp.Or(options.Recovery, 5*time.Second)
	options.Backfill = cmp.Or(options.Backfill, 30*time.Second)
	return &Cluster{
		options: options, answers: map[string][]byte{}, running: map[string]*process{},
		osds: newOSDMap(), crush: newCrushMap(),
		keys: map[string]*key{}, records: map[string]string{}, mutes: map[string]bool{}, badCopies: map[string]BadCopy{},
	}
}

// Daemon says how a process is started.
type Daemon struct {
	// Name is the type and the ID, such as osd.3.
	Name string
	// Version is such as 20.2.4.
	Version string
	// Key is what it logs in with. It is not checked if it is empty.
	Key string

	// Address is a monitor's host and port.
	Address string
	// Founders is the first monitor map, and Keyring holds the first keys. Only a new cluster reads them.
	Founders []Monitor
	Keyring  string

	// Disk is the UUID on an OSD's disk, and Size its number of bytes.
	Disk string
	Size int64

	// Filesystem is the one that a metadata server prefers.
	Filesystem string
}

// process is a daemon that runs. One that is started again is another process.
type process struct {
	Daemon
	started time.Time
	// ended is zero while it runs.
	ended time.Time
	// hung is true of a manager whose modules do not answer.
	hung bool
}

func (p *process) alive() bool { return p != nil && p.ended.IsZero() }

func (p *process) kind() string {
	kind, _, _ := strings.Cut(p.Name, ".")
	return kind
}

func (p *process) id() string {
	_, id, _ := strings.Cut(p.Name, ".")
	return id
}

// ErrNoQuorum is what a command or a daemon gets that cannot reach a quorum of monitors.
var ErrNoQuorum = errors.New("the monitors have no quorum")

// Start starts a daemon, in place of any of the same name. It returns the error with which a real one would exit.
func (c *Cluster) Start(d Daemon) error {
	defer c.change()()
	p := &process{Daemon: d, started: c.now}
	var err error
	switch p.kind() {
	case "mon":
		err = c.admitMonitor(p)
	case "osd":
		err = cmp.Or(c.logIn(p), c.admitOSD(p))
	default:
		err = c.logIn(p)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.Name, err)
	}
	c.end(d.Name)
	c.running[d.Name] = p
	return nil
}

// Stop ends a daemon in good order. An OSD tells the monitors; the others are missed when their time is up.
func (c *Cluster) Stop(name string) {
	defer c.change()()
	if p := c.end(name); p != nil && p.kind() == "osd" && c.hasQuorum() {
		if o := c.osds.named(name); o != nil && o.process == p {
			c.markDead(o)
		}
	}
}

// Kill ends a daemon without a word, as the loss of its node does.
func (c *Cluster) Kill(name string) {
	defer c.change()()
	c.end(name)
}

func (c *Cluster) end(name string) *process {
	p := c.running[name]
	if p != nil {
		p.ended = c.now
		delete(c.running, name)
	}
	return p
}

// Runs reports whether a daemon runs. A monitor or an OSD that is removed from its map ends by itself.
func (c *Cluster) Runs(name string) bool {
	defer c.look()()
	return c.running[name] != nil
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
	for !c.next.IsZero() && !c.next.After(now) {
		c.now = c.next
		c.settle()
	}
	c.now = now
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

// settle does all that is due at c.now, and finds the time of the next event.
func (c *Cluster) settle() {
	c.next = time.Time{}
	clear(c.answers)
	c.elect()
	if c.hasQuorum() {
		c.watchManagers()
		c.watchOSDs()
		c.watchServers()
	}
	c.runGroups()
}

// due reports whether a time has come. If not, the cluster settles again when it does.
func (c *Cluster) due(t time.Time) bool {
	if t.After(c.now) && (c.next.IsZero() || t.Before(c.next)) {
		c.next = t
	}
	return !t.After(c.now)
}

// processes lists the running daemons of one type, by name.
func (c *Cluster) processes(kind string) []*process {
	var found []*process
	for _, p := range c.running {
		if p.kind() == kind {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b *process) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// stamp writes a time as Ceph does.
func stamp(t time.Time) string {
	if t.IsZero() {
		return "0.000000"
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000-0700")
}
