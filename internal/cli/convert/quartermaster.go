package convert

import (
	"cmp"
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/devices"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/convert/layouts"
)

func (c *converter) quartermaster(s source) {
	nodes := s.spec.Get("storageNodes").Items()
	if len(nodes) == 0 {
		s.spec.Get("storageNodes").Refuse("it has no node")
		return
	}
	switch kind := s.spec.Get("type"); kind.Text() {
	case "glusterfs":
		made := c.newCluster(s, "glusterfs", "")
		made.Spec.Storage = c.storageNodes(nodes)
		c.emitFilesystem(s, made, glusterLayout(s.spec.Get("storageNodes")))
	case "nfs":
		for _, node := range nodes {
			c.nfsNode(s, node, len(nodes) > 1)
		}
	case "swift":
		const proxyPort = 8080
		kind.Decide("Ceph takes the place of Swift, and its gateways serve the Swift API")
		made := c.newCluster(s, "ceph", "")
		made.Spec.Storage = c.storageNodes(nodes)
		c.emitStore(s, v1alpha1.ObjectStoreSpec{Cluster: made.Name, Layout: layouts.Replicated(v1alpha1.DefaultReplicas), Swift: true, Port: new(int32(proxyPort))})
	default:
		kind.Refuse("must be glusterfs, nfs or swift")
	}
}

func (c *converter) emitFilesystem(s source, home *cluster, layout v1alpha1.Layout) {
	c.emit("Filesystem", &v1alpha1.Filesystem{Spec: v1alpha1.FilesystemSpec{Cluster: home.Name, Layout: layout}}, s)
}

func (c *converter) storageNodes(nodes []input.Value) (entries []v1alpha1.Storage) {
	for _, node := range nodes {
		var entry v1alpha1.Storage
		for _, device := range node.Get("devices").Items() {
			entry.Disks = cmp.Or(entry.Disks, &v1alpha1.DiskSelector{})
			entry.Disks.Paths = input.AppendOnce(entry.Disks.Paths, devices.Path(device))
		}
		for _, directory := range node.Get("directories").Items() {
			entry.Directories = input.AppendOnce(entry.Directories, devices.Directory(directory, directory.Text(), c.DirectorySize))
		}
		entries = appendStorageNode(entries, entry, node)
	}
	return entries
}

func appendStorageNode(entries []v1alpha1.Storage, entry v1alpha1.Storage, node input.Value) []v1alpha1.Storage {
	node.Get("storageNetwork").Drop("left out: daemons use each Node's own address, or the one in network.publicCIDRs")
	name, selector := node.Get("nodeName"), node.Get("nodeSelector")
	if name.Given() || !selector.Given() {
		return devices.AppendNode(entries, entry, name)
	}
	// Quartermaster schedules one pod with the selector.
	if host := selector.Get(corev1.LabelHostname); !host.Given() {
		selector.Refuse("Quartermaster uses one node that matches, and Keelson would use them all; give nodeName")
	}
	entry.NodeSelector = &metav1.LabelSelector{MatchLabels: input.Decode[map[string]string](selector)}
	return append(entries, entry)
}

// glusterLayout keeps the copies as far apart as Heketi does, which spreads three over the zones.
func glusterLayout(nodes input.Value) v1alpha1.Layout {
	layout, zones := layouts.Replicated(v1alpha1.DefaultReplicas), map[int32]bool{}
	for _, node := range nodes.Items() {
		zone := node.Get("glusterfs", "zone")
		zones[cmp.Or(zone.Number(), 1)] = true
		zone.Drop("left out: Keelson reads a node's zone from its label %s", corev1.LabelTopologyZone)
	}
	switch {
	case len(zones) == 1 || len(zones) == len(nodes.Items()):
	case len(zones) >= v1alpha1.DefaultReplicas:
		layout.FailureDomain = v1alpha1.DomainZone
	default:
		nodes.Reject("Keelson cannot spread three copies over two zones, and might put them all in one, which is less redundancy; give three zones, or one")
	}
	return layout
}

// nfsNode gives a cluster for each directory: every node was a server of its own.
func (c *converter) nfsNode(s source, node input.Value, several bool) {
	node.Get("devices").Forbid("NFS exports a directory, not a device")
	if readOnly := node.Get("nfs", "readOnly"); readOnly.Flag() {
		readOnly.Refuse("a Filesystem's claims can be written to; make the pods' mounts read-only instead")
	}
	directories := node.Get("directories").Items()
	if len(directories) == 0 {
		node.Get("directories").Refuse("it has no directory to export")
	}
	for i, directory := range directories {
		from := s
		if several {
			from.name += "-" + cmp.Or(node.Get("nodeName").Text(), node.Get("nodeSelector", corev1.LabelHostname).Text())
		}
		if i > 0 {
			from.name += fmt.Sprint("-", i+1)
		}
		made := c.newCluster(from, "nfs", "")
		if from.name != s.name {
			directory.Decide("an NFS cluster is one directory on one node, so this one gets the cluster %s", made.Name)
		}
		// Quartermaster's own default.
		size := cmp.Or(node.Get("nfs", "size").Quantity(), new(resource.MustParse("10Gi")))
		entry := v1alpha1.Storage{Directories: []v1alpha1.Directory{{Path: path.Clean(directory.Text()), Size: *size}}}
		made.Spec.Storage = appendStorageNode(nil, entry, node)
		c.emitFilesystem(from, made, layouts.Replicated(1))
	}
}
