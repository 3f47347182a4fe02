package ceph

import (
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

const crushRoot = "default"

type crushMap struct {
	Devices []crushDevice `json:"devices"`
	Buckets []crushBucket `json:"buckets"`
	Rules   []crushRule   `json:"rules"`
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
	ID    int    `json:"rule_id"`
	Name  string `json:"rule_name"`
	Steps []struct {
		Type string `json:"type"`
	} `json:"steps"`
}

func (s *system) crushMap() (*crushMap, error) {
	return read[crushMap](s, s.link.Mon, link.Command{Prefix: "osd crush dump"})
}

func (m *crushMap) bucket(name string) *crushBucket {
	return find(m.Buckets, func(b *crushBucket) bool { return b.Name == name })
}

func (m *crushMap) rule(name string) *crushRule {
	return find(m.Rules, func(r *crushRule) bool { return r.Name == name })
}

func (m *crushMap) class(osd int) string {
	if device := find(m.Devices, func(d *crushDevice) bool { return d.ID == osd }); device != nil {
		return device.Class
	}
	return ""
}

// parent returns the name of the bucket that holds an item, or nothing. Ceph keeps a shadow of each
// bucket for each class, named with a tilde.
func (m *crushMap) parent(id int) string {
	for _, b := range m.Buckets {
		if !slices.Contains([]byte(b.Name), '~') && slices.ContainsFunc(b.Items, func(item crushItem) bool { return item.ID == id }) {
			return b.Name
		}
	}
	return ""
}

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

// domains counts, for each CRUSH type, the buckets under the root that hold an OSD with weight and,
// if one is given, of that class.
func (m *crushMap) domains(class string) map[string]int {
	classes, buckets := map[int]string{}, map[int]*crushBucket{}
	for _, d := range m.Devices {
		classes[d.ID] = d.Class
	}
	for i, b := range m.Buckets {
		buckets[b.ID] = &m.Buckets[i]
	}
	counts := map[string]int{}
	var holds func(b *crushBucket) bool
	holds = func(b *crushBucket) bool {
		found := false
		for _, item := range b.Items {
			if item.ID < 0 {
				found = holds(buckets[item.ID]) || found
			} else if item.Weight > 0 && (class == "" || classes[item.ID] == class) {
				counts["osd"]++
				found = true
			}
		}
		if found {
			counts[b.Type]++
		}
		return found
	}
	if root := m.bucket(crushRoot); root != nil {
		holds(root)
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
