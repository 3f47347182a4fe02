package mon

import (
	"context"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// The monitors commit changes at most once a second, and a new pool takes five commits in a row. The pause
// spares a large cluster a flood of maps when many OSDs change at once; a small one has no such flood.
const (
	quickMaps        = "--default-paxos-propose-interval=0.15"
	mostForQuickMaps = 100
)

// NoteSize marks the cluster as large once it has many devices.
func (st *State) NoteSize(nodes []driver.Node) {
	devices := 0
	for _, node := range nodes {
		devices += len(node.Devices)
	}
	st.Large = st.Large || devices > mostForQuickMaps
}

// Daemons describes a node's monitors, which need nothing of Ceph. monmap is nil while there is no quorum. overridesOf
// gives what takes the place of the settings that may keep a monitor out of the quorum.
func (st *State) Daemons(v cluster.View, node string, monmap *model.MonMap,
	overridesOf func(monitor string) []client.Option) ([]driver.Daemon, error) {
	var daemons []driver.Daemon
	for _, m := range st.Monitors {
		if m.Node != node || m.Leaving {
			continue
		}
		if m.Address == "" || (!st.Formed && len(st.Addresses()) < len(st.Monitors)) {
			return nil, kit.Waiting("DaemonsStarting", "Waiting for the monitors' Services")
		}
		overrides := overridesOf(m.Name)
		d, err := st.describe(v, m, overrides)
		if err != nil {
			return nil, err
		}
		if monmap != nil {
			d.Standing = daemon.Standing(monmap.InQuorum(m.Name))
		} else if !st.Formed || len(overrides) > 0 {
			d.Standing = driver.Down
		}
		daemons = append(daemons, d)
	}
	return daemons, nil
}

func (st *State) describe(v cluster.View, m Monitor, overrides []client.Option) (driver.Daemon, error) {
	monitor := &launch.Monitor{Address: m.Address, BehindService: onPodNetwork(&v.Spec), Stored: m.Stored, Inherits: m.Inherits != ""}
	if st.Recovery != nil {
		monitor.From = st.Recovery.Store
	}
	if !st.Formed {
		for _, founder := range st.Monitors {
			monitor.Founders = append(monitor.Founders, launch.Founder{Name: founder.Name, Address: founder.Address})
		}
	}
	settings := launch.Settings{Type: model.TypeMon, ID: m.Name, Monitor: monitor}
	for _, option := range overrides {
		settings.Args = append(settings.Args, "--"+option.Name+"="+option.Value)
	}
	restartFor := []string{strconv.FormatBool(v.Keys.Rekeyed), strings.Join(settings.Args, " ")}
	if !st.Large {
		settings.Args = append(settings.Args, quickMaps)
	}
	d := daemon.Describe(v, settings, v.Keys.Keyring(v.Keys.KeyTypes()[0]), restartFor...)
	if v.Keys.KeyType == "" {
		d.Files[launch.OldKeyringFile] = v.Keys.Keyring(cephx.AES)
	}
	if m.Inherits != "" {
		driver.MountFolder(&d.Pod, "inherited", m.Inherits, launch.InheritedDir, true)
		// The pod must start again after that folder has been cleared away.
		d.Pod.Volumes[len(d.Pod.Volumes)-1].HostPath.Type = new(corev1.HostPathDirectoryOrCreate)
	}
	if m.Guest {
		d.Tolerations = v.Spec.Placement[model.TypeOSD].Tolerations
	}
	d.State, d.ClaimSet = true, m.ClaimSet
	var err error
	d.Files[driver.IdentityFile], err = v.Identity.Encode()
	return d, err
}

// Absent names a node's monitors that are out of the quorum.
func (st *State) Absent(monmap *model.MonMap, node string) (names []string) {
	for _, m := range st.Monitors {
		if m.Node == node && !monmap.InQuorum(m.Name) {
			names = append(names, "mon."+m.Name)
		}
	}
	return names
}

// Gone reports whether a monitor has left both the state and Ceph's map.
func (st *State) Gone(ctx context.Context, ceph *client.Reader, name string) (bool, error) {
	monmap, err := ceph.MonMap(ctx)
	return err == nil && st.monitor(name) == nil && !monmap.Has(name), err
}
