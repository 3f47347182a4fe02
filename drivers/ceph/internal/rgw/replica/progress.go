package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/internal/wire"
)

// The gateways keep their progress with a bucket in one object for the whole, and one for each shard. The admin API cannot
// reset the first, and reports it from a cache that can be 15 minutes old, so this file goes to the objects themselves.

func (p Pair) inLog(ctx context.Context, do func(*rados.IOContext) error) error {
	return p.Ceph.InPool(ctx, p.MetaPool, func(_ *rados.Conn, pool *rados.IOContext) error {
		pool.SetNamespace("log")
		return do(pool)
	})
}

func (p Pair) statusOf(bucket gateway.BucketID) string {
	return fmt.Sprint("bucket.full-sync-status.", p.Seen.Zone, ":", bucket)
}

// copied returns how far the gateways have come in the shards that have a log. That is nowhere until they have copied all that
// the bucket held at first.
func (p Pair) copied(ctx context.Context, bucket gateway.BucketID, end gateway.Position) (copied gateway.Position, _ error) {
	const incremental = 2
	err := p.inLog(ctx, func(pool *rados.IOContext) error {
		buffer := make([]byte, 8<<10)
		length, err := pool.Read(p.statusOf(bucket), buffer, 0)
		if length <= 0 {
			return client.IgnoreMissing(err)
		}
		status, _, _ := (&wire.Decoder{Rest: buffer[:length]}).Structure()
		if status.Byte() != incremental {
			return status.Err
		}
		status.Structure()
		copied = gateway.Position{Generation: int(status.Long()), Markers: make([]string, len(end.Markers))}
		for shard := 0; shard < len(end.Markers) && copied.Generation == end.Generation && status.Err == nil; shard++ {
			if end.Markers[shard] == "" {
				continue
			}
			object := fmt.Sprint("bucket.sync-status.", p.Seen.Zone, ":", bucket, ":", shard)
			if copied.Generation > 0 {
				object += fmt.Sprint(":", copied.Generation)
			}
			if length, err := pool.GetXattr(object, "user.rgw.bucket-sync.inc_marker", buffer); err == nil {
				marker, _, _ := (&wire.Decoder{Rest: buffer[:length]}).Structure()
				copied.Markers[shard] = marker.Text()
			} else if !client.IsMissing(err) {
				return err
			}
		}
		return status.Err
	})
	if err != nil {
		return gateway.Position{}, err
	}
	return copied, nil
}

// pairingsObject holds each bucket's pairing, by its name. Its own name carries the version.
const pairingsObject = "keelson.v1.pairings"

func (p Pair) pairingOf(ctx context.Context, name string) (pairing string, err error) {
	err = p.inLog(ctx, func(pool *rados.IOContext) error {
		stored, err := pool.GetOmapValues(pairingsObject, "", name+"/", 1)
		pairing = string(stored[name+"/"])
		return client.IgnoreMissing(err)
	})
	return pairing, err
}

func (p Pair) setPairing(ctx context.Context, name, pairing string) error {
	return p.inLog(ctx, func(pool *rados.IOContext) error {
		return pool.SetOmap(pairingsObject, map[string][]byte{name + "/": []byte(pairing)})
	})
}

// startOver has the gateways compare everything, once for each pairing.
func (p Pair) startOver(ctx context.Context, bucket gateway.BucketID, pairing string) error {
	if stored, err := p.pairingOf(ctx, bucket.Name); err != nil || stored == pairing {
		return err
	} else if err := p.resetStatus(ctx, bucket); err != nil {
		return err
	}
	return p.setPairing(ctx, bucket.Name, pairing)
}

// resetStatus does what `radosgw-admin bucket sync init` does. The admin API has no such request.
func (p Pair) resetStatus(ctx context.Context, bucket gateway.BucketID) error {
	return p.inLog(ctx, func(pool *rados.IOContext) error {
		// A gateway that finds no status at all would go on from those of the shards.
		status := p.statusOf(bucket)
		return cmp.Or(client.IgnoreMissing(pool.Delete(status)), pool.Create(status, rados.CreateIdempotent), pool.Truncate(status, 0))
	})
}

// measure moves seen.synced on, and reports whether the copy has all that the other site has now. It wakes the gateways otherwise,
// since they look for work only every 20 seconds, and drop the news of a bucket that they did not have yet.
func (p Pair) measure(ctx context.Context, bucket gateway.BucketID, seen *progress) (hasAll bool, _ error) {
	now := time.Now()
	end, err := ask(ctx, p, func(ctx context.Context, other gateway.Client) (gateway.Position, error) {
		return other.EndOfLog(ctx, bucket)
	})
	if err == nil && len(seen.copied.Behind(end)) > 0 {
		seen.copied, err = p.copied(ctx, bucket, end)
	}
	if err != nil {
		return false, err
	}
	behind := seen.copied.Behind(end)
	switch {
	case len(behind) == 0:
		seen.synced, seen.goalAt = now, time.Time{}
		return true, nil
	case seen.goalAt.IsZero():
		seen.goal, seen.goalAt = end, now
	case len(seen.copied.Behind(seen.goal)) == 0:
		seen.synced, seen.goal, seen.goalAt = seen.goalAt, end, now
	}
	wake := gateway.Wake(bucket, p.Seen.Zone, end.Generation, behind)
	return false, p.Own.Do(ctx, slices.Repeat([]gateway.Change{wake}, min(2*p.Gateways-1, 15))...)
}
