package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// A guest needs two things, and loses its access with either. The reconcile of its BucketAccess makes the key, and that
// of the Bucket lets the key in. Both go by admits.

// indexBucket holds the namespace/name of the Bucket of a BucketAccess.
const indexBucket = "bucket"

func bucketKeyOf(guest *v1alpha1.BucketAccess) client.ObjectKey {
	return client.ObjectKey{Namespace: guest.BucketNamespace(), Name: guest.Spec.Bucket.Name}
}

func bucketOfGuest(_ context.Context, guest client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: bucketKeyOf(guest.(*v1alpha1.BucketAccess))}}
}

// admits reports whether a Bucket allows what a guest asks for.
func admits(bucket *v1alpha1.Bucket, guest *v1alpha1.BucketAccess) bool {
	return guest.Namespace == bucket.Namespace || slices.ContainsFunc(bucket.Spec.SharedWith, func(share v1alpha1.BucketShare) bool {
		return share.Namespace == guest.Namespace && (share.Access == v1alpha1.ReadWrite || guest.Spec.Access != v1alpha1.ReadWrite)
	})
}

func sharerOf(buckets driver.Buckets) (driver.BucketSharer, error) {
	if sharer, ok := buckets.(driver.BucketSharer); ok {
		return sharer, nil
	}
	return nil, kit.Stalled("NotOffered", "The store's driver has no sharedWith, publicRead or BucketAccess")
}

// share lets in the guests that the Bucket admits, and no others.
func (r bucketReconciler) share(ctx context.Context, buckets driver.Buckets) error {
	sharer, err := sharerOf(buckets)
	if err != nil && !r.bucket.Spec.PublicRead && len(r.bucket.Spec.SharedWith) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	var guests v1alpha1.BucketAccessList
	if err := r.Client.List(ctx, &guests, client.MatchingFields{indexBucket: client.ObjectKeyFromObject(r.bucket).String()}); err != nil {
		return err
	}
	return sharer.Share(ctx, r.bucket, slices.DeleteFunc(guests.Items, func(guest v1alpha1.BucketAccess) bool {
		return guest.DeletionTimestamp != nil || !admits(r.bucket, &guest)
	}))
}

// accessReconciler works on one BucketAccess.
type accessReconciler struct {
	*controller
	guest *v1alpha1.BucketAccess
}

func (c *controller) setupAccesses(ctx context.Context, mgr manager.Manager) error {
	loop := &kit.Loop[*v1alpha1.BucketAccess, accessReconciler]{
		Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, PerObject: 5 * time.Second,
		New:       func() *v1alpha1.BucketAccess { return &v1alpha1.BucketAccess{} },
		Begin:     func(guest *v1alpha1.BucketAccess) accessReconciler { return accessReconciler{c, guest} },
		Run:       accessReconciler.reconcile,
		Finalizer: v1alpha1.Finalizer,
		Cleanup:   []kit.Step[accessReconciler]{{Name: "revoke the key", Run: accessReconciler.revoke}},
	}
	list := &v1alpha1.BucketAccessList{}
	keyOf := func(bucket client.Object) string { return client.ObjectKeyFromObject(bucket).String() }
	inNamespace := func(namespace client.Object) client.ListOption { return client.InNamespace(namespace.GetName()) }
	// A Bucket's usage changes all the time, and does not concern its guests.
	bucketChanged := watch.Updates(func(was, now *v1alpha1.Bucket) bool {
		return was.Generation != now.Generation || !slices.Equal(was.Status.Conditions, now.Status.Conditions)
	})
	return errors.Join(
		index.Add(ctx, mgr.GetFieldIndexer(), indexBucket, func(a *v1alpha1.BucketAccess) string { return bucketKeyOf(a).String() }),
		index.Add(ctx, mgr.GetFieldIndexer(), index.Store, func(a *v1alpha1.BucketAccess) string { return a.Status.Store }),
		watch.NewController(mgr).For(&v1alpha1.BucketAccess{}, watch.NotOwnWrites).
			Watches(&v1alpha1.Bucket{}, watch.Indexed(mgr, list, indexBucket, keyOf), builder.WithPredicates(bucketChanged)).
			Watches(&v1alpha1.ObjectStore{}, watch.Indexed(mgr, list, index.Store, client.Object.GetName), builder.WithPredicates(storeChanged)).
			Watches(&corev1.Namespace{}, watch.Listed(mgr, list, inNamespace), builder.WithPredicates(predicate.LabelChangedPredicate{})).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(ownerOfSecret(owned.KindAccess)), watch.NotCreations).
			Complete(loop))
}

