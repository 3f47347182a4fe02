package network

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// trunk names both ends of the link between the two sites' hubs.
const trunk = "trunk0"

func (s Site) trunkAddress() string { return fmt.Sprintf("10.202.0.%d", 1+s) }

// AddTrunk links this hub to the one that another process holds.
func AddTrunk(otherPID int) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = trunk
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerNamespace = trunk, netlink.NsPid(otherPID)
	return netlink.LinkAdd(veth)
}

// RemoveTrunk unlinks the hubs. That of a site that has ended lives on for as long as a client has a connection in it.
func RemoveTrunk() error {
	return netlink.LinkDel(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: trunk}})
}

// OpenTrunk makes this site's hub a router to the other site.
func (s Site) OpenTrunk() error {
	return errors.Join(
		Configure(trunk, s.trunkAddress()+"/24", nil),
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0),
		s.RouteTrunk(true))
}

// RouteTrunk has this site's hub pass on what is for the other site's nodes and pods, or drop it in silence.
func (s Site) RouteTrunk(open bool) error {
	other := 1 - s
	for _, destination := range []string{other.Host(0) + "/24", other.Pods()} {
		_, network, err := net.ParseCIDR(destination)
		if err != nil {
			return err
		}
		route := &netlink.Route{Dst: network, Type: unix.RTN_BLACKHOLE}
		if open {
			route = &netlink.Route{Dst: network, Gw: net.ParseIP(other.trunkAddress())}
		}
		if err := netlink.RouteReplace(route); err != nil {
			return fmt.Errorf("route to %s: %w", destination, err)
		}
	}
	return nil
}
