package glusterd

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/steward"
)

// The steward's methods, besides those of steward.Folders.
var (
	Describe = steward.Method[steward.None, State]("gluster.describe")
	// Run takes the arguments of the gluster command.
	Run = steward.Method[[]string, steward.None]("gluster.run")
	// EraseBrick takes a brick's path. It refuses one that a volume has.
	EraseBrick = steward.Method[string, steward.None]("gluster.erase-brick")
)

// State is what one node's Gluster says.
type State struct {
	Version   string            `json:"version"`
	Uptime    time.Duration     `json:"uptime"`
	Peers     []Peer            `json:"peers"`
	Volumes   []Volume          `json:"volumes"`
	Devices   map[string]Device `json:"devices"`
	Transport Transport         `json:"transport,omitempty"`
}

// Peer is another node of the trusted pool.
type Peer struct {
	Address   string `json:"address" xml:"hostname"`
	Connected bool   `json:"connected" xml:"connected"`
	State     string `json:"state" xml:"stateStr"`
}

// Volume is one of Gluster's. Each brick is ADDRESS:PATH.
type Volume struct {
	Name    string   `json:"name" xml:"name"`
	Status  string   `json:"status" xml:"statusStr"`
	Bricks  []string `json:"bricks" xml:"bricks>brick>name"`
	Options []Option `json:"options" xml:"options>option"`
}

// Option is one that has been set.
type Option struct {
	Name  string `json:"name" xml:"name"`
	Value string `json:"value" xml:"value"`
}

// Option returns an option's value, or nothing.
func (v Volume) Option(name string) string {
	if i := slices.IndexFunc(v.Options, func(o Option) bool { return o.Name == name }); i >= 0 {
		return v.Options[i].Value
	}
	return ""
}

// Device is a disk or a directory, with its bricks by their folders' names.
type Device struct {
	Error  string           `json:"error,omitempty"`
	Space  steward.Space    `json:"space"`
	Bricks map[string]Brick `json:"bricks"`
}

// Brick is a folder that holds one copy of a volume.
type Brick struct {
	// Uptime is zero while the brick is down.
	Uptime time.Duration `json:"uptime"`
	// Pending counts the files of which this copy knows another to be behind, up to a thousand.
	Pending int `json:"pending"`
}

type answer struct {
	Code    int      `xml:"opRet"`
	Error   string   `xml:"opErrstr"`
	Peers   []Peer   `xml:"peerStatus>peer"`
	Volumes []Volume `xml:"volInfo>volumes>volume"`
}

func gluster(args ...string) (a answer, err error) {
	out, err := exec.Command("gluster", append([]string{"--mode=script", "--xml", "--log-file=/dev/null"}, args...)...).Output()
	if xml.Unmarshal(out, &a) != nil {
		a.Code, a.Error = -1, string(bytes.TrimSpace(out))
	}
	if err != nil || a.Code != 0 {
		return a, fmt.Errorf("gluster %s: %s", strings.Join(args[:min(len(args), 3)], " "), cmp.Or(a.Error, fmt.Sprint(err)))
	}
	return a, nil
}

func (n *node) run(args []string) (steward.None, error) {
	n.commands.Lock()
	defer n.commands.Unlock()
	_, err := gluster(args...)
	return steward.None{}, err
}

// describe asks glusterd only what it knows by itself. `volume status` would wait for a peer that has just died.
func (n *node) describe(steward.None) (State, error) {
	peers, peerErr := gluster("peer", "status")
	volumes, volumeErr := gluster("volume", "info")
	state := State{Version: n.version, Uptime: time.Since(n.started), Peers: peers.Peers, Volumes: volumes.Volumes, Devices: map[string]Device{}, Transport: n.transport}
	for id, err := range n.devices {
		var device Device
		if err == nil {
			device, err = describeDevice(filepath.Join(DevicesDir, id))
		}
		if err != nil {
			device.Error = err.Error()
		}
		state.Devices[id] = device
	}
	return state, cmp.Or(peerErr, volumeErr)
}

func describeDevice(dir string) (device Device, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return device, err
	}
	device.Bricks = map[string]Brick{}
	for _, entry := range entries {
		// A brick that has never started has no index.
		if index, err := os.Open(filepath.Join(dir, entry.Name(), ".glusterfs/indices/xattrop")); err == nil {
			names, err := index.Readdirnames(1001)
			if err = errors.Join(err, index.Close()); err != nil && !errors.Is(err, io.EOF) {
				return device, err
			}
			names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "xattrop-") })
			device.Bricks[entry.Name()] = Brick{Uptime: uptimeOf(entry.Name()), Pending: min(len(names), 1000)}
		}
	}
	device.Space, err = steward.SpaceAt(dir)
	return device, err
}

// uptimeOf goes by the file that a brick's process keeps locked.
func uptimeOf(brick string) time.Duration {
	paths, _ := filepath.Glob("/run/gluster/vols/*/*-" + brick + ".pid")
	for _, path := range paths {
		if file, err := os.Open(path); err == nil {
			lock := &unix.Flock_t{Type: unix.F_WRLCK}
			info, err := file.Stat()
			if errors.Join(err, unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock), file.Close()) == nil && lock.Type != unix.F_UNLCK {
				return max(time.Since(info.ModTime()), 1)
			}
		}
	}
	return 0
}

func (n *node) eraseBrick(path string) (steward.None, error) {
	n.commands.Lock()
	defer n.commands.Unlock()
	info, err := gluster("volume", "info")
	if filepath.Dir(filepath.Dir(filepath.Clean(path))) != DevicesDir || slices.ContainsFunc(info.Volumes, func(v Volume) bool {
		return slices.ContainsFunc(v.Bricks, func(brick string) bool { return strings.HasSuffix(brick, ":"+path) })
	}) {
		err = fmt.Errorf("%s is in use, or no brick", path)
	}
	if err != nil {
		return steward.None{}, err
	}
	return steward.None{}, os.RemoveAll(path)
}
