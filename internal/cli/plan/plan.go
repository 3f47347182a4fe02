// Package plan tells what applying a manifest would do, and drafts one. It only reads.
//
// It decides nothing itself. The manifest is laid over what Kubernetes holds (State). Package topology, which the
// operator also asks, says which disks are taken, and the driver's estimate.Model says what runs on them and what fits.
package plan

import (
	"cmp"
	"fmt"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/internal/topology"
)

// Forecast has the clusters that a manifest makes, changes or adds to.
type Forecast struct {
	Clusters []Cluster `json:"clusters"`
	// Problems are those that belong to no cluster.
	Problems []string `json:"problems,omitempty"`
}

// Cluster is a StorageCluster as it would be, with all that is in it.
type Cluster struct {
	// KeySecret names the Secret with the key of the encrypted disks, if the spec has one.
	KeySecret string `json:"keySecret,omitempty"`

	Name   string `json:"name"`
	Driver string `json:"driver"`
	Exists bool   `json:"exists"`
	// External is true if Keelson runs none of it, and so takes no disk.
	External bool `json:"external,omitempty"`
	// Nodes counts those that would hold data.
	Nodes    int    `json:"nodes"`
	RawBytes int64  `json:"rawBytes"`
	Disks    []Disk `json:"disks"`
	// Monitors is zero for a driver that has none.
	Monitors int    `json:"monitors,omitempty"`
	Data     []Data `json:"data"`
	// Daemons is empty for a driver that this program does not know.
	Daemons     []Daemons `json:"daemons"`
	MemoryBytes int64     `json:"memoryBytes"`
	// Problems are what would keep the cluster, or something in it, from being as the manifest asks.
	Problems []string `json:"problems,omitempty"`
}

// Make returns the plan for the objects that a state has been given. models are keyed by the names of their drivers.
func Make(state *State, models map[string]estimate.Model) Forecast {
	plan := Forecast{Clusters: []Cluster{}}
	nodes := state.inventories()
	for _, name := range state.touched {
		i := slices.IndexFunc(state.Clusters, func(c v1alpha1.StorageCluster) bool { return c.Name == name })
		if i < 0 {
			plan.Problems = append(plan.Problems,
				fmt.Sprintf("There is no StorageCluster %s, in the manifest or in Kubernetes. What names it would wait for it.", name))
			continue
		}
		cluster := &state.Clusters[i]
		plan.Clusters = append(plan.Clusters, planCluster(state, cluster, models[cluster.Spec.Driver], nodes))
	}
	return plan
}

// planCluster claims the disks that it takes among nodes, so that a later cluster does not count them too.
// model is nil for a driver that this program does not know.
func planCluster(state *State, cluster *v1alpha1.StorageCluster, model estimate.Model, nodes []topology.Inventory) Cluster {
	c := Cluster{
		Name: cluster.Name, Driver: cluster.Spec.Driver, Exists: cluster.UID != "",
		Disks: []Disk{}, Data: []Data{}, Daemons: []Daemons{},
	}
	if c.External = cluster.Spec.Ceph.External != nil; c.External {
		for _, object := range state.dataIn(c.Name) {
			c.addExternalData(object)
		}
		return c
	}
	t := topology.New(cluster, cmp.Or[topology.Driver](model, unknownDriver{&cluster.Spec}), nodes)
	for _, why := range t.Problems() {
		c.problem("%s", why)
	}
	if t.Invalid != nil {
		return c
	}
	if cluster.Spec.Encryption != nil {
		c.KeySecret = cluster.Spec.Encryption.SecretName
	}
	would := estimate.Cluster{Spec: &cluster.Spec}
	var devices []estimate.Device
	sets := claimSetsOf(t.Nodes)
	for _, n := range t.Nodes {
		rows := slices.Concat(planDisks(t, n, cluster, state.classes(c.Name, n.Name)), planClaims(t, &n, sets), planDirectories(t, n, model, state.directories(c.Name, n.Name)))
		c.Disks = append(c.Disks, rows...)
		node := n.ForDriver(nil)
		for _, row := range rows {
			if row.holdsData() {
				node.Devices = append(node.Devices, v1alpha1.Device{Disk: row.Name, Path: row.Path})
				devices = append(devices, estimate.Device{ID: row.Path, Node: n.Name, Rack: node.Rack, Zone: node.Zone, Class: row.Class, Bytes: row.Bytes})
				c.RawBytes += row.Bytes
			}
		}
		c.Nodes += min(len(node.Devices), 1)
		would.Nodes = append(would.Nodes, node)
		if t.OffersStorage(n) && !node.Ready {
			c.problem("%s is not Ready, or is cordoned. Its disks are counted, but its daemons may have to wait", n.Name)
		}
	}
	if len(devices) == 0 {
		c.problem("The cluster would have nowhere to keep data")
	}
	if model == nil {
		c.problem("This program does not know the driver %s, so it plans only the disks", c.Driver)
		return c
	}
	would.Filesystems = slices.DeleteFunc(slices.Clone(state.Filesystems), func(fs v1alpha1.Filesystem) bool { return fs.Spec.Cluster != c.Name })
	would.Stores = slices.DeleteFunc(slices.Clone(state.Stores), func(s v1alpha1.ObjectStore) bool { return s.Spec.Cluster != c.Name })
	quorumHosts := c.addDaemons(model, would, t.Nodes)
	for _, object := range state.dataIn(c.Name) {
		c.addData(model, object, devices, quorumHosts)
	}
	return c
}

func (c *Cluster) problem(format string, args ...any) {
	c.Problems = append(c.Problems, fmt.Sprintf(format, args...)+".")
}

// unknownDriver stands for a driver from elsewhere. It takes the spec's word for what the driver has.
type unknownDriver struct{ spec *v1alpha1.StorageClusterSpec }

func (d unknownDriver) Name() string          { return d.spec.Driver }
func (d unknownDriver) DaemonTypes() []string { return topology.DaemonKeys(d.spec) }
func (unknownDriver) StorageDaemon() string   { return "" }

func (unknownDriver) DiskAbilities() driver.DiskAbilities {
	return driver.DiskAbilities{Groups: true, Encryption: true, Databases: true, Claims: true}
}

func (unknownDriver) CheckParameters(map[string]v1alpha1.MetadataValue) error { return nil }
