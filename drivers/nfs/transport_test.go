package nfs

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/nfs/server"
)

func TestNextTransport(t *testing.T) {
	old := func(name string) driver.Node { return driver.Node{Name: name, Clients: []v1alpha1.VolumeClient{{}}} }
	upgraded := func(name string, users ...string) driver.Node {
		node := old(name)
		node.Mounts = &v1alpha1.MountReport{Unauthenticated: users}
		return node
	}
	for name, c := range map[string]struct {
		from, want server.Transport
		nodes      []driver.Node
		says       string
	}{
		"the server's helper is old":       {server.Plain, server.Plain, []driver.Node{old("a"), upgraded("b")}, "upgraded agent on a"},
		"nothing is mounted":               {server.Plain, server.TLS, []driver.Node{upgraded("a"), upgraded("b")}, "restarting"},
		"an old mount is left":             {server.Plain, server.Mixed, []driver.Node{upgraded("a"), upgraded("b", "pod x/y")}, "restarting"},
		"it is still there":                {server.Mixed, server.Mixed, []driver.Node{upgraded("a"), upgraded("b", "pod x/y")}, "pod x/y on b"},
		"an old agent may have one":        {server.Mixed, server.Mixed, []driver.Node{upgraded("a"), old("b")}, "upgraded agent on b"},
		"a node has never had an agent":    {server.Mixed, server.TLS, []driver.Node{upgraded("a"), {Name: "b"}}, "restarting"},
		"a node returns with an old mount": {server.TLS, server.TLS, []driver.Node{upgraded("a", "pod x/y")}, "no longer reach their data"},
		"it never opens again":             {server.TLS, server.TLS, []driver.Node{upgraded("a"), old("b")}, "[]"},
	} {
		got, says := nextTransport(state{Node: "a", Transport: c.from}, c.nodes), fmt.Sprint(exposure(c.from, c.nodes))
		if got != c.want || !strings.Contains(says, c.says) {
			t.Errorf("%s: got %q and %s, want %q and %q", name, got, says, c.want, c.says)
		}
	}
}
