package rgw

import (
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/replica"
	"keelson.dev/keelson/kit"
)

// Sever implements driver.BucketReplicas.
func (b *Buckets) Sever(ctx context.Context, name string) error {
	pair, err := b.pair(ctx)
	if err != nil {
		return err
	}
	return pair.Sever(ctx, name)
}

// Rejoin implements driver.BucketReplicas.
func (b *Buckets) Rejoin(ctx context.Context, name string) error {
	pair, err := b.pair(ctx)
	if err != nil {
		return err
	}
	return pair.Rejoin(ctx, name)
}

// SetAside implements driver.BucketReplicas.
func (b *Buckets) SetAside(ctx context.Context, name string, aside *v1alpha1.Bucket) error {
	job := b.store.Name + "/" + aside.S3Name()
	pair, pairErr := b.pair(ctx)
	found, err := b.admin.GetBucket(ctx, name)
	if err := errors.Join(pairErr, err); err != nil || found == nil {
		return err
	} else if namespace, _, _ := bucketOf(found.Owner, name); namespace != aside.Namespace {
		// The name comes from the other site, which must not have another namespace's bucket emptied.
		return kit.Stalled("NameTaken", "The bucket %s belongs to somebody else on this site", name)
	}
	moving := kit.Waiting("Resyncing", "%d objects are still to be moved to the Bucket %s", found.Usage.Main.Objects, aside.Name)
	if b.purges.IsRunning(job) {
		return moving
	}
	if _, err := b.Close(ctx, name); err != nil {
		return err
	} else if err := pair.Sever(ctx, name); err != nil {
		return err
	} else if empty, err := pair.Own.IsEmpty(ctx, name); err != nil || empty {
		return err
	}
	return errors.Join(b.purges.Start(job, func() error { return b.moveAll(pair, name, aside) }), moving)
}

// moveAll goes on from where it was, if it is cut short.
func (b *Buckets) moveAll(pair *replica.Pair, name string, aside *v1alpha1.Bucket) (err error) {
	ctx, cancel := context.WithTimeout(b.cluster.Ceph.Background(), time.Hour)
	defer cancel()
	for done := false; !done && err == nil; {
		done, err = pair.MoveSome(ctx, name, aside.S3Name(), userOf(aside))
	}
	return err
}
