package nfs

import (
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/logins"
	"keelson.dev/keelson/drivers/nfs/server"
)

// nextTransport takes a cluster that was made without the tunnel to one that admits nothing else. Each change
// restarts the server, and none cuts off a mount.
func nextTransport(st state, nodes []driver.Node) server.Transport {
	// The agent brings the helper, which must know the tunnel before the server restarts.
	helperIsReady := slices.ContainsFunc(nodes, func(n driver.Node) bool { return n.Name == st.Node && n.Mounts != nil })
	switch {
	case st.Transport == server.TLS || !helperIsReady:
		return st.Transport
	case logins.Find(nodes).None():
		return server.TLS
	}
	return server.Mixed
}

// exposure goes by the transport of the server that is running, not by the one that is planned.
func exposure(running server.Transport, nodes []driver.Node) []driver.Problem {
	switch holdouts := logins.Find(nodes); {
	case running == server.TLS:
		return holdouts.LockedOut()
	case holdouts.None() || (running == server.Plain && len(holdouts.Nodes) == 0):
		return []driver.Problem{logins.Problem("The server is restarting to change that")}
	case running == server.Plain:
		return []driver.Problem{logins.Problem(logins.Holdouts{Nodes: holdouts.Nodes}.Advice())}
	default:
		return []driver.Problem{logins.Problem(holdouts.Advice())}
	}
}
