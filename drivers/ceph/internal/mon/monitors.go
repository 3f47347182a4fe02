package mon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Monitors is what the driver remembers of one cluster's monitors while the operator runs.
type Monitors struct {
	// Absences times the monitors that are out of the quorum.
	Absences daemon.Absences
	backups  backups
}

// observation is what the monitors are judged by.
type observation struct {
	monmap *model.MonMap
	// outFor holds, by name, how long each monitor that is out of the quorum has been.
	outFor map[string]time.Duration
	// drains has an entry for each monitor's node that has such a record.
	drains map[string]*model.DrainRecord
	now    time.Time
}

// Plan makes at most one change to the list of monitors, for a cluster that has a quorum. It returns kit.Waiting until
// the list is as the spec asks. spec.Retire must hold only the nodes that have no OSD left.
func (ms *Monitors) Plan(ctx context.Context, ceph *client.Reader, st *State, spec *v1alpha1.StorageClusterSpec,
	monmap *model.MonMap, nodes []driver.Node) error {
	st.learn(monmap, nodes)
	seen, err := ms.observe(ctx, ceph, st, monmap, nodes)
	if err != nil {
		return err
	}
	return st.decide(spec, seen, nodes)
}

// learn adds the monitors that Ceph has and the state lacks, as one adopted from a node may.
func (st *State) learn(monmap *model.MonMap, nodes []driver.Node) {
	for _, m := range monmap.Mons {
		node := model.Find(nodes, func(n *driver.Node) bool { return n.Address == hostOf(m.Address()) })
		if node != nil && st.monitor(m.Name) == nil && !slices.Contains(st.Superseded, m.Name) {
			st.Monitors = append(st.Monitors, Monitor{Name: m.Name, Node: node.Name, ClaimSet: node.ClaimSet, Address: m.Address()})
		}
	}
}

func (ms *Monitors) observe(ctx context.Context, ceph *client.Reader, st *State, monmap *model.MonMap,
	nodes []driver.Node) (observation, error) {
	status, statusErr := ceph.Status(ctx)
	records, recordErr := ceph.Records(ctx)
	err := cmp.Or(statusErr, recordErr)
	if err != nil {
		return observation{}, err
	}
	seen := observation{monmap, map[string]time.Duration{}, map[string]*model.DrainRecord{}, time.Now()}
	for _, m := range st.Monitors {
		if seen.drains[m.Node], err = model.RecordOf[model.DrainRecord](records, model.DrainKey(m.Node)); err != nil {
			return observation{}, err
		}
		if monmap.InQuorum(m.Name) {
			ms.Absences.End(m.Name)
			continue
		}
		var least time.Duration
		if monmap.Has(m.Name) && !m.New {
			// It has been out at least since the last election, however long the operator has been running.
			least = time.Duration(status.QuorumAge) * time.Second
		}
		seen.outFor[m.Name] = ms.Absences.Note(m.Name, model.FindNode(nodes, m.Node), seen.now, least)
	}
	return seen, nil
}

// decide finishes a removal that is under way before it begins another change.
func (st *State) decide(spec *v1alpha1.StorageClusterSpec, seen observation, nodes []driver.Node) error {
	verdicts := map[string]verdict{}
	for i := range st.Monitors {
		m := &st.Monitors[i]
		node := model.FindNode(nodes, m.Node)
		m.note(seen.monmap, node)
		verdicts[m.Name] = m.verdict(daemon.FailoverAfter(spec), seen, node)
	}
	i := slices.IndexFunc(st.Monitors, func(m Monitor) bool { return m.Leaving })
	if i < 0 {
		return st.change(spec, seen.monmap, nodes, verdicts)
	}
	name := st.Monitors[i].Name
	if !seen.monmap.Has(name) {
		st.Monitors = slices.Delete(st.Monitors, i, i+1)
	} else if !seen.monmap.CanSpare(name) {
		st.Monitors[i].Leaving = false
	}
	return kit.Waiting(reasonChanging, "Removing mon.%s", name)
}

