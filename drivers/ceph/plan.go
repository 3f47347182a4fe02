package ceph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strconv"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/kit"
)

const managerCount = 2

// Plan implements driver.System.
func (s *system) Plan(_ context.Context, c *driver.Cluster, nodes []driver.Node) (driver.Plan, error) {
	st, err := s.aim(c)
	if err != nil {
		return driver.Plan{}, err
	}
	var leftOut []error
	if monmap, err := s.monMap(); err == nil {
		st.Formed = true
		if key := s.link.Key(); key != "" {
			st.KeyType = cephx.TypeOf(key)
		}
		st.learnMonitors(monmap, nodes)
		// One at a time, and only to a quorum that is whole.
		if len(monmap.Quorum) == len(st.Monitors) && len(monmap.Mons) == len(st.Monitors) {
			st.addMonitor(nodes)
		}
	}
	if !st.Formed {
		st.Image = c.Spec.Image
	} else if st.Image != c.Spec.Image {
		leftOut = append(leftOut, kit.Stalled("ImageChangeRefused", "The daemons keep running %s: this version of Keelson does not change the image of a running cluster. Set spec.image back", st.Image))
	}
	st.placeManagers(nodes)
	st.OldKernels = needingOldKeys(nodes, st.OldKernels)

	plan := driver.Plan{Nodes: slices.Clone(st.Managers)}
	for _, m := range st.Monitors {
		plan.Nodes = append(plan.Nodes, m.Node)
		if node := findNode(nodes, m.Node); node != nil && !fits(*node, typeMon) {
			leftOut = append(leftOut, kit.Stalled("MonitorMisplaced", "mon.%s stays on %s, which the spec no longer selects for monitors. Select that node again", m.Name, m.Node))
		}
	}
	plan.State, err = json.Marshal(st)
	return plan, errors.Join(append(leftOut, err)...)
}

// learnMonitors adds the monitors that Ceph has and the state lacks, as one adopted from a node may.
func (st *state) learnMonitors(monmap *monMap, nodes []driver.Node) {
	for _, m := range monmap.Mons {
		if slices.ContainsFunc(st.Monitors, func(known monitor) bool { return known.Name == m.Name }) {
			continue
		}
		host, _, _ := net.SplitHostPort(m.address())
		if i := slices.IndexFunc(nodes, func(n driver.Node) bool { return n.Address == host }); i >= 0 {
			st.Monitors = append(st.Monitors, monitor{Name: m.Name, Node: nodes[i].Name, Address: m.address()})
		}
	}
}

// addMonitor adds one monitor if there should be more: three where three nodes can have one, and one
// otherwise, since two are less available than one.
func (st *state) addMonitor(nodes []driver.Node) bool {
	var have []string
	for _, m := range st.Monitors {
		have = append(have, m.Node)
	}
	free := candidates(nodes, typeMon, have)
	want := 1
	if len(have)+len(free) >= 3 {
		want = 3
	}
	if len(have) >= want || len(free) == 0 {
		return false
	}
	name := letters(st.Named)
	for ; slices.ContainsFunc(st.Monitors, func(m monitor) bool { return m.Name == name }); name = letters(st.Named) {
		st.Named++
	}
	st.Named++
	st.Monitors = append(st.Monitors, monitor{Name: name, Node: free[0].Name, Address: net.JoinHostPort(free[0].Address, strconv.Itoa(st.Port))})
	return true
}

// placeManagers gives each manager a node of its own. A manager keeps nothing, so it can move when its
// node is no longer selected.
func (st *state) placeManagers(nodes []driver.Node) {
	for i := range managerCount {
		if i < len(st.Managers) {
			if node := findNode(nodes, st.Managers[i]); node != nil && fits(*node, typeMgr) {
				continue
			}
		}
		free := candidates(nodes, typeMgr, st.Managers)
		switch {
		case len(free) == 0:
		case i < len(st.Managers):
			st.Managers[i] = free[0].Name
		default:
			st.Managers = append(st.Managers, free[0].Name)
		}
	}
}

// candidates lists the nodes that could take a daemon, best first: the preferred, then those in the
// zones and racks that have the fewest of its kind.
func candidates(nodes []driver.Node, daemonType string, taken []string) []driver.Node {
	zones, racks := map[string]int{}, map[[2]string]int{}
	var free []driver.Node
	for _, node := range nodes {
		if slices.Contains(taken, node.Name) {
			zones[node.Zone]++
			racks[[2]string{node.Zone, node.Rack}]++
		} else if fits(node, daemonType) && node.Ready && node.Address != "" {
			free = append(free, node)
		}
	}
	slices.SortFunc(free, func(a, b driver.Node) int {
		return cmp.Or(
			cmp.Compare(b.Fit[daemonType], a.Fit[daemonType]),
			cmp.Compare(zones[a.Zone], zones[b.Zone]),
			cmp.Compare(racks[[2]string{a.Zone, a.Rack}], racks[[2]string{b.Zone, b.Rack}]),
			cmp.Compare(a.Name, b.Name),
		)
	})
	return free
}

func fits(node driver.Node, daemonType string) bool {
	_, ok := node.Fit[daemonType]
	return ok
}

func findNode(nodes []driver.Node, name string) *driver.Node {
	if i := slices.IndexFunc(nodes, func(n driver.Node) bool { return n.Name == name }); i >= 0 {
		return &nodes[i]
	}
	return nil
}
