// Package devices converts the selection of nodes, disks and directories.
package devices

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/devicefilter"
	"keelson.dev/keelson/internal/cli/convert/fit"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// Dialect is how one reader of Rook's storage section differs from today's CephCluster.
type Dialect struct {
	// Chart: useAllNodes and useAllDevices are true unless they are there, if only as null.
	Chart bool
	// FallbackDirectory, if set, is used by a node that is given nothing.
	FallbackDirectory string
	// DirectorySize is given to each directory.
	DirectorySize resource.Quantity
	// OneMedium: a cluster uses spinning disks or SSDs, never both.
	OneMedium bool
}

// scope is a node's storage settings, with the cluster's behind them.
type scope struct{ node, cluster input.Value }

func (s scope) Get(keys ...string) input.Value {
	own, inherited := s.node.Get(keys...), s.cluster.Get(keys...)
	if !own.Given() {
		return inherited
	}
	// Another node may inherit a list, whose items must then be accounted for one by one.
	if inherited.Node().String() != "" {
		inherited.Accept()
	}
	return own
}

// Storage converts the storage section of a cluster.
func Storage(in input.Value, d Dialect) []v1alpha1.Storage {
	in.Get("storageClassDeviceSets").Forbid("Keelson does not put OSDs on claims; select the nodes' own disks instead")
	everyNode, nodes := in.Get("useAllNodes"), in.Get("nodes")
	implied := d.Chart && everyNode.Node() == nil
	switch {
	case implied && nodes.Given():
		nodes.Refuse("the chart sets useAllNodes, so Rook ignores this list and uses every node; set useAllNodes to false, or remove the list")
		return nil
	case everyNode.Flag() || implied:
		nodes.Drop("left out: with useAllNodes, Rook ignores this list and uses every node")
		return []v1alpha1.Storage{entryOf(scope{in, in}, d)}
	case !nodes.Given():
		refuseEncryptedDevice(in.Get("config", "encryptedDevice"))
	}
	var entries []v1alpha1.Storage
	listed := map[string]bool{}
	for _, node := range nodes.Items() {
		if name := node.Get("name").Text(); name != "" && listed[name] {
			node.Lose("left out: the node is listed before, and uses its first entry")
		} else {
			listed[name] = true
			entries = AppendNode(entries, entryOf(scope{node, in}, d), node.Get("name"))
		}
	}
	return entries
}

// AppendNode lets a node share the entry of the one before it, since a spec has room for few.
func AppendNode(entries []v1alpha1.Storage, entry v1alpha1.Storage, at input.Value) []v1alpha1.Storage {
	name := at.Text()
	if _, err := netip.ParseAddr(name); name == "" {
		at.Refuse("the node has no name, and an entry without one would select every node")
	} else if err == nil || len(validation.IsDNS1123Subdomain(name)) > 0 {
		// Rook means the label, which is otherwise the same as the name on nearly every cluster.
		entry.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: name}}
		return append(entries, entry)
	}
	if len(entries) > 0 {
		last := &entries[len(entries)-1]
		if entry.Nodes = last.Nodes; len(last.Nodes) > 0 && equality.Semantic.DeepEqual(entry, *last) {
			last.Nodes = input.AppendOnce(last.Nodes, v1alpha1.NodeName(name))
			return entries
		}
	}
	entry.Nodes = []v1alpha1.NodeName{v1alpha1.NodeName(name)}
	return append(entries, entry)
}

func entryOf(s scope, d Dialect) v1alpha1.Storage {
	s.Get("volumeClaimTemplates").Forbid("Keelson does not put OSDs on claims; select the nodes' own disks instead")
	refuseEncryptedDevice(s.Get("config", "encryptedDevice"))
	entry := v1alpha1.Storage{Disks: disks(s, d), DeviceClass: deviceClass(s)}
	if faster := s.Get("config", "metadataDevice").Or(s.Get("metadataDevice")); entry.Disks != nil && len(entry.Disks.Paths) == 0 {
		faster.Forbid("an OSD is one device in Keelson, which could take this one for data; list the data disks under devices")
	} else {
		faster.Lose("left out: an OSD keeps its metadata on its own disk")
	}
	if d.OneMedium && entry.Disks != nil {
		ssd := s.Get("config", "useAllSSD")
		if entry.Disks.Rotational = new(!ssd.Flag()); *entry.Disks.Rotational {
			ssd.Decide("without it EdgeFS keeps data on spinning disks only, so the selector has rotational: true")
		}
	}
	for _, directory := range s.Get("directories").Items() {
		entry.Directories = input.AppendOnce(entry.Directories, Directory(directory.Get("path"), directory.Get("path").Text(), d.DirectorySize))
	}
	if entry.Disks == nil && len(entry.Directories) == 0 && d.FallbackDirectory != "" {
		entry.Directories = append(entry.Directories, Directory(s.node, d.FallbackDirectory, d.DirectorySize))
	}
	return entry
}

