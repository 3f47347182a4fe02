package node

import (
	"context"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/contents"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
)

var forReading = []client.Option{
	// Keelson's images have no object map, so Ceph asks the OSDs about each object that an image could have. The default is ten
	// at a time.
	{Name: "rbd_concurrent_management_ops", Value: "64"},
	// A backup waits out a restart of an OSD, and reads nothing twice.
	{Name: "rados_osd_op_timeout", Value: "300"}, {Name: "rbd_cache", Value: "false"},
}

// WithSnapshot implements driver.SnapshotOpener.
func (Driver) WithSnapshot(ctx context.Context, m driver.Mount, use func(driver.OpenSnapshot) error) error {
	return withCluster(ctx, m, func(conn *rados.Conn) (err error) {
		pool := images.Pool{Conn: conn, Name: m.Context[access.ContextPool], Namespace: m.Context[access.ContextNamespace]}
		if pool.IO, err = conn.OpenIOContext(pool.Name); err != nil {
			return err
		}
		defer pool.IO.Destroy()
		pool.IO.SetNamespace(pool.Namespace)
		return contents.With(pool, m.Name, use)
	}, forReading...)
}
