// Package mgr runs a cluster's managers: it chooses their nodes, moves those that cannot start, replaces those that
// hang, and sets up the modules that Keelson relies on.
//
// A manager stores nothing, so moving one is only a change to the State. Plan only reads from Ceph; Configure makes
// the changes there.
package mgr

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
)

// State is this package's part of the stored state.
type State struct {
	// Managers holds the node of each manager, in the order of their names: a, then b.
	Managers []string `json:"managers"`
}

// Managers is what the driver remembers of one cluster's managers while the operator runs.
type Managers struct {
	// Absences times the managers that are not in Ceph's map.
	Absences daemon.Absences
	watch    watch
	probes   work.Queue
}

// Plan moves the managers that cannot start, for a cluster that has a quorum. It returns those whose pods are to be
// deleted, and kit.Waiting while the active one does not answer.
func (ms *Managers) Plan(ctx context.Context, v cluster.View, st *State, nodes []driver.Node) ([]driver.Hung, error) {
	stat, err := v.Ceph.MgrStat(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	managers := ms.observe(st, stat, nodes, now)
	st.moveStranded(managers, nodes, daemon.FailoverAfter(&v.Spec), now)
	past := ms.watch.note(stat, managers, now)
	fail, waiting := past.judgeActive(stat, now)
	if stat.Available && !fail {
		// A probe has no error: its result goes into the history.
		_ = ms.probes.Start("probe", func() error { ms.watch.probe(v.Ceph, stat.Active); return nil })
	}
	return past.dropped(stat, managers), waiting
}

func (ms *Managers) observe(st *State, stat *model.MgrStat, nodes []driver.Node, now time.Time) []manager {
	managers := make([]manager, len(st.Managers))
	for i, node := range st.Managers {
		m := manager{name: model.Letters(i), node: model.FindNode(nodes, node)}
		if m.absent = stat.Active != m.name && stat.Standbys == 0; m.absent {
			m.absentFor = ms.Absences.Note(m.name, m.node, now, 0)
		} else {
			ms.Absences.End(m.name)
		}
		managers[i] = m
	}
	return managers
}

// Configure replaces an active manager that hangs, and revokes the keys of the managers that the cluster does not have.
func (ms *Managers) Configure(ctx context.Context, h cluster.Handle, st *State) error {
	errs := []error{ms.failOver(ctx, h.Ceph)}
	for i := len(st.Managers); i < model.Managers; i++ {
		errs = append(errs, h.Keys.KeepRevoked(ctx, entityOf(model.Letters(i))))
	}
	return errors.Join(errs...)
}

func entityOf(name string) string { return "mgr." + name }

// on returns the name of a node's manager, if it has one.
func (st *State) on(node string) (name string, ok bool) {
	if i := slices.Index(st.Managers, node); i >= 0 {
		return model.Letters(i), true
	}
	return "", false
}

// RegisterManager makes the key of a node's manager.
func (st *State) RegisterManager(ctx context.Context, h cluster.Handle, node string) error {
	name, ok := st.on(node)
	if !ok {
		return nil
	}
	_, err := h.Keys.Ensure(ctx, entityOf(name), cephx.Caps{Mon: "allow profile mgr", OSD: "allow *", MDS: "allow *"})
	return err
}

// Daemons describes a node's manager, once Register has made its key.
func (st *State) Daemons(ctx context.Context, v cluster.View, node string) ([]driver.Daemon, error) {
	name, ok := st.on(node)
	if !ok {
		return nil, nil
	}
	key, keyErr := v.Keys.Issued(ctx, entityOf(name))
	stat, statErr := v.Ceph.MgrStat(ctx)
	if err := cmp.Or(keyErr, statErr); err != nil {
		return nil, err
	}
	settings := launch.Settings{Type: model.TypeMgr, ID: name, RenewedKey: v.Keys.Renewed(key)}
	d := daemon.Describe(v, settings, cephx.Keyring(key), key.Key)
	if d.Standing = daemon.Standing(stat.Serves(name)); stat.Active == name && !stat.Available {
		d.Standing = driver.Changing
	}
	return []driver.Daemon{d}, nil
}

// Absent names a node's manager if it does not serve.
func (st *State) Absent(stat *model.MgrStat, node string) []string {
	if name, ok := st.on(node); ok && !stat.Serves(name) {
		return []string{"mgr." + name}
	}
	return nil
}

// Gone reports whether the cluster no longer has a manager of that name.
func (st *State) Gone(name string) bool {
	for i := range st.Managers {
		if model.Letters(i) == name {
			return false
		}
	}
	return true
}

// PlaceManagers gives each manager a node of its own. A manager keeps nothing, so it can move when its
// node is no longer selected. spec.Retire must hold only the nodes that have no OSD left.
func (st *State) PlaceManagers(spec *v1alpha1.StorageClusterSpec, nodes []driver.Node) {
	for i := range model.Managers {
		if i < len(st.Managers) {
			if node := model.FindNode(nodes, st.Managers[i]); node != nil && model.MayStay(*node, model.TypeMgr) {
				continue
			}
		}
		free := model.Candidates(nodes, model.TypeMgr, st.Managers)
		switch {
		case len(free) == 0:
		case i < len(st.Managers):
			st.Managers[i] = free[0].Name
		default:
			st.Managers = append(st.Managers, free[0].Name)
		}
	}
	if staying := slices.DeleteFunc(slices.Clone(st.Managers), spec.RetiresNode); len(staying) > 0 {
		st.Managers = staying
	}
}

// manager is what is known of one manager.
type manager struct {
	name string
	// node is nil if it has been deleted.
	node *driver.Node
	// absent is true while Ceph lists it as neither active nor standby, and absentFor is how long that has been seen.
	absent    bool
	absentFor time.Duration
}

// stranded is true of an absent manager that cannot start where it is.
func (m manager) stranded() bool {
	return m.absent && (m.node == nil || !m.node.Ready || !model.Fits(*m.node, model.TypeMgr))
}

// overdue gives a manager as long as a monitor gets, so that a reboot or a drain moves neither.
func (m manager) overdue(after time.Duration, now time.Time) bool {
	switch {
	case m.node == nil:
		return true
	case m.node.Cordoned:
		return m.absentFor > max(after, model.DrainLasts)
	case daemon.ReturnedDuring(m.node, m.absentFor, now):
		return now.Sub(m.node.Since) > max(after, daemon.TimeToStart)
	case !m.node.Up && !m.node.Since.IsZero():
		// The node's own time outlasts a restart of the operator.
		return max(m.absentFor, now.Sub(m.node.Since)) > after
	}
	return m.absentFor > after
}

// moveStranded moves the stranded managers that are overdue, and all of them at once if no other is left.
func (st *State) moveStranded(managers []manager, nodes []driver.Node, after time.Duration, now time.Time) {
	noneLeft := !slices.ContainsFunc(managers, func(m manager) bool { return !m.stranded() })
	for i, m := range managers {
		if !m.stranded() || (!noneLeft && !m.overdue(after, now)) {
			continue
		}
		if free := model.Candidates(nodes, model.TypeMgr, st.Managers); len(free) > 0 {
			st.Managers[i] = free[0].Name
		}
	}
}
