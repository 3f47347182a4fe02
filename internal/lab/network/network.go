// Package network has the addresses of the lab's sites, and sets up the interfaces of the namespace that the calling
// thread is in. The addresses exist only in the lab's namespaces, so they clash with none of the host's.
package network

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Site is one of the lab's Kubernetes clusters.
type Site int

// A is the site of a lab that has only one.
const (
	A Site = iota
	B
)

// Both sites have the same addresses for their Services, as two real clusters often do.
const (
	Services   = "10.96.0.0/16"
	APIService = "10.96.0.1"
)

// ParseSite reads a site's name.
func ParseSite(name string) (Site, error) {
	for _, site := range []Site{A, B} {
		if site.String() == name {
			return site, nil
		}
	}
	return A, fmt.Errorf("the sites are a and b, not %q", name)
}

func (s Site) String() string { return string(rune('a' + s)) }

// Host returns an address on the nodes' network.
func (s Site) Host(number int) string { return fmt.Sprintf("10.%d.0.%d", 200+s, number) }

// Hub is the address of the control plane and DNS, and the nodes' gateway.
func (s Site) Hub() string { return s.Host(1) }

// API is the API server's host and port.
func (s Site) API() string { return s.Hub() + ":6443" }

// Pods is the network of all pods.
func (s Site) Pods() string { return fmt.Sprintf("10.%d.0.0/16", 244+s) }

// PodsOf is the network of one node's pods.
func (s Site) PodsOf(node int) string { return fmt.Sprintf("10.%d.%d.0/24", 244+s, node) }

// Configure brings up loopback and one interface. routes maps destinations to gateways.
func Configure(name, address string, routes map[string]string) error {
	loopback, loopbackErr := netlink.LinkByName("lo")
	link, linkErr := netlink.LinkByName(name)
	addr, addrErr := netlink.ParseAddr(address)
	if err := errors.Join(loopbackErr, linkErr, addrErr); err != nil {
		return err
	}
	// The lab hands out the addresses, so there is no duplicate to wait for.
	addr.Flags = unix.IFA_F_NODAD
	if err := errors.Join(netlink.LinkSetUp(loopback), netlink.AddrAdd(link, addr), netlink.LinkSetUp(link)); err != nil {
		return fmt.Errorf("configure %s: %w", name, err)
	}
	for destination, gateway := range routes {
		_, network, err := net.ParseCIDR(destination)
		if err == nil {
			err = netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: network, Gw: net.ParseIP(gateway)})
		}
		if err != nil {
			return fmt.Errorf("route to %s: %w", destination, err)
		}
	}
	return nil
}
