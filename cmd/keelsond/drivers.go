package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph"
	cephnode "keelson.dev/keelson/drivers/ceph/node"
	"keelson.dev/keelson/drivers/glusterfs"
	"keelson.dev/keelson/drivers/nfs"
)

var drivers = []driver.Driver{ceph.Driver{}, glusterfs.Driver{}, nfs.Driver{}}

// nodeDrivers are given this program's path.
func nodeDrivers(self string) []driver.NodeDriver {
	// The helper takes far less memory than this program, and there is a tunnel for each mount.
	tunnel := []string{filepath.Join(filepath.Dir(self), "keelson-helper"), "nfs", "tunnel"}
	return []driver.NodeDriver{cephnode.Driver{BlockClient: []string{self, blockClient}}, glusterfs.NodeDriver{}, nfs.NodeDriver{Tunnel: tunnel}}
}

const blockClient = "rbd-client"

func blockClientCommand() *cobra.Command {
	return &cobra.Command{
		Use: blockClient + " VOLUME", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(*cobra.Command, []string) error { return cephnode.ServeImage(os.Stdin) },
	}
}
