package replica

import (
	"cmp"
	"context"
	"strings"

	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/kit"
)

var errSevered = kit.Stalled("BucketApart", "Both sites may have written to it, so neither gets the other's objects. "+
	"Run `keelson mirror resync` on the site whose writes are to go")

// severance takes the place of a bucket's pairing while it is severed. It does not hold for a new site, or a new bucket.
func (p Pair) severance(bucket gateway.BucketID) string {
	return strings.Join([]string{"severed", p.Seen.Zone, bucket.ID}, " ")
}

func (p Pair) isSevered(ctx context.Context, bucket gateway.BucketID) (bool, error) {
	pairing, err := p.pairingOf(ctx, bucket.Name)
	return p.Seen != nil && pairing == p.severance(bucket), err
}

// withBucket does nothing for a name that this site does not have.
func (p Pair) withBucket(ctx context.Context, name string, do func(gateway.BucketID, *gateway.Record[gateway.Instance]) error) error {
	if p.Seen == nil {
		return errUnmet
	}
	return p.Turns.Do(ctx, name, func() error {
		entry, err := gateway.Entries.Get(ctx, p.Own, name)
		if entry == nil {
			return err
		}
		instance, err := gateway.Instances.Get(ctx, p.Own, entry.Data.Bucket.String())
		if instance == nil {
			return err
		}
		return do(entry.Data.Bucket, instance)
	})
}

// Sever implements driver.BucketReplicas.
func (p Pair) Sever(ctx context.Context, name string) error {
	return p.withBucket(ctx, name, func(bucket gateway.BucketID, instance *gateway.Record[gateway.Instance]) error {
		p.progress.Remove(name)
		if err := p.setPairing(ctx, name, p.severance(bucket)); err != nil || gateway.Has(instance, gateway.Unlogged) {
			return err
		}
		return p.Own.Do(ctx, gateway.SetLogging(name, false))
	})
}

// Rejoin implements driver.BucketReplicas.
func (p Pair) Rejoin(ctx context.Context, name string) error {
	return p.withBucket(ctx, name, func(bucket gateway.BucketID, instance *gateway.Record[gateway.Instance]) error {
		if severed, err := p.isSevered(ctx, bucket); err != nil || !severed {
			return err
		}
		if gateway.Has(instance, gateway.Unlogged) {
			if err := p.checkOneIsEmpty(ctx, name); err != nil {
				return err
			}
			// From their old place in the other site's log, the gateways would repeat what that has deleted while apart.
			if err := p.resetStatus(ctx, bucket); err != nil {
				return err
			}
			if err := p.Own.Do(ctx, gateway.SetLogging(name, true)); err != nil {
				return err
			}
		}
		p.progress.Remove(name)
		return p.setPairing(ctx, name, "")
	})
}

func (p Pair) checkOneIsEmpty(ctx context.Context, name string) error {
	if empty, err := p.Own.IsEmpty(ctx, name); err != nil || empty {
		return err
	}
	empty, err := ask(ctx, p, func(ctx context.Context, other gateway.Client) (bool, error) {
		if entry, err := gateway.Entries.Get(ctx, other, name); entry == nil {
			return true, err
		}
		return other.IsEmpty(ctx, name)
	})
	if err != nil || empty {
		return err
	}
	return kit.Stalled("BucketDiffers", "The two sites have written to it apart, and both still have objects. Copy those that you need to a new Bucket")
}

// MoveSome takes a step towards moving a severed bucket's objects to another, and reports whether that was the last. It makes
// the other bucket, closed and for this site alone.
func (p Pair) MoveSome(ctx context.Context, name, target, owner string) (done bool, _ error) {
	done = true
	err := p.withBucket(ctx, name, func(_ gateway.BucketID, instance *gateway.Record[gateway.Instance]) (err error) {
		flags := gateway.Unlogged | gateway.Suspended
		if !gateway.Has(instance, gateway.Unlogged) {
			return nil
		} else if gateway.Has(instance, gateway.Versioned) {
			flags |= gateway.Versioned
		}
		if err = p.ensureAside(ctx, target, owner, flags); err == nil {
			done, err = p.Own.MoveSome(ctx, name, target)
		}
		return err
	})
	return done, err
}

func (p Pair) ensureAside(ctx context.Context, name, owner string, flags gateway.Flags) error {
	user, userErr := gateway.Users.Get(ctx, p.Own, owner)
	entry, err := gateway.Entries.Get(ctx, p.Own, name)
	switch err = cmp.Or(userErr, err); {
	case err != nil:
	case entry != nil && entry.Data.Owner != owner:
		err = kit.Stalled("NameTaken", "The store already has a bucket %s that belongs to somebody else", name)
	case user == nil:
		err = p.Own.Do(ctx, gateway.CreateClosedUser(owner))
	}
	if err != nil {
		return err
	} else if entry != nil {
		if flags&gateway.Versioned != 0 {
			// Somebody may have made it first. Each version would then overwrite the one before.
			err = p.Own.EnsureVersioning(ctx, name, true)
		}
		return cmp.Or(err, p.Own.MakePrivate(ctx, name, owner))
	}
	// The severance keeps it from the other site once it is opened.
	bucket := ownID(name, owner, 0)
	if err := p.setPairing(ctx, name, p.severance(bucket)); err != nil {
		return err
	}
	return p.place(ctx, bucket, owner, flags)
}
