//go:build apiserver

package cephtest

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"keelson.dev/keelson/internal/lab/supply"
)

// MainOnImageLibraries is a TestMain that runs the tests on the librados and librbd of Ceph 20, as Keelson's own image
// does. The host's may be as old as Ceph 16, and lack calls that the driver needs.
func MainOnImageLibraries(m *testing.M) {
	const restarted = "KEELSON_TEST_IMAGE_LIBRARIES"
	if os.Getenv(restarted) != "" {
		os.Exit(m.Run())
	}
	root, err := supply.ImageRoot(context.Background(), "ceph:20")
	if err != nil {
		log.Fatal(err)
	}
	program, err := os.Executable()
	loaders, _ := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-gnu/ld-linux-*"))
	if err != nil || len(loaders) == 0 {
		log.Fatalf("Finding the test's program, and a dynamic loader in %s: %v", root, err)
	}
	dir := filepath.Dir(loaders[0])
	args := append([]string{loaders[0], "--library-path", dir + ":" + dir + "/ceph", program}, os.Args[1:]...)
	log.Fatal(syscall.Exec(loaders[0], args, append(os.Environ(), restarted+"=1")))
}
