package ceph

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"syscall"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/kit"
)

// Daemons implements driver.System. Monitors need nothing of Ceph; the others get their keys from it.
func (s *system) Daemons(_ context.Context, c *driver.Cluster, node driver.Node) ([]driver.Daemon, error) {
	st, err := s.aim(c)
	if err != nil {
		return nil, err
	}
	monmap, unreachable := s.monMap()
	var daemons []driver.Daemon
	for _, m := range st.Monitors {
		if m.Node != node.Name {
			continue
		}
		daemon, err := monitorDaemon(c, st, m)
		if err != nil {
			return nil, err
		}
		daemon.Serving = unreachable == nil && monmap.inQuorum(m.Name)
		daemons = append(daemons, daemon)
	}
	if unreachable != nil {
		return daemons, unreachable
	}

	var jobs []func() (*driver.Daemon, error)
	if i := slices.Index(st.Managers, node.Name); i >= 0 {
		jobs = append(jobs, func() (*driver.Daemon, error) { return s.managerDaemon(c, st, letters(i)) })
	}
	for _, device := range node.Devices {
		jobs = append(jobs, func() (*driver.Daemon, error) { return s.osdDaemon(c, st, node, device) })
	}
	described := make(chan driver.Daemon, len(jobs))
	err = each(jobs, func(describe func() (*driver.Daemon, error)) error {
		daemon, err := describe()
		if daemon != nil {
			described <- *daemon
		}
		return err
	})
	close(described)
	for daemon := range described {
		daemons = append(daemons, daemon)
	}
	slices.SortFunc(daemons, func(a, b driver.Daemon) int { return slices.Compare([]string{a.Type, a.ID}, []string{b.Type, b.ID}) })
	return daemons, err
}

func monitorDaemon(c *driver.Cluster, st *state, m monitor) (driver.Daemon, error) {
	plan := launch.Plan{Type: typeMon, ID: m.Name, Monitor: &launch.Monitor{Address: m.Address}}
	if !st.Formed {
		for _, founder := range st.Monitors {
			plan.Monitor.Founders = append(plan.Monitor.Founders, launch.Founder{Name: founder.Name, Address: founder.Address})
		}
	}
	daemon := newDaemon(c, st, plan, st.keyring(st.keyTypes()[0]))
	if st.KeyType == "" {
		daemon.Files[launch.OldKeyringFile] = st.keyring(cephx.AES)
	}
	daemon.State = true
	var err error
	daemon.Files[driver.IdentityFile], err = c.Identity.Encode()
	return daemon, err
}

func (s *system) managerDaemon(c *driver.Cluster, st *state, name string) (*driver.Daemon, error) {
	key, err := s.ensureKey("mgr."+name, cephx.Caps{Mon: "allow profile mgr", OSD: "allow *", MDS: "allow *"}, "")
	if err != nil {
		return nil, err
	}
	stat, err := s.mgrStat()
	if err != nil {
		return nil, err
	}
	daemon := newDaemon(c, st, launch.Plan{Type: typeMgr, ID: name}, cephx.Keyring(key))
	daemon.Serving = stat.serves(name)
	return &daemon, nil
}

// Join implements driver.System.
func (s *system) Join(_ context.Context, c *driver.Cluster, node driver.Node) error {
	st, err := s.aim(c)
	if err != nil {
		return err
	}
	monmap, err := s.monMap()
	if err != nil {
		return err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return err
	}
	managers, err := s.mgrStat()
	if err != nil {
		return err
	}
	if err := s.placeOSDs(node, osdmap); err != nil {
		return err
	}
	var absent []string
	for _, m := range st.Monitors {
		if m.Node == node.Name && !monmap.inQuorum(m.Name) {
			absent = append(absent, "mon."+m.Name)
		}
	}
	if i := slices.Index(st.Managers, node.Name); i >= 0 && !managers.serves(letters(i)) {
		absent = append(absent, "mgr."+letters(i))
	}
	for _, device := range node.Devices {
		switch osd := osdmap.osd(device.ID); {
		case device.Missing:
		case osd == nil:
			absent = append(absent, "the OSD of "+device.Path)
		case osd.Up == 0:
			absent = append(absent, fmt.Sprintf("osd.%d on %s", osd.ID, device.Path))
		}
	}
	if len(absent) > 0 {
		return kit.Waiting("DaemonsStarting", "Waiting for %s to come up", kit.Names(absent))
	}
	return nil
}

// MayRestart implements driver.System.
func (s *system) MayRestart(_ context.Context, c *driver.Cluster, daemon driver.Daemon) error {
	if _, err := s.aim(c); err != nil {
		return err
	}
	monmap, err := s.monMap()
	if err != nil || !daemon.Serving {
		return err
	}
	switch daemon.Type {
	case typeMon:
		// With fewer than three, every restart costs the quorum for a moment, and waiting would not help.
		if left := len(monmap.Quorum) - 1; left <= len(monmap.Mons)/2 && len(monmap.Quorum) < len(monmap.Mons) {
			return kit.Waiting("UnsafeToRestart", "only %d of %d monitors are in quorum", len(monmap.Quorum), len(monmap.Mons))
		}
	case typeOSD:
		return s.mayStopOSD(daemon.ID)
	case typeMDS:
		return s.mayStopServer(daemon.ID)
	}
	return nil
}

func (s *system) mayStopOSD(id string) error {
	_, refusal := s.mgr(link.Command{Prefix: "osd ok-to-stop", IDs: []string{id}})
	if code := link.Errno(refusal); code != syscall.EBUSY && code != syscall.EAGAIN {
		return refusal
	}
	status, err := s.status()
	if err != nil {
		return err
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return err
	}
	// A pool with one copy can never spare an OSD. When all is clean, no later moment would be better.
	if status.allClean() && !slices.ContainsFunc(osdmap.OSDs, func(o osdInfo) bool { return o.Up == 0 && strconv.Itoa(o.ID) != id }) {
		return nil
	}
	return kit.Waiting("UnsafeToRestart", "stopping it now would make data unavailable")
}
