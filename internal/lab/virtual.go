package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/machine"
	"keelson.dev/keelson/internal/lab/process"
	"keelson.dev/keelson/internal/lab/supply"
)

// NodeReboot restarts a virtual machine in good order, and waits until it is Ready unless it is cut off.
// It holds no lock, so a machine that hangs can be switched off meanwhile.
func (l *Lab) NodeReboot(ctx context.Context, name string) error {
	s, n, err := l.liveNode(name)
	if err != nil {
		return err
	}
	if !n.Virtual {
		return fmt.Errorf("%s is not a virtual machine, so it cannot shut down: use node off and node on, or up --vms", name)
	}
	since, err := l.machine(s, n).Reboot(ctx)
	if err != nil {
		return fmt.Errorf("%w (see %s)", err, l.LogDir(name))
	}
	return l.awaitNode(ctx, s, n, since)
}

// Hang stops a virtual machine's processor until the work is done. Its connections stay open.
func (l *Lab) Hang(name string, work func()) (err error) {
	_, n, err := l.liveNode(name)
	if err != nil {
		return err
	}
	if !n.Virtual || !n.Init.Alive() {
		return fmt.Errorf("%s is not a virtual machine that is on", name)
	}
	if err := unix.Kill(n.Init.PID, unix.SIGSTOP); err != nil {
		return err
	}
	defer func() { err = unix.Kill(n.Init.PID, unix.SIGCONT) }()
	work()
	return nil
}

func (l *Lab) platform(ctx context.Context, kernel string, images image.Set) (p machine.Platform, err error) {
	s, err := supply.New(l.progress)
	if err != nil {
		return p, err
	}
	p.Cache = s.Cache.Path()
	if p.Image, err = s.Images.Machine(ctx, kernel, images); err != nil {
		return p, err
	}
	if p.KVM = machine.KVMWorks(ctx, p.Image); !p.KVM {
		l.progress("KVM does not work on this host, so virtual machines are emulated, and slow")
	}
	return p, nil
}

func (l *Lab) machine(s *state, n *node) machine.Machine {
	m := machine.Machine{
		Platform: s.Platform, Node: l.guestConfig(s, n), Index: n.Index, Process: n.Init,
		HardwareAddress: hardwareAddress(n.Index), Routes: s.podRoutes(n), Disks: map[string]machine.Disk{},
	}
	m.Routes["0.0.0.0/0"] = s.Site.Hub()
	for _, other := range s.Nodes {
		if other != n && n.IPv6 {
			m.Routes[other.podCIDR6()] = other.address6()
		}
	}
	for letter, d := range n.Disks {
		if !d.Pulled {
			m.Disks[letter] = d.Hardware
		}
	}
	return m
}

func (l *Lab) startMachine(s *state, n *node) error {
	if err := l.machine(s, n).Configure(); err != nil {
		return err
	}
	return s.inHub(func() error {
		return l.spawn(daemon{
			role: roleMachine, dir: l.nodeDir(n), log: filepath.Join(l.LogDir(n.name()), "init.log"), cgroup: s.nodeCgroup(n),
			prepare: func(id process.ID) error {
				n.Init = id
				return errors.Join(l.save(s), s.wireMachine(n))
			},
		})
	})
}

// stopMachine also clears up after a machine that has switched itself off.
func (s *state) stopMachine(n *node) error {
	if err := errors.Join(end(s.nodeCgroup(n), n.Init), s.unwireNode(n)); err != nil {
		return fmt.Errorf("switch %s off: %w", n.name(), err)
	}
	n.Init = process.ID{}
	return nil
}

// rerouteMachines tells the virtual machines that are on of a node's new address.
func (l *Lab) rerouteMachines(ctx context.Context, s *state, moved *node) (err error) {
	for _, n := range s.Nodes {
		if m := l.machine(s, n); n.Virtual && n.Init.Alive() {
			route := "ip route replace " + moved.podCIDR() + " via " + moved.address()
			err = errors.Join(err, m.WriteNetwork(), m.AwaitBoot(ctx), m.Shell(ctx, route))
		}
	}
	return err
}
