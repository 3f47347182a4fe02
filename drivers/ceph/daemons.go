package ceph

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephfs"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/internal/health"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/retire"
	"keelson.dev/keelson/drivers/ceph/internal/stop"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Register implements driver.Registrar. It works side by side, so that in a new cluster the monitors make all of a
// node's keys in one round.
func (s *system) Register(ctx context.Context, c *driver.Cluster, node driver.Node) error {
	h, st, err := s.load(c)
	if err != nil {
		return err
	}
	if _, noQuorum := st.Quorum(ctx, h.View.Ceph); cmp.Or(noQuorum, st.AwaitPrepared()) != nil {
		// Daemons, which is called next, says what is awaited.
		return nil
	}
	return work.All(
		func() error { return h.Keys.EnsureCrashKey(ctx) },
		func() error { return st.RegisterManager(ctx, h, node.Name) },
		func() error { return s.osds.Register(ctx, h, node) },
	)
}

// Daemons implements driver.System. Monitors need nothing of Ceph; the others get their keys from it.
func (s *system) Daemons(ctx context.Context, c *driver.Cluster, node driver.Node) ([]driver.Daemon, error) {
	h, st, err := s.load(c)
	if err != nil {
		return nil, err
	}
	v := h.View
	monmap, noQuorum := st.Quorum(ctx, v.Ceph)
	monitors, err := st.monState.Daemons(v, node.Name, monmap, st.MonitorOverrides)
	if err := cmp.Or(err, noQuorum, st.AwaitPrepared()); err != nil {
		return monitors, err
	}
	managers, mgrErr := st.mgrState.Daemons(ctx, v, node.Name)
	osds, osdErr := osd.Daemons(ctx, v, node)
	others := append(managers, osds...)
	err = cmp.Or(errors.Join(mgrErr, osdErr), daemon.GiveCrashKey(ctx, v, others...))
	return slices.SortedFunc(slices.Values(append(monitors, others...)), func(a, b driver.Daemon) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID))
	}), err
}

func (s *system) Join(ctx context.Context, c *driver.Cluster, node driver.Node) error {
	h, st, err := s.load(c)
	if err != nil {
		return err
	}
	monmap, monErr := h.Ceph.MonMap(ctx)
	managers, mgrErr := h.Ceph.MgrStat(ctx)
	osdmap, osdErr := h.Ceph.OSDMap(ctx)
	if err := cmp.Or(monErr, mgrErr, osdErr); err != nil {
		return err
	}
	if err := s.osds.Place(ctx, h.Ceph, node, c.Spec.Ceph); err != nil {
		return err
	}
	var weighing error
	// A recovery may have yet to restore the records that say which weights have been changed.
	if st.Recovery == nil && !c.TakingOver {
		weighing = osd.Weigh(ctx, h, node)
	}
	// These maps are older than those that Weigh read, so no OSD counts as up before it has had its weight.
	absent := slices.Concat(st.monState.Absent(monmap, node.Name), st.mgrState.Absent(managers, node.Name),
		osd.Absent(osdmap, node))
	if len(absent) > 0 {
		return errors.Join(weighing, kit.Waiting("DaemonsStarting", "Waiting for %s to come up", kit.Names(absent)))
	}
	return weighing
}

func (s *system) Gone(ctx context.Context, c *driver.Cluster, w driver.Workload) (bool, error) {
	h, st, err := s.load(c)
	if err != nil || st.Stops(w) {
		return err == nil, err
	}
	switch w.Type {
	case model.TypeMon:
		return st.monState.Gone(ctx, h.View.Ceph, w.ID)
	case model.TypeMgr:
		return st.mgrState.Gone(w.ID), nil
	case model.TypeOSD:
		return osd.Gone(ctx, h.View.Ceph, w)
	}
	return false, nil
}

func (s *system) Observe(ctx context.Context, c *driver.Cluster, nodes []driver.Node) (driver.Health, error) {
	h, st, err := s.load(c)
	if err != nil {
		return driver.Health{}, err
	}
	v := h.View
	if _, err := st.Quorum(ctx, v.Ceph); err != nil {
		return driver.Health{}, err
	}
	return s.figures.Observe(ctx, v, health.Roster{Nodes: nodes, Monitors: st.Monitors, Managers: len(st.Managers)})
}

// ReportsCrashesOf implements driver.CrashReporter. The NFS server is not one of Ceph's own programs.
func (Driver) ReportsCrashesOf(daemonType string) bool { return daemonType != model.TypeNFS }

func (s *system) MayRestart(ctx context.Context, c *driver.Cluster, daemon driver.Workload, stopping []driver.Workload) error {
	h, st, err := s.load(c)
	if err != nil {
		return err
	}
	if err := st.CheckPause(c.Spec.Upgrade.Paused, daemon); err != nil {
		return err
	}
	r := h.View.Ceph
	if err := stop.MayRestart(ctx, r, daemon, stopping); err != nil || daemon.Type != model.TypeMDS {
		return err
	}
	fsmap, err := r.FSMap(ctx)
	return cmp.Or(err, cephfs.MayStopServer(fsmap, daemon.ID, daemon.Image != st.ImageFor(daemon.Type)))
}

func (s *system) Retire(ctx context.Context, c *driver.Cluster, nodes []driver.Node) (removed []string, err error) {
	return retire.Step(ctx, s.open(c), nodes)
}

func (s *system) NeedsGuard(ctx context.Context, c *driver.Cluster) (bool, error) {
	return stop.NeedsGuard(ctx, s.view(c).Ceph)
}

func (s *system) MayDrain(ctx context.Context, c *driver.Cluster, daemons []driver.Workload) error {
	return stop.MayDrain(ctx, s.view(c).Ceph, daemons)
}

func (s *system) Draining(ctx context.Context, c *driver.Cluster, node driver.Node, draining bool) error {
	return stop.Draining(ctx, s.open(c).Ceph, node, draining)
}

func (s *system) AwaitUnmounts(ctx context.Context, c *driver.Cluster, node driver.Node) error {
	return stop.AwaitUnmounts(ctx, s.view(c).Ceph, node)
}
