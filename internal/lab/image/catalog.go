// Package image builds the lab's root filesystems and container images from Debian's packages.
package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/lab/folder"
)

// Names of the images that the lab itself refers to.
const (
	Busybox = "keelson.local/busybox:1"
	Keelson = "keelson.local/keelson:dev"
	// Tools has the programs with which tests act as an application.
	Tools = "keelson.local/tools:1"
	// Postgres is a real database for the tests of backups.
	Postgres = "keelson.local/postgres:17"

	keelsonBase = "keelson.local/keelson-base:dev"
)

// recipe is a Debian root filesystem.
type recipe struct {
	name     string
	suite    string
	variant  string
	packages []string
}

var cephPackages = []string{
	"mount", "iproute2", "procps", "e2fsprogs", "xfsprogs",
	"ceph-mon", "ceph-mgr", "ceph-osd", "ceph-mds", "radosgw", "rbd-mirror", "ceph-common", "ceph-fuse", "nfs-ganesha", "nfs-ganesha-ceph",
}

// catalog lists the images that are one layer of Debian. A new one needs only a row.
var catalog = []recipe{
	{newestCeph, "forky", "apt", append([]string{"ceph-mgr-dashboard"}, cephPackages...)},
	{"keelson.local/ceph:18", "trixie", "apt", cephPackages},
	{"keelson.local/glusterfs:11", "trixie", "essential", []string{"glusterfs-server", "xfsprogs", "attr", "mount", "procps"}},
	{"keelson.local/nfs:6", "trixie", "essential", []string{"nfs-ganesha", "nfs-ganesha-vfs"}},
	{Tools, "trixie", "essential", []string{"fio", "restic", "rclone", "acl", "attr"}},
	{Postgres, "trixie", "essential", []string{"postgresql-17"}},
	{keelsonBase, "forky", "essential", []string{
		"librados2", "librbd1", "ceph-fuse", "glusterfs-client", "e2fsprogs", "xfsprogs", "mount", "util-linux", "kmod", "rsync",
		"restic", "ca-certificates",
	}},
}

// mends are shell commands that correct a fault in a recipe's packages. $1 is the root.
var mends = map[string]string{
	// Trixie's bcrypt cannot load in the manager's sub-interpreters, and takes every module down with it.
	// Only the dashboard, which is not installed, calls it.
	"keelson.local/ceph:18": `sed -i -e '/^import bcrypt$/d' -e 's/ bcrypt\./ __import__("bcrypt")./' "$1/usr/share/ceph/mgr/mgr_util.py"`,
}

var nodeRecipe = recipe{"node", "trixie", "apt", []string{
	"containerd", "runc", "containernetworking-plugins", "iptables", "conntrack", "busybox-static",
	"mount", "iproute2", "procps", "fdisk", "e2fsprogs", "xfsprogs", "libnfs-utils",
}}

// Set is everything that a node boots from.
type Set struct {
	// NodeRoot is the root filesystem that all nodes share.
	NodeRoot string
	// Store is a containerd root in which every image but Keelson's top layer is unpacked.
	Store string
	// Base is the layer of Keelson's image that the store holds.
	Base layer
}

// Builder builds what its cache lacks.
type Builder struct {
	Cache    folder.Owned
	Progress func(format string, args ...any)
	// foreign is the architecture to build for, if that is not this machine's.
	foreign string
}

// buildingFor returns a Builder for an architecture, as Go and Debian name it.
func (b Builder) buildingFor(architecture string) Builder {
	if b.foreign = architecture; architecture == runtime.GOARCH {
		b.foreign = ""
	}
	return b
}

// Selection says which of the catalog's images a lab has.
type Selection int

// The values of Selection.
const (
	Everything Selection = iota
	// CephOnly is the least that runs Keelson with the newest Ceph.
	CephOnly
)

func (s Selection) recipes() []recipe {
	return slices.DeleteFunc(slices.Clone(catalog), func(r recipe) bool { return s == CephOnly && r.name != newestCeph && r.name != keelsonBase })
}

// Build returns the set. Downloads and unpacking wait on different things, so all run at once.
func (b Builder) Build(ctx context.Context, selection Selection) (Set, error) {
	var set Set
	recipes := selection.recipes()
	images := make([]contents, len(recipes)+1)
	group, groupCtx := errgroup.WithContext(ctx)
	for i, r := range recipes {
		group.Go(func() error {
			l, err := b.labLayer(groupCtx, r)
			images[i] = contents{name: r.name, layers: []layer{l}, cmd: []string{"/bin/bash"}}
			return err
		})
	}
	group.Go(func() error {
		dir, err := b.Cache.Cached(groupCtx, nodeRecipe.key(), func(dir string) error {
			return b.bootstrap(groupCtx, nodeRecipe, dir, "root")
		})
		if err != nil {
			return err
		}
		set.NodeRoot = filepath.Join(dir, "root")
		images[len(recipes)], err = b.busybox(groupCtx, set.NodeRoot)
		return err
	})
	if err := group.Wait(); err != nil {
		return Set{}, err
	}
	set.Base = images[slices.IndexFunc(images, func(c contents) bool { return c.name == keelsonBase })].layers[0]
	var err error
	set.Store, err = b.store(ctx, set.NodeRoot, images)
	return set, err
}

// key names a cache entry after everything that goes into it.
func key(kind string, inputs ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, inputs...))
	return fmt.Sprintf("%s-%x", kind, sum[:6])
}
