package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/machine"
	"keelson.dev/keelson/internal/lab/network"
	"keelson.dev/keelson/internal/lab/process"
	"keelson.dev/keelson/internal/lab/supply"
)

// ErrNotRunning means that there is no lab, or only the remains of one.
var ErrNotRunning = errors.New("no lab is running: start one with keelson-lab up")

// state is what a later command needs to find the lab. Whatever would be left on the host
// is saved here before it is made.
type state struct {
	// Name is that of the lab's cgroup under Caller.
	Name   string
	Caller cgroup.Group
	Boot   string
	Site   network.Site `json:",omitempty"`

	Programs supply.Programs
	Images   image.Set
	Platform machine.Platform `json:",omitzero"`

	Hub, Control process.ID
	Nodes        []*node
	// NextLoop only grows, so no disk ever gets a kernel name that one had before.
	NextLoop int
	// HostLoops were there before the lab, which never opens them.
	HostLoops []loop.Device
}

type node struct {
	Index int
	Site  network.Site `json:",omitempty"`
	// Virtual is true of a virtual machine. Its Init is QEMU, which has the host's files and the hub's network.
	Virtual bool `json:",omitempty"`
	Init    process.ID
	Cut     bool
	IPv6    bool
	// Moved is true while the node has its second address.
	Moved bool `json:",omitempty"`
	Disks map[string]*disk
	// Loops are the numbers of the devices that the lab has added for the node's disks.
	Loops []int
}

type disk struct {
	Hardware machine.Disk
	Pulled   bool
	// Moved is true of a pulled disk that is now in another node.
	Moved bool `json:",omitempty"`
	// Device is what a node that is not virtual sees, while it is on and the disk is in.
	Device loop.Device `json:",omitzero"`
}

func (n *node) name() string { return fmt.Sprintf("node%d", n.Index) }

func (s *state) cgroup() cgroup.Group { return s.Caller.Child(s.Name) }

func (s *state) node(name string) (*node, error) {
	for _, n := range s.Nodes {
		if n.name() == name {
			return n, nil
		}
	}
	return nil, fmt.Errorf("there is no node %q: the lab has node1 to node%d", name, len(s.Nodes))
}

func (l *Lab) save(s *state) error { return folder.WriteJSON(l.home.Path("state.json"), s) }

func (l *Lab) read() (*state, error) {
	var s state
	err := folder.ReadJSON(l.home.Path("state.json"), &s)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNotRunning
	}
	return &s, err
}

func (l *Lab) running() (*state, error) {
	s, err := l.read()
	if err == nil && !s.Hub.Alive() {
		err = ErrNotRunning
	}
	return s, err
}

// change runs do on the running lab, under the lock, and saves what it changed even if it fails.
func (l *Lab) change(ctx context.Context, do func(*state) error) error {
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	s, err := l.running()
	if err != nil {
		return err
	}
	return errors.Join(do(s), l.save(s))
}

func (l *Lab) changeNode(ctx context.Context, name string, do func(*state, *node) error) error {
	return l.change(ctx, func(s *state) error {
		n, err := s.node(name)
		if err != nil {
			return err
		}
		return do(s, n)
	})
}
