package server

import (
	"errors"
	"io/fs"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/drivers/nfs/tunnel"
)

// Transport says how clients reach the server.
type Transport string

// The transports, in the order in which an older cluster goes through them.
const (
	// Plain has NFS-Ganesha on the port itself, open to anybody.
	Plain Transport = ""
	// Mixed has the tunnel on the port, which also admits the mounts that were made without it.
	Mixed Transport = "mixed"
	// TLS admits only clients that have the cluster's certificate.
	TLS Transport = "tls"
)

const loopback = "127.0.0.1"

// private is NFS-Ganesha in a network of its own, behind the tunnel.
type private struct {
	settings Settings
	network  tunnel.Network
}

func (p private) dial() (conn net.Conn, err error) {
	err = p.network.Do(func() (err error) {
		conn, err = dialDaemon(p.settings.Port)
		return err
	})
	return conn, err
}

func dialDaemon(port int) (net.Conn, error) {
	return net.DialTimeout("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)), time.Second)
}

func (p private) start(daemon *exec.Cmd) error {
	credentials, err := mtls.Derive(p.settings.Key, mtls.Server)
	if err != nil {
		return err
	}
	if err := readdressClients(clientsDir); err != nil {
		// Their locks are lost, which is better than serving nobody.
		log.Printf("keeping the clients' right to reclaim their locks: %v", err)
	}
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(p.settings.Port))
	if err != nil {
		return err
	}
	go func() {
		log.Fatal(tunnel.Server{Credentials: credentials, AllowPlain: p.settings.Transport == Mixed, Dial: p.dial}.Serve(listener))
	}()
	return p.network.Do(func() error {
		// Only the steward needs these, for the network.
		for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN} {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
				return err
			}
		}
		return daemon.Start()
	})
}

// readdressClients lets the clients that came before the tunnel reclaim their locks through it. NFS-Ganesha
// records each as a folder ADDRESS-(NAME), two levels below dir, and now sees them all come from the loopback.
func readdressClients(dir string) error {
	records, err := filepath.Glob(filepath.Join(dir, "*", "*", "*-(*"))
	for _, record := range records {
		address, name, _ := strings.Cut(filepath.Base(record), "-(")
		seen := loopback
		if strings.Contains(address, ":") {
			seen = "::ffff:" + loopback
		}
		if address == seen {
			continue
		}
		if renameErr := os.Rename(record, filepath.Join(filepath.Dir(record), seen+"-("+name)); errors.Is(renameErr, fs.ErrExist) {
			err = errors.Join(err, os.RemoveAll(record))
		} else {
			err = errors.Join(err, renameErr)
		}
	}
	return err
}
