// Package mon runs a cluster's monitors: it chooses their nodes, replaces those that fail, and recovers a quorum that
// has been lost.
//
// The State lists the monitors that the cluster should have. Planning only reads from Ceph, and makes one change to
// that list at a time. The core stores the State before anything acts on it: a monitor that is added joins Ceph's map
// by itself once its pod runs, and Configure takes out of the map one that is marked as leaving. A recovery goes the
// same way, in steps that each survive the operator's death.
package mon

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// FirstPort is Ceph's usual one. Further clusters, which may share nodes, take the next.
const FirstPort = 3300

// State is this package's part of the stored state.
type State struct {
	// Formed is true once the monitors have had a quorum.
	Formed   bool      `json:"formed,omitempty"`
	Port     int       `json:"port"`
	Monitors []Monitor `json:"monitors"`
	// Named counts the monitors that there have ever been. A name is never used twice.
	Named int `json:"named"`
	// Shunned is the node of the last monitor that failed, which is the last choice for the next.
	Shunned string `json:"shunned,omitempty"`
	// Superseded are the monitors from before the last recovery.
	Superseded []string `json:"superseded,omitempty"`
	// Restarts counts the recoveries that no running daemon could follow.
	Restarts int       `json:"restarts,omitempty"`
	Recovery *Recovery `json:"recovery,omitempty"`
	// Large is true once the cluster has had so many OSDs that the monitors keep Ceph's own pace.
	Large bool `json:"large,omitempty"`
	// Legacy is true of a cluster that had msgr1 when it was taken over. Its clients may know no other protocol.
	Legacy bool `json:"legacy,omitempty"`
}

// Monitor is one that the cluster should have.
type Monitor struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// ClaimSet holds its store, if that is not on the node's own disk. The monitor goes where the set goes.
	ClaimSet string `json:"claimSet,omitempty"`
	// Address is host:port. On the pod network it is empty until the monitor has its Service.
	Address string `json:"address"`
	// Stored is true once the node has been seen to hold its store, and Behind while it is out of the quorum.
	Stored bool `json:"stored,omitempty"`
	Behind bool `json:"behind,omitempty"`
	// Inherits is the node's folder in which another operator kept its store. It is copied if the monitor has none yet.
	Inherits string `json:"inherits,omitempty"`
	// Guest is true if a recovery has put it on a node that the placement allows only for OSDs, because its store is there.
	Guest bool `json:"guest,omitempty"`
	// New is true until it has been seen in the quorum.
	New bool `json:"new,omitempty"`
	// Leaving is true from the decision to remove it until it has left Ceph's map.
	Leaving bool `json:"leaving,omitempty"`
}

// Bootstrap chooses all the monitors of a new cluster, so that they can start at once. taken are the ports of the
// other clusters.
func Bootstrap(spec *v1alpha1.StorageClusterSpec, nodes []driver.Node, taken []int) (State, error) {
	st := State{Port: FirstPort}
	for slices.Contains(taken, st.Port) {
		st.Port++
	}
	for {
		r := st.roster(spec, &model.MonMap{}, nodes, nil)
		if len(st.Monitors) >= r.want || len(r.free) == 0 {
			break
		}
		st.add(spec, r.free[0])
	}
	if len(st.Monitors) == 0 {
		return st, kit.Stalled("NoNodes", "No node can run a monitor: spec.storage and spec.placement must select a node "+
			"that is ready, not cordoned, has an address that spec.network allows, and whose taints are tolerated")
	}
	return st, nil
}

func (st *State) monitor(name string) *Monitor {
	return model.Find(st.Monitors, func(m *Monitor) bool { return m.Name == name })
}

func (st *State) add(spec *v1alpha1.StorageClusterSpec, node driver.Node) {
	m := Monitor{Node: node.Name, ClaimSet: node.ClaimSet, New: true}
	// A state that was adopted may not know of every name that has been used.
	used := func(name string) bool { return st.monitor(name) != nil || hasStore(node, name) }
	for ; m.Name == "" || used(m.Name); st.Named++ {
		m.Name = model.Letters(st.Named)
	}
	if !onPodNetwork(spec) {
		m.Address = st.addressAt(node.Address)
	}
	st.Monitors = append(st.Monitors, m)
}

func hasStore(node driver.Node, monitor string) bool {
	return slices.Contains(node.State, launch.StoreOf(monitor))
}

func onPodNetwork(spec *v1alpha1.StorageClusterSpec) bool {
	return spec.Network.Mode == v1alpha1.PodNetwork
}

func (st *State) addressAt(ip string) string { return net.JoinHostPort(ip, strconv.Itoa(st.Port)) }

// hostOf returns nothing for a monitor that has no address yet.
func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// Addresses lists those that are known, as host:port.
func (st *State) Addresses() []string {
	var addresses []string
	for _, m := range st.Monitors {
		if m.Address != "" {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// FollowClaimSets moves each monitor whose store has moved. On the pod network it keeps its address, and simply starts there.
// On the nodes' network its address is then wrong, and it is replaced as on a node whose address has changed.
func (st *State) FollowClaimSets(nodes []driver.Node) {
	for i, m := range st.Monitors {
		if node := model.Find(nodes, func(n *driver.Node) bool { return m.ClaimSet != "" && n.ClaimSet == m.ClaimSet }); node != nil {
			st.Monitors[i].Node = node.Name
		}
	}
}

// TakeAddresses gives monitors on the pod network the addresses of their Services.
func (st *State) TakeAddresses(addresses []driver.Address) {
	for _, a := range addresses {
		if m := st.monitor(a.ID); m != nil && a.Type == model.TypeMon && m.Address == "" && a.IP != "" {
			m.Address = st.addressAt(a.IP)
		}
	}
}

// Services lists the addresses that the monitors need from the core.
func (st *State) Services(spec *v1alpha1.StorageClusterSpec) (addresses []driver.Address) {
	if !onPodNetwork(spec) {
		return nil
	}
	for _, m := range st.Monitors {
		address := driver.Address{Type: model.TypeMon, ID: m.Name, Port: int32(st.Port), IP: hostOf(m.Address)}
		if st.Legacy {
			address.StewardPort = launch.LegacyPort
		}
		addresses = append(addresses, address)
	}
	return addresses
}

// MonitorNodes lists the monitors' nodes.
func (st *State) MonitorNodes() (nodes []string) {
	for _, m := range st.Monitors {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// Notices explains each monitor that is on a node which the spec does not select.
func (st *State) Notices(spec *v1alpha1.StorageClusterSpec, nodes []driver.Node) (notices []string) {
	for _, m := range st.Monitors {
		node := model.FindNode(nodes, m.Node)
		if node != nil && !model.MayStay(*node, model.TypeMon) && !spec.RetiresNode(m.Node) {
			notices = append(notices, fmt.Sprintf(
				"mon.%s stays on %s, which the spec no longer selects for it, until another node can take it", m.Name, m.Node))
		}
	}
	return notices
}

// StaleStores names, by node, the folders of monitors that are no longer the cluster's. One that started again could,
// with another like it, form a second quorum.
func (st *State) StaleStores(monmap *model.MonMap, nodes []driver.Node) map[string][]string {
	stale := map[string][]string{}
	for _, node := range nodes {
		for _, folder := range node.State {
			name, isStore := strings.CutPrefix(folder, launch.StoreOf(""))
			abandoned := isStore && !strings.Contains(name, ".") && st.monitor(name) == nil && !monmap.Has(name)
			if abandoned || strings.HasPrefix(folder, launch.RebuiltPrefix) {
				stale[node.Name] = append(stale[node.Name], folder)
			}
		}
	}
	return stale
}
