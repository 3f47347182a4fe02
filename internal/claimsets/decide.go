package claimsets

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/topology"
)

const (
	// standbyTime is how long a node that has just joined stands by before it gets a set of its own. A cloud's upgrade adds each
	// node just before it drains the one that it replaces.
	standbyTime = 15 * time.Minute
	// fewSets get no such wait, since a cluster needs that many to be of use.
	fewSets = 3
)

// Survey is what the decisions are made from.
type Survey struct {
	Cluster  *v1alpha1.StorageCluster
	Topology *topology.Topology
	Sets     []Set
	// Running has the nodes on which a pod that uses a claim set is ready. Busy has those with a daemon or a device of the cluster.
	// Removed has those from which a device has been removed.
	Running, Busy, Removed map[string]bool
	Now                    time.Time
}

// decision has every set as it should be placed, including new ones.
type decision struct {
	sets []Set
	// stranded explains the sets that have no node, and occupied the nodes that cannot have a set.
	stranded, occupied []string
}

func (s Survey) node(name string) *topology.Node {
	if i := slices.IndexFunc(s.Topology.Nodes, func(n topology.Node) bool { return n.Name == name }); i >= 0 {
		return &s.Topology.Nodes[i]
	}
	return nil
}

// whyLeaves is empty if a set is to stay. A node that merely does not answer keeps its set, because its daemons may still be
// writing to the volumes.
func (s Survey) whyLeaves(set *Set) string {
	n := s.node(set.Node)
	switch {
	case set.Node == "":
		return "it has no node"
	case n == nil:
		return set.Node + " has left Kubernetes"
	case slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }):
		return set.Node + " is out of service"
	case n.Spec.Unschedulable && topology.IsUp(n.Node) && !s.Running[n.Name] && !s.showsDevice(n):
		return set.Node + " has been drained"
	}
	return ""
}

// showsDevice is true until the cloud has detached the volumes. A node without its set would take them for its own disks.
func (s Survey) showsDevice(n *topology.Node) bool {
	return slices.ContainsFunc(n.Disks, func(d v1alpha1.Disk) bool { return d.Status.Owner != nil && d.Status.Owner.Cluster == s.Cluster.Name })
}

// isEmptied is false for a set that has not been read, since that too has no known device.
func (s Survey) isEmptied(set *Set) bool {
	n := s.node(set.Node)
	unread := slices.ContainsFunc(slices.Collect(maps.Values(set.data)), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Spec.VolumeName != "" && (n == nil || !hasDisk(n, claim))
	})
	return !s.Busy[set.Node] && (s.Removed[set.Node] || !unread)
}

// recall brings a set's place up to date. If its state claim has been lost, the agents still know where it is.
func (s Survey) recall(set *Set) {
	for i := range s.Topology.Nodes {
		n := &s.Topology.Nodes[i]
		isThere := n.Name == set.Node || (set.place == place{} && n.ClaimSet != nil && n.ClaimSet.Name == set.Name)
		if isThere && n.Entry != nil && n.Entry.Claims != nil {
			set.Node, set.Zone, set.Entry = n.Name, cmp.Or(set.Zone, n.Labels[corev1.LabelTopologyZone]), entryID(n.Entry.Storage)
		}
	}
}

func entryID(entry *v1alpha1.Storage) string {
	sum := sha256.Sum256(fmt.Append(nil, entry.Nodes, metav1.FormatLabelSelector(entry.NodeSelector)))
	return hex.EncodeToString(sum[:4])
}

// isFor keeps the sets of different entries apart. One whose entry has left the spec may go to any.
func (s Survey) isFor(set *Set, n *topology.Node) bool {
	return set.Entry == entryID(n.Entry.Storage) ||
		!slices.ContainsFunc(s.Cluster.Spec.Storage, func(e v1alpha1.Storage) bool { return e.Claims != nil && entryID(&e) == set.Entry })
}

// reaches reports whether a node can attach all of a set's volumes.
func (s *Set) reaches(n *topology.Node) bool {
	if s.Zone != "" && s.Zone != n.Labels[corev1.LabelTopologyZone] {
		return false
	}
	return !slices.ContainsFunc(s.reach, func(terms *corev1.NodeSelector) bool {
		matches, err := corehelpers.MatchNodeSelectorTerms(n.Node, terms)
		return !matches || err != nil
	})
}

