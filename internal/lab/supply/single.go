package supply

import (
	"context"
	"path/filepath"
)

// Each function here gets one thing in silence. Only ImageRoot needs root.

func quietly(get func(Supplier) (string, error)) (string, error) {
	s, err := New(func(string, ...any) {})
	if err != nil {
		return "", err
	}
	return get(s)
}

// APIServerPrograms returns the paths of kube-apiserver and etcd, for tests that want an API and no nodes. An empty version is
// the lab's.
func APIServerPrograms(ctx context.Context, version string) (apiServer, etcd string, err error) {
	etcd, err = quietly(func(s Supplier) (string, error) {
		if version != "" {
			s.Folder, s.Version = "", version
		}
		dir, err := s.Kubernetes(ctx)
		if err != nil {
			return "", err
		}
		apiServer = filepath.Join(dir, "kube-apiserver")
		return s.etcd(ctx)
	})
	return apiServer, etcd, err
}

// Helm returns the path of one of kube.HelmVersions.
func Helm(ctx context.Context, version string) (string, error) {
	return quietly(func(s Supplier) (string, error) { return s.Helm(ctx, version) })
}

// Tool returns the path of prometheus, promtool or docker-registry.
func Tool(ctx context.Context, name string) (string, error) {
	return quietly(func(s Supplier) (string, error) { return s.Images.Tool(ctx, name) })
}

// ImageRoot returns a folder with the files of an image, such as ceph:18.
func ImageRoot(ctx context.Context, name string) (string, error) {
	return quietly(func(s Supplier) (string, error) { return s.Images.Root(ctx, name) })
}

// Sysroot returns a folder with what keelsond is built with for an architecture.
func Sysroot(ctx context.Context, architecture string) (string, error) {
	return quietly(func(s Supplier) (string, error) { return s.Images.Sysroot(ctx, architecture) })
}
