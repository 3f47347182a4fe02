package lab

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/network"
)

const (
	bridgeName     = "br0"
	deadBridgeName = "cut0"
)

// addresses are the two that a node can have.
func (n *node) addresses() []string {
	return []string{n.Site.Host(10 + n.Index), n.Site.Host(110 + n.Index)}
}

func (n *node) address() string {
	if n.Moved {
		return n.addresses()[1]
	}
	return n.addresses()[0]
}

func (n *node) podCIDR() string { return n.Site.PodsOf(n.Index) }

// address6 and podCIDR6 are empty in a lab without IPv6.
func (n *node) address6() string { return n.only6("fd00:200::1%d") }

func (n *node) podCIDR6() string { return n.only6("fd00:244:%d::/64") }

func (n *node) only6(format string) string {
	if !n.IPv6 {
		return ""
	}
	return fmt.Sprintf(format, n.Index)
}

// hardwareAddress is fixed, so that neighbours' caches still hold after a power cut.
func hardwareAddress(index int) net.HardwareAddr {
	return net.HardwareAddr{2, 0, 10, 200, 0, byte(index)}
}

func (s *state) inHub(do func() error) error { return s.Hub.Enter(unix.CLONE_NEWNET, do) }

// wireHub makes the switch, which has no link to the host and no default route.
func (s *state) wireHub() error {
	return s.inHub(func() error {
		for _, name := range []string{bridgeName, deadBridgeName} {
			bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
			bridge.Name, bridge.HardwareAddr = name, hardwareAddress(0)
			if err := netlink.LinkAdd(bridge); err != nil {
				return fmt.Errorf("the lab needs the kernel's bridge: %w", err)
			}
		}
		// A new namespace inherits this from the host; nodes route to each other directly.
		if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("0"), 0); err != nil {
			return err
		}
		return network.Configure(bridgeName, s.Site.Hub()+"/24", s.podRoutes(nil))
	})
}

// wireNode gives a node that is about to boot its one interface.
func (s *state) wireNode(n *node) error {
	err := s.inHub(func() error {
		attrs := netlink.NewLinkAttrs()
		attrs.Name = n.name()
		veth := netlink.NewVeth(attrs)
		veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = "eth0", hardwareAddress(n.Index), netlink.NsPid(n.Init.PID)
		if err := netlink.LinkAdd(veth); err != nil {
			return fmt.Errorf("the lab needs the kernel's veth: %w", err)
		}
		return netlink.LinkSetUp(veth)
	})
	if err != nil {
		return err
	}
	routes := s.podRoutes(n)
	// Traffic to a Service needs some route before kube-proxy's rules see it.
	routes["0.0.0.0/0"] = s.Site.Hub()
	return errors.Join(
		n.Init.Enter(unix.CLONE_NEWNET, func() error {
			if err := network.Configure("eth0", n.address()+"/24", routes); err != nil || !n.IPv6 {
				return err
			}
			clear(routes)
			for _, other := range s.Nodes {
				if other != n {
					routes[other.podCIDR6()] = other.address6()
				}
			}
			return network.Configure("eth0", n.address6()+"/64", routes)
		}),
		s.applyCut(n))
}

// wireMachine makes the port of a virtual machine that is about to boot, for QEMU to open.
func (s *state) wireMachine(n *node) error {
	return errors.Join(s.inHub(func() error {
		tap := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP}
		tap.Name = n.name()
		if err := netlink.LinkAdd(tap); err != nil {
			return fmt.Errorf("the lab needs the kernel's tap devices: %w", err)
		}
		return netlink.LinkSetUp(tap)
	}), s.applyCut(n))
}

// applyCut puts a node's port on the switch, or on one that is off. The link stays up, so
// the node gets no hint but silence. On no switch at all, the port would reach the hub itself.
func (s *state) applyCut(n *node) error {
	name := bridgeName
	if n.Cut {
		name = deadBridgeName
	}
	return s.inHub(func() error {
		port, portErr := netlink.LinkByName(n.name())
		bridge, bridgeErr := netlink.LinkByName(name)
		if err := errors.Join(portErr, bridgeErr); err != nil {
			return err
		}
		return netlink.LinkSetMaster(port, bridge)
	})
}

// unwireNode goes before the kill, so that peers get no reset from the dying sockets.
func (s *state) unwireNode(n *node) error {
	if !s.Hub.Alive() {
		return nil
	}
	return s.inHub(func() error {
		port, err := netlink.LinkByName(n.name())
		if err == nil {
			err = netlink.LinkDel(port)
		}
		if errors.As(err, &netlink.LinkNotFoundError{}) || errors.Is(err, unix.ENODEV) {
			return nil
		}
		return err
	})
}

// reroute tells the hub and the nodes that are on, except for virtual machines, of a node's new address.
func (s *state) reroute(moved *node) error {
	_, pods, err := net.ParseCIDR(moved.podCIDR())
	replace := func() error { return netlink.RouteReplace(&netlink.Route{Dst: pods, Gw: net.ParseIP(moved.address())}) }
	errs := []error{err, s.inHub(replace)}
	for _, n := range s.Nodes {
		if n.Init.Alive() && !n.Virtual {
			errs = append(errs, n.Init.Enter(unix.CLONE_NEWNET, replace))
		}
	}
	return errors.Join(errs...)
}

func (s *state) podRoutes(except *node) map[string]string {
	routes := map[string]string{}
	for _, n := range s.Nodes {
		if n != except {
			routes[n.podCIDR()] = n.address()
		}
	}
	return routes
}
