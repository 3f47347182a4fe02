// Package tunnel carries NFS over mutual TLS, from a private network namespace on the node to one in the
// server's pod. Neither the kernel's client nor NFS-Ganesha has a port that anything else can reach.
package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/mtls"
)

// protocol carries the version of the exchange: the server sends the byte accepted, and then all is NFS.
const protocol = "keelson-nfs/1"

const accepted = 1

// silenceLimit is how long a peer may leave packets unanswered before its connection is given up.
const silenceLimit = 30 * time.Second

func configFor(credentials mtls.Credentials) (*tls.Config, error) {
	config, err := credentials.Config()
	if err == nil {
		config.MinVersion, config.NextProtos = tls.VersionTLS13, []string{protocol}
	}
	return config, err
}

// Server is the end beside NFS-Ganesha.
type Server struct {
	Credentials mtls.Credentials
	// AllowPlain also admits the mounts that were made before there was a tunnel, and so anybody.
	AllowPlain bool
	// Dial connects to NFS-Ganesha.
	Dial func() (net.Conn, error)
}

// Serve works until the listener is closed.
func (s Server) Serve(listener net.Listener) error {
	config, err := configFor(s.Credentials)
	if err != nil {
		return err
	}
	return mtls.Serve(listener, func(conn net.Conn) {
		client, err := mtls.Admit(conn, config, s.AllowPlain)
		if err != nil {
			return
		}
		daemon, err := s.Dial()
		if err != nil {
			return
		}
		defer func() { _ = daemon.Close() }()
		if _, secure := client.(*tls.Conn); secure {
			if _, err := client.Write([]byte{accepted}); err != nil {
				return
			}
		}
		relay(client, daemon)
	})
}

// relay returns when either side has ended. The caller then closes both.
func relay(a, b net.Conn) {
	ended := make(chan struct{}, 2)
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go carry(a, b)
	go carry(b, a)
	<-ended
}

// Remote is what a node needs to reach a Server.
type Remote struct {
	// Address is host:port.
	Address     string           `json:"address"`
	Credentials mtls.Credentials `json:"credentials"`
}

// Dial returns a connection to NFS-Ganesha, once the server has accepted the certificate.
func (r Remote) Dial(ctx context.Context) (net.Conn, error) {
	config, err := configFor(r.Credentials)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, mtls.HandshakeTime)
	defer cancel()
	// The kernel's client sees only the loopback, so it is the tunnel that has to notice a server that has died.
	dialer := &net.Dialer{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceLimit.Milliseconds()))
		})
		return errors.Join(controlErr, err)
	}}
	conn, err := (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", r.Address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err = io.ReadFull(conn, make([]byte, 1)); !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s has not accepted the tunnel: %w", r.Address, err)
	}
	return conn, nil
}

// Carry takes one local connection to the server. It waits a while for a server that is down, since the
// kernel would connect again at once if it were turned away.
func (r Remote) Carry(local net.Conn) {
	for start := time.Now(); time.Since(start) < silenceLimit; time.Sleep(time.Second) {
		if server, err := r.Dial(context.Background()); err == nil {
			relay(local, server)
			_ = server.Close()
			return
		}
	}
}
