package lab

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// APIServer returns the API server's address on the nodes' network.
func (l *Lab) APIServer() string { return "https://" + l.site.API() }

func (l *Lab) liveNode(name string) (*state, *node, error) {
	s, err := l.running()
	if err != nil {
		return nil, nil, err
	}
	n, err := s.node(name)
	if err == nil && !n.Init.Alive() {
		err = fmt.Errorf("%s is off", name)
	}
	return s, n, err
}

// enterableNode returns a node that is on, and whose namespaces the host can enter.
func (l *Lab) enterableNode(name string) (*node, error) {
	_, n, err := l.liveNode(name)
	if err == nil && n.Virtual {
		err = fmt.Errorf("%s is a virtual machine, whose files and network only its own programs can reach", name)
	}
	return n, err
}

// HostPath returns the path by which the host reaches one of a node's files or sockets.
func (l *Lab) HostPath(name, path string) (string, error) {
	n, err := l.enterableNode(name)
	if err != nil {
		return "", err
	}
	return n.Init.Path(path), nil
}

// InNetwork runs do in a node's network. Sockets that it opens and processes that it starts stay there.
func (l *Lab) InNetwork(name string, do func() error) error {
	n, err := l.enterableNode(name)
	if err != nil {
		return err
	}
	return n.Init.Enter(unix.CLONE_NEWNET, do)
}

// Dial connects from a node to an IP address and port.
func (l *Lab) Dial(ctx context.Context, name, address string) (conn net.Conn, err error) {
	// A name would be looked up, and dialled, on other threads, which are in the host's network.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	err = l.InNetwork(name, func() error {
		conn, err = (&net.Dialer{}).DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}

// Hub returns the address at which nodes and pods reach what Listen opens. The API server reaches it on loopback.
func (l *Lab) Hub() string { return l.site.Hub() }

// Listen opens a port in the lab that outlasts any node.
func (l *Lab) Listen() (listener net.Listener, err error) {
	s, err := l.running()
	if err != nil {
		return nil, err
	}
	err = s.inHub(func() error {
		listener, err = net.Listen("tcp4", ":0")
		return err
	})
	return listener, err
}

// Outside runs one of the nodes' programs as a machine outside Kubernetes would: on the nodes' network, at an
// address that is no node's.
func (l *Lab) Outside(ctx context.Context, args ...string) (string, error) {
	s, err := l.running()
	if err != nil {
		return "", err
	}
	n, err := l.enterableNode(s.Nodes[0].name())
	if err != nil {
		return "", err
	}
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--target", strconv.Itoa(n.Init.PID), "--mount", "--root", "--wd"}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err = s.inHub(cmd.Start); err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, &out)
	}
	return out.String(), err
}