// freeNodes could take a set now.
func (s Survey) freeNodes(taken map[string]bool) (free []*topology.Node, occupied []string) {
	for i := range s.Topology.Nodes {
		n := &s.Topology.Nodes[i]
		ready := topology.IsUp(n.Node) && !n.Spec.Unschedulable && n.DeletionTimestamp == nil && n.Report != nil && n.Report.Error == ""
		switch {
		case taken[n.Name] || n.ClaimSet != nil || !ready || !s.Topology.OffersStorage(*n) || n.Entry.Claims == nil:
		case s.Busy[n.Name] || len(n.Report.State) > 0:
			occupied = append(occupied, fmt.Sprintf("%s gets no claims while it has devices or a monitor of the cluster on its own disks", n.Name))
		default:
			free = append(free, n)
		}
	}
	return free, occupied
}

// decide gives free nodes to the sets that need one before it makes any new set.
func (s Survey) decide() (d decision) {
	d.sets = slices.Clone(s.Sets)
	taken, isRetired := map[string]bool{}, s.Cluster.Spec.RetiresNode
	for i := range d.sets {
		set := &d.sets[i]
		switch s.recall(set); {
		case set.Retired:
		case isRetired(set.Node) && s.isEmptied(set):
			set.place = place{Retired: true}
		case taken[set.Node]:
			set.Node = ""
		default:
			taken[set.Node] = set.Node != ""
		}
	}
	var free []*topology.Node
	free, d.occupied = s.freeNodes(taken)
	for i := range d.sets {
		set := &d.sets[i]
		why := s.whyLeaves(set)
		if set.Retired || why == "" || isRetired(set.Node) {
			continue
		}
		if j := slices.IndexFunc(free, func(n *topology.Node) bool { return s.isFor(set, n) && set.reaches(n) }); j >= 0 {
			set.place, free = placeOn(free[j]), slices.Delete(free, j, j+1)
		} else if n := s.node(set.Node); n == nil || !topology.IsUp(n.Node) {
			d.stranded = append(d.stranded, fmt.Sprintf("%s waits for a free node%s, because %s", set.Name, inZone(set.Zone), why))
		}
	}
	for len(free) > 0 {
		// With a limit on their number, the sets are spread over the zones.
		n := slices.MinFunc(free, func(a, b *topology.Node) int { return cmp.Compare(setsInZoneOf(a, d.sets), setsInZoneOf(b, d.sets)) })
		if free = slices.DeleteFunc(free, func(other *topology.Node) bool { return other == n }); s.getsNewSet(n, d.sets) {
			number := 0
			if len(d.sets) > 0 {
				number = d.sets[len(d.sets)-1].number + 1
			}
			d.sets = append(d.sets, Set{Name: setName(s.Cluster.Name, number), number: number, place: placeOn(n)})
		}
	}
	return d
}

func setsInZoneOf(n *topology.Node, sets []Set) (count int) {
	zone := n.Labels[corev1.LabelTopologyZone]
	for i := range sets {
		if !sets[i].Retired && sets[i].Zone == zone {
			count++
		}
	}
	return count
}

func placeOn(n *topology.Node) place {
	return place{Node: n.Name, Zone: n.Labels[corev1.LabelTopologyZone], Entry: entryID(n.Entry.Storage)}
}

func inZone(zone string) string {
	if zone == "" {
		return ""
	}
	return " in " + zone
}

// getsNewSet counts the sets that have lost their nodes too.
func (s Survey) getsNewSet(n *topology.Node, sets []Set) bool {
	count, joinedLate := 0, false
	for i := range sets {
		set := &sets[i]
		if set.Retired || !s.isFor(set, n) {
			continue
		}
		count++
		joinedLate = joinedLate || (set.state != nil && set.state.CreationTimestamp.Before(&n.CreationTimestamp))
	}
	if most := int(n.Entry.Claims.MaxNodes); most > 0 {
		return count < most
	}
	return count < fewSets || !joinedLate || s.Now.Sub(n.CreationTimestamp.Time) > standbyTime
}
