//go:build apiserver

package cephtest

import (
	"context"
	"net"
	"testing"
)

// StartGateway starts radosgw with Ceph's default zone and further arguments, and returns its URL.
func (c *Ceph) StartGateway(t testing.TB, args ...string) string {
	t.Helper()

	address, err := freeAddress()
	must(t, err)
	name := "rgw." + address
	line := []string{"radosgw", "--foreground", "--keyring=/etc/ceph/keyring", "--rgw-frontends=beast tcp_nodelay=1 endpoint=" + address}
	for _, setting := range settings {
		line = append(line, "--default-"+setting)
	}
	must(t, c.spawn(name, append(line, args...)))
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	must(t, c.poll(ctx, name, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return "http://" + address
}
