// Package devices converts the selection of nodes, disks and directories.
package devices

import (
	"net/netip"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/claims"
	"keelson.dev/keelson/internal/cli/convert/devicefilter"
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
	// Claims is nil for a system whose claims are not converted.
	Claims *claims.Reader
}

const onlyCephClusters = "claims are converted only for a CephCluster; select the nodes' own disks instead"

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

// Storage converts the storage section of a cluster, and fills in the cluster's storage and encryption.
func Storage(cluster *v1alpha1.StorageCluster, in input.Value, d Dialect) {
	everyNode, nodes := in.Get("useAllNodes"), in.Get("nodes")
	implied := d.Chart && everyNode.Node() == nil
	r, spec := &reader{Dialect: d, firstEncrypted: in.Absent()}, &cluster.Spec
	switch {
	case implied && nodes.Given():
		nodes.Refuse("the chart sets useAllNodes, so Rook ignores this list and uses every node; set useAllNodes to false, or remove the list")
	case everyNode.Flag() || implied:
		nodes.Drop("left out: with useAllNodes, Rook ignores this list and uses every node")
		spec.Storage = []v1alpha1.Storage{r.entryOf(scope{in, in})}
		if !spec.Storage[0].Encrypted {
			noteIgnoredEncryption(nodes)
		}
	default:
		spec.Storage = r.entriesOf(nodes, in)
	}
	if d.Claims == nil {
		in.Get("storageClassDeviceSets").Forbid(onlyCephClusters)
	} else {
		entries, encryptedAt := d.Claims.AddSets(spec.Storage, in)
		spec.Storage, r.firstEncrypted = entries, r.firstEncrypted.Or(encryptedAt)
	}
	spec.Encryption = encryption(r.firstEncrypted, cluster.Name)
}

// reader reads the nodes of one cluster.
type reader struct {
	Dialect
	// firstEncrypted is the first field that has had a disk encrypted.
	firstEncrypted input.Value
}

func (r *reader) entriesOf(nodes, cluster input.Value) (entries []v1alpha1.Storage) {
	seen := map[string]bool{}
	for _, node := range nodes.Items() {
		if name := node.Get("name").Text(); name != "" && seen[name] {
			node.Lose("left out: the node is listed before, and uses its first entry")
		} else {
			seen[name] = true
			entries = AppendNode(entries, r.entryOf(scope{node, cluster}), node.Get("name"))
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

func (r *reader) entryOf(s scope) (entry v1alpha1.Storage) {
	node := nodeConfig(s)
	disks := dataDisks(s, node, r.Dialect)
	for i, d := range disks {
		if d.encrypted {
			r.firstEncrypted = r.firstEncrypted.Or(d.encryptedAt)
		}
		if r.OneMedium {
			disks[i].selector.Rotational = new(isRotational(s.Get("config", "useAllSSD")))
		}
	}
	if len(disks) == 0 {
		node.fastAt.Drop("left out where a node has no data disks")
	}
	for _, directory := range s.Get("directories").Items() {
		entry.Directories = input.AppendOnce(entry.Directories, Directory(directory.Get("path"), directory.Get("path").Text(), r.DirectorySize))
	}
	if len(disks) == 0 && len(entry.Directories) == 0 && r.FallbackDirectory != "" {
		entry.Directories = append(entry.Directories, Directory(s.node, r.FallbackDirectory, r.DirectorySize))
	}
	if node.encrypted && len(entry.Directories) > 0 {
		node.encryptedAt.Refuse("Keelson encrypts disks and not directories, so some data would not be encrypted; use only disks, or set this on each device instead")
	}
	arrange(&entry, node.settings, disks, s.Get("devices"))
	r.addClaims(&entry, s, node)
	return entry
}

func (r *reader) addClaims(entry *v1alpha1.Storage, s scope, node config) {
	templates := s.Get("volumeClaimTemplates")
	if r.Claims == nil {
		templates.Forbid(onlyCephClusters)
		return
	}
	r.Claims.OfNode(entry, templates, s.cluster)
	if entry.Claims != nil && node.encrypted {
		entry.Encrypted, r.firstEncrypted = true, r.firstEncrypted.Or(node.encryptedAt)
	}
}

func isRotational(useAllSSD input.Value) bool {
	if useAllSSD.Flag() {
		return false
	}
	useAllSSD.Decide("without it EdgeFS keeps data on spinning disks only, so the selector has rotational: true")
	return true
}

// Directory gives a directory the size that the old systems did not need.
func Directory(at input.Value, name string, size resource.Quantity) v1alpha1.Directory {
	directory := v1alpha1.Directory{Path: path.Clean(name), Size: size}
	at.Decide("the data goes in the directory %s, which needs a size and gets %s; give another with --directory-size", directory.Path, &directory.Size)
	return directory
}

// dataDisks follows Rook, which uses only the first of these four that a node has or inherits. A filter may match the
// metadata device, which Keelson still keeps for databases because their selector lists it by path.
func dataDisks(s scope, node config, d Dialect) []disk {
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
		return listed(devices, node)
	case byName.Text() == "all":
	case byName.Given():
		overruled(byName, byPath, all)
		return []disk{{node, v1alpha1.DiskSelector{PathRegex: devicefilter.FromNames(byName)}}}
	case byPath.Given():
		overruled(byPath, all)
		return []disk{{node, v1alpha1.DiskSelector{PathRegex: devicefilter.FromPaths(byPath)}}}
	case !everything:
		return nil
	}
	all.Or(byName).Decide("this takes every blank, whole, local disk of the nodes; partitions and cloud or network volumes need paths or pathRegex")
	return []disk{{node, v1alpha1.DiskSelector{All: true}}}
}