// Directory gives a directory the size that the old systems did not need.
func Directory(at input.Value, name string, size resource.Quantity) v1alpha1.Directory {
	directory := v1alpha1.Directory{Path: path.Clean(name), Size: size}
	at.Decide("the data goes in the directory %s, which needs a size and gets %s; give another with --directory-size", directory.Path, &directory.Size)
	return directory
}

func refuseEncryptedDevice(encrypted input.Value) {
	if encrypted.Flag() {
		encrypted.Refuse("Keelson does not encrypt OSDs, so the encryption would be lost")
	}
}

// disks follows Rook, which uses only the first of these four that a node has or inherits.
func disks(s scope, d Dialect) *v1alpha1.DiskSelector {
	devices, byName, byPath, all := s.Get("devices"), s.Get("deviceFilter"), s.Get("devicePathFilter"), s.Get("useAllDevices")
	everything := all.Flag() || (d.Chart && all.Node() == nil)
	overruled := func(by input.Value, others ...input.Value) {
		for _, other := range others {
			if other != all || everything {
				other.Drop("left out where %s is given, as Rook ignores it there", by.Key())
			}
		}
	}
	switch {
	case devices.Given():
		overruled(devices, byName, byPath, all)
		selector := &v1alpha1.DiskSelector{}
		for _, device := range devices.Items() {
			refuseEncryptedDevice(device.Get("config", "encryptedDevice"))
			selector.Paths = input.AppendOnce(selector.Paths, Path(device.Get("fullpath").Or(device.Get("name"))))
		}
		return selector
	case byName.Text() == "all":
	case byName.Given():
		overruled(byName, byPath, all)
		return &v1alpha1.DiskSelector{PathRegex: devicefilter.FromNames(byName)}
	case byPath.Given():
		overruled(byPath, all)
		return &v1alpha1.DiskSelector{PathRegex: devicefilter.FromPaths(byPath)}
	case !everything:
		return nil
	}
	all.Or(byName).Decide("this takes every blank, whole, local disk of the nodes; partitions and cloud or network volumes need paths or pathRegex")
	return &v1alpha1.DiskSelector{All: true}
}

// Path reads the name of a device, or its path.
func Path(v input.Value) v1alpha1.DevicePath {
	name := v.Text()
	if name == "" {
		v.Refuse("the device has no name")
	}
	if !strings.HasPrefix(name, "/") {
		name = "/dev/" + name
	}
	return v1alpha1.DevicePath(name)
}

// deviceClass returns the one class of a node's disks. Rook lets each have its own.
func deviceClass(s scope) v1alpha1.DeviceClass {
	inherited := s.Get("config", "deviceClass").Text()
	var classes []string
	// byHardware holds while the class nvme is given to NVMe disks only, and to all that are given any.
	byHardware := true
	for _, device := range s.Get("devices").Items() {
		class, isNVMe := cmp.Or(device.Get("config", "deviceClass").Text(), inherited), fit.IsNVMe(Path(device.Get("fullpath").Or(device.Get("name"))))
		classes = append(classes, class)
		byHardware = byHardware && (class == "" || isNVMe == (class == string(fit.NVMe)))
	}
	slices.Sort(classes)
	switch classes = slices.Compact(classes); {
	case len(classes) == 0:
		return v1alpha1.DeviceClass(inherited)
	case len(classes) == 1:
		return v1alpha1.DeviceClass(classes[0])
	case slices.ContainsFunc(classes, func(class string) bool {
		return class != "" && class != "hdd" && class != "ssd" && (class != string(fit.NVMe) || !byHardware)
	}):
		s.Get("devices").Refuse("Keelson gives one deviceClass to all of a node's disks, or else hdd and ssd by their hardware, so pools would reach other disks than now")
	default:
		s.Get("devices").Decide("each config.deviceClass is left out: the disks get their classes by their hardware")
	}
	return ""
}
