package report

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Outcome says how data fares when a node is lost. Each is worse than the one before.
type Outcome string

// The outcomes.
const (
	// Protected data has room for all of its copies on the other nodes.
	Protected Outcome = "Protected"
	// Degraded data has fewer copies until a node is added or returns.
	Degraded Outcome = "Degraded"
	// Full means that the other nodes have too little room.
	Full Outcome = "Full"
	// Stopped means that too few copies or monitors are left to serve I/O, though no data is lost.
	Stopped Outcome = "Stopped"
	// Lost means that the node may hold all that there is of some data.
	Lost Outcome = "Lost"
)

var mildestFirst = []Outcome{Protected, Degraded, Full, Stopped, Lost}

// NodeLoss is an estimate of what is left of a pool without the node that it would miss most.
type NodeLoss struct {
	Node    string  `json:"node"`
	Outcome Outcome `json:"outcome"`
	// Available is usable space.
	Available int64 `json:"availableBytes"`
}

// stripe is how a layout spreads data: in pieces on separate failure domains, of which some are needed to read it.
type stripe struct {
	pieces, needed int
	domain         v1alpha1.FailureDomain
}

// survivors is what a cluster has now.
type survivors struct {
	devices []estimate.Device
	// fragile is true if losing a node can stop the whole cluster, as when it has no monitor to spare.
	fragile bool
}

// spread is a Pool, Filesystem or ObjectStore on the devices that it has now.
type spread struct {
	stripe
	layout v1alpha1.Layout
	status v1alpha1.DataStatus
	// domains holds the size of each failure domain, and byNode the devices.
	domains map[string]int64
	byNode  map[string][]estimate.Device
}

// spreadOf returns nil while there is too little to go by.
func spreadOf(layout v1alpha1.Layout, status v1alpha1.DataStatus, devices []estimate.Device) *spread {
	s := &spread{stripe{pieces: int(status.Replicas), needed: 1, domain: layout.FailureDomain}, layout, status, map[string]int64{}, map[string][]estimate.Device{}}
	if ec := layout.ErasureCoded; ec != nil {
		s.pieces, s.needed = int(ec.DataChunks+ec.CodingChunks), int(ec.DataChunks)
	}
	// Which disks existing data lies on is not in its spec.
	if status.Capacity == nil || s.pieces == 0 || layout.Existing != "" {
		return nil
	}
	for _, d := range devices {
		if d.Domain(s.domain) != "" && (layout.DeviceClass == "" || layout.DeviceClass == d.Class) {
			s.domains[d.Domain(s.domain)] += d.Bytes
			s.byNode[d.Node] = append(s.byNode[d.Node], d)
		}
	}
	return s
}

func afterNodeLoss(layout v1alpha1.Layout, status v1alpha1.DataStatus, cluster survivors) (worst *NodeLoss) {
	s := spreadOf(layout, status, cluster.devices)
	if s == nil {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(s.byNode)) {
		loss := &NodeLoss{Node: node}
		if loss.Outcome, loss.Available = s.without(cluster.fragile, node); worst == nil || loss.compare(worst) > 0 {
			worst = loss
		}
	}
	return worst
}

// left returns the sizes of the domains that some nodes leave, and how many domains those nodes have a part of.
func (s *spread) left(nodes []string) (sizes map[string]int64, touched int) {
	sizes, parts := maps.Clone(s.domains), map[string]bool{}
	for _, node := range nodes {
		for _, d := range s.byNode[node] {
			sizes[d.Domain(s.domain)] -= d.Bytes
			parts[d.Domain(s.domain)] = true
		}
	}
	maps.DeleteFunc(sizes, func(_ string, bytes int64) bool { return bytes <= 0 })
	return sizes, len(parts)
}

// without judges the loss of some nodes at once. stops is true if that stops the whole cluster.
func (s *spread) without(stops bool, nodes ...string) (_ Outcome, available int64) {
	left, touched := s.left(nodes)
	capacity, after := s.status.Capacity, s.usable(left)
	shrinkage := max(s.usable(s.domains)-after, 0)
	quota, room := quotaBytes(s.layout.Quota), after-capacity.Used.Value()
	byQuota := quota > 0 && capacity.Total.Value() >= quota/100*99
	if byQuota {
		// What is free is the quota's rest, which does not shrink with the disks.
		shrinkage = 0
	}
	available = min(capacity.Available.Value()-shrinkage, room)
	present := min(s.pieces-int(s.status.MissingCopies), len(s.domains)) - touched
	switch {
	case present < s.needed:
		return Lost, 0
	case stops || present < model.MinSize(v1alpha1.Layout{Replicas: s.status.Replicas, ErasureCoded: s.layout.ErasureCoded, MinAvailable: s.layout.MinAvailable}):
		return Stopped, 0
	case room <= 0 || (available <= 0 && !byQuota):
		return Full, 0
	case len(left) < s.pieces:
		return Degraded, available
	}
	return Protected, available
}

// rebuilt estimates the raw bytes that would be written elsewhere after the loss of some nodes. A domain holds its share
// of the pieces, and at most one of each stripe. Pieces for which no domain is left are not rebuilt.
func (s *spread) rebuilt(nodes ...string) int64 {
	left, _ := s.left(nodes)
	var total, lostPieces float64
	for _, size := range s.domains {
		total += float64(size)
	}
	for domain, size := range s.domains {
		held := min(float64(s.pieces)*float64(size)/total, 1)
		if len(s.domains) <= s.pieces {
			held = 1
		}
		lostPieces += held * float64(size-left[domain]) / float64(size)
	}
	homeless := max(min(s.pieces, len(s.domains))-len(left), 0)
	return int64(max(lostPieces-float64(homeless), 0) * float64(s.status.Capacity.Used.Value()) / float64(s.needed))
}

// quotaBytes is 0 for a quota that is absent, or that the operator ignores.
func quotaBytes(quota *resource.Quantity) int64 {
	if quota == nil || v1alpha1.CheckSize("quota", quota) != nil {
		return 0
	}
	return quota.Value()
}

func (l *NodeLoss) compare(other *NodeLoss) int {
	return cmp.Or(cmp.Compare(slices.Index(mildestFirst, l.Outcome), slices.Index(mildestFirst, other.Outcome)), cmp.Compare(other.Available, l.Available))
}

// usable is how much data fits, with as many pieces as there are domains for.
func (s stripe) usable(domains map[string]int64) int64 {
	if len(domains) == 0 {
		return 0
	}
	return model.LargestStripe(slices.Collect(maps.Values(domains)), min(s.pieces, len(domains))) * int64(s.needed)
}
