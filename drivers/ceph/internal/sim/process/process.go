// Package process keeps the simulated daemons that run, and the time in which they do.
package process

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// BootTakes is how long a daemon runs before it reports to the monitors.
	BootTakes = time.Second
	// ActivationTakes is how long a standby needs to take up its work.
	ActivationTakes = 2 * time.Second
)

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

// Monitor is an entry of the monitor map.
type Monitor struct {
	// Name is the ID, such as a.
	Name    string
	Address string
}

// Process is a daemon that runs. One that is started again is another process.
type Process struct {
	Daemon
	Started time.Time
	// Ended is zero while it runs.
	Ended time.Time
	// Hung is true of a manager whose modules do not answer.
	Hung bool
}

// Alive is false of a nil process too.
func (p *Process) Alive() bool { return p != nil && p.Ended.IsZero() }

// Kind is the part of the name before the dot, and ID the rest.
func (p *Process) Kind() string {
	kind, _, _ := strings.Cut(p.Name, ".")
	return kind
}

func (p *Process) ID() string {
	_, id, _ := strings.Cut(p.Name, ".")
	return id
}

// Table holds the processes that run, by name, and their clock.
type Table struct {
	Clock
	Running map[string]*Process
}

// Start starts a process now, in place of any of the same name.
func (t *Table) Start(d Daemon) {
	t.End(d.Name)
	t.Running[d.Name] = &Process{Daemon: d, Started: t.Now}
}

// End returns the process that it has ended, or nil if none ran under that name.
func (t *Table) End(name string) *Process {
	p := t.Running[name]
	if p != nil {
		p.Ended = t.Now
		delete(t.Running, name)
	}
	return p
}

// OfKind lists the running daemons of one type, by name.
func (t *Table) OfKind(kind string) []*Process {
	var found []*Process
	for _, p := range t.Running {
		if p.Kind() == kind {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b *Process) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// Missed reports whether the monitors know that a process has ended. They do when it has been silent for the grace
// period, or at once when a new process of the same name sends its beacon.
func (t *Table) Missed(p *Process, grace time.Duration) bool {
	return !p.Alive() && (t.Running[p.Name] != nil || t.Due(p.Ended.Add(grace)))
}
