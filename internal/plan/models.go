package plan

import (
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/sizing"
)

// model is what can be told of a driver's clusters without running one. For a driver from elsewhere it is empty.
type model struct {
	// storageDaemon is the type whose placement decides which nodes' disks are taken.
	storageDaemon   string
	daemonPerDevice bool
	noDisks         bool
	leastDirectory  int64
	filesOnly       bool
	// fullRatio is the part of a device that data may fill.
	fullRatio      float64
	shape          func(v1alpha1.Layout) (shape, error)
	metadataCopies func(v1alpha1.Layout) int
	requests       func(profile v1alpha1.Profile, daemonType string) corev1.ResourceList
	daemons        func(*planner)
}

var models = map[string]model{
	"ceph": {
		storageDaemon: "osd", daemonPerDevice: true, leastDirectory: 2 << 30, fullRatio: sizing.FullRatio,
		shape: cephShape, metadataCopies: sizing.MetadataReplicas, requests: sizing.Requests, daemons: cephDaemons,
	},
}

func cephShape(layout v1alpha1.Layout) (shape, error) {
	s := shape{width: sizing.Width(layout), needed: 1, serving: sizing.MinSize(layout)}
	if layout.ErasureCoded != nil {
		s.needed = int(layout.ErasureCoded.DataChunks)
	}
	return s, nil
}

func cephDaemons(p *planner) {
	var none v1alpha1.DaemonOptions
	hosts := len(p.hosts("mon"))
	wanted := sizing.Monitors(p.spec, hosts)
	if p.Monitors = min(wanted, hosts); p.Monitors < wanted {
		p.problem("The cluster needs %s for its monitors, and %d could have one.", plural(wanted, "node"), hosts)
	}
	p.run("mon", "", p.Monitors, none)
	p.run("mgr", "", min(sizing.Managers, len(p.hosts("mgr"))), none)
	p.run("osd", "", len(p.devices), none)
	for _, fs := range p.state.Filesystems {
		if fs.Spec.Cluster == p.Name {
			p.run("mds", fs.Name, sizing.MetadataServers, none)
		}
	}
	for _, store := range p.state.Stores {
		if store.Spec.Cluster == p.Name {
			p.run("rgw", store.Name, int(store.Spec.Instances), store.Spec.DaemonOptions)
		}
	}
}
