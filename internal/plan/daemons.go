package plan

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Daemons are pods of one type that request the same.
type Daemons struct {
	Type string `json:"type"`
	// For names the Filesystem or ObjectStore, if they are not the cluster's own.
	For   string `json:"for,omitempty"`
	Count int    `json:"count"`
	// MemoryBytes is the request of each.
	MemoryBytes int64 `json:"memoryBytes"`
}

func (p *planner) planDaemons() {
	if p.model.daemons == nil {
		p.problem("This program does not know the driver %s, so it plans only the disks.", p.Driver)
		return
	}
	p.model.daemons(p)
	perNode := map[*site]int64{}
	each := p.memory(p.model.storageDaemon, v1alpha1.DaemonOptions{})
	for _, d := range p.devices {
		if perNode[d.site] == 0 || p.model.daemonPerDevice {
			perNode[d.site] += each
		}
	}
	for _, s := range p.sites {
		if has := s.Status.Allocatable.Memory(); !has.IsZero() && perNode[s] > has.Value() {
			p.problem("The storage daemons on %s would request %s of memory, and the node has %s. Use the profile Small, or set spec.resources.",
				s.Name, mebibytes(perNode[s]), mebibytes(has.Value()))
		}
	}
}

func mebibytes(bytes int64) *resource.Quantity {
	return resource.NewQuantity(bytes>>20<<20, resource.BinarySI)
}

func (p *planner) memory(daemonType string, own v1alpha1.DaemonOptions) int64 {
	cluster := (&driver.Cluster{Spec: *p.spec}).With(own, daemonType)
	requests := cluster.Resources(daemonType, p.model.requests(cluster.Spec.Profile, daemonType)).Requests
	return requests.Memory().Value()
}

func (p *planner) run(daemonType, owner string, count int, own v1alpha1.DaemonOptions) {
	if count > 0 {
		each := p.memory(daemonType, own)
		p.Daemons = append(p.Daemons, Daemons{Type: daemonType, For: owner, Count: count, MemoryBytes: each})
		p.MemoryBytes += int64(count) * each
	}
}