// HoldRemoval keeps a monitor that serves while the rest could not spare those that may stop at any moment. Their
// drain or restart was allowed for the map as it is now, and Ceph goes on listing them for a while after they stop.
func (st *State) HoldRemoval(monmap *model.MonMap, survey driver.Survey) error {
	leaving := model.Find(st.Monitors, func(m *Monitor) bool { return m.Leaving && monmap.InQuorum(m.Name) })
	// Of two monitors, neither is drained and both are needed anyway.
	if leaving == nil || len(monmap.Mons) < 3 {
		return nil
	}
	var stopping []string
	for _, w := range survey.Workloads {
		node := model.FindNode(survey.Nodes, w.Node)
		if w.Type == model.TypeMon && w.ID != leaving.Name && (w.Restarting || (node != nil && node.Cordoned)) {
			stopping = append(stopping, w.String())
		}
	}
	if rest := len(monmap.Mons) - 1; rest-len(stopping) > rest/2 {
		return nil
	}
	leaving.Leaving = false
	return kit.Waiting(reasonChanging, "mon.%s is removed after the drain or restart of %s", leaving.Name, kit.Names(stopping))
}

// note records what has been seen of a monitor. node is nil if it has been deleted.
func (m *Monitor) note(monmap *model.MonMap, node *driver.Node) {
	m.Leaving = m.Leaving && !m.hasReturned(monmap)
	m.Behind = !monmap.InQuorum(m.Name)
	m.New = m.New && m.Behind
	m.Stored = m.Stored || (node != nil && hasStore(*node, m.Name))
	if m.Stored {
		m.Inherits = ""
	}
}

// hasReturned is true of a monitor that was out of the quorum when it was last judged. It must be judged anew.
func (m *Monitor) hasReturned(monmap *model.MonMap) bool { return m.Behind && monmap.InQuorum(m.Name) }

// removals holds the command for the monitor that is marked as leaving, if the map can still do without it.
func (st *State) removals(monmap *model.MonMap) []client.Write {
	m := model.Find(st.Monitors, func(m *Monitor) bool { return m.Leaving })
	if m == nil || m.hasReturned(monmap) || !monmap.Has(m.Name) || !monmap.CanSpare(m.Name) {
		return nil
	}
	return []client.Write{client.NewWrite("mon rm", client.Arg("name", m.Name))}
}

// Configure carries out what the stored state records, and backs up what only the monitors hold.
func (ms *Monitors) Configure(ctx context.Context, h cluster.Handle, st *State) error {
	monmap, err := st.Quorum(ctx, h.Ceph.Reader)
	if err != nil {
		return err
	}
	if st.Recovery != nil {
		// A backup of the new store would replace the one that has yet to be restored.
		return st.Recovery.advance(ctx, h)
	}
	return errors.Join(h.Ceph.Do(ctx, st.removals(monmap)...), ms.backups.refresh(ctx, h))
}

// verdict says whether a monitor is to be replaced.
type verdict int

const (
	sound verdict = iota
	// A failed monitor is replaced on another node.
	failed
	// A broken one has failed on a node that works, so it may also be replaced on its own.
	broken
)

// verdict judges a monitor. after is the spec's failoverAfter, and node is nil if it has been deleted.
func (m *Monitor) verdict(after time.Duration, seen observation, node *driver.Node) verdict {
	out := seen.outFor[m.Name]
	limit := m.patience(after, seen.monmap.Has(m.Name), node != nil && node.Cordoned, seen.drains[m.Node])
	if daemon.ReturnedDuring(node, out, seen.now) {
		out, limit = seen.now.Sub(node.Since), max(limit, daemon.TimeToStart)
	}
	return m.judge(node, out, limit)
}

// patience is how long the monitor may be out of the quorum. drain is nil if its node has no such record.
func (m *Monitor) patience(after time.Duration, inMap, cordoned bool, drain *model.DrainRecord) time.Duration {
	switch {
	case cordoned && (drain == nil || !drain.Expired):
		return max(after, model.DrainLasts)
	// A new monitor is in the map some seconds before it is in the quorum. A drain's record outlasts the cordon.
	case m.New || !inMap || (drain != nil && !drain.Expired):
		return max(after, daemon.TimeToStart)
	}
	return after
}

// judge takes the time for which the monitor has been out of the quorum, and the time for which it may be.
func (m *Monitor) judge(node *driver.Node, out, limit time.Duration) verdict {
	overdue := m.Behind && (node == nil || out > limit)
	// A taint that keeps this monitor from starting would keep out a new one too.
	couldRun := node != nil && node.Ready && node.Reported && !slices.Contains(node.Tainted, model.TypeMon)
	lostStore := couldRun && m.Stored && !hasStore(*node, m.Name)
	switch {
	case lostStore, couldRun && overdue && out > daemon.TimeToStart:
		return broken
	case overdue:
		return failed
	}
	return sound
}