func (r accessReconciler) owner() owned.Owner {
	return owned.Owner{Kind: owned.KindAccess, Name: r.guest.Name}
}

func (r accessReconciler) reconcile(ctx context.Context, report *kit.Report) {
	bucket, err := r.findBucket(ctx)
	if report.Require("find the Bucket", err) && report.Require("issue the key", r.issue(ctx, bucket)) {
		report.Summarize(fmt.Sprintf("The key to %s is in Secret %s", bucket.Status.BucketName, r.guest.Name))
	}
}

// findBucket revokes the key unless the Bucket admits it. It does not tell another namespace whether the Bucket exists.
func (r accessReconciler) findBucket(ctx context.Context) (*v1alpha1.Bucket, error) {
	bucket, key := &v1alpha1.Bucket{}, bucketKeyOf(r.guest)
	err := r.Client.Get(ctx, key, bucket)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case err != nil || bucket.DeletionTimestamp != nil || !admits(bucket, r.guest):
		return nil, errors.Join(kit.Stalled("NotShared",
			"There is no Bucket %s that allows this namespace such access. Its owner can put this in its spec.sharedWith: {namespace: %s, access: %s}",
			key, r.guest.Namespace, cmp.Or(r.guest.Spec.Access, v1alpha1.ReadOnly)), r.revoke(ctx))
	case r.guest.Status.Store != bucket.Spec.Store:
		// The Bucket may have been made anew in another store.
		return bucket, r.revoke(ctx)
	}
	return bucket, nil
}

func (r accessReconciler) issue(ctx context.Context, bucket *v1alpha1.Bucket) error {
	store, buckets, err := r.openStore(ctx, bucket.Spec.Store, false)
	if err != nil {
		return err
	}
	if err := r.checkAllowed(ctx, store, r.guest.Namespace); errors.Is(err, errNotAllowed) {
		return errors.Join(err, r.revoke(ctx))
	} else if err != nil {
		return err
	}
	sharer, err := sharerOf(buckets)
	if err != nil {
		return err
	}
	if ready := kit.Condition(bucket, v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
		return kit.Waiting("BucketNotReady", "Bucket %s is not ready: %s", bucketKeyOf(r.guest), cmp.Or(ready.Message, "it is new"))
	}
	if r.guest.Status.Store != store.Name {
		// The status is stored first, since a key that it does not lead to would never be revoked.
		r.guest.Status.Store = store.Name
		return kit.Waiting("Issuing", "Making a key in ObjectStore %s", store.Name)
	}
	state, err := sharer.EnsureGuest(ctx, bucket, r.guest)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: r.guest.Namespace, Name: r.guest.Name, Labels: r.owner().Labels()}
	return r.EnsureSecret(ctx, meta, secretData(store, bucket.Status.BucketName, state))
}

// revoke leaves a key in a store that is gone. If that store returns, its Bucket no longer lets the key in.
func (r accessReconciler) revoke(ctx context.Context) error {
	err := r.DeleteListed(ctx, &corev1.SecretList{}, nil, client.InNamespace(r.guest.Namespace), r.owner().Labels())
	if err != nil || r.guest.Status.Store == "" {
		return err
	}
	store, buckets, err := r.openStore(ctx, r.guest.Status.Store, true)
	if sharer, ok := buckets.(driver.BucketSharer); ok && err == nil {
		err = sharer.RevokeGuest(ctx, r.guest)
	}
	if gone := store.Status.Endpoint == "" && (kit.IsWaiting(err) || apierrors.IsNotFound(err)); err != nil && !gone {
		return err
	}
	r.guest.Status.Store = ""
	return nil
}
