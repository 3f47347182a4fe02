package launch

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
)

// EnvAddresses is the variable that holds the pod's addresses, with commas between them.
const EnvAddresses = "POD_IPS"

// Network is the part of Settings that says where a daemon listens.
type Network struct {
	IPv6 bool `json:"ipv6,omitempty"`
	// Public and Cluster are lists of CIDRs. Without them, the daemon uses its pod's address.
	Public  string `json:"public,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Encrypt bool   `json:"encrypt,omitempty"`
	// Legacy is true if the daemon also listens for msgr1, which a monitor does on LegacyPort.
	Legacy bool `json:"legacy,omitempty"`
}

// LegacyPort is the monitors' usual port for msgr1.
const LegacyPort = 6789

// vector is a monitor's address as Ceph writes it.
func (n Network) vector(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil && n.Legacy {
		return "[v2:" + address + ",v1:" + net.JoinHostPort(host, strconv.Itoa(LegacyPort)) + "]"
	}
	return cephx.Vector(address)
}

func (s *Settings) networkArgs(podAddresses string) ([]string, error) {
	var args []string
	if s.Network.IPv6 {
		args = []string{"--ms-bind-ipv6=true", "--ms-bind-ipv4=false"}
	}
	if s.Network.Encrypt {
		for _, mode := range []string{"cluster", "service", "client", "mon-cluster", "mon-service", "mon-client"} {
			args = append(args, "--ms-"+mode+"-mode=secure")
		}
	}
	if s.Network.Cluster != "" {
		args = append(args, "--cluster-network", s.Network.Cluster)
	}
	switch {
	case s.Network.Public != "":
		return append(args, "--public-network", s.Network.Public), nil
	case s.Gateway != nil || (s.Monitor != nil && !s.Monitor.BehindService):
		return args, nil
	}
	var own netip.Addr
	for text := range strings.SplitSeq(podAddresses, ",") {
		if address, err := netip.ParseAddr(text); err == nil && address.Is6() == s.Network.IPv6 {
			own = address
		}
	}
	if !own.IsValid() {
		return nil, fmt.Errorf("the pod has no address of spec.network.family, only %s", podAddresses)
	}
	if s.Monitor != nil && s.Network.Legacy {
		// Without a port, a monitor listens on both of the usual ones.
		return append(args, "--public-bind-addr", netip.AddrPortFrom(own, 0).String()), nil
	} else if s.Monitor != nil {
		service, err := netip.ParseAddrPort(s.Monitor.Address)
		return append(args, "--public-bind-addr", "v2:"+netip.AddrPortFrom(own, service.Port()).String()), err
	}
	anyPort := netip.AddrPortFrom(own, 0).String()
	if s.OSD != nil && s.Network.Cluster == "" {
		args = append(args, "--cluster-addr", anyPort)
	}
	return append(args, "--public-addr", anyPort), nil
}
