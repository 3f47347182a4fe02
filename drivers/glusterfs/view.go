package glusterfs

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
	"keelson.dev/keelson/kit"
)

const (
	// freshFor lets the passes that one event sets off share their reads, and silentFor spares them a dead node.
	freshFor  = 500 * time.Millisecond
	silentFor = 3 * time.Second
	// settleTime is how long clients and the healer take to find a brick that has started.
	settleTime = 10 * time.Second
)

type answer struct {
	sync.Mutex
	until time.Time
	state *glusterd.State
}

// view is what the nodes say at one moment.
type view struct {
	*state
	spec *v1alpha1.StorageClusterSpec
	// states are those of the nodes that answer, and lead is the one that commands go to.
	states map[string]*glusterd.State
	lead   *member
}

func (s *system) view(ctx context.Context, c *driver.Cluster) (*view, error) {
	st, err := decodeState(c.Identity)
	if err != nil {
		return nil, err
	}
	found := make([]*glusterd.State, len(st.Members))
	var asking sync.WaitGroup
	for i := range st.Members {
		asking.Go(func() { found[i] = s.ask(ctx, st.steward(&st.Members[i])) })
	}
	asking.Wait()
	v := &view{state: st, spec: &c.Spec, states: map[string]*glusterd.State{}}
	best := -1
	for i, state := range found {
		if m := &st.Members[i]; state != nil {
			v.states[m.Node] = state
			// A node that has lost its state, or is cut off, has fewer peers than the others.
			if score := 2 * connected(state); m.Joined && !c.Spec.RetiresNode(m.Node) && score+1 > best {
				v.lead, best = m, score+1
			} else if m.Joined && score > best {
				v.lead, best = m, score
			}
		}
	}
	v.catchUp()
	return v, nil
}

const inPool = "Peer in Cluster"

func connected(state *glusterd.State) (n int) {
	for _, peer := range state.Peers {
		if peer.Connected && peer.State == inPool {
			n++
		}
	}
	return n
}

// ask returns nil for a node that does not answer. Its pod says why.
func (s *system) ask(ctx context.Context, c steward.Client) *glusterd.State {
	s.mu.Lock()
	a := cmp.Or(s.answers[c.Address], &answer{})
	s.answers[c.Address] = a
	s.mu.Unlock()
	a.Lock()
	defer a.Unlock()
	if time.Now().After(a.until) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		start := time.Now()
		state, err := glusterd.Describe.Call(ctx, c, steward.None{})
		if a.state, a.until = &state, time.Now().Add(freshFor); err != nil {
			if a.state = nil; time.Since(start) > time.Second {
				a.until = time.Now().Add(silentFor)
			}
		}
	}
	return a.state
}

// pool is a view that has a lead.
func (s *system) pool(ctx context.Context, c *driver.Cluster) (*view, error) {
	v, err := s.view(ctx, c)
	if err == nil && v.lead == nil {
		err = kit.Waiting("Unreachable", "No glusterd of the trusted pool answers; `kubectl get storagenodes` says why")
	}
	return v, err
}

// run sends commands in order, each split at spaces.
func (s *system) run(ctx context.Context, v *view, commands ...string) error {
	for _, command := range commands {
		_, err := glusterd.Run.Call(ctx, v.steward(v.lead), strings.Fields(command))
		s.mu.Lock()
		clear(s.answers)
		s.mu.Unlock()
		if err != nil {
			return folders.Explain(err)
		}
	}
	return nil
}

func (v *view) peer(m *member) *glusterd.Peer {
	peers := v.states[v.lead.Node].Peers
	if i := slices.IndexFunc(peers, func(p glusterd.Peer) bool { return p.Address == m.Address }); i >= 0 {
		return &peers[i]
	}
	return nil
}

// serves reports whether a node answers, and is connected within the pool.
func (v *view) serves(m *member) bool {
	peer := v.peer(m)
	return v.states[m.Node] != nil && (m == v.lead || (peer != nil && peer.Connected && peer.State == inPool))
}

// place is a device on its node.
type place struct {
	*member
	device
	// state is empty while the node is down.
	state      glusterd.Device
	nodeUptime time.Duration
	leaving    bool
}

func (v *view) places() []place {
	var places []place
	for i := range v.Members {
		m := &v.Members[i]
		for _, d := range m.Devices {
			p := place{member: m, device: d, leaving: v.spec.RetireActionFor(m.Node, d.ID) != ""}
			if v.serves(m) {
				p.state, p.nodeUptime = v.states[m.Node].Devices[d.ID], v.states[m.Node].Uptime
			}
			places = append(places, p)
		}
	}
	return places
}

func (p place) usable() bool { return p.state.Space.Total > 0 && p.state.Error == "" }

// space counts a directory as no larger than the spec makes it.
func (p place) space() driver.Space {
	total := min(p.Size, cmp.Or(p.state.Space.Total, p.Size))
	available := min(p.state.Space.Available, total)
	return driver.Space{Total: total, Used: total - available, Available: available}
}

// brick is one copy of a volume. Its name is ADDRESS:PATH.
type brick struct {
	place
	glusterd.Brick
	name string
}

// volume is one that Keelson has made.
type volume struct {
	glusterd.Volume
	bricks []brick
}

// volumes leaves out those with a brick elsewhere than on the cluster's devices.
func (v *view) volumes() []volume {
	var volumes []volume
	places := v.places()
	for _, found := range v.states[v.lead.Node].Volumes {
		vol := volume{Volume: found}
		for _, name := range found.Bricks {
			if i := slices.IndexFunc(places, func(p place) bool { return strings.HasPrefix(name, p.brick("")) }); i >= 0 {
				vol.bricks = append(vol.bricks, brick{places[i], places[i].state.Bricks[path.Base(name)], name})
			}
		}
		if len(vol.bricks) == len(found.Bricks) {
			volumes = append(volumes, vol)
		}
	}
	return volumes
}

func (p place) brick(folder string) string {
	return p.Address + ":" + glusterd.DevicesDir + "/" + p.ID + "/" + folder
}

func (v *view) volume(name string) *volume {
	for _, vol := range v.volumes() {
		if vol.Name == name {
			return &vol
		}
	}
	return nil
}

// down names the nodes whose bricks are.
func (vol volume) down() (nodes []string) {
	for _, b := range vol.bricks {
		if b.Uptime == 0 {
			nodes = append(nodes, b.Node)
		}
	}
	return nodes
}

func (vol volume) pending() (most int) {
	for _, b := range vol.bricks {
		most = max(most, b.Pending)
	}
	return most
}

// whole says why the volume could not now do without a copy.
func (vol volume) whole() error {
	switch {
	case len(vol.down()) > 0:
		return kit.Waiting("Healing", "the copy of %s on %s is down", vol.Name, kit.Names(vol.down()))
	case vol.pending() > 0:
		return kit.Waiting("Healing", "%d or more files of %s have yet to be healed", vol.pending(), vol.Name)
	case slices.ContainsFunc(vol.bricks, func(b brick) bool { return b.Uptime < settleTime }):
		return kit.Waiting("Healing", "a copy of %s has only just started", vol.Name)
	}
	return nil
}
