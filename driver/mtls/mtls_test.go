package mtls

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"reflect"
	"testing"
	"time"
)

func configOf(t *testing.T, key byte, role Role) *tls.Config {
	c, err := Derive([32]byte{key}, role)
	if err != nil {
		t.Fatal(err)
	}
	config, err := c.Config()
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestDerivationNeverChanges(t *testing.T) {
	first, _ := Derive([32]byte{1}, Client)
	second, _ := Derive([32]byte{1}, Client)
	if !reflect.DeepEqual(first, second) {
		t.Error("two derivations differ")
	}
	if got := fmt.Sprintf("%.8x", sha256.Sum256(append(first.Authority, first.Key...))); got != "f7b1412d7dedfea5" {
		t.Errorf("the authority or the key has changed (%s), which would cut off running mounts", got)
	}
}

func TestAdmit(t *testing.T) {
	server, client := configOf(t, 1, Server), configOf(t, 1, Client)
	at := func(c *tls.Config, year int) *tls.Config {
		c = c.Clone()
		c.Time = func() time.Time { return time.Date(year, time.June, 1, 0, 0, 0, 0, time.UTC) }
		return c
	}
	foreign := configOf(t, 2, Client)
	foreign.InsecureSkipVerify = true
	for name, c := range map[string]struct {
		server, client   *tls.Config
		allowPlain, want bool
	}{
		"a node":                            {server, client, false, true},
		"a node in a thousand years":        {at(server, 3026), at(client, 3026), false, true},
		"a node whose clock was reset":      {at(server, 1970), at(client, 1970), false, true},
		"another cluster's node":            {server, foreign, true, false},
		"no certificate":                    {server, &tls.Config{InsecureSkipVerify: true}, true, false},
		"no TLS":                            {server, nil, false, false},
		"no TLS, while that is allowed":     {server, nil, true, true},
		"a node that passes for the server": {client, client, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = listener.Close() }()
			go func() {
				_ = Serve(listener, func(conn net.Conn) {
					if admitted, err := Admit(conn, c.server, c.allowPlain); err == nil {
						call := make([]byte, 1)
						_, _ = admitted.Read(call)
						_, _ = admitted.Write(call)
					}
				})
			}()
			conn, err := net.Dial("tcp", listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			if c.client != nil {
				conn = tls.Client(conn, c.client)
			}
			defer func() { _ = conn.Close() }()
			reply := make([]byte, 1)
			_, _ = conn.Write([]byte{0x80})
			if _, err := conn.Read(reply); (reply[0] == 0x80) != c.want {
				t.Errorf("the reply is %x, %v", reply, err)
			}
		})
	}
}
