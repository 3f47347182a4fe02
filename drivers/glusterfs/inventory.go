package glusterfs

import (
	"context"
	"strings"

	"keelson.dev/keelson/driver"
)

// Inventory implements driver.Inventory. The volumes share their devices, so none has a size of its own.
func (s *system) Inventory(ctx context.Context, c *driver.Cluster) ([]driver.Stored, error) {
	v, err := s.pool(ctx, c)
	if err != nil {
		return nil, err
	}
	var stored []driver.Stored
	for _, vol := range v.volumes() {
		if name, ok := strings.CutPrefix(vol.Name, volumePrefix); ok {
			stored = append(stored, driver.Stored{Kind: driver.KindFilesystem, Name: name})
		}
	}
	return stored, nil
}
