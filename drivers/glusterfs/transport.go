package glusterfs

import (
	"context"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/logins"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
	"keelson.dev/keelson/kit"
)

// tlsOptions turn on TLS for a volume's data. Bricks and clients heed them only when they start.
var tlsOptions = []glusterd.Option{{Name: "server.ssl", Value: "on"}, {Name: "client.ssl", Value: "on"}}

// transportOf keeps a node that has yet to join from behind the bridge, where it would take the bridge's
// address for that of the peer that invites it.
func (st *state) transportOf(m *member) glusterd.Transport {
	switch {
	case m.Joined:
		return st.Transport
	case st.Transport.UsesTLS():
		return glusterd.TLS
	}
	return glusterd.Plain
}

// catchUp keeps a state that has come from an old backup from taking the nodes back to an earlier transport.
// A node that has just joined may be one step ahead, so it goes by the least advanced of those that answer.
func (v *view) catchUp() {
	least, found := glusterd.TLS, false
	for _, m := range v.Members {
		if running := v.states[m.Node]; running != nil && m.Joined {
			if found = true; least.Follows(running.Transport) {
				least = running.Transport
			}
		}
	}
	if found && least.Follows(v.Transport) {
		v.Format, v.Transport = stateFormat, least
	}
}

// migration is what decides the next step from Plain to TLS.
type migration struct {
	transport glusterd.Transport
	// oldHelpers are the members whose agent has yet to bring a helper that knows TLS.
	oldHelpers []string
	// behind are the members that do not answer, or do not run the cluster's transport.
	behind   []string
	holdouts logins.Holdouts
	// plainVolumes lack tlsOptions.
	plainVolumes []string
}

func (v *view) migration(nodes []driver.Node) migration {
	m := migration{transport: v.Transport, holdouts: logins.Find(nodes)}
	for i := range v.Members {
		member := &v.Members[i]
		if slices.Contains(m.holdouts.Nodes, member.Node) {
			m.oldHelpers = append(m.oldHelpers, member.Node)
		}
		if running := v.states[member.Node]; member.Joined && (running == nil || running.Transport != v.Transport) {
			m.behind = append(m.behind, member.Node)
		}
	}
	if v.lead != nil {
		for _, vol := range v.states[v.lead.Node].Volumes {
			if slices.ContainsFunc(tlsOptions, func(o glusterd.Option) bool { return vol.Option(o.Name) != o.Value }) {
				m.plainVolumes = append(m.plainVolumes, vol.Name)
			}
		}
	}
	return m
}

// next returns the transport that the nodes should run, and the volumes to give tlsOptions first.
func (m migration) next() (transport glusterd.Transport, secure []string) {
	switch {
	case m.transport == glusterd.Plain && len(m.oldHelpers) == 0:
		return glusterd.BridgedPlain, nil
	case m.transport == glusterd.Plain || m.transport == glusterd.TLS || len(m.behind) > 0 || !m.holdouts.None():
		return m.transport, nil
	case len(m.plainVolumes) > 0:
		return m.transport, m.plainVolumes
	case m.transport == glusterd.BridgedPlain:
		return glusterd.BridgedTLS, nil
	}
	return glusterd.TLS, nil
}

// admitsCertificates reports whether every node does, so that new mounts can use them.
func (v *view) admitsCertificates() bool {
	return v.Transport.UsesTLS() || v.Bridged
}

// migrate takes a cluster that was made without TLS one step further. Each step restarts the nodes one by one.
func (s *system) migrate(ctx context.Context, v *view, nodes []driver.Node) error {
	m := v.migration(nodes)
	v.Bridged = v.Bridged || (m.transport == glusterd.BridgedPlain && len(m.behind) == 0)
	transport, secure := m.next()
	if transport != v.Transport {
		v.Format, v.Transport = stateFormat, transport
	}
	if len(secure) == 0 {
		return nil
	}
	s.changes.Lock()
	defer s.changes.Unlock()
	for _, name := range secure {
		command := "volume set " + name
		for _, o := range tlsOptions {
			command += " " + o.Name + " " + o.Value
		}
		if err := s.run(ctx, v, command); err != nil {
			return err
		}
	}
	return kit.Waiting("Securing", "Turning on TLS for %s", kit.Names(secure))
}

// exposure says why strangers can still get in, if they can.
func (v *view) exposure(nodes []driver.Node) []driver.Problem {
	m := v.migration(nodes)
	// A node that is down lets nobody in, and is told what to run when it returns.
	open := slices.ContainsFunc(v.Members, func(m member) bool { return v.states[m.Node] != nil && v.states[m.Node].Transport != glusterd.TLS })
	switch {
	case m.transport == glusterd.TLS && !open:
		return m.holdouts.LockedOut()
	case m.transport == glusterd.Plain && len(m.oldHelpers) > 0:
		return []driver.Problem{logins.Problem(logins.Holdouts{Nodes: m.oldHelpers}.Advice())}
	case m.transport != glusterd.TLS && v.admitsCertificates() && !m.holdouts.None():
		return []driver.Problem{logins.Problem(m.holdouts.Advice())}
	case len(m.behind) > 0:
		return []driver.Problem{logins.Problem("To change that, glusterd restarts node by node; it has yet to on " + kit.Names(m.behind))}
	}
	return []driver.Problem{logins.Problem("To change that, glusterd restarts node by node")}
}
