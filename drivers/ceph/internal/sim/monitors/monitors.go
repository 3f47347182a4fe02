// Package monitors simulates the monitor map and the elections.
package monitors

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

// Lease is how long a monitor that has stopped is still listed in the quorum.
const Lease = 10 * time.Second

const electionTakes = time.Second

// The types of key.
const AES, AES256K = "aes", "aes256k"

// ErrNoQuorum is what a command or a daemon gets that cannot reach a quorum of monitors.
var ErrNoQuorum = errors.New("the monitors have no quorum")

// Map is the monitor map, with the result of the last election.
type Map struct {
	processes *process.Table

	epoch   int
	Members []process.Monitor
	// removed names the monitors that have been taken out. One that starts again with its store exits.
	removed []string
	// Quorum holds the winners of the last election, some of which may have ended since.
	Quorum  []*process.Process
	Elected time.Time
	// Regained is when the monitors last formed a quorum after they had had none. Their timers start again then.
	Regained time.Time
	// changed is when a monitor was last entered in the map.
	changed time.Time
	// allowed is empty until every monitor knows of more than one type of key.
	allowed            []string
	Preferred, service string
}

// New returns a map that has yet to be founded.
func New(processes *process.Table) *Map { return &Map{processes: processes} }

func (m *Map) Commands() command.Table {
	return command.Table{
		"mon dump": command.Shows(m.dump),
		"mon rm":   command.Writes("name", m.remove),
		"mon set":  command.Writes("name value", m.set),
	}
}

func (m *Map) rank(name string) int {
	return slices.IndexFunc(m.Members, func(member process.Monitor) bool { return member.Name == name })
}

func (m *Map) HasQuorum() bool {
	return lists.Count(m.Quorum, (*process.Process).Alive) > len(m.Members)/2
}

// Allows reports whether the monitors accept a type of key.
func (m *Map) Allows(cipher string) bool {
	return slices.Contains(m.allowed, cipher) || (m.allowed == nil && cipher == AES)
}

// Admit returns the error with which a monitor would exit. The first one founds the cluster.
func (m *Map) Admit(p *process.Process) (founded bool, err error) {
	if slices.Contains(m.removed, p.ID()) {
		return false, errors.New("not in monmap and have been in a quorum before; must have been removed")
	}
	if m.epoch > 0 || len(p.Founders) == 0 {
		return false, nil
	}
	m.epoch, m.Members = 1, slices.Clone(p.Founders)
	if process.KnowsAES256K(p.Version) {
		m.allowed, m.Preferred, m.service = []string{AES256K}, AES256K, AES256K
	}
	return true, nil
}

// Elect follows the monitors that have started and ended. The others go on answering while they miss one.
func (m *Map) Elect() {
	for _, p := range m.processes.OfKind("mon") {
		// A new monitor enters itself in the map, and so counts against the majority before it can vote.
		if m.rank(p.ID()) < 0 && m.HasQuorum() && m.processes.Due(process.Later(p.Started, m.Elected).Add(electionTakes)) {
			m.epoch, m.changed = m.epoch+1, m.processes.Now
			m.Members = append(m.Members, process.Monitor{Name: p.ID(), Address: p.Address})
		}
	}
	var voters []*process.Process
	called := false
	for _, member := range m.Members {
		p := m.processes.Running["mon."+member.Name]
		if p != nil && slices.Contains(m.Quorum, p) {
			voters = append(voters, p)
		} else if p != nil && m.processes.Due(process.Later(p.Started, m.changed).Add(electionTakes)) {
			voters, called = append(voters, p), true
		}
	}
	for _, p := range m.Quorum {
		called = called || m.rank(p.ID()) < 0 || (!p.Alive() && m.processes.Due(p.Ended.Add(Lease)))
	}
	if !called || len(voters) <= len(m.Members)/2 {
		return
	}
	if !m.HasQuorum() {
		m.Regained = m.processes.Now
	}
	m.Quorum, m.Elected = voters, m.processes.Now
	// Monitors that are still outside the map go on from here.
	m.processes.Due(m.processes.Now.Add(electionTakes))
	allKnow := lists.Count(voters, func(p *process.Process) bool { return process.KnowsAES256K(p.Version) }) == len(m.Members)
	if allKnow && m.allowed == nil {
		m.epoch, m.allowed, m.Preferred, m.service = m.epoch+1, []string{AES, AES256K}, AES, AES
	}
}

func (m *Map) QuorumRanks() []int {
	return lists.Map(m.Quorum, func(p *process.Process) int { return m.rank(p.ID()) })
}

func (m *Map) dump() any {
	dump := command.Object{"epoch": m.epoch, "quorum": m.QuorumRanks(), "mons": lists.Map(m.Members, func(member process.Monitor) command.Object {
		addresses := []command.Object{{"type": "v2", "addr": member.Address, "nonce": 0}}
		return command.Object{"rank": m.rank(member.Name), "name": member.Name, "public_addrs": command.Object{"addrvec": addresses}}
	})}
	if cipher := func(name string) command.Object { return command.Object{"name": name} }; m.allowed != nil {
		dump["auth_allowed_ciphers"] = lists.Map(m.allowed, cipher)
		dump["auth_preferred_cipher"], dump["auth_service_cipher"] = cipher(m.Preferred), cipher(m.service)
	}
	return dump
}

// remove does not ask whether the rest will have a quorum. Nor does Ceph.
func (m *Map) remove(a command.Args) error {
	name := a.Text("name")
	rank := m.rank(name)
	if rank < 0 {
		return nil
	}
	if len(m.Members) == 1 {
		return command.Refuse(syscall.EINVAL, "error: refusing removal of last monitor %s", name)
	}
	m.epoch, m.Members, m.removed = m.epoch+1, slices.Delete(m.Members, rank, rank+1), append(m.removed, name)
	m.processes.End("mon." + name)
	return nil
}

func (m *Map) set(a command.Args) error {
	values := strings.Split(a.Text("value"), ",")
	if m.allowed == nil || slices.ContainsFunc(values, func(v string) bool { return v != AES && v != AES256K }) {
		return command.Refuse(syscall.EINVAL, "invalid cipher %s", a.Text("value"))
	}
	switch a.Text("name") {
	case "auth_allowed_ciphers":
		m.allowed = values
	case "auth_preferred_cipher":
		m.Preferred = values[0]
	case "auth_service_cipher":
		m.service = values[0]
	default:
		return command.Refuse(syscall.EINVAL, "unknown name %s", a.Text("name"))
	}
	m.epoch++
	return nil
}
