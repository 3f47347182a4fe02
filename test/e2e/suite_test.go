//go:build lab

package e2e_test

import (
	"testing"

	"keelson.dev/keelson/drivertest"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestSuiteCeph(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	drivertest.Run(t, w.Suite(small+"storage: [{nodes: [node1, node2, node3], disks: {all: true}}]", "node4", func() string {
		writes := w.CephWrites()
		return writes[len(writes)-1]
	}))
}

func TestSuiteGlusterFS(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	drivertest.Run(t, w.Suite(gluster+"storage: [{nodes: [node1, node2, node3], disks: {all: true}}]", "node4", w.Changes("node1", "/var/lib/keelson/suite/glusterd")))
}

func TestSuiteNFS(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 2})
	config := w.Suite(nfsServer, "node2", w.Changes("node1", "/var/lib/data/*/export"))
	config.OneNode, config.Files = true, nfsFiles{w}
	drivertest.Run(t, config)
}
