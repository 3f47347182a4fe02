package kube

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// HelmVersions are the releases of Helm that the chart is tested with.
var HelmVersions = []string{"3.19.0", "4.2.0"}

// Helm returns the path of one release of Helm.
func (s Source) Helm(ctx context.Context, version string) (string, error) {
	dir, err := s.fetch(ctx, component{
		name: "helm-" + version, programs: []string{"helm"}, conda: []string{"kubernetes-helm=" + version},
		release: func(ctx context.Context, dir string) error {
			return fetchHelm(ctx, "https://get.helm.sh", version, dir)
		},
	})
	return filepath.Join(dir, "helm"), err
}

func fetchHelm(ctx context.Context, site, version, dir string) error {
	platform, archive := "linux-"+runtime.GOARCH, filepath.Join(dir, "helm.tgz")
	url := fmt.Sprintf("%s/helm-v%s-%s.tar.gz", site, version, platform)
	if err := download(ctx, url, archive); err != nil {
		return err
	}
	if err := extract(archive, platform+"/helm", filepath.Join(dir, "helm")); err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	return os.Remove(archive)
}
