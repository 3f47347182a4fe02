// Package launch is what the driver and its daemon agree on. It imports nothing of Kubernetes.
package launch

import "keelson.dev/keelson/driver/steward"

// Format is the version of Settings, and Dir where the daemon sees the cluster's folder.
const (
	Format = 1
	Dir    = "/data"
)

// Settings is both the cluster's state and what its daemon is told.
type Settings struct {
	Format int         `json:"format"`
	Key    steward.Key `json:"key"`
	Port   int         `json:"port"`
	// These are empty until a node has a directory.
	Node    string `json:"node"`
	Address string `json:"address"`
	Device  string `json:"device"`
	Folder  string `json:"folder"`
	Size    int64  `json:"size"`
}

// Erase removes a filesystem. The core has checked that it holds no volume.
var Erase = steward.Method[string, steward.None]("local.erase")
