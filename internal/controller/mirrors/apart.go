package mirrors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/sites"
)

// Stores would merge what two sites have written to a Bucket, and of two objects under one key they would keep the later. So a
// forced promotion severs its Buckets. They are rejoined once a resync has emptied them on one of the sites.

// keepApart severs the Buckets of a site that is alone, and rejoins them when one site follows the other.
func (r *reconciler) keepApart(ctx context.Context) error {
	isJoined := r.peer != nil && r.peer.Epoch == r.own.Epoch && (r.own.State == v1alpha1.MirrorSecondary || r.peer.State == v1alpha1.MirrorSecondary)
	var errs []error
	succeeds := func(bucket sites.Bucket, err error) bool {
		// Many Buckets often fail for one cause.
		if err != nil && len(errs) < 3 {
			errs = append(errs, fmt.Errorf("the Bucket %s: %w", bucket.Name, err))
		}
		return err == nil
	}
	if r.own.Alone = r.own.Alone && !isJoined; r.own.Alone {
		for _, bucket := range r.own.Buckets {
			if !r.own.IsApart(bucket) && succeeds(bucket, r.sever(ctx, bucket)) {
				r.own.NoteApart(bucket)
			}
		}
	} else if isJoined {
		r.own.Apart = slices.DeleteFunc(r.own.Apart, func(bucket sites.Bucket) bool { return succeeds(bucket, r.rejoin(ctx, bucket)) })
	}
	return errors.Join(errs...)
}

func (r *reconciler) sever(ctx context.Context, bucket sites.Bucket) error {
	replicas, err := r.replicasOf(ctx, bucket)
	if err != nil {
		return err
	}
	return replicas.Sever(ctx, bucket.S3Name)
}

func (r *reconciler) rejoin(ctx context.Context, bucket sites.Bucket) error {
	if r.hasNoReplica(ctx, bucket) {
		return nil
	}
	replicas, err := r.replicasOf(ctx, bucket)
	if err != nil {
		return err
	}
	return replicas.Rejoin(ctx, bucket.S3Name)
}

func (r *reconciler) hasNoReplica(ctx context.Context, bucket sites.Bucket) bool {
	store := &v1alpha1.ObjectStore{}
	err := r.Client.Get(ctx, client.ObjectKey{Name: bucket.Store}, store)
	return apierrors.IsNotFound(err) || (err == nil && !sites.Replicates(store, r.mirror))
}

// setBucketsAside empties each Bucket that the other site has too. Nothing may rejoin one before the resync has ended, or
// this would move the other site's objects over those that it has kept.
func (r *reconciler) setBucketsAside(ctx context.Context) error {
	var errs []error
	for _, bucket := range slices.Concat(r.peer.Buckets, r.peer.Apart) {
		if r.hasNoReplica(ctx, bucket) {
			continue
		}
		replicas, err := r.replicasOf(ctx, bucket)
		if r.own.NoteApart(bucket); err == nil {
			err = replicas.SetAside(ctx, bucket.S3Name, sites.Discarded(r.mirror.Namespace, bucket.Name, r.own.Token()))
		}
		if err != nil && len(errs) < 3 {
			errs = append(errs, fmt.Errorf("the Bucket %s: %w", bucket.Name, err))
		}
	}
	return errors.Join(errs...)
}
