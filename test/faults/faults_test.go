//go:build lab

package faults_test

import (
	"testing"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// TestReboot cuts the power under a flushed write, with the operator down.
func TestReboot(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Claim("data", "fast", "1Gi")
	w.Pod("writer", "node2", "data")
	w.Operator(false)
	kernelName := func() string { return w.On("node2", "readlink -f "+lab.DiskPath("node2", "a")) }
	before := kernelName()
	sum := w.Write("writer", "file", 8)
	w.Must(w.Lab.NodeOff(w.Ctx(), "node2"))
	w.CephSays("osd stat", "2 up")
	w.Must(w.Lab.NodeOn(w.Ctx(), "node2"))
	if kernelName() == before {
		t.Fatalf("the disk is still %s, so this shows nothing about new names", before)
	}
	w.CephSays("osd stat", "3 osds: 3 up")
	w.Healthy()
	w.Await(func() error { return scenario.Failure(w.TryIn("writer", "true")) })
	w.Reads("writer", "file", sum)
	w.Operator(true)
	w.Settled("StorageCluster/main")
}
