// Command keelson-helper starts a storage daemon inside its own image. The agent puts it on each node,
// and also runs it as the tunnel of each NFS mount.
package main

import (
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/relay"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
	"keelson.dev/keelson/drivers/nfs/server"
	"keelson.dev/keelson/drivers/nfs/tunnel"
)

func main() {
	steward.Main(map[string]func() error{
		"ceph start":      launch.Start,
		"ceph alive":      launch.Alive,
		"ceph collect":    launch.CollectMaps,
		"ceph examine":    launch.ExamineGroups,
		"ceph relabel":    launch.Relabel,
		"ceph relay":      relay.Run,
		"ceph version":    launch.Version,
		"ceph zone":       launch.PrintZoneArgs,
		"hold":            steward.Idle,
		"glusterfs start": glusterd.Start,
		"nfs start":       server.Start,
		"nfs tunnel":      tunnel.Run,
	})
}
