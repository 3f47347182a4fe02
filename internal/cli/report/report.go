// Package report gathers the state of Keelson's storage from Kubernetes objects alone, so that it
// still answers when a storage system is down. Text in a report is as the cluster gave it: whatever
// displays it must make it safe.
package report

import "keelson.dev/keelson/api/v1alpha1"

// Report is the state of one installation.
type Report struct {
	// Findings concern no cluster that exists: the operator, or a Pool whose cluster is missing.
	Findings
	Clusters []Cluster `json:"clusters"`
}

// Cluster is a StorageCluster and all that belongs to it.
type Cluster struct {
	Name    string `json:"name"`
	Driver  string `json:"driver"`
	Ready   bool   `json:"ready"`
	Health  string `json:"health,omitempty"`
	Version string `json:"version,omitempty"`
	ID      string `json:"id,omitempty"`
	// Capacity is raw space.
	Capacity *Capacity              `json:"capacity,omitempty"`
	Daemons  []v1alpha1.DaemonCount `json:"daemons,omitempty"`
	Findings
	Nodes       []Node `json:"nodes"`
	Pools       []Pool `json:"pools"`
	Filesystems []Pool `json:"filesystems"`
	Stores      []Pool `json:"objectStores"`
}

// Node is one node's part in a cluster.
type Node struct {
	Name           string                 `json:"name"`
	Ready          bool                   `json:"ready"`
	Daemons        []v1alpha1.DaemonCount `json:"daemons,omitempty"`
	Devices        int                    `json:"devices"`
	MissingDevices int                    `json:"missingDevices,omitempty"`
	// Bytes is the size of the devices that are present.
	Bytes int64 `json:"bytes"`
}

// Pool is an object that holds data.
type Pool struct {
	Name         string `json:"name"`
	Ready        bool   `json:"ready"`
	Protection   string `json:"protection,omitempty"`
	StorageClass string `json:"storageClass,omitempty"`
	Endpoint     string `json:"endpoint,omitempty"`
	// Capacity is usable space.
	Capacity *Capacity `json:"capacity,omitempty"`
}

// Capacity is an amount of space.
type Capacity struct {
	Total     int64 `json:"totalBytes"`
	Used      int64 `json:"usedBytes"`
	Available int64 `json:"availableBytes"`
}
