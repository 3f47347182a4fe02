package rbd

import (
	"cmp"
	"context"
	"strings"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
)

// objectSize is RBD's default, which Keelson's images have.
const objectSize = 4 << 20

// UsedBytes implements driver.SpaceMeter. It counts each volume's own objects as whole ones, as `rbd du` does. One listing
// of the pool serves all volumes, and takes as long as there is data, however large the volumes are.
func (v *Volumes) UsedBytes(ctx context.Context) (map[string]int64, error) {
	used := map[string]int64{}
	return used, v.with(ctx, func(p images.Pool) error {
		names, namesErr := rbdclass.Names(p.IO)
		objects, countErr := countObjects(ctx, p)
		if err := cmp.Or(namesErr, countErr); err != nil {
			return err
		}
		for id, name := range names {
			if !isVolume(name) {
				continue
			}
			if size, err := rbdclass.Size(p.IO, id); err == nil {
				used[name] = min(objects[id]*objectSize, int64(size))
			} else if !client.IsMissing(err) {
				return err
			}
		}
		return nil
	})
}

// countObjects goes by the images' IDs. An object of data is named rbd_data.[POOL.]ID.NUMBER.
func countObjects(ctx context.Context, p images.Pool) (map[string]int64, error) {
	data, err := p.Conn.OpenIOContext(p.Data)
	if err != nil {
		return nil, err
	}
	defer data.Destroy()
	data.SetNamespace(p.Namespace)
	listing, err := data.Iter()
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	counts := map[string]int64{}
	for ctx.Err() == nil && listing.Next() {
		if parts := strings.Split(listing.Value(), "."); len(parts) >= 3 && parts[0] == "rbd_data" {
			counts[parts[len(parts)-2]]++
		}
	}
	return counts, cmp.Or(ctx.Err(), listing.Err())
}
