// Package crush simulates the CRUSH map, and the choice of OSDs that follows from it.
package crush

import (
	"maps"
	"slices"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

// bucketKinds are CRUSH's types of bucket that the simulation knows, from the bottom up.
var bucketKinds = []string{"host", "rack", "zone", "root"}

// WeightUnit is a weight of one, which stands for a TiB.
const WeightUnit = 0x10000

// Map is the CRUSH map.
type Map struct {
	Version int
	buckets []*Bucket
	byID    map[int]*Bucket
	byName  map[string]*Bucket
	// Parents holds the bucket of each OSD and each bucket that lies in one. Weights and Classes are those of OSDs.
	Parents map[int]*Bucket
	Weights map[int]int
	Classes map[int]string
	rules   []*Rule
	tries   int
	lastID  int
	// Stale is true if placement groups may belong on other OSDs than when they were last placed.
	Stale bool
}

// Bucket is a host, a rack, a zone or a root.
type Bucket struct {
	// ID is negative. An item is an OSD if it is not.
	ID         int
	Name, Kind string
	Items      []int
}

// Rule spreads copies over the buckets of the type Domain below Root. An empty Class allows every OSD.
type Rule struct {
	ID                        int
	Name, Root, Domain, Class string
	Erasure                   bool
	// Tries is zero if the map's number applies.
	Tries int
}

// New returns the map of a new cluster.
func New() *Map {
	m := &Map{
		Version: 1, tries: 50, byID: map[int]*Bucket{}, byName: map[string]*Bucket{},
		Parents: map[int]*Bucket{}, Weights: map[int]int{}, Classes: map[int]string{},
		rules: []*Rule{{Name: "replicated_rule", Root: "default", Domain: "host"}},
	}
	m.addBucket("root", "default")
	return m
}

func (m *Map) Bucket(name string) *Bucket { return m.byName[name] }

func (m *Map) Rule(name string) *Rule {
	return lists.Find(m.rules, func(r *Rule) bool { return r.Name == name })
}

func (m *Map) addBucket(kind, name string) *Bucket {
	m.lastID--
	b := &Bucket{ID: m.lastID, Name: name, Kind: kind}
	m.buckets, m.byID[b.ID], m.byName[name] = append(m.buckets, b), b, b
	return b
}

func (m *Map) unlink(id int) {
	if parent := m.Parents[id]; parent != nil {
		parent.Items = slices.DeleteFunc(parent.Items, func(item int) bool { return item == id })
		delete(m.Parents, id)
	}
}

// Link puts an item at a location. It makes buckets upwards until it meets one that exists, and leaves that where it is.
func (m *Map) Link(id int, location map[string]string) error {
	var path []string
	for _, kind := range bucketKinds {
		if name, given := location[kind]; given {
			path = append(path, kind)
			if b := m.Bucket(name); b != nil && b.Kind != kind {
				return command.Refuse(syscall.EINVAL, "the bucket %s is a %s, not a %s", name, b.Kind, kind)
			} else if b != nil {
				break
			}
		}
	}
	if len(path) == 0 {
		return command.Refuse(syscall.EINVAL, "the location %v names no bucket", location)
	}
	m.unlink(id)
	for _, kind := range path {
		b := m.Bucket(location[kind])
		if b == nil {
			b = m.addBucket(kind, location[kind])
		}
		b.Items, m.Parents[id] = append(b.Items, id), b
		id = b.ID
	}
	return nil
}

func (m *Map) RemoveDevice(id int) {
	m.unlink(id)
	delete(m.Weights, id)
	delete(m.Classes, id)
	m.Version, m.Stale = m.Version+1, true
}

// RemoveBucket refuses a bucket that holds anything, or at which a rule starts.
func (m *Map) RemoveBucket(name string) error {
	b := m.Bucket(name)
	switch {
	case len(b.Items) > 0:
		return command.Refuse(syscall.ENOTEMPTY, "(39) Directory not empty")
	case lists.Find(m.rules, func(r *Rule) bool { return r.Root == name }) != nil:
		return command.Refuse(syscall.EBUSY, "(16) Device or resource busy")
	}
	m.unlink(b.ID)
	m.buckets = slices.DeleteFunc(m.buckets, func(other *Bucket) bool { return other == b })
	delete(m.byID, b.ID)
	delete(m.byName, name)
	return nil
}

// Leaves lists the OSDs below a bucket.
func (m *Map) Leaves(b *Bucket) (osds []int) {
	for _, item := range b.Items {
		if item >= 0 {
			osds = append(osds, item)
		} else {
			osds = append(osds, m.Leaves(m.byID[item])...)
		}
	}
	return osds
}

func (m *Map) InClass(osd int, class string) bool { return class == "" || m.Classes[osd] == class }

func (m *Map) weight(item int, class string) (sum int) {
	if item >= 0 {
		return m.Weights[item] * command.Bit(m.InClass(item, class))
	}
	for _, child := range m.byID[item].Items {
		sum += m.weight(child, class)
	}
	return sum
}

func (m *Map) AddRule(r Rule) error {
	switch {
	case m.Rule(r.Name) != nil:
	case m.Bucket(r.Root) == nil:
		return command.Refuse(syscall.ENOENT, "root item %s does not exist", r.Root)
	case r.Domain != "osd" && !slices.Contains(bucketKinds, r.Domain):
		return command.Refuse(syscall.EINVAL, "unknown type %s", r.Domain)
	case r.Class != "" && !slices.Contains(m.AllClasses(), r.Class):
		return command.Refuse(syscall.EINVAL, "device class %s does not exist", r.Class)
	default:
		r.ID = len(m.rules)
		m.rules = append(m.rules, &r)
	}
	return nil
}

func (m *Map) AllClasses() []string {
	return slices.Compact(slices.Sorted(maps.Values(m.Classes)))
}
