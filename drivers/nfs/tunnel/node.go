package tunnel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/detached"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/driver/mtls"
)

// Host is where the kernel's client finds the tunnel in a mount's Network, on NFS's usual port.
const Host = "127.0.0.1"

const (
	// planFile exists for as long as the tunnel is wanted.
	planFile    = "tunnel.json"
	planFormat  = 1
	networkFile = "tunnel.network"
	// lingerTime is how long a tunnel that is no longer wanted waits for the kernel to connect again.
	lingerTime = 10 * time.Second
)

type plan struct {
	Format int `json:"format"`
	Remote
}

// Node is the end of one mount's tunnel: a process that outlives the agent.
type Node struct {
	// Dir is the mount's folder.
	Dir string
	// Command is a program that calls Run, with its arguments.
	Command []string
}

// changing keeps Mend from starting a tunnel that is being opened or closed.
var changing sync.Mutex

// Open starts the tunnel, and returns the network in which to mount.
func (n Node) Open(remote Remote) (Network, error) {
	changing.Lock()
	defer changing.Unlock()
	text, err := json.Marshal(plan{planFormat, remote})
	if err != nil {
		return Network{}, err
	}
	network, err := NewNetwork()
	if err != nil {
		return Network{}, err
	}
	if err = errors.Join(network.pin(filepath.Join(n.Dir, networkFile)), os.WriteFile(filepath.Join(n.Dir, planFile), text, 0o600)); err == nil {
		err = n.start(network)
	}
	if err != nil {
		return Network{}, errors.Join(err, network.Close())
	}
	return network, nil
}

func (n Node) start(network Network) error {
	var socket *os.File
	if err := network.Do(func() error {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.ParseIP(Host), Port: 2049})
		if err != nil {
			return err
		}
		socket, err = listener.File()
		return errors.Join(err, listener.Close())
	}); err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	input, err := os.Open(filepath.Join(n.Dir, planFile))
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	cmd := exec.Command(n.Command[0], n.Command[1:]...)
	cmd.Stdin, cmd.ExtraFiles = input, []*os.File{socket}
	return detached.Start(n.Dir, cmd)
}

// Mend starts the tunnel again if it has died. The kernel's client waits for it meanwhile, as for a server.
func (n Node) Mend() error {
	changing.Lock()
	defer changing.Unlock()
	if _, err := os.Stat(filepath.Join(n.Dir, planFile)); errors.Is(err, fs.ErrNotExist) || detached.Running(n.Dir) {
		return nil
	}
	network, err := openNetwork(filepath.Join(n.Dir, networkFile))
	if err != nil {
		return err
	}
	return errors.Join(n.start(network), network.Close())
}

// Close lets the tunnel end once the kernel has stopped using it. That may be well after the unmount, if
// another mount namespace still has the volume; without the tunnel its last writes would hang for good.
func (n Node) Close() error {
	changing.Lock()
	defer changing.Unlock()
	network := filepath.Join(n.Dir, networkFile)
	return errors.Join(os.RemoveAll(filepath.Join(n.Dir, planFile)), detached.Disown(n.Dir), mounts.Unmount(network, true), os.RemoveAll(network))
}

// Run is the tunnel's process. It has its plan as standard input, and its listener as the next free descriptor.
func Run() error {
	var p plan
	if json.NewDecoder(os.Stdin).Decode(&p) != nil || p.Format != planFormat {
		return fmt.Errorf("%s is damaged, or was written by a later version of Keelson", planFile)
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	// inUse is held for reading by each connection.
	var inUse sync.RWMutex
	go func() {
		_ = mtls.Serve(listener, func(conn net.Conn) {
			inUse.RLock()
			defer inUse.RUnlock()
			p.Carry(conn)
		})
	}()
	const every = 2 * time.Second
	for idle := time.Duration(0); idle < lingerTime; time.Sleep(every) {
		var stat unix.Stat_t
		if closed := unix.Fstat(0, &stat) == nil && stat.Nlink == 0; closed && inUse.TryLock() {
			inUse.Unlock()
			idle += every
		} else {
			idle = 0
		}
	}
	return nil
}
