package convert

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/convert/fit"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// demand is what an object's data, or its metadata, asks of the cluster's devices.
type demand struct {
	v1alpha1.Layout
	at   input.Value
	what string
}

// demands are keyed by the name of the cluster.
func (c *converter) demands() map[string][]demand {
	all := map[string][]demand{}
	for _, out := range c.outputs {
		add := func(cluster string, data v1alpha1.Layout, metadataClass v1alpha1.DeviceClass) {
			name := "the " + out.kind() + " " + out.object.GetName()
			all[cluster] = append(all[cluster], demand{data, out.from, name})
			if metadataClass != "" {
				metadata := v1alpha1.Layout{Replicas: int32(model.MetadataReplicas(data)), FailureDomain: data.FailureDomain, DeviceClass: metadataClass}
				all[cluster] = append(all[cluster], demand{metadata, out.from, "the metadata of " + name})
			}
		}
		switch o := out.object.(type) {
		case *v1alpha1.Pool:
			add(o.Spec.Cluster, o.Spec.Layout, "")
		case *v1alpha1.Filesystem:
			add(o.Spec.Cluster, o.Spec.Layout, o.Spec.MetadataDeviceClass)
		case *v1alpha1.ObjectStore:
			add(o.Spec.Cluster, o.Spec.Layout, o.Spec.MetadataDeviceClass)
		}
	}
	return all
}

var domainLabels = map[v1alpha1.FailureDomain]string{v1alpha1.DomainRack: v1alpha1.LabelRack, v1alpha1.DomainZone: corev1.LabelTopologyZone}

// refuseUnworkable refuses output that the API server would take, and that would then never be ready.
func (c *converter) refuseUnworkable() {
	demands := c.demands()
	for _, k := range c.everyCluster {
		own := demands[k.Name]
		delete(demands, k.Name)
		if !k.isExternal() {
			k.refuseUnworkable(own)
		}
	}
	for _, elsewhere := range demands {
		for _, d := range elsewhere {
			if d.DeviceClass == fit.NVMe {
				d.at.Decide("NVMe disks are of the class ssd, unless the StorageCluster has ceph.nvmeDeviceClass: nvme; set that, or convert the cluster's file too")
			}
		}
	}
}

func (k *cluster) refuseUnworkable(demands []demand) {
	devices := fit.New(&k.Spec, slices.ContainsFunc(demands, func(d demand) bool { return d.DeviceClass == fit.NVMe }))
	if !devices.HasDevices() {
		k.storage.Reject("it selects no disk or directory on any node, so the cluster would have nowhere to keep data")
		return
	}
	for _, d := range demands {
		if err := devices.Check(d.Layout); err != nil {
			d.at.Reject("%s would never be ready: %v", d.what, err)
		} else if label := domainLabels[d.FailureDomain]; label != "" {
			d.at.Decide("%s needs nodes in %d %ss, which Keelson reads from their label %s", d.what, model.Width(d.Layout), d.FailureDomain, label)
		}
	}
	if k.Spec.Driver != model.DriverName {
		return
	}
	k.fitMonitors(devices)
	for _, entry := range k.Spec.Storage {
		for _, directory := range entry.Directories {
			if err := (model.Driver{}).CheckDirectory(directory.Size.Value()); err != nil {
				k.storage.Reject("%v; raise --directory-size", err)
			}
		}
	}
}

// fitMonitors allows for two differences: Rook's monitors may share a node, and may run on nodes without storage.
func (k *cluster) fitMonitors(devices *fit.Cluster) {
	count := &k.Spec.Ceph.Monitors.Count
	nodes, limited := devices.MonitorNodes()
	shared := k.sharedMonitors.Flag()
	switch {
	case *count <= 1 || (limited && nodes >= int(*count)):
	case !limited && shared && *count == 3:
		*count = 0
		k.sharedMonitors.Note("each monitor needs a node of its own, so the count is left out: there are three, or one with fewer than three nodes")
	case !limited && shared:
		k.sharedMonitors.Decide("each monitor needs a node of its own; lower the count if there are fewer than %d nodes", *count)
	case !limited:
	case shared || !k.monitorCount.Given():
		*count = int32(nodes - (1 - nodes%2))
		k.monitorCount.Decide("lowered to %d: each monitor needs a node of its own, and the cluster lists %d", *count, nodes)
	case devices.ClaimsEveryNode():
		k.monitorCount.Reject("%d monitors need as many nodes with storage, and the cluster has %d; lower the count, or raise that of a device set", *count, nodes)
	default:
		k.monitorCount.Reject("%d monitors need as many nodes, and the cluster lists %d; lower the count, or select other nodes for them in placement.mon", *count, nodes)
	}
}
