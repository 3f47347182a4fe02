package convert

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/claims"
	"keelson.dev/keelson/internal/cli/convert/daemons"
	"keelson.dev/keelson/internal/cli/convert/devices"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// LabImages are the lab's, by driver. Keelson publishes no image that could be the default.
var LabImages = map[string]string{"ceph": "keelson.local/ceph:20", "glusterfs": "keelson.local/glusterfs:11", "nfs": "keelson.local/nfs:6"}

// cluster is a converted cluster, which the objects in its namespace belong to.
type cluster struct {
	*v1alpha1.StorageCluster
	namespace string
	// storeLayout is that of its stores, where the old system set one for the whole cluster.
	storeLayout v1alpha1.Layout
	// These are where the input gives its devices and its monitors.
	storage, monitorCount, sharedMonitors input.Value
}

func (k *cluster) settings() daemons.Settings { return daemons.Settings{Spec: &k.Spec} }

func (c *converter) addCluster(s source, driver string) *cluster {
	made := &cluster{
		StorageCluster: &v1alpha1.StorageCluster{Spec: v1alpha1.StorageClusterSpec{Driver: driver}}, namespace: s.namespace,
		storage: s.spec.Get("storage").Or(s.spec.Get("storageNodes")), monitorCount: s.spec.Get("mon", "count").Or(s.spec.Get("monCount")),
		sharedMonitors: s.spec.Get("mon", "allowMultiplePerNode"),
	}
	c.emit("StorageCluster", made.StorageCluster, s)
	c.everyCluster = append(c.everyCluster, made)
	return made
}

func (c *converter) newCluster(s source, driver, image string) *cluster {
	made := c.addCluster(s, driver)
	if made.Spec.Image = cmp.Or(c.Image, image); made.Spec.Image == "" {
		made.Spec.Image = LabImages[driver]
		s.at.Decide("it names no image that Keelson can run, so the image is the lab's, %s; give yours with --image", made.Spec.Image)
	}
	return made
}

// addHome lets the objects in a cluster's namespace belong to it.
func (c *converter) addHome(s source, made *cluster) {
	if i := slices.IndexFunc(c.clusters, func(other *cluster) bool { return other.namespace == s.namespace }); i >= 0 {
		s.at.Decide("the cluster %s comes first in this namespace, and gets its pools, filesystems and stores", c.clusters[i].Name)
	}
	c.clusters = append(c.clusters, made)
}

// newHome makes a Ceph cluster that other objects can belong to.
func (c *converter) newHome(s source, image string) *cluster {
	made := c.newCluster(s, "ceph", image)
	c.addHome(s, made)
	s.spec.Get("dataDirHostPath").Drop("left out, so that clearing the old folder cannot erase the new monitors; the default dataDir is %s", v1alpha1.DefaultDataDir)
	return made
}

// withDirectories is the dialect of the systems in which a node that is given nothing uses a directory.
func (c *converter) withDirectories(k *cluster) devices.Dialect {
	return devices.Dialect{FallbackDirectory: "/srv/keelson/" + k.Name, DirectorySize: c.DirectorySize}
}

// home returns the cluster in a namespace, or nil if that is not in the input.
func (c *converter) home(namespace string) *cluster {
	i := slices.IndexFunc(c.clusters, func(k *cluster) bool { return k.namespace == namespace })
	if i < 0 {
		i = slices.IndexFunc(c.clusters, func(k *cluster) bool { return sameNamespace(k.namespace, namespace) })
	}
	if i < 0 {
		return nil
	}
	return c.clusters[i]
}

const rookNamespace = "rook-ceph"

func (c *converter) clusterName(s source) string {
	if home := c.home(s.namespace); home != nil {
		return home.Name
	}
	if c.Cluster != "" {
		return c.Cluster
	}
	name := validName(cmp.Or(s.namespace, rookNamespace), maxName)
	s.at.Decide("its cluster is not in the input, and is taken to be %s; give its file too, or --cluster", name)
	return name
}

var cephRelease = regexp.MustCompile(`/ceph:v(\d+)`)

func (c *converter) cephCluster(s source) {
	if s.spec.Get("external", "enable").Flag() {
		c.externalCluster(s)
	} else {
		c.rookCluster(s, c.imageIn(s.spec.Get("cephVersion", "image")), false)
	}
}

// imageIn reads a part of an image's name, which may hold a variable if --image takes its place.
func (c *converter) imageIn(v input.Value) string {
	if c.Image != "" {
		return v.Unchecked()
	}
	return v.Text()
}

