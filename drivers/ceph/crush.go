package ceph

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

const crushRoot = "default"

type crushMap struct {
	Devices  []crushDevice `json:"devices"`
	Buckets  []crushBucket `json:"buckets"`
	Rules    []crushRule   `json:"rules"`
	Tunables struct {
		Tries int `json:"choose_total_tries"`
	} `json:"tunables"`

	indexed sync.Once
	lookup  crushIndex
	// weighed holds the result of weights for each class.
	weighed sync.Map
}

type crushIndex struct {
	buckets          map[string]*crushBucket
	parents, classes map[int]string
}

// index leaves out, as parents, the shadows that Ceph keeps of each bucket for each class. Their names have a tilde.
func (m *crushMap) index() *crushIndex {
	m.indexed.Do(func() {
		m.lookup = crushIndex{buckets: map[string]*crushBucket{}, parents: map[int]string{}, classes: map[int]string{}}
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

type crushDevice struct {
	ID    int    `json:"id"`
	Class string `json:"class"`
}

type crushBucket struct {
	ID    int         `json:"id"`
	Name  string      `json:"name"`
	Type  string      `json:"type_name"`
	Items []crushItem `json:"items"`
}

// crushItem is an OSD if its ID is not negative, and a bucket otherwise.
type crushItem struct {
	ID     int   `json:"id"`
	Weight int64 `json:"weight"`
}

type crushRule struct {
	ID    int         `json:"rule_id"`
	Name  string      `json:"rule_name"`
	Steps []crushStep `json:"steps"`
}

type crushStep struct {
	Op   string `json:"op"`
	Num  int    `json:"num"`
	Type string `json:"type"`
	Item string `json:"item_name"`
}

func (s *system) crushMap() (*crushMap, error) {
	return readOfEpoch[crushMap](s, link.Command{Prefix: "osd crush dump"})
}

func (m *crushMap) bucket(name string) *crushBucket { return m.index().buckets[name] }

func (m *crushMap) rule(name string) *crushRule {
	return find(m.Rules, func(r *crushRule) bool { return r.Name == name })
}

func (m *crushMap) class(osd int) string { return m.index().classes[osd] }

// parent returns the name of the bucket that holds an item, or nothing.
func (m *crushMap) parent(id int) string { return m.index().parents[id] }

// crushType is CRUSH's name for a failure domain.
func crushType(domain v1alpha1.FailureDomain) string {
	switch domain {
	case v1alpha1.DomainDisk:
		return "osd"
	case "":
		return string(v1alpha1.DomainHost)
	}
	return string(domain)
}

// domainOf undoes crushType.
func domainOf(crushType string) string {
	if crushType == "osd" {
		return string(v1alpha1.DomainDisk)
	}
	return crushType
}

// weights lists, for each CRUSH type, the weight of each bucket under the root that has any. If a class is
// given, only OSDs of that class count.
func (m *crushMap) weights(class string) map[string][]int64 {
	if known, ok := m.weighed.Load(class); ok {
		return known.(map[string][]int64)
	}
	buckets := map[int]*crushBucket{}
	for i, b := range m.Buckets {
		buckets[b.ID] = &m.Buckets[i]
	}
	weights := map[string][]int64{}
	var weigh func(b *crushBucket) int64
	weigh = func(b *crushBucket) (sum int64) {
		for _, item := range b.Items {
			if item.ID < 0 {
				sum += weigh(buckets[item.ID])
			} else if item.Weight > 0 && (class == "" || m.class(item.ID) == class) {
				weights["osd"], sum = append(weights["osd"], item.Weight), sum+item.Weight
			}
		}
		if sum > 0 {
			weights[b.Type] = append(weights[b.Type], sum)
		}
		return sum
	}
	if root := m.bucket(crushRoot); root != nil {
		weigh(root)
	}
	m.weighed.Store(class, weights)
	return weights
}

// domains counts what weights lists.
func (m *crushMap) domains(class string) map[string]int {
	counts := map[string]int{}
	for bucketType, weights := range m.weights(class) {
		counts[bucketType] = len(weights)
	}
	return counts
}

// classes lists the device classes in use.
func (m *crushMap) classes() []string {
	var classes []string
	for _, d := range m.Devices {
		if d.Class != "" {
			classes = append(classes, d.Class)
		}
	}
	slices.Sort(classes)
	return slices.Compact(classes)
}

func (m *crushMap) stepsOf(rule int) []crushStep {
	if found := find(m.Rules, func(r *crushRule) bool { return r.ID == rule }); found != nil {
		return found.Steps
	}
	return nil
}

// shapeOf returns the type of bucket by which a rule spreads copies, and its device class, if it has one.
func (m *crushMap) shapeOf(rule int) (domain, class string) {
	for _, step := range m.stepsOf(rule) {
		_, shadow, _ := strings.Cut(step.Item, "~")
		domain, class = cmp.Or(domain, step.Type), cmp.Or(class, shadow)
	}
	return domain, class
}

// startsAtRoot is false for an administrator's rule that draws from some other part of the map.
func (m *crushMap) startsAtRoot(rule int) bool {
	return slices.ContainsFunc(m.stepsOf(rule), func(step crushStep) bool {
		bucket, _, _ := strings.Cut(step.Item, "~")
		return bucket == crushRoot
	})
}

// enclosing names the bucket of one type above an item, or nothing.
func (m *crushMap) enclosing(id int, bucketType string) string {
	for b := m.bucket(m.parent(id)); b != nil; b = m.bucket(m.parent(b.ID)) {
		if b.Type == bucketType {
			return b.Name
		}
	}
	return ""
}

// ancestor is enclosing, but where there is no such bucket, the item's own parent stands in.
func (m *crushMap) ancestor(id int, bucketType string) string {
	return cmp.Or(m.enclosing(id, bucketType), m.parent(id))
}

// weight is an OSD's, in TiB. The map counts in 65536ths.
func (m *crushMap) weight(osd int) link.Float {
	if host := m.bucket(m.parent(osd)); host != nil {
		return link.Float(find(host.Items, func(item *crushItem) bool { return item.ID == osd }).Weight) / 0x10000
	}
	return 0
}

// weighs reports whether a bucket holds an OSD with weight.
func (m *crushMap) weighs(name string) bool {
	b := m.bucket(name)
	return b != nil && slices.ContainsFunc(m.Devices, func(d crushDevice) bool { return m.weight(d.ID) > 0 && m.ancestor(d.ID, b.Type) == name })
}

// without returns the map as it would be if these OSDs had no weight.
func (m *crushMap) without(osds []int) *crushMap {
	weights := map[int]link.Float{}
	for _, osd := range osds {
		weights[osd] = 0
	}
	return m.reweighed(weights)
}

// reweighed returns the map as it would be if some OSDs had other weights.
func (m *crushMap) reweighed(weights map[int]link.Float) *crushMap {
	after := &crushMap{Devices: m.Devices, Buckets: slices.Clone(m.Buckets), Rules: m.Rules, Tunables: m.Tunables}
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
