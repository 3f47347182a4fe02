package cephfs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// serverNames are those of a Filesystem's metadata servers, of which half are active.
func serverNames(object string, active int32) (names []string) {
	for i := range model.MetadataServers(active) {
		names = append(names, object+"-"+model.Letters(i))
	}
	return names
}

// servers lists those that the spec asks for, and after a reduction those that the ranks which are left still need.
func (f filesystem) servers(fs *v1alpha1.Filesystem) []string {
	if f.entry == nil {
		return serverNames(fs.Name, fs.Spec.ActiveServers)
	}
	return serverNames(fs.Name, min(max(fs.Spec.ActiveServers, int32(len(f.entry.Map.Ranks))), model.MostActiveServers))
}

// isUpgrading is true from the first monitor's turn until the metadata servers have had theirs.
func isUpgrading(c cluster.View) bool {
	return c.Release.ImageFor(model.TypeMon) != c.Release.ImageFor(model.TypeRGW)
}

// rankCorrections follow Ceph's rule that servers of two versions must not work together: during an upgrade, a
// filesystem has one rank, and no standby follows it.
func rankCorrections(entry *model.Filesystem, active int32, upgrading bool) (writes []client.Write) {
	set := func(variable, value string) {
		writes = append(writes, client.NewWrite("fs set", client.Arg("fs_name", entry.Map.Name), client.Arg("var", variable), client.Arg("val", value)))
	}
	if upgrading {
		active = 1
	}
	if entry.Map.Flags.StandbyReplay == upgrading {
		set("allow_standby_replay", strconv.FormatBool(!upgrading))
	}
	if ranks := int(max(active, 1)); entry.Map.WantedRanks != ranks {
		set("max_mds", strconv.Itoa(ranks))
	}
	return writes
}

// spreadVolumes has Ceph give each volume to one rank by its name. Its balancer would instead move busy folders to and fro.
// The group is made here for a filesystem that has no volume yet.
func spreadVolumes(ctx context.Context, ceph *client.Client, f filesystem) error {
	if err := f.checkActive(); err != nil {
		return err
	}
	volume, name := client.Arg("vol_name", f.name), client.Arg("group_name", group)
	return ceph.Do(ctx,
		client.NewWrite("fs subvolumegroup create", volume, name, client.Arg("pool_layout", f.pools.Data)).ViaManager(),
		client.NewWrite("fs subvolumegroup pin", volume, name, client.Arg("pin_type", "distributed"), client.Arg("pin_setting", "1")).ViaManager())
}

// ensureRanks spreads the volumes before it adds ranks, so that their number shows that this has been done.
func ensureRanks(ctx context.Context, c cluster.Handle, f filesystem, active int32) error {
	upgrading := isUpgrading(c.View)
	if !upgrading && int(active) > max(f.entry.Map.WantedRanks, 1) {
		if err := spreadVolumes(ctx, c.Ceph, f); err != nil {
			return err
		}
	}
	if err := c.Ceph.Do(ctx, rankCorrections(f.entry, active, upgrading)...); err != nil {
		return err
	}
	if have := len(f.entry.Map.Ranks); !upgrading && have > 0 && have != int(max(active, 1)) {
		return kit.Waiting("ChangingRanks", "The filesystem has %d active metadata servers so far", have)
	}
	return nil
}

func serverEntity(server string) string { return "mds." + server }

// serverCaps reach every filesystem's pools. Ceph gives a new filesystem to any standby at first, and marks it
// damaged if that one cannot write to it.
var serverCaps = cephx.Caps{Mon: "allow profile mds", Mgr: "allow profile mds", MDS: "allow *", OSD: "allow rw tag cephfs *=*"}

func ensureServerKeys(ctx context.Context, keys auth.Keys, servers []string) error {
	return work.Each(servers, func(server string) error {
		_, err := keys.Ensure(ctx, serverEntity(server), serverCaps)
		return err
	})
}

// Daemons describes a Filesystem's metadata servers, and its NFS server if it has one.
func Daemons(ctx context.Context, c cluster.View, fs *v1alpha1.Filesystem) (daemons []driver.Daemon, _ error) {
	f, locateErr := locate(ctx, c.Ceph, fs)
	fsmap, mapErr := c.Ceph.FSMap(ctx)
	if err := cmp.Or(locateErr, mapErr); err != nil {
		return nil, err
	}
	for _, id := range f.servers(fs) {
		key, err := c.Keys.Issued(ctx, serverEntity(id))
		if err != nil {
			return daemons, err
		}
		settings := launch.Settings{Type: model.TypeMDS, ID: id, RenewedKey: c.Keys.Renewed(key), Args: []string{"--mds-join-fs=" + f.name}}
		server := daemon.Describe(c, settings, cephx.Keyring(key), key.Key)
		if err := daemon.GiveCrashKey(ctx, c, server); err != nil {
			return daemons, err
		}
		if server.Standing = daemon.Standing(fsmap.Serves(id)); fsmap.IsChanging(id) {
			server.Standing = driver.Changing
		}
		daemons = append(daemons, server)
	}
	if fs.Spec.NFS == nil {
		return daemons, nil
	}
	key, err := c.Keys.Issued(ctx, exportEntity(fs.Name))
	if err != nil {
		return daemons, err
	}
	return append(daemons, exportDaemon(c, fs, f, key)), nil
}

