package replica

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/launch/zones"
	"keelson.dev/keelson/kit"
)

// Create makes a bucket for an owner who exists. Two sites that do so without hearing of each other choose the same ID.
func (p Pair) Create(ctx context.Context, name, owner string) error {
	// Follow mends what a site chooses without the other, as long as one of the two buckets is empty.
	if entry, err := theirs(ctx, p, gateway.Entries, name); err == nil && entry != nil && entry.Data.Owner == owner {
		if original, err := theirs(ctx, p, gateway.Instances, entry.Data.Bucket.String()); err == nil && original != nil && p.checkID(ctx, entry.Data.Bucket) == nil {
			return p.place(ctx, entry.Data.Bucket, owner, original.Data.Info.Flags&inherited)
		}
	}
	for number := 0; ; number++ {
		bucket := ownID(name, owner, number)
		if instance, err := gateway.Instances.Get(ctx, p.Own, bucket.String()); err != nil {
			return err
		} else if !gateway.Has(instance, spent) {
			return p.place(ctx, bucket, owner, 0)
		}
	}
}

func ownID(name, owner string, number int) gateway.BucketID {
	return gateway.BucketID{Name: name, ID: fmt.Sprintf("%s%.12x.%d", ownPrefix, sha256.Sum256([]byte(owner+"/"+name)), number)}
}

// inherited are the flags that a copy must have before its first object.
const inherited = gateway.Versioned | gateway.VersionsSuspended | gateway.ObjectLock

// spent are the flags of an instance that must never be used again. The gateways remember what they have deleted from it and
// what it has sent, and would not copy that back.
const spent = gateway.Deleted | gateway.Unlogged

var errSpent = kit.Stalled("BucketErased", "It has been erased on this site, and cannot be copied here again. "+
	"On the other site, erase it too, or copy its objects to a new Bucket")

// checkID returns nil if a bucket can have the other site's ID.
func (p Pair) checkID(ctx context.Context, bucket gateway.BucketID) error {
	instance, err := gateway.Instances.Get(ctx, p.Own, bucket.String())
	if gateway.Has(instance, spent) {
		return errSpent
	}
	return err
}

const ownPrefix = "keelson."

// housed returns the description of a bucket on this site. Stores that were not replicated all drew from the same IDs, so a
// bucket with such an ID gets names for its objects, and a place for its index, that no other here has.
func (p Pair) housed(bucket gateway.BucketID) gateway.BucketID {
	own := gateway.BucketID{Name: bucket.Name, ID: bucket.ID, Marker: bucket.ID}
	if !strings.HasPrefix(bucket.ID, ownPrefix) {
		own.Marker = fmt.Sprintf("%s%.12x", ownPrefix, sha256.Sum256([]byte(bucket.String())))
		own.Pools = gateway.Pools{Data: p.DataPool, Extra: p.MetaPool + ":extra", Index: p.MetaPool + ":index." + own.Marker}
	}
	return own
}

// place makes a bucket.
func (p Pair) place(ctx context.Context, bucket gateway.BucketID, owner string, flags gateway.Flags) error {
	if err := p.ensureInstance(ctx, bucket, owner, flags); err != nil {
		return err
	}
	entry := gateway.Entry{Bucket: p.housed(bucket), Owner: owner, Created: gateway.Now(), Linked: true}
	if err := p.Own.Do(ctx, gateway.Entries.Put(bucket.Name, entry)); err != nil {
		return err
	}
	return p.Own.MakePrivate(ctx, bucket.Name, owner)
}

func (p Pair) ensureInstance(ctx context.Context, bucket gateway.BucketID, owner string, flags gateway.Flags) error {
	if have, err := gateway.Instances.Get(ctx, p.Own, bucket.String()); gateway.Has(have, spent&^flags) {
		return errSpent
	} else if err != nil || have != nil {
		return err
	}
	var instance gateway.Instance
	info := &instance.Info
	info.Bucket, info.Owner, info.Created, info.Flags, info.Quota = p.housed(bucket), owner, gateway.Now(), flags, gateway.Quota{Size: -1, Objects: -1}
	info.Group, info.Placement, info.HasRecord, info.Shards = zones.GroupID, zones.Placement, true, zones.IndexShards
	return p.Own.Do(ctx, gateway.Instances.Put(bucket.String(), instance))
}

// Resume undoes the start of an erasure.
func (p Pair) Resume(ctx context.Context, bucket gateway.BucketID) error {
	instance, err := gateway.Instances.Get(ctx, p.Own, bucket.String())
	if !gateway.Has(instance, gateway.Unlogged) {
		return err
	} else if severed, err := p.isSevered(ctx, bucket); err != nil || severed {
		return err
	}
	return p.Own.Do(ctx, gateway.SetLogging(bucket.Name, true))
}

// EraseSome takes a step towards erasing a bucket on this site alone, and reports whether that was the last. The empty instance
// stays: a gateway would refuse to delete it while the other site has objects.
func (p Pair) EraseSome(ctx context.Context, bucket gateway.BucketID) (done bool, _ error) {
	instance, err := gateway.Instances.Get(ctx, p.Own, bucket.String())
	if err != nil {
		return false, err
	} else if !gateway.Has(instance, gateway.Unlogged) {
		return false, p.Own.Do(ctx, gateway.SetLogging(bucket.Name, false))
	}
	if empty, err := p.Own.DeleteSome(ctx, bucket.Name); err != nil || !empty {
		return false, err
	}
	if err := p.Own.Do(ctx, gateway.RemoveLifecycle(bucket.Name)); err != nil {
		return false, err
	}
	return true, p.Own.Do(ctx, gateway.Entries.Remove(bucket.Name))
}

// yield removes this site's bucket if the other has a different one of that name, which is to stay.
func (p Pair) yield(ctx context.Context, own, other gateway.Entry) error {
	name := own.Bucket.Name
	differs := kit.Stalled("BucketDiffers", "Each site has made a bucket of its own under this name. Empty one of them, or erase it")
	if own.Owner != other.Owner {
		return kit.Stalled("BucketDiffers", "The name has another owner on each site. Erase one of the two buckets")
	}
	here, hereErr := p.Own.GetBucket(ctx, name)
	there, err := ask(ctx, p, func(ctx context.Context, c gateway.Client) (bool, error) { return c.IsEmpty(ctx, name) })
	switch err := errors.Join(hereErr, err); {
	case err != nil || here == nil:
		return err
	case there && (here.Usage.Main.Objects > 0 || own.Created+own.Bucket.ID > other.Created+other.Bucket.ID):
		return kit.Waiting("BucketDiffers", "The other site has an empty bucket of its own under this name, and is about to replace it")
	case here.Usage.Main.Objects > 0:
		return differs
	}
	if err := p.checkID(ctx, other.Bucket); err != nil {
		return err
	}
	return p.Own.Do(ctx, gateway.RemoveEmptyBucket(name))
}
