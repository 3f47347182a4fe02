package model

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

// CrushRoot is the bucket beneath which Keelson places every host.
const CrushRoot = "default"

// CrushMap is the answer to `osd crush dump`.
type CrushMap struct {
	Devices  []CrushDevice `json:"devices"`
	Buckets  []CrushBucket `json:"buckets"`
	Rules    []CrushRule   `json:"rules"`
	Tunables struct {
		Tries int `json:"choose_total_tries"`
	} `json:"tunables"`

	indexed sync.Once
	lookup  crushIndex
	// weighed holds the result of Weights for each class.
	weighed sync.Map
}

type crushIndex struct {
	buckets          map[string]*CrushBucket
	parents, classes map[int]string
}

// index leaves out, as parents, the shadows that Ceph keeps of each bucket for each class. Their names have a tilde.
func (m *CrushMap) index() *crushIndex {
	m.indexed.Do(func() {
		m.lookup = crushIndex{buckets: map[string]*CrushBucket{}, parents: map[int]string{}, classes: map[int]string{}}
		for _, d := range m.Devices {
			m.lookup.classes[d.ID] = d.Class
		}
		for i, b := range slices.Backward(m.Buckets) {
			if m.lookup.buckets[b.Name] = &m.Buckets[i]; !strings.Contains(b.Name, "~") {
				for _, item := range b.Items {
					m.lookup.parents[item.ID] = b.Name
				}
			}
		}
	})
	return &m.lookup
}

// CrushDevice is an OSD and its device class.
type CrushDevice struct {
	ID    int    `json:"id"`
	Class string `json:"class"`
}

// CrushBucket is a host, rack, zone or root, with what it holds.
type CrushBucket struct {
	ID    int         `json:"id"`
	Name  string      `json:"name"`
	Type  string      `json:"type_name"`
	Items []CrushItem `json:"items"`
}

// CrushItem is an OSD if its ID is not negative, and a bucket otherwise.
type CrushItem struct {
	ID     int   `json:"id"`
	Weight int64 `json:"weight"`
}

// CrushRule says how the replicas of a pool are spread.
type CrushRule struct {
	ID    int         `json:"rule_id"`
	Name  string      `json:"rule_name"`
	Steps []CrushStep `json:"steps"`
}

// CrushStep is one step of a rule, such as take or chooseleaf_firstn.
type CrushStep struct {
	Op   string `json:"op"`
	Num  int    `json:"num"`
	Type string `json:"type"`
	Item string `json:"item_name"`
}

// Bucket returns the bucket of that name, or nil.
func (m *CrushMap) Bucket(name string) *CrushBucket { return m.index().buckets[name] }

// Rule returns the rule of that name, or nil.
func (m *CrushMap) Rule(name string) *CrushRule {
	return Find(m.Rules, func(r *CrushRule) bool { return r.Name == name })
}

// Class returns an OSD's device class.
func (m *CrushMap) Class(osd int) string { return m.index().classes[osd] }

// Parent returns the name of the bucket that holds an item, or nothing.
func (m *CrushMap) Parent(id int) string { return m.index().parents[id] }

// CrushType is CRUSH's name for a failure domain.
func CrushType(domain v1alpha1.FailureDomain) string {
	switch domain {
	case v1alpha1.DomainDisk:
		return "osd"
	case "":
		return string(v1alpha1.DomainHost)
	}
	return string(domain)
}

// DomainOf undoes CrushType.
func DomainOf(crushType string) string {
	if crushType == "osd" {
		return string(v1alpha1.DomainDisk)
	}
	return crushType
}

// Weights lists, for each CRUSH type, the weight of each bucket under the root that has any. If a class is
// given, only OSDs of that class count.
func (m *CrushMap) Weights(class string) map[string][]int64 {
	if known, ok := m.weighed.Load(class); ok {
		return known.(map[string][]int64)
	}
	buckets := map[int]*CrushBucket{}
	for i, b := range m.Buckets {
		buckets[b.ID] = &m.Buckets[i]
	}
	weights := map[string][]int64{}
	var weigh func(b *CrushBucket) int64
	weigh = func(b *CrushBucket) (sum int64) {
		for _, item := range b.Items {
			if item.ID < 0 {
				sum += weigh(buckets[item.ID])
			} else if item.Weight > 0 && (class == "" || m.Class(item.ID) == class) {
				weights["osd"], sum = append(weights["osd"], item.Weight), sum+item.Weight
			}
		}
		if sum > 0 {
			weights[b.Type] = append(weights[b.Type], sum)
		}
		return sum
	}
	if root := m.Bucket(CrushRoot); root != nil {
		weigh(root)
	}
	m.weighed.Store(class, weights)
	return weights
}

