// Package report gathers the state of Keelson's storage from Kubernetes objects alone, so that it
// still answers when a storage system is down. Text in a report is as the cluster gave it: whatever
// displays it must make it safe.
package report

import (
	"time"

	"keelson.dev/keelson/api/v1alpha1"
)

// Format is the version of a Report. Fields may be added within it.
const Format = 1

// Report is the state of one installation.
type Report struct {
	Format int `json:"format"`
	// Findings concern no cluster that exists: the operator, or a Pool whose cluster is missing.
	Findings
	Clusters []Cluster `json:"clusters"`
	// Backups is absent if there is no BackupPolicy and no BackupTarget.
	Backups *Backups `json:"backups,omitempty"`
	// Sites is absent if there is no Peer and no Mirror.
	Sites *Sites `json:"sites,omitempty"`
}

// Cluster is a StorageCluster and all that belongs to it.
type Cluster struct {
	Name    string  `json:"name"`
	Driver  string  `json:"driver"`
	Verdict Verdict `json:"verdict"`
	// Ready is the last that is known, here and in the cluster's nodes and pools.
	Ready   bool   `json:"ready"`
	Health  string `json:"health,omitempty"`
	Version string `json:"version,omitempty"`
	ID      string `json:"id,omitempty"`
	// Capacity is raw space.
	Capacity *Capacity `json:"capacity,omitempty"`
	// Stale is true while nobody measures the cluster, so that its figures are the last ones known.
	Stale bool `json:"stale,omitempty"`
	// MeasuredAt is when they were last known to be right, and AgeSeconds how long ago. Both are absent if they never were.
	MeasuredAt *time.Time             `json:"measuredAt,omitempty"`
	AgeSeconds *int64                 `json:"ageSeconds,omitempty"`
	Activity   *v1alpha1.Activity     `json:"activity,omitempty"`
	Daemons    []v1alpha1.DaemonCount `json:"daemons,omitempty"`
	Findings
	Nodes []Node `json:"nodes"`
	Holders
	// Retained is absent if there is no such data.
	Retained *Retained `json:"retained,omitempty"`
}

// Holders are the objects that hold data.
type Holders struct {
	Pools       []Pool `json:"pools"`
	Filesystems []Pool `json:"filesystems"`
	Stores      []Pool `json:"objectStores"`
}

// Node is one node's part in a cluster.
type Node struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Stale is true while the operator does not look at the node.
	Stale          bool                   `json:"stale,omitempty"`
	Daemons        []v1alpha1.DaemonCount `json:"daemons,omitempty"`
	Devices        int                    `json:"devices"`
	MissingDevices int                    `json:"missingDevices,omitempty"`
	// Bytes is the size of the devices that are present.
	Bytes int64 `json:"bytes"`
}

// Pool is an object that holds data.
type Pool struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	Ready   bool   `json:"ready"`
	// Stale is true while nobody measures it.
	Stale      bool   `json:"stale,omitempty"`
	Message    string `json:"message,omitempty"`
	Protection string `json:"protection,omitempty"`
	// MissingCopies is the most copies or chunks that any of the data may lack.
	MissingCopies int32  `json:"missingCopies,omitempty"`
	StorageClass  string `json:"storageClass,omitempty"`
	Endpoint      string `json:"endpoint,omitempty"`
	// Capacity is usable space.
	Capacity *Capacity `json:"capacity,omitempty"`
	// AfterNodeLoss is absent while there is too little to go by.
	AfterNodeLoss *NodeLoss `json:"afterNodeLoss,omitempty"`
	// Servers counts a filesystem's own daemons, or a store's gateways.
	Servers *v1alpha1.DaemonCount `json:"servers,omitempty"`
}

// Capacity is an amount of space.
type Capacity struct {
	Total     int64 `json:"totalBytes"`
	Used      int64 `json:"usedBytes"`
	Available int64 `json:"availableBytes"`
}
