package ceph

import (
	"context"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/kit"
)

type fsMap struct {
	Standbys    []mdsInfo    `json:"standbys"`
	Filesystems []filesystem `json:"filesystems"`
}

type mdsInfo struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

type filesystem struct {
	Map struct {
		Name         string             `json:"fs_name"`
		MetadataPool int64              `json:"metadata_pool"`
		DataPools    []int64            `json:"data_pools"`
		Damaged      []int              `json:"damaged"`
		Servers      map[string]mdsInfo `json:"info"`
		Flags        struct {
			Joinable        bool `json:"joinable"`
			OwnStandbysOnly bool `json:"refuse_standby_for_another_fs"`
		} `json:"flags_state"`
	} `json:"mdsmap"`
}

func (s *system) fsMap() (*fsMap, error) {
	return read[fsMap](s, s.link.Mon, link.Command{Prefix: "fs dump"})
}

func (m *fsMap) filesystem(name string) *filesystem {
	return find(m.Filesystems, func(f *filesystem) bool { return f.Map.Name == name })
}

const mdsActive = "up:active"

// serves reports whether a server is active, or ready to be.
func (m *fsMap) serves(name string) bool {
	for _, fs := range m.Filesystems {
		for _, server := range fs.Map.Servers {
			if server.Name == name {
				return server.State == mdsActive || server.State == "up:standby-replay"
			}
		}
	}
	return slices.ContainsFunc(m.Standbys, func(server mdsInfo) bool { return server.Name == name })
}

func (f *filesystem) unusable() error {
	if len(f.Map.Damaged) > 0 {
		return kit.Stalled("Damaged", "Ceph has found the metadata of filesystem %s damaged, and serves nothing until it is repaired. Its health detail says more", f.Map.Name)
	}
	for _, server := range f.Map.Servers {
		if server.State == mdsActive {
			return nil
		}
	}
	return kit.Waiting("Inactive", "The filesystem %s is inactive until one of its metadata servers has taken over", f.Map.Name)
}

// serverNames are those of a filesystem's metadata servers: one is active and one stands by.
func serverNames(fs string) []string { return []string{fs + "-a", fs + "-b"} }

func serverEntities(fs string) []string {
	entities := serverNames(fs)
	for i, name := range entities {
		entities[i] = "mds." + name
	}
	return entities
}

// FilesystemDaemons implements driver.File.
func (s *system) FilesystemDaemons(_ context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) ([]driver.Daemon, error) {
	st, err := s.aim(c)
	if err != nil {
		return nil, err
	}
	fsmap, err := s.fsMap()
	if err != nil {
		return nil, err
	}
	// Ceph gives a new filesystem to any standby at first, and marks it damaged if that one cannot write to it.
	caps := cephx.Caps{Mon: "allow profile mds", Mgr: "allow profile mds", MDS: "allow *", OSD: "allow rw tag cephfs *=*"}
	var daemons []driver.Daemon
	for _, name := range serverNames(fs.Name) {
		key, err := s.ensureKey("mds."+name, caps, "")
		if err != nil {
			return daemons, err
		}
		daemon := newDaemon(c, st, launch.Plan{Type: typeMDS, ID: name, RenewedKey: st.renewed(key), Args: []string{"--mds-join-fs=" + fs.Name}}, cephx.Keyring(key), key.Key)
		if err := s.giveCrashKey(daemon); err != nil {
			return daemons, err
		}
		daemon.Standing = standing(fsmap.serves(name))
		daemons = append(daemons, daemon)
	}
	if fs.Spec.NFS == nil {
		return daemons, s.keepRevoked(exportEntity(fs.Name))
	}
	export, err := s.exportDaemon(c, st, fs)
	if err != nil {
		return daemons, err
	}
	return append(daemons, export), nil
}

// mayStopServer lets the active server go only when the other can take over.
func (s *system) mayStopServer(name string) error {
	fsmap, err := s.fsMap()
	if err != nil || slices.ContainsFunc(fsmap.Standbys, func(server mdsInfo) bool { return server.Name == name }) {
		return err
	}
	for _, other := range serverNames(name[:strings.LastIndexByte(name, '-')]) {
		if !fsmap.serves(other) {
			return kit.Waiting("UnsafeToRestart", "mds.%s is not ready to take over", other)
		}
	}
	return nil
}
