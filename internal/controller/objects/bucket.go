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
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// bucketReconciler works on one Bucket.
type bucketReconciler struct {
	*controller
	bucket *v1alpha1.Bucket
}

func bucketOwner(name string) owned.Owner { return owned.Owner{Kind: owned.KindBucket, Name: name} }

// storeChanged passes the changes of a store that concern those who hold its keys.
var storeChanged = watch.Updates(func(was, now *v1alpha1.ObjectStore) bool {
	a, b := &was.Status, &now.Status
	sameWayIn := a.Endpoint == b.Endpoint && a.SecureEndpoint == b.SecureEndpoint && a.CA == b.CA
	return !sameWayIn || !slices.Equal(a.Tiers, b.Tiers) || a.ObservedGeneration != b.ObservedGeneration ||
		kit.IsTrue(was, v1alpha1.ConditionReady) != kit.IsTrue(now, v1alpha1.ConditionReady)
})

func (c *controller) setupBuckets(mgr manager.Manager) error {
	loop := &kit.Loop[*v1alpha1.Bucket, bucketReconciler]{
		// The reconcile of a Bucket takes four requests to its store.
		Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, PerObject: 5 * time.Second,
		New:       func() *v1alpha1.Bucket { return &v1alpha1.Bucket{} },
		Begin:     func(bucket *v1alpha1.Bucket) bucketReconciler { return bucketReconciler{c, bucket} },
		Run:       bucketReconciler.reconcile,
		Finalizer: v1alpha1.Finalizer,
		Cleanup: []kit.Step[bucketReconciler]{
			{Name: "stop the restore", Run: bucketReconciler.stopFilling},
			{Name: "delete the Secret", Run: bucketReconciler.deleteSecret},
			{Name: "release the bucket", Run: bucketReconciler.release},
		},
	}
	list := &v1alpha1.BucketList{}
	inNamespace := func(namespace client.Object) client.ListOption { return client.InNamespace(namespace.GetName()) }
	beside := func(mirror client.Object) client.ListOption { return client.InNamespace(mirror.GetNamespace()) }
	roleChanged := watch.Updates(func(was, now *v1alpha1.Mirror) bool {
		return was.Generation != now.Generation || was.Status.State != now.Status.State
	})
	return watch.NewController(mgr).For(&v1alpha1.Bucket{}, watch.NotOwnWrites).
		Watches(&v1alpha1.Mirror{}, watch.Listed(mgr, list, beside), builder.WithPredicates(roleChanged)).
		Watches(&v1alpha1.ObjectStore{}, watch.Indexed(mgr, list, index.Store, client.Object.GetName), builder.WithPredicates(storeChanged)).
		Watches(&corev1.Namespace{}, watch.Listed(mgr, list, inNamespace), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(ownerOfSecret(owned.KindBucket)), watch.NotCreations).
		Watches(&v1alpha1.BucketAccess{}, handler.EnqueueRequestsFromMapFunc(bucketOfGuest), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(loop)
}

// ownerOfSecret relies on the Secret of a Bucket or a BucketAccess having that object's name and namespace.
func ownerOfSecret(kind string) handler.MapFunc {
	return func(_ context.Context, secret client.Object) []reconcile.Request {
		if secret.GetLabels()[v1alpha1.LabelOwner] != (owned.Owner{Kind: kind, Name: secret.GetName()}).String() {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(secret)}}
	}
}

func (r bucketReconciler) reconcile(ctx context.Context, report *kit.Report) {
	store, buckets, err := r.openStore(ctx, r.bucket.Spec.Store, false)
	if !report.Require("find the store", err) || !report.Require("check the namespace", r.checkNamespace(ctx, store, buckets)) ||
		!report.Require("wait for its Mirror", r.standBy(ctx, store, buckets)) {
		return
	}
	if state, err := r.ensure(ctx, store, buckets); report.Require("make the bucket", err) {
		report.Advise("apply the spec", state.Unfinished)
		report.Advise("share the bucket", r.share(ctx, buckets))
		if report.Require("fill the bucket", r.fill(ctx, store, state)) {
			report.Require("publish the keys", r.publish(ctx, store, state))
		}
		report.Summarize(fmt.Sprintf("The keys to %s are in Secret %s", r.bucket.Status.BucketName, r.bucket.Name))
	}
}

// openStore sends no request to a store that does not answer, where it would hold up other stores' Buckets. One that is
// full still answers, and is opened for a removal, which is how it is emptied. The store is empty if it cannot be read.
func (c *controller) openStore(ctx context.Context, name string, removal bool) (*v1alpha1.ObjectStore, driver.Buckets, error) {
	store := &v1alpha1.ObjectStore{}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, store); apierrors.IsNotFound(err) {
		return store, nil, kit.Waiting("StoreMissing",
			"There is no ObjectStore %q; this goes on by itself once an administrator has applied it", name)
	} else if err != nil {
		return store, nil, err
	}
	ready := kit.Condition(store, v1alpha1.ConditionReady)
	makesRoom := removal && c.stateOf(store).full.Load()
	if ready.Status != metav1.ConditionTrue && !makesRoom {
		return store, nil, kit.Waiting("StoreNotReady", "ObjectStore %s is not ready: %s", name, cmp.Or(ready.Message, "it is new"))
	}
	buckets, err := c.openBuckets(ctx, store)
	return store, buckets, err
}

