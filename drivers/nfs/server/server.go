// Package server runs in the NFS server's container: it starts Ganesha, and is its steward.
package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/driver/steward/ganesha"
	"keelson.dev/keelson/drivers/nfs/tunnel"
)

// Format is the version of Settings.
const Format = 2

// Dir is where the container sees the cluster's folder.
const Dir = "/keelson/directory"

const (
	exported = Dir + "/export"
	// clientsDir is where NFS-Ganesha notes which clients may reclaim their locks after a restart.
	clientsDir = Dir + "/clients"
)

// Settings says what to start.
type Settings struct {
	Format      int         `json:"format"`
	ClusterID   string      `json:"clusterID"`
	DeviceID    string      `json:"deviceID"`
	Key         steward.Key `json:"key"`
	Port        int         `json:"port"`
	StewardPort int         `json:"stewardPort"`
	Transport   Transport   `json:"transport,omitempty"`
}

// State is what the steward finds.
type State struct {
	Version     string        `json:"version"`
	Space       steward.Space `json:"space"`
	Filesystems []string      `json:"filesystems"`
	Transport   Transport     `json:"transport,omitempty"`
}

// The steward's methods, besides those of steward.Folders.
var (
	Describe       = steward.Method[steward.None, State]("nfs.describe")
	MakeFilesystem = steward.Method[string, steward.None]("nfs.make")
	// EraseFilesystem refuses one that has a volume.
	EraseFilesystem = steward.Method[string, steward.None]("nfs.erase")
)

// Start serves one export, in which every filesystem and claim is a folder, so that a new one restarts nothing.
func Start() error {
	settings, err := steward.ReadPlan[Settings](Format)
	if err != nil {
		return err
	}
	version := ganesha.Version()
	if version == "" {
		return errors.New("the image has no ganesha.nfsd: spec.image must be an NFS-Ganesha image")
	}
	if err := steward.Hold(Dir, settings.DeviceID); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(exported, 0o755), os.MkdirAll(clientsDir, 0o700)); err != nil {
		return err
	}
	// These are the handles that clients get, which is why they outlast a restart.
	if _, _, err := unix.NameToHandleAt(unix.AT_FDCWD, exported, 0); err != nil {
		return fmt.Errorf("the directory's filesystem cannot be exported; use one on ext4 or XFS: %w", err)
	}
	daemon, err := ganesha.Export{
		Server: settings.ClusterID, Port: settings.Port, Path: exported, Backend: "Name = VFS;", Recovery: "RecoveryRoot = " + ganesha.Quote(clientsDir) + ";",
	}.Command()
	if err != nil {
		return err
	}
	if settings.Transport == Plain {
		return methods(settings, version, func() (net.Conn, error) { return dialDaemon(settings.Port) }).Run(settings.StewardPort, settings.Key, daemon)
	}
	network, err := tunnel.NewNetwork()
	if err != nil {
		return err
	}
	hidden := private{settings, network}
	return methods(settings, version, hidden.dial).RunWith(settings.StewardPort, settings.Key, daemon, hidden.start)
}

func rootOf(filesystem string) string { return filepath.Join(exported, filepath.Base(filesystem)) }

func methods(settings Settings, version string, dial func() (net.Conn, error)) steward.Server {
	s := steward.Server{}
	(&steward.Folders{Root: func(filesystem string) (string, error) { return rootOf(filesystem), nil }}).Handle(s)
	Describe.Handle(s, func(steward.None) (state State, err error) {
		conn, err := dial()
		if err != nil {
			return state, errors.New("NFS-Ganesha has not opened its port")
		}
		entries, err := os.ReadDir(exported)
		for _, entry := range entries {
			state.Filesystems = append(state.Filesystems, entry.Name())
		}
		var spaceErr error
		state.Version, state.Transport = version, settings.Transport
		state.Space, spaceErr = steward.SpaceAt(Dir)
		return state, errors.Join(err, spaceErr, conn.Close())
	})
	MakeFilesystem.Handle(s, func(name string) (steward.None, error) {
		return steward.None{}, errors.Join(os.MkdirAll(filepath.Join(rootOf(name), steward.VolumesDir), 0o755), steward.Sync(exported))
	})
	EraseFilesystem.Handle(s, func(name string) (steward.None, error) {
		if err := os.Remove(filepath.Join(rootOf(name), steward.VolumesDir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return steward.None{}, err
		}
		return steward.None{}, os.RemoveAll(rootOf(name))
	})
	return s
}
