package report

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/internal/topology"
)

// liveDevices are those of a cluster that can take data now.
func (o *objects) liveDevices(cluster *v1alpha1.StorageCluster, down map[string]bool) []estimate.Device {
	labelsOf := map[string]map[string]string{}
	for _, host := range o.hosts.Items {
		labelsOf[host.Name] = host.Labels
	}
	classOf := topology.DeviceClasses(&cluster.Spec)
	var devices []estimate.Device
	for _, storageNode := range o.nodes.Items {
		name := storageNode.Spec.Node
		if storageNode.Spec.Cluster != cluster.Name || down[name] {
			continue
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labelsOf[name]}}
		class := classOf(node)
		for _, d := range storageNode.Status.Devices {
			if d.Incomplete() || (d.Use != nil && !d.Use.Up) {
				continue
			}
			// An OSD keeps the class that it was given, whatever the spec would give it now.
			reported := v1alpha1.DeviceClass(cmp.Or(d.Use, &v1alpha1.DeviceUse{}).Class)
			devices = append(devices, estimate.Device{
				ID: d.ID, Node: name, Rack: topology.Rack(node.Labels), Zone: node.Labels[corev1.LabelTopologyZone],
				Class: estimate.ClassOf(cmp.Or(reported, class), d.Rotational), Bytes: d.Size.Value(),
			})
		}
	}
	return devices
}
