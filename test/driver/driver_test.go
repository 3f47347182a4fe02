//go:build lab

package driver_test

import (
	"os"
	"os/exec"
	"testing"

	"keelson.dev/keelson/drivertest"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// TestExampleDriver builds examples/driver, a module of its own, and runs the drivers' suite on it.
func TestExampleDriver(t *testing.T) {
	programs := t.TempDir()
	for program, cgo := range map[string]string{"keelsond": "1", "keelson-helper": "0"} {
		build := exec.Command(scenario.Path("hack", "go.sh"), "-C", scenario.Path("examples", "driver"),
			"build", "-tags", "pacific,netgo,osusergo,grpcnotrace", "-ldflags", "-s -w", "-o", programs, "./cmd/"+program)
		build.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	w := scenario.With(t, lab.Size{Nodes: 2}, programs)
	config := w.Suite("driver: local, image: '"+image.Busybox+"', storage: [{nodes: [node1], directories: [{path: /var/lib/data, size: 1Gi}]}]",
		"node2", w.Changes("node1", "/var/lib/data /var/lib/keelson"))
	config.OneNode = true
	drivertest.Run(t, config)
}
