package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Data is a Pool, a Filesystem or an ObjectStore.
type Data struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Protection string `json:"protection"`
	// Fits is false if the cluster could not hold it. The figures are then zero.
	Fits bool `json:"fits"`
	// UsableBytes is the most that it could hold, were it alone on its disks.
	UsableBytes int64 `json:"usableBytes"`
	// Survives is the number of failure domains that can be lost at once with no loss of data, and
	// ServesThrough the number with no pause.
	FailureDomain v1alpha1.FailureDomain `json:"failureDomain"`
	Survives      int                    `json:"survives"`
	ServesThrough int                    `json:"servesThrough"`
}

func (p *planner) planData() {
	for _, pool := range p.state.Pools {
		p.planLayout("Pool", pool.Name, pool.Spec.Cluster, pool.Spec.Layout, "")
	}
	for _, fs := range p.state.Filesystems {
		if fs.Spec.Cluster == p.Name && p.model.filesOnly {
			if err := driver.RefuseFields(p.Driver, &fs, p.model.fileFields...); err != nil {
				p.problem("Filesystem %s: %v.", fs.Name, err)
				continue
			}
		}
		p.planLayout("Filesystem", fs.Name, fs.Spec.Cluster, fs.Spec.Layout, fs.Spec.MetadataDeviceClass)
	}
	for _, store := range p.state.Stores {
		p.planLayout("ObjectStore", store.Name, store.Spec.Cluster, store.Spec.Layout, store.Spec.MetadataDeviceClass)
	}
}

func (p *planner) planLayout(kind, name, cluster string, layout v1alpha1.Layout, metadataClass v1alpha1.DeviceClass) {
	if cluster != p.Name || p.model.shape == nil {
		return
	}
	if p.model.filesOnly && kind != "Filesystem" {
		p.problem("%s %s: the driver %s offers only Filesystems.", kind, name, p.Driver)
		return
	}
	s := p.model.shape(layout)
	data := Data{Kind: kind, Name: name, Protection: plural(s.width, "replica"), FailureDomain: cmp.Or(layout.FailureDomain, v1alpha1.DomainHost)}
	if s.needed > 1 {
		data.Protection = fmt.Sprintf("%d+%d chunks", s.needed, s.width-s.needed)
	}
	data.Fits = p.holds(data, s.width, layout.DeviceClass) && p.holds(data, s.metadataCopies, cmp.Or(metadataClass, layout.DeviceClass))
	if data.Fits {
		data.UsableBytes = p.model.usable(p.domains(data.FailureDomain, layout.DeviceClass), s)
		if layout.Quota != nil && layout.Quota.Sign() > 0 {
			data.UsableBytes = min(data.UsableBytes, layout.Quota.Value())
		}
		data.Survives = s.width - s.needed
		data.ServesThrough = min(s.width-s.serving, p.quorumSurvives(data.FailureDomain))
	}
	p.Data = append(p.Data, data)
}

func (p *planner) holds(data Data, need int, class v1alpha1.DeviceClass) bool {
	have := len(p.domains(data.FailureDomain, class))
	if have >= need {
		return true
	}
	of := ""
	if class != "" {
		of = " with disks of class " + string(class)
	}
	p.problem("%s %s needs %s%s, and the cluster would have %d.", data.Kind, data.Name, plural(need, string(data.FailureDomain)), of, have)
	return false
}

// domains returns the sizes of the devices in each failure domain.
func (p *planner) domains(domain v1alpha1.FailureDomain, class v1alpha1.DeviceClass) [][]int64 {
	sizes := map[string][]int64{}
	for i, d := range p.devices {
		name := d.within(domain)
		if domain == v1alpha1.DomainDisk {
			name = fmt.Sprint(i)
		}
		if name != "" && (class == "" || class == d.class) {
			sizes[name] = append(sizes[name], d.bytes)
		}
	}
	return slices.Collect(maps.Values(sizes))
}

// largestMirror returns how much can be stored when each copy is on one device.
func largestMirror(domains [][]int64, s shape) int64 {
	largest := make([]int64, len(domains))
	for i, devices := range domains {
		largest[i] = slices.Max(devices)
	}
	slices.Sort(largest)
	return largest[len(largest)-s.width]
}

// quorumSurvives returns how many domains the monitors can lose, whichever they are, when they are spread
// as evenly as their nodes allow.
func (p *planner) quorumSurvives(domain v1alpha1.FailureDomain) int {
	if p.Monitors == 0 || domain == v1alpha1.DomainDisk {
		return len(p.devices)
	}
	room := map[string]int{}
	for _, s := range p.hosts("mon") {
		room[s.within(domain)]++
	}
	// The domains with the most room come first, and so get the most monitors.
	sizes := slices.Sorted(maps.Values(room))
	slices.Reverse(sizes)
	placed := make([]int, len(sizes))
	for round, left := 0, p.Monitors; left > 0; round++ {
		for i, size := range sizes {
			if size > round && left > 0 {
				placed[i], left = placed[i]+1, left-1
			}
		}
	}
	spare := (p.Monitors - 1) / 2
	for lost, n := range placed {
		if spare -= n; spare < 0 {
			return lost
		}
	}
	return 0
}