// MayStopServer lets a metadata server go only while every rank is served, and one that has a rank only if another can take over.
// A server that does not serve its rank yet waits only for the latter, since it may need the restart to get any further.
// newImage is true if the server is to come back with another image.
func MayStopServer(fsmap *model.FSMap, server string, newImage bool) error {
	objectOf := func(name string) string { return name[:max(strings.LastIndexByte(name, '-'), 0)] }
	for _, fs := range fsmap.Filesystems {
		servers := slices.Collect(maps.Values(fs.Map.Servers))
		if !slices.ContainsFunc(servers, func(s model.MDS) bool { return objectOf(s.Name) == objectOf(server) }) {
			continue
		}
		if newImage && len(fs.Map.Ranks) > 1 {
			return kit.Waiting("UnsafeToRestart", "the filesystem %s is going down to one active server for the upgrade", fs.Map.Name)
		}
		own := model.Find(servers, func(s *model.MDS) bool { return s.Name == server })
		if own == nil {
			return nil
		}
		if other := model.Find(servers, func(s *model.MDS) bool { return !fsmap.Serves(s.Name) }); other != nil && fsmap.Serves(server) {
			return kit.Waiting("UnsafeToRestart", "mds.%s is not ready to take over", other.Name)
		}
		if own.State != model.MDSFollowing && !slices.ContainsFunc(append(servers, fsmap.Standbys...), func(s model.MDS) bool {
			return (s.State == model.MDSFollowing && s.Rank == own.Rank) || (s.State == model.MDSStandby && objectOf(s.Name) == objectOf(server))
		}) {
			return kit.Waiting("UnsafeToRestart", "no other server of the filesystem %s is ready to take over", fs.Map.Name)
		}
	}
	return nil
}

func exportEntity(object string) string { return "client." + model.TypeNFS + "." + object }

func exportRights(spec *v1alpha1.NFSExport) (rights, path string) {
	if spec.Access == v1alpha1.ReadWrite {
		return "rw", cmp.Or(spec.Path, "/")
	}
	return "r", cmp.Or(spec.Path, "/")
}

// ensureExportKey makes a key that reaches no more than the export does, and the place where it notes its clients.
func ensureExportKey(ctx context.Context, keys auth.Keys, fs *v1alpha1.Filesystem, f filesystem) error {
	if fs.Spec.NFS == nil {
		return keys.KeepRevoked(ctx, exportEntity(fs.Name))
	}
	rights, path := exportRights(fs.Spec.NFS)
	caps := Caps(rights, f.name, path)
	caps.OSD += fmt.Sprintf(", allow rw pool=%s namespace=%s", f.pools.Meta, launch.ExportNamespace)
	_, err := keys.Ensure(ctx, exportEntity(fs.Name), caps)
	return err
}

func exportDaemon(c cluster.View, fs *v1alpha1.Filesystem, f filesystem, key cephx.Entry) driver.Daemon {
	rights, path := exportRights(fs.Spec.NFS)
	export := &launch.Export{Path: path, ReadOnly: rights == "r", Pool: f.pools.Meta}
	for _, network := range fs.Spec.NFS.AllowedNetworks {
		export.Networks = append(export.Networks, string(network))
	}
	slices.Sort(export.Networks)
	restartFor := []string{key.Key, path, rights, strings.Join(export.Networks, ",")}
	if f.name != fs.Name {
		export.Filesystem, restartFor = f.name, append(restartFor, f.name)
	}
	server := daemon.Describe(c, launch.Settings{Type: model.TypeNFS, ID: fs.Name, Export: export}, cephx.Keyring(key), restartFor...)
	server.Standing = driver.Probed

	pod, main := &server.Pod, &server.Pod.Containers[0]
	// By its host name, Ceph knows a restarted server again, and gives it back what its clients held.
	pod.HostNetwork, pod.Hostname, pod.TerminationGracePeriodSeconds = false, fs.Name, new(int64(5))
	main.Ports = []corev1.ContainerPort{{Name: driver.PortNFS, ContainerPort: launch.ExportPort}}
	main.SecurityContext.Capabilities.Add = append(main.SecurityContext.Capabilities.Add, "SETPCAP")
	driver.ProbePort(pod, launch.ExportPort)
	return server
}
