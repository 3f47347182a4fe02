package image

import (
	"context"
	"os"
	"path/filepath"
)

var etcdRecipe = recipe{"etcd", "trixie", "extract", []string{"etcd-server"}}

// Etcd returns Debian's etcd, which runs on any host with glibc 2.34. The one on
// conda-forge is too old for the API server's streaming lists.
func (b Builder) Etcd(ctx context.Context) (string, error) {
	dir, err := b.Cache.Cached(ctx, etcdRecipe.key(), func(dir string) error {
		if err := b.bootstrap(ctx, etcdRecipe, dir, "root"); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(dir, "root/usr/bin/etcd"), filepath.Join(dir, "etcd")); err != nil {
			return err
		}
		return os.RemoveAll(filepath.Join(dir, "root"))
	})
	return filepath.Join(dir, "etcd"), err
}