// Domains counts what Weights lists.
func (m *CrushMap) Domains(class string) map[string]int {
	counts := map[string]int{}
	for bucketType, weights := range m.Weights(class) {
		counts[bucketType] = len(weights)
	}
	return counts
}

// Classes lists the device classes in use.
func (m *CrushMap) Classes() []string {
	var classes []string
	for _, d := range m.Devices {
		if d.Class != "" {
			classes = append(classes, d.Class)
		}
	}
	slices.Sort(classes)
	return slices.Compact(classes)
}

// StepsOf returns the steps of the rule with that ID.
func (m *CrushMap) StepsOf(rule int) []CrushStep {
	if found := Find(m.Rules, func(r *CrushRule) bool { return r.ID == rule }); found != nil {
		return found.Steps
	}
	return nil
}

// ShapeOf returns the type of bucket by which a rule spreads copies, and its device class, if it has one.
func (m *CrushMap) ShapeOf(rule int) (domain, class string) {
	for _, step := range m.StepsOf(rule) {
		_, shadow, _ := strings.Cut(step.Item, "~")
		domain, class = cmp.Or(domain, step.Type), cmp.Or(class, shadow)
	}
	return domain, class
}

// StartsAtRoot is false for an administrator's rule that draws from some other part of the map.
func (m *CrushMap) StartsAtRoot(rule int) bool {
	return slices.ContainsFunc(m.StepsOf(rule), func(step CrushStep) bool {
		bucket, _, _ := strings.Cut(step.Item, "~")
		return bucket == CrushRoot
	})
}

// CopiesPerDomain is more than one for a rule that first chooses its failure domains, and then several OSDs in each.
func (m *CrushMap) CopiesPerDomain(rule int) int {
	copies, chosen := 1, false
	for _, step := range m.StepsOf(rule) {
		if step.Type != "" && chosen {
			copies *= max(step.Num, 1)
		}
		chosen = step.Op != "take" && (chosen || step.Type != "")
	}
	return copies
}

// Reach returns a test of whether a rule can choose an OSD. One that is in no bucket passes if its class does.
func (m *CrushMap) Reach(rule int) func(osd int) bool {
	_, class := m.ShapeOf(rule)
	taken := map[string]bool{}
	for _, step := range m.StepsOf(rule) {
		bucket, _, _ := strings.Cut(step.Item, "~")
		taken[bucket] = true
	}
	return func(osd int) bool {
		b := m.Bucket(m.Parent(osd))
		isUnder := b == nil
		for ; b != nil && !isUnder; b = m.Bucket(m.Parent(b.ID)) {
			isUnder = taken[b.Name]
		}
		return isUnder && (class == "" || m.Class(osd) == class)
	}
}

// Enclosing names the bucket of one type above an item, or nothing.
func (m *CrushMap) Enclosing(id int, bucketType string) string {
	for b := m.Bucket(m.Parent(id)); b != nil; b = m.Bucket(m.Parent(b.ID)) {
		if b.Type == bucketType {
			return b.Name
		}
	}
	return ""
}

// Ancestor is Enclosing, but where there is no such bucket, the item's own parent stands in.
func (m *CrushMap) Ancestor(id int, bucketType string) string {
	return cmp.Or(m.Enclosing(id, bucketType), m.Parent(id))
}

// Weight returns an OSD's weight, in TiB. The map counts in 65536ths.
func (m *CrushMap) Weight(osd int) Weight {
	if host := m.Bucket(m.Parent(osd)); host != nil {
		return Weight(Find(host.Items, func(item *CrushItem) bool { return item.ID == osd }).Weight) / 0x10000
	}
	return 0
}

