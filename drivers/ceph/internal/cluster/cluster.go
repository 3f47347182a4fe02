// Package cluster has the two values through which the driver's packages reach one cluster during one call. A
// function that observes takes a View, and a function that changes Ceph takes a Handle, so its signature says which
// it does.
package cluster

import (
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/client"
)

// View is a cluster to look at. The connection behind it is already aimed at the cluster's monitors.
type View struct {
	*driver.Cluster
	Ceph *client.Reader
	Keys auth.Reader
	// Monitors are host:port addresses.
	Monitors []string
	Release  Release
	// Restarts counts the recoveries of the quorum that no running daemon could follow.
	Restarts int
	// Legacy is true if the daemons also listen for msgr1.
	Legacy bool
}

// Release says what the daemons should run. It lets the packages that describe daemons do without package release.
type Release interface {
	// ImageFor returns the image for a type of daemon, which differs between types during an upgrade.
	ImageFor(daemonType string) string
	// StartOnly lists the settings that a daemon reads only when it starts, with their values.
	StartOnly(daemonType, id string) []string
}

// Handle is a cluster to change.
type Handle struct {
	View
	Ceph *client.Client
	Keys auth.Keys
}
