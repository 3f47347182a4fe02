package image

import (
	"context"
	"os"
	"path/filepath"
)

// Installing these on the host would start them as services.
var toolsRecipe = recipe{"tools", "trixie", "extract", []string{"prometheus", "promtool", "docker-registry"}}

// Tool returns one of Debian's programs that tests use: prometheus, promtool or docker-registry.
func (b Builder) Tool(ctx context.Context, name string) (string, error) {
	dir, err := b.Cache.Cached(ctx, toolsRecipe.key(), func(dir string) error {
		if err := b.bootstrap(ctx, toolsRecipe, dir, "root"); err != nil {
			return err
		}
		for _, program := range toolsRecipe.packages {
			if err := os.Rename(filepath.Join(dir, "root/usr/bin", program), filepath.Join(dir, program)); err != nil {
				return err
			}
		}
		return os.RemoveAll(filepath.Join(dir, "root"))
	})
	return filepath.Join(dir, name), err
}
