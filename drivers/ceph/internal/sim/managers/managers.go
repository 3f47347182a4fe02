// Package managers simulates the manager map.
package managers

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

const (
	// BeaconGrace is how long a manager that has fallen silent keeps its place.
	BeaconGrace = 30 * time.Second
	// ReportDelay is how far the manager's view of a placement group is behind.
	ReportDelay = 2 * time.Second
)

// Map is the manager map.
type Map struct {
	processes *process.Table

	epoch    int
	Active   *process.Process
	Standbys []*process.Process
	// chosen is when the active manager was given its role, and Available whether it has loaded its modules.
	chosen    time.Time
	Available bool
	// Informed is false until the OSDs have reported to it. It takes every placement group for unknown until then.
	Informed bool
}

// New returns a map without managers.
func New(processes *process.Table) *Map { return &Map{processes: processes} }

func (m *Map) Commands() command.Table {
	return command.Table{
		"mgr stat": command.Shows(func() any {
			return command.Object{"epoch": m.epoch, "available": m.Available, "active_name": m.activeName(), "num_standby": len(m.Standbys)}
		}),
		"mgr fail":          command.Writes("", m.fail),
		"mgr module enable": command.Writes("module", m.enableModule),
		"rbd task list":     command.Shows(func() any { return []command.Object{} }).OfManager(),
	}
}

func (m *Map) activeName() string {
	if m.Active == nil {
		return ""
	}
	return m.Active.ID()
}

// Listed returns the managers in the map, some of which may have ended.
func (m *Map) Listed() []*process.Process {
	if m.Active == nil {
		return m.Standbys
	}
	return append([]*process.Process{m.Active}, m.Standbys...)
}

func (m *Map) drop(p *process.Process) {
	m.epoch++
	m.Standbys = slices.DeleteFunc(m.Standbys, func(standby *process.Process) bool { return standby == p })
	if m.Active == p {
		m.Active, m.Available, m.Informed = nil, false, false
	}
}

// Watch follows the managers that have started and ended, and keeps one active.
func (m *Map) Watch() {
	for _, p := range slices.Clone(m.Listed()) {
		if m.processes.Missed(p, BeaconGrace) {
			m.drop(p)
		}
	}
	for _, p := range m.processes.OfKind("mgr") {
		if !slices.Contains(m.Listed(), p) && m.processes.Due(p.Started.Add(process.BootTakes)) {
			m.epoch, m.Standbys = m.epoch+1, append(m.Standbys, p)
		}
	}
	if m.Active == nil && len(m.Standbys) > 0 {
		m.epoch, m.Active, m.Standbys, m.chosen = m.epoch+1, m.Standbys[0], m.Standbys[1:], m.processes.Now
	}
	if m.Active.Alive() {
		m.Available = m.processes.Due(m.chosen.Add(process.ActivationTakes))
		m.Informed = m.processes.Due(m.chosen.Add(process.ActivationTakes + ReportDelay))
	}
}

// Answers reports whether a command for the active manager gets an answer.
func (m *Map) Answers(prefix string) bool {
	return m.Available && m.Active.Alive() && (!m.Active.Hung || !strings.HasPrefix(prefix, "fs "))
}

// fail drops a manager from the map. One that runs then starts anew by itself.
func (m *Map) fail(a command.Args) error {
	name := a.Text("who")
	if name == "" {
		name = m.activeName()
	}
	if p := lists.Find(m.Listed(), func(p *process.Process) bool { return p.ID() == name }); p != nil {
		if m.drop(p); p.Alive() {
			m.processes.Start(p.Daemon)
		}
	}
	return nil
}

func (m *Map) enableModule(a command.Args) error {
	known := slices.Contains([]string{"prometheus", "dashboard", "iostat", "nfs", "stats"}, a.Text("module"))
	if !a.Flag("force") && (!known || m.Active == nil) {
		return command.Refuse(syscall.ENOENT, "all mgr daemons do not support module '%s', pass --force to force enablement", a.Text("module"))
	}
	return nil
}
