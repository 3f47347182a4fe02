package mirrors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// A Bucket's objects are copied by its ObjectStore, and the Bucket's own controller closes it on the secondary. A Mirror only
// lists its Buckets, and holds up a promotion until their last writes have arrived.

// selectBuckets brings a primary's list in line with its namespace.
func (r *reconciler) selectBuckets(ctx context.Context, selector labels.Selector) error {
	var buckets v1alpha1.BucketList
	if err := r.Client.List(ctx, &buckets, client.InNamespace(r.mirror.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return err
	}
	slices.SortFunc(buckets.Items, func(a, b v1alpha1.Bucket) int { return cmp.Compare(a.Name, b.Name) })
	var listed []sites.Bucket
	r.own.SkippedBuckets = nil
	for _, bucket := range buckets.Items {
		store := &v1alpha1.ObjectStore{}
		if bucket.Status.BucketName == "" || bucket.DeletionTimestamp != nil || r.Client.Get(ctx, client.ObjectKey{Name: bucket.Spec.Store}, store) != nil {
			continue
		} else if !sites.Replicates(store, r.mirror) {
			r.own.SkippedBuckets = append(r.own.SkippedBuckets, bucket.Name)
			continue
		}
		listed = append(listed, sites.Bucket{Name: bucket.Name, Store: store.Name, S3Name: bucket.Status.BucketName, Since: r.sinceOf(bucket.Name)})
	}
	for _, known := range r.own.Buckets {
		if r.isYetToCome(ctx, known) {
			listed = append(listed, known)
		}
	}
	r.own.Buckets = listed
	return nil
}

// isYetToCome is true of a Bucket that this site has copied as the secondary, and has not opened since. A move back must still
// wait for its objects.
func (r *reconciler) isYetToCome(ctx context.Context, known sites.Bucket) bool {
	bucket := &v1alpha1.Bucket{}
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.mirror.Namespace, Name: known.Name}, bucket)
	return !known.Cut.At.IsZero() && apierrors.IsNotFound(err) && !r.hasNoReplica(ctx, known)
}

func (r *reconciler) sinceOf(bucket string) time.Time {
	if known := r.own.FindBucket(bucket); known != nil {
		return known.Since
	}
	return time.Now().UTC().Truncate(time.Second)
}

// followBuckets measures a secondary's copies. It comes before the decision, so that only what has been seen since the other
// site's ledger was read can count as final.
func (r *reconciler) followBuckets(ctx context.Context) error {
	if r.own.State != v1alpha1.MirrorSecondary || r.peer == nil || r.peer.State == v1alpha1.MirrorPromoting {
		return nil
	}
	listed, errs := slices.Clone(r.peer.Buckets), make([]error, len(r.peer.Buckets))
	if !r.peer.Leads() {
		listed = nil
	}
	var following errgroup.Group
	following.SetLimit(4)
	for i := range listed {
		bucket := &listed[i]
		bucket.Since, bucket.Cut = r.sinceOf(bucket.Name), sites.Cut{At: r.own.FindBucket(bucket.Name).Synced()}
		if r.peer.State == v1alpha1.MirrorDemoted || time.Since(bucket.Cut.At) >= r.peer.Interval/2 {
			following.Go(func() error {
				if err := r.followBucket(ctx, bucket); err != nil {
					errs[i] = fmt.Errorf("the Bucket %s: %w", bucket.Name, err)
				}
				return nil
			})
		}
	}
	// The errors are in errs. Many Buckets often fail for one cause.
	_ = following.Wait()
	r.own.Buckets, r.own.SkippedBuckets = listed, r.peer.SkippedBuckets
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return errors.Join(errs[:min(len(errs), 3)]...)
}

func (r *reconciler) replicasOf(ctx context.Context, bucket sites.Bucket) (driver.BucketReplicas, error) {
	store, buckets, err := r.openStore(ctx, bucket.Store)
	replicas, ok := buckets.(driver.BucketReplicas)
	if err == nil && (!ok || !sites.Replicates(store, r.mirror)) {
		err = kit.Stalled("NotReplicated", "Give the ObjectStore %s spec.replication with the Peer %s", store.Name, r.mirror.Spec.Peer)
	}
	return replicas, err
}

func (r *reconciler) followBucket(ctx context.Context, bucket *sites.Bucket) error {
	// Until both sites have rejoined it, there is nothing to measure.
	if r.own.IsApart(*bucket) || r.peer.IsApart(*bucket) {
		return nil
	}
	replicas, err := r.replicasOf(ctx, *bucket)
	if err != nil {
		return err
	}
	received, err := replicas.Follow(ctx, bucket.S3Name)
	if !received.At.IsZero() {
		bucket.Cut = sites.Cut{At: received.At.UTC().Truncate(time.Second), Final: received.Final}
	}
	return err
}
