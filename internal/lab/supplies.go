package lab

import (
	"context"
	"fmt"
	"path/filepath"

	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/supply"
)

// Images fetches and builds all that Up would, except the top layer of Keelson's image.
func (l *Lab) Images(ctx context.Context, selection image.Selection) error {
	_, _, err := l.supplies(ctx, selection)
	return err
}

func (l *Lab) supplies(ctx context.Context, selection image.Selection) (p supply.Programs, images image.Set, err error) {
	s, err := supply.New(l.progress)
	if err != nil {
		return p, images, err
	}
	if relative, err := filepath.Rel(l.home.Path(), s.Cache.Path()); err == nil && filepath.IsLocal(relative) {
		return p, images, fmt.Errorf("the cache cannot be in %s, which down empties: set %s to another folder", l.home.Path(), supply.CacheEnv)
	}
	return s.All(ctx, selection)
}

// Export adds images, by the names in image.Exportable, to the OCI layout in dir. It needs no running lab.
func (l *Lab) Export(ctx context.Context, dir string, names, architectures []string) error {
	s, err := supply.New(l.progress)
	if err != nil {
		return err
	}
	return s.Images.Export(ctx, l.binDir, dir, names, architectures)
}