const errNotAllowed = kit.Cause("NamespaceNotAllowed")

// checkAllowed returns errNotAllowed if a store is not for a namespace.
func (c *controller) checkAllowed(ctx context.Context, store *v1alpha1.ObjectStore, name string) error {
	allowed, err := allowedNamespaces(store)
	if err != nil {
		return err
	}
	namespace := &corev1.Namespace{}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil || allowed.Matches(labels.Set(namespace.Labels)) {
		return err
	}
	return kit.Stalled(string(errNotAllowed), "ObjectStore %s is only for namespaces with the labels %s. Ask its administrator", store.Name, allowed)
}

// checkNamespace takes the keys from a namespace that is no longer allowed, and keeps its objects.
func (r bucketReconciler) checkNamespace(ctx context.Context, store *v1alpha1.ObjectStore, buckets driver.Buckets) error {
	if err := r.checkAllowed(ctx, store, r.bucket.Namespace); errors.Is(err, errNotAllowed) {
		return errors.Join(err, buckets.Revoke(ctx, r.bucket), r.deleteSecret(ctx))
	} else if err != nil {
		return err
	}
	// A store whose deletion is held up keeps serving. One that has not counted this Bucket may be about to stop.
	if store.DeletionTimestamp != nil && !kit.IsTrue(store, v1alpha1.ConditionInUse) && r.bucket.Status.BucketName == "" {
		return kit.Waiting("StoreDeleted", "ObjectStore %s is being deleted", store.Name)
	}
	return nil
}

func (r bucketReconciler) ensure(ctx context.Context, store *v1alpha1.ObjectStore, buckets driver.Buckets) (driver.BucketState, error) {
	opening := &r.stateOf(store).opening
	opening.RLock()
	defer opening.RUnlock()
	state, err := buckets.Ensure(ctx, r.bucket)
	if err == nil {
		r.bucket.Status.BucketName = r.bucket.S3Name()
		r.bucket.Status.Usage = &v1alpha1.BucketUsage{Size: *resource.NewQuantity(state.Size, resource.BinarySI), Objects: state.Objects}
	}
	return state, err
}

// secretData holds the entries of the Secret of a Bucket or a BucketAccess.
func secretData(store *v1alpha1.ObjectStore, bucketName string, state driver.BucketState) map[string][]byte {
	endpoint := cmp.Or(store.Status.SecureEndpoint, store.Status.Endpoint)
	data := map[string][]byte{
		"AWS_ACCESS_KEY_ID": []byte(state.AccessKey), "AWS_SECRET_ACCESS_KEY": []byte(state.SecretKey),
		"AWS_ENDPOINT_URL": []byte(endpoint), "AWS_REGION": []byte(state.Region), "BUCKET_NAME": []byte(bucketName),
	}
	if ca := store.Status.CA; ca != "" {
		data[keyCA] = []byte(ca)
	}
	if swift := state.Swift; swift != nil {
		data["ST_AUTH"], data["ST_USER"], data["ST_KEY"] = []byte(endpoint+swift.Path), []byte(swift.User), []byte(swift.Key)
	}
	return data
}

func (r bucketReconciler) publish(ctx context.Context, store *v1alpha1.ObjectStore, state driver.BucketState) error {
	meta := metav1.ObjectMeta{Namespace: r.bucket.Namespace, Name: r.bucket.Name, Labels: bucketOwner(r.bucket.Name).Labels()}
	if err := r.EnsureSecret(ctx, meta, secretData(store, r.bucket.Status.BucketName, state)); err != nil {
		return err
	}
	r.bucket.Status.Rotation = r.bucket.Spec.Rotation
	return nil
}

func (r bucketReconciler) deleteSecret(ctx context.Context) error {
	return r.DeleteListed(ctx, &corev1.SecretList{}, nil, client.InNamespace(r.bucket.Namespace), bucketOwner(r.bucket.Name).Labels())
}

func (r bucketReconciler) release(ctx context.Context) error {
	erase := r.bucket.Spec.DeletionPolicy == v1alpha1.Delete
	store, buckets, err := r.openStore(ctx, r.bucket.Spec.Store, true)
	if err != nil {
		// A Bucket that was never made has handed out no keys, and a store that is gone closes the bucket when it returns.
		if gone := store.Status.Endpoint == ""; r.bucket.Status.BucketName == "" || (gone && !erase) {
			return nil
		}
		return err
	}
	if why, err := sites.Withhold(ctx, r.Client, r.bucket, store); err != nil || why != "" || r.bucket.Status.Withheld {
		// It is the other site's copy, which the store keeps closed.
		return err
	} else if erase && store.Spec.Replication == nil && store.Status.Replication != nil {
		return kit.Waiting("StoreNotReady", "Waiting for the replication of ObjectStore %s to end, so that the other site keeps its copy", store.Name)
	}
	if err := buckets.Revoke(ctx, r.bucket); err != nil || !erase {
		return err
	}
	return buckets.Erase(ctx, r.bucket)
}
