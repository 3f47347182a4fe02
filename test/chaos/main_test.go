//go:build lab

// Package chaos_test runs random faults against clients that record each acknowledged write, and kills the
// operator at each step of its longer jobs.
package chaos_test

import (
	"flag"
	"testing"

	"keelson.dev/keelson/test/scenario"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults")
	faults = flag.Int("faults", 100, "how many faults to run")
)

const cluster = "StorageCluster/main"

func TestMain(m *testing.M) { scenario.Main(m) }