// Weighs reports whether a bucket holds an OSD with weight.
func (m *CrushMap) Weighs(name string) bool {
	b := m.Bucket(name)
	return b != nil && slices.ContainsFunc(m.Devices, func(d CrushDevice) bool {
		return m.Weight(d.ID) > 0 && m.Ancestor(d.ID, b.Type) == name
	})
}

// Without returns the map as it would be if these OSDs had no weight.
func (m *CrushMap) Without(osds []int) *CrushMap {
	weights := map[int]Weight{}
	for _, osd := range osds {
		weights[osd] = 0
	}
	return m.Reweighed(weights)
}

// Reweighed returns the map as it would be if some OSDs had other weights.
func (m *CrushMap) Reweighed(weights map[int]Weight) *CrushMap {
	after := &CrushMap{Devices: m.Devices, Buckets: slices.Clone(m.Buckets), Rules: m.Rules, Tunables: m.Tunables}
	for i, b := range after.Buckets {
		after.Buckets[i].Items = slices.Clone(b.Items)
		for j, item := range b.Items {
			if weight, ok := weights[item.ID]; ok {
				after.Buckets[i].Items[j].Weight = int64(weight * 0x10000)
			}
		}
	}
	return after
}

// Weight is a CRUSH weight, in TiB.
type Weight float64

// MarshalJSON writes six decimals, so that a weight in a record is the one that a command sends to Ceph.
func (w Weight) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(w), 'f', 6, 64), nil
}

// When a rule that spreads copies by rack reaches an OSD that lies in no rack, CRUSH drops that copy and
// does not try again. So one such host with weight leaves most placement groups short, and some with no OSD.
// Zones are the same.

// DomainLabels holds the node label of each failure domain that comes from one.
var DomainLabels = map[string]string{
	string(v1alpha1.DomainRack): v1alpha1.LabelRack,
	string(v1alpha1.DomainZone): corev1.LabelTopologyZone,
}

// LabelGap is a pool's need for its OSDs to lie in a rack or a zone. It is a gap for an OSD that lies in none.
type LabelGap struct {
	Pool, Domain, Class string
	// FitsWithout is true if the pool has enough failure domains without the hosts that lie in none.
	FitsWithout bool
}

// LabelNeeds lists the pools that spread their copies by rack or by zone.
func (m *CrushMap) LabelNeeds(osdmap *OSDMap) (needs []LabelGap) {
	for _, pool := range osdmap.Pools {
		if domain, class := m.ShapeOf(pool.Rule); DomainLabels[domain] != "" && m.StartsAtRoot(pool.Rule) {
			fits := m.Domains(class)[domain] >= pool.Size
			needs = append(needs, LabelGap{Pool: pool.Name, Domain: domain, Class: class, FitsWithout: fits})
		}
	}
	return needs
}

// GapsOf returns the needs that an OSD does not meet.
func (m *CrushMap) GapsOf(osd int, needs []LabelGap) (gaps []LabelGap) {
	for _, need := range needs {
		usable := (need.Class == "" || need.Class == m.Class(osd)) && m.Enclosing(osd, "root") == CrushRoot
		if usable && m.Enclosing(osd, need.Domain) == "" {
			gaps = append(gaps, need)
		}
	}
	return gaps
}

// MostTries bounds the time that a client spends on a placement group for which there is no OSD. It is enough
// for a failure domain with a thousandth of the total weight.
const MostTries = 1 << 14

// Tries returns how often CRUSH must draw for at most one placement group in a million to lack a copy. usable
// holds the weight of each failure domain, and total also counts the OSDs that are out. The hardest draw is
// that of the last copy, once the heaviest domains are taken.
func Tries(usable []float64, total float64, width int) int {
	if len(usable) == 0 || width < 1 {
		return 0
	}
	var left float64
	for _, weight := range slices.Sorted(slices.Values(usable))[:len(usable)-min(width, len(usable))+1] {
		left += weight
	}
	if left >= total {
		return 1
	}
	return int(min(math.Ceil(math.Log(1e-6)/math.Log1p(-left/total)), MostTries))
}
