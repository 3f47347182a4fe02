package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/lab/guest"
	"keelson.dev/keelson/internal/lab/process"
)

// Load rebuilds the top layer of Keelson's image and imports it into the nodes that are on;
// the others get it when they boot. A running pod keeps the image that it started with.
func (l *Lab) Load(ctx context.Context) error {
	return l.change(ctx, func(s *state) error {
		if err := l.writeImage(s); err != nil {
			return err
		}
		var group errgroup.Group
		for _, n := range s.Nodes {
			if n.Init.Alive() {
				group.Go(func() error { return n.importImage(ctx) })
			}
		}
		return group.Wait()
	})
}

func (l *Lab) writeImage(s *state) error {
	return s.Images.WriteKeelson(l.binDir, l.home.Path("shared", guest.ImageArchive))
}

func (n *node) importImage(ctx context.Context) error {
	// Or the boot's own import of the older image could finish last.
	err := process.Await(ctx, startLimit, func() error {
		_, err := os.Stat(n.hostPath(guest.BootedFile))
		return err
	})
	var out bytes.Buffer
	if err == nil {
		err = n.exec(ctx, Streams{Err: &out}, guest.ImportCommand)
	}
	if err != nil {
		return fmt.Errorf("import into %s: %w: %s", n.name(), err, bytes.TrimSpace(out.Bytes()))
	}
	return nil
}
