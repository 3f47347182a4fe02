package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// Data is a Pool, a Filesystem or an ObjectStore.
type Data struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Protection string `json:"protection"`
	// Existing is true if it stands for data that Keelson did not make. Nothing more is known of that.
	Existing bool `json:"existing,omitempty"`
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

// dataObject is a Pool, a Filesystem or an ObjectStore.
type dataObject struct {
	kit.Object
	kind, cluster string
	layout        v1alpha1.Layout
	metadataClass v1alpha1.DeviceClass
}

func (s *State) dataIn(cluster string) (all []dataObject) {
	for _, pool := range s.Pools {
		all = append(all, dataObject{&pool, "Pool", pool.Spec.Cluster, pool.Spec.Layout, ""})
	}
	for _, fs := range s.Filesystems {
		all = append(all, dataObject{&fs, "Filesystem", fs.Spec.Cluster, fs.Spec.Layout, fs.Spec.MetadataDeviceClass})
	}
	for _, store := range s.Stores {
		all = append(all, dataObject{&store, "ObjectStore", store.Spec.Cluster, store.Spec.Layout, store.Spec.MetadataDeviceClass})
	}
	return slices.DeleteFunc(all, func(o dataObject) bool { return o.cluster != cluster })
}

func (c *Cluster) addData(model estimate.Model, o dataObject, devices []estimate.Device, quorumHosts []driver.Node) {
	if o.layout.Existing != "" {
		c.Data = append(c.Data, Data{Kind: o.kind, Name: o.GetName(), Protection: "as " + string(o.layout.Existing) + " has it", Existing: true, Fits: true})
		return
	}
	s, err := model.Shape(o.Object, o.layout)
	if err != nil {
		c.problem("%s %s: %v", o.kind, o.GetName(), err)
		return
	}
	domain := cmp.Or(o.layout.FailureDomain, v1alpha1.DomainHost)
	data := Data{Kind: o.kind, Name: o.GetName(), Protection: screen.Count(s.Width, "replica"), FailureDomain: domain}
	if s.Needed > 1 {
		data.Protection = fmt.Sprintf("%d+%d chunks", s.Needed, s.Width-s.Needed)
	}
	holds := func(need int, class v1alpha1.DeviceClass) bool {
		have, of := len(domains(devices, domain, class)), ""
		if class != "" {
			of = " with disks of class " + string(class)
		}
		if have < need {
			c.problem("%s %s needs %s%s, and the cluster would have %d", o.kind, data.Name, screen.Count(need, string(domain)), of, have)
		}
		return have >= need
	}
	data.Fits = holds(s.Width, o.layout.DeviceClass) && holds(s.MetadataReplicas, cmp.Or(o.metadataClass, o.layout.DeviceClass))
	if data.Fits {
		data.UsableBytes = model.Usable(domains(devices, domain, o.layout.DeviceClass), s)
		if quota := o.layout.Quota; quota != nil && quota.Sign() > 0 {
			data.UsableBytes = min(data.UsableBytes, quota.Value())
		}
		data.Survives, data.ServesThrough = s.Width-s.Needed, s.Width-s.Serving
		if c.Monitors > 0 && domain != v1alpha1.DomainDisk {
			data.ServesThrough = min(data.ServesThrough, quorumSurvives(c.Monitors, quorumHosts, domain))
		}
	}
	c.Data = append(c.Data, data)
}

// addExternalData is addData for a cluster that Keelson does not run.
func (c *Cluster) addExternalData(o dataObject) {
	switch {
	case o.kind == driver.KindObjectStore:
		c.problem("ObjectStore %s: Keelson runs no gateways for an external Ceph", o.GetName())
	case o.layout.Existing == "":
		c.problem("%s %s needs spec.existing, because Keelson makes no pools in an external Ceph", o.kind, o.GetName())
	default:
		c.addData(nil, o, nil, nil)
	}
}

// domains returns the sizes of the devices in each failure domain. An empty class stands for any.
func domains(devices []estimate.Device, kind v1alpha1.FailureDomain, class v1alpha1.DeviceClass) [][]int64 {
	sizes := map[string][]int64{}
	for _, d := range devices {
		if name := d.Domain(kind); name != "" && (class == "" || class == d.Class) {
			sizes[name] = append(sizes[name], d.Bytes)
		}
	}
	return slices.Collect(maps.Values(sizes))
}

// quorumSurvives returns how many domains the monitors can lose, whichever they are, when they are spread
// as evenly as their nodes allow.
func quorumSurvives(monitors int, hosts []driver.Node, kind v1alpha1.FailureDomain) int {
	room := map[string]int{}
	for _, node := range hosts {
		room[estimate.Device{Node: node.Name, Rack: node.Rack, Zone: node.Zone}.Domain(kind)]++
	}
	// The domains with the most room come first, and so get the most monitors.
	sizes := slices.Sorted(maps.Values(room))
	slices.Reverse(sizes)
	placed := make([]int, len(sizes))
	for round, left := 0, monitors; left > 0; round++ {
		for i, size := range sizes {
			if size > round && left > 0 {
				placed[i], left = placed[i]+1, left-1
			}
		}
	}
	spare := (monitors - 1) / 2
	for lost, n := range placed {
		if spare -= n; spare < 0 {
			return lost
		}
	}
	return 0
}
