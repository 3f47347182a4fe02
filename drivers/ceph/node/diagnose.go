package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// withCluster connects as the volume's user for as long as work takes.
func withCluster(ctx context.Context, m driver.Mount, work func(*rados.Conn) error, options ...client.Option) error {
	a, err := access.Decode(m.Access)
	if err != nil {
		return err
	}
	conn, err := client.Dial(ctx, targetOf(a), slices.Concat(client.Timeouts, options)...)
	if err != nil {
		return err
	}
	defer conn.Shutdown()
	return work(conn)
}

// Diagnose implements driver.Diagnoser.
func (Driver) Diagnose(ctx context.Context, m driver.Mount) error {
	return withCluster(ctx, m, func(conn *rados.Conn) error {
		if err := checkRoom(conn, m); err != nil {
			return err
		}
		report, err := client.NewRead[health]("health").GetOn(conn)
		if err != nil {
			return err
		}
		return report.cause(m.Context[access.ContextPool] == "")
	})
}

// checkRoom wraps driver.ErrFull if a pool of a block volume takes no writes. The clients of a file volume
// do not wait for room: they fail writes with ENOSPC.
func checkRoom(conn *rados.Conn, m driver.Mount) error {
	headers := m.Context[access.ContextPool]
	if headers == "" {
		return nil
	}
	pools, err := client.NewRead[[]model.Pool]("osd pool ls", client.Arg("detail", "detail")).GetOn(conn)
	if err != nil {
		return err
	}
	return fullPool(pools, cmp.Or(m.Context[access.ContextDataPool], m.Parent), headers)
}

func fullPool(pools []model.Pool, names ...string) error {
	for _, pool := range pools {
		switch {
		case !slices.Contains(names, pool.Name):
		case pool.HasFlag("full_quota"):
			return fmt.Errorf("%w: %s has reached its quota. Raise the Pool's spec.quota, or erase volumes", driver.ErrFull, pool.Name)
		case pool.HasFlag("full"):
			return fmt.Errorf("%w: a disk of %s has no space left. Add disks, or delete claims", driver.ErrFull, pool.Name)
		}
	}
	return nil
}

type health struct {
	Checks map[string]struct {
		Summary struct {
			Message string `json:"message"`
		} `json:"summary"`
	} `json:"checks"`
}

// The health checks that can mean that I/O waits, with the most telling first.
var (
	stopsAnyVolume  = []string{"PG_AVAILABILITY", "OBJECT_UNFOUND", "OSD_DOWN", "OSD_FULL", "OSDMAP_FLAGS", "SLOW_OPS"}
	stopsFileVolume = []string{"MDS_ALL_DOWN", "MDS_DAMAGE", "FS_DEGRADED", "MDS_SLOW_METADATA_IO", "MDS_SLOW_REQUEST"}
)

func (h health) cause(fileVolume bool) error {
	codes := stopsAnyVolume
	if fileVolume {
		codes = slices.Concat(stopsFileVolume, codes)
	}
	var found []string
	for _, code := range codes {
		if check, ok := h.Checks[code]; ok {
			found = append(found, fmt.Sprintf("%s (%s)", check.Summary.Message, code))
		}
	}
	if len(found) == 0 {
		return errors.New("not known; Ceph's monitors answer and report no fault that stops I/O. If the wait lasts, check that this node can reach TCP 6800-7568 on the storage nodes")
	}
	return fmt.Errorf("the cluster reports: %s. For the next step, run: keelson status", strings.Join(found, "; "))
}