func (c *converter) rookCluster(s source, image string, chart bool) *cluster {
	made := c.newHome(s, image)
	in, out := s.spec, &made.Spec
	if m := cephRelease.FindStringSubmatch(out.Image); m != nil {
		if release, _ := strconv.Atoi(m[1]); release < 18 {
			s.at.Reject("Keelson runs Ceph 18 and later, and the image is of Ceph %s; give another with --image", m[1])
		}
	}
	in.Get("security", "kms").Forbid("Keelson cannot keep keys in a key management service; remove this to accept that the key of encrypted disks is in a Secret")
	in.Get("cephConfigFromSecret").Lose("left out: Keelson reads no settings from Secrets")
	daemons.RefuseEncryptionIn(in.Get("cephConfigFromSecret"))
	in.Get("mgr", "count").AcceptIf("2")
	in.Get("disruptionManagement", "managePodBudgets").AcceptIf("true")

	devices.Storage(made.StorageCluster, in.Get("storage"), devices.Dialect{
		Chart: chart, DirectorySize: c.DirectorySize, Claims: &claims.Reader{StaticClasses: c.staticClasses},
	})
	out.Ceph.Monitors = monitors(in)
	out.Ceph.MutedWarnings = mutedWarnings(in)
	out.Network = network(in.Get("network"))
	out.Ceph.Dashboard.Enabled = in.Get("dashboard", "enabled").Flag()
	out.Ceph.EncryptInTransit = in.Get("network", "connections", "encryption", "enabled").Flag()
	requireEncryptedMounts(in.Get("csi", "cephfs", "kernelMountOptions"), made)
	made.settings().TakeConfig(in.Get("cephConfig"))
	made.settings().TakeAll(in)
	made.settings().TakeDeviceSets(in)
	claims.Monitors(out, in.Get("mon"))
	return made
}

func monitors(spec input.Value) (m v1alpha1.CephMonitors) {
	mon := spec.Get("mon")
	mon.Get("stretchCluster").Forbid("Keelson has no stretch mode, so the cluster might not survive the loss of a site")
	m.Count = monitorCount(mon.Get("count"))
	mon.Get("allowMultiplePerNode").Flag() // It is weighed against the nodes in fitMonitors.
	if timeout := spec.Get("healthCheck", "daemonHealth", "mon", "timeout"); timeout.Given() {
		if after, err := time.ParseDuration(timeout.Text()); err == nil && after >= 10*time.Second {
			m.FailoverAfter = &metav1.Duration{Duration: after.Round(time.Second)}
		} else {
			timeout.Note("left out: failoverAfter is a time of 10s or more")
		}
	}
	return m
}

func mutedWarnings(spec input.Value) (codes []string) {
	warnings := spec.Get("healthCheck", "muteHealthWarning")
	for _, code := range warnings.Entries() {
		switch policy := warnings.Get(code, "policy"); policy.Text() {
		case "mute":
			codes = append(codes, code)
		case "unmute":
		default:
			policy.Refuse("must be mute or unmute")
		}
	}
	return codes
}

func monitorCount(v input.Value) int32 {
	count := v.Number()
	switch {
	case count > 7:
		v.Refuse("Keelson runs at most 7 monitors, which is less redundancy; lower the count to accept that")
		return 7
	case count > 0 && count%2 == 0:
		count++
		v.Decide("raised to %d: the count must be odd", count)
	}
	return count
}

// network spells out Rook's default, the pod network, since Keelson's is the host's.
func network(in input.Value) v1alpha1.Network {
	out := v1alpha1.Network{Mode: v1alpha1.PodNetwork, Family: corev1.IPFamily(in.Get("ipFamily").Text())}
	in.Get("connections", "requireMsgr2").AcceptIf("true")
	provider := in.Get("provider")
	if name := provider.Text(); in.Get("hostNetwork").Flag() || name == "host" {
		out.Mode = v1alpha1.HostNetwork
		out.PublicCIDRs = networks(in.Get("addressRanges", "public"))
		out.ClusterCIDRs = networks(in.Get("addressRanges", "cluster"))
	} else if name != "" {
		provider.Decide("left out: daemons use the pod network. For a network of their own, set network.mode to Host and give publicCIDRs")
	}
	return out
}

func networks(list input.Value) (all []v1alpha1.CIDR) {
	for _, item := range list.Items() {
		if _, err := netip.ParsePrefix(item.Text()); err == nil {
			all = append(all, v1alpha1.CIDR(item.Text()))
		} else {
			item.Forbid("must be a network, such as 10.1.0.0/24")
		}
	}
	return all
}

func (c *converter) earlyCluster(s source) {
	made := c.newHome(s, "")
	devices.Storage(made.StorageCluster, s.spec.Get("storage"), c.withDirectories(made))
	made.Spec.Network = network(s.spec.Get("network"))
	if s.spec.Get("hostNetwork").Flag() {
		made.Spec.Network.Mode = v1alpha1.HostNetwork
	}
	made.Spec.Ceph.Monitors.Count = monitorCount(s.spec.Get("monCount").Or(s.spec.Get("mon", "count")))
	made.settings().TakeAll(s.spec)
}

var overrideRule = rule{stageUsers, func(c *converter, s source) {
	if home := c.home(s.namespace); home.isExternal() {
		s.spec.Drop("left out: Keelson does not configure an external Ceph")
	} else if home != nil {
		home.settings().TakeConf(s.spec)
	} else {
		s.spec.Lose("left out: it belongs in a StorageCluster, and its CephCluster is not in the input")
	}
}}
