// Package supply gets the programs and images that a lab is made from, out of the cache if it can. Tests that need one of those
// and no lab get it here too.
package supply

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/kube"
)

// Environment variables that say where supplies come from.
const (
	CacheEnv      = "KEELSON_LAB_CACHE"
	KubernetesEnv = "KEELSON_LAB_KUBERNETES"
)

// Programs are paths on the host: Kubernetes is a folder, the others are files.
type Programs struct{ Kubernetes, Etcd, CoreDNS string }

// Supplier fetches and builds.
type Supplier struct {
	kube.Source
	Images image.Builder
}

func claimCache() (folder.Owned, error) {
	fallback := "/var/cache/keelson-lab"
	if dir, err := os.UserCacheDir(); err == nil && os.Geteuid() != 0 {
		fallback = filepath.Join(dir, "keelson-lab")
	}
	return folder.Claim(cmp.Or(os.Getenv(CacheEnv), fallback))
}

// CacheDir returns the path of the lab's cache.
func CacheDir() (string, error) {
	cache, err := claimCache()
	return cache.Path(), err
}

// New returns a Supplier that reports each download and build.
func New(progress func(string, ...any)) (Supplier, error) {
	cache, err := claimCache()
	return Supplier{
		Source: kube.Source{Folder: os.Getenv(KubernetesEnv), Version: os.Getenv(kube.VersionEnv), Cache: cache, Progress: progress},
		Images: image.Builder{Cache: cache, Progress: progress},
	}, err
}

func (s Supplier) etcd(ctx context.Context) (string, error) {
	if path, ok := s.InFolder("etcd"); ok {
		return path, nil
	}
	return s.Images.Etcd(ctx)
}

// All gets everything that a lab without virtual machines needs, except the top layer of Keelson's image.
func (s Supplier) All(ctx context.Context, selection image.Selection) (p Programs, images image.Set, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		// One after the other, because they share conda's cache.
		if p.Kubernetes, err = s.Kubernetes(ctx); err == nil {
			p.CoreDNS, err = s.CoreDNS(ctx)
		}
		return err
	})
	group.Go(func() (err error) {
		p.Etcd, err = s.etcd(ctx)
		return err
	})
	group.Go(func() (err error) {
		images, err = s.Images.Build(ctx, selection)
		return err
	})
	err = group.Wait()
	return p, images, err
}
