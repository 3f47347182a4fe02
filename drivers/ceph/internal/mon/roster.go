package mon

import (
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

const reasonChanging = "ChangingMonitors"

// roster sorts a cluster's monitors and the nodes that could have one.
type roster struct {
	want int
	// good counts the monitors that are where they should be.
	good int
	// spare is the one to let go first.
	spare *Monitor
	// free are the nodes that could take a monitor now, the best first.
	free []driver.Node
}

// How much each fault argues for letting a monitor go. Being out of the quorum adds one.
const (
	misplacedRank = 2
	failedRank    = 3
	retiredRank   = 4
)

func (st *State) roster(spec *v1alpha1.StorageClusterSpec, monmap *model.MonMap, nodes []driver.Node,
	verdicts map[string]verdict) roster {
	var r roster
	var taken []string
	staying, worst := 0, 0
	// Fewer than three monitors cannot spare one, so it moves before its node is drained, if other nodes have data
	// to serve.
	leavesForDrain := len(st.Monitors) < 3 && nodesWithDevices(nodes) > 1
	for i, m := range st.Monitors {
		node := model.FindNode(nodes, m.Node)
		readdressed := node != nil && node.Address != "" && node.Address != hostOf(m.Address) && !onPodNetwork(spec)
		unwelcome := node != nil && (!model.MayStay(*node, model.TypeMon) || (m.Guest && !model.Fits(*node, model.TypeMon)) || (node.Cordoned && leavesForDrain))
		if !readdressed {
			taken = append(taken, m.Node)
		}
		if !readdressed && !spec.RetiresNode(m.Node) {
			staying++
		}
		rank := 0
		switch {
		case spec.RetiresNode(m.Node):
			rank = retiredRank
		case verdicts[m.Name] != sound:
			rank = failedRank
		case readdressed || unwelcome:
			rank = misplacedRank
		default:
			r.good++
		}
		if !monmap.InQuorum(m.Name) {
			rank++
		}
		if rank >= worst {
			worst, r.spare = rank, &st.Monitors[i]
		}
	}
	r.free = model.Candidates(nodes, model.TypeMon, taken)
	if i := slices.IndexFunc(r.free, func(n driver.Node) bool { return n.Name == st.Shunned }); i >= 0 {
		r.free = slices.Concat(r.free[:i], r.free[i+1:], r.free[i:i+1])
	}
	r.want = model.Monitors(spec, staying+len(r.free))
	if len(st.Monitors) > 1 {
		// Nodes that are down, or merely drop out of the spec, do not lower the count.
		r.want = model.Monitors(spec, staying+possibleNodes(nodes, taken))
	}
	return r
}

// possibleNodes counts those that could take a monitor some day. A taint does not rule out one that has devices.
func possibleNodes(nodes []driver.Node, taken []string) (count int) {
	for _, node := range nodes {
		suits := model.Fits(node, model.TypeMon) || (model.MayStay(node, model.TypeMon) && len(node.Devices) > 0)
		if suits && !slices.Contains(taken, node.Name) {
			count++
		}
	}
	return count
}

func nodesWithDevices(nodes []driver.Node) (count int) {
	for _, node := range nodes {
		count += min(len(node.Devices), 1)
	}
	return count
}

// change adds a monitor before it lets one go, unless that one is out of the quorum or has no store.
func (st *State) change(spec *v1alpha1.StorageClusterSpec, monmap *model.MonMap, nodes []driver.Node,
	verdicts map[string]verdict) error {
	r, have := st.roster(spec, monmap, nodes, verdicts), len(st.Monitors)
	allJoined := len(monmap.Mons) == have
	allServe := allJoined && len(monmap.Quorum) == have
	retired := spec.RetiresNode(r.spare.Node)
	replaceable := r.good < r.want && len(r.free) > 0
	// A monitor that has lost its store serves until it crashes. With a fourth in the map, the quorum would then need
	// the new one. So it goes first, if all the others are good.
	doomed := verdicts[r.spare.Name] == broken && have > 2
	removesFirst := doomed && r.good >= have-1
	unwanted := retired || doomed || have > r.want || (replaceable && r.good < have)
	mayLeave := monmap.CanSpare(r.spare.Name) && (allJoined || !monmap.InQuorum(r.spare.Name))
	switch possible := have + len(r.free); {
	case replaceable && allServe && have <= r.want && !removesFirst:
		st.add(spec, r.free[0])
		return kit.Waiting(reasonChanging, "Adding a monitor on %s", r.free[0].Name)
	case unwanted && mayLeave:
		r.spare.Leaving = true
		if verdicts[r.spare.Name] != sound {
			st.Shunned = r.spare.Node
		}
		return kit.Waiting(reasonChanging, "Removing mon.%s", r.spare.Name)
	case retired && have == 1:
		return kit.Stalled(driver.ReasonRetireRefused,
			"%s has the only monitor, and no other node can take it. Add a node to spec.storage", r.spare.Node)
	case possible < r.want && spec.Ceph.Monitors.Count == 0:
		return kit.Waiting(reasonChanging, "Waiting for a node that can take a monitor")
	case possible < r.want:
		return kit.Stalled("TooFewNodes",
			"%d monitors need %d nodes, and %d can have one. Add nodes, or lower spec.ceph.monitors.count", r.want, r.want, possible)
	case have != r.want || retired:
		return kit.Waiting(reasonChanging, "Waiting for every monitor to be in quorum before the next change")
	}
	return nil
}
