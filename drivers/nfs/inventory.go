package nfs

import (
	"context"

	"keelson.dev/keelson/driver"
)

// Inventory implements driver.Inventory. The Filesystems share one directory, so none has a size of its own.
func (system) Inventory(ctx context.Context, c *driver.Cluster) ([]driver.Stored, error) {
	_, found, err := describe(ctx, c)
	var stored []driver.Stored
	for _, name := range found.Filesystems {
		stored = append(stored, driver.Stored{Kind: driver.KindFilesystem, Name: name})
	}
	return stored, err
}
