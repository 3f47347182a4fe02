package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

const ownerBucket = "bucket"

// bucketPass is one pass over a Bucket.
type bucketPass struct {
	*Env
	bucket *v1alpha1.Bucket
	owner  owner

	store   *v1alpha1.ObjectStore
	buckets driver.Buckets
	state   driver.BucketState
}

func setupBucket(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.Bucket, *bucketPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog,
		New: func() *v1alpha1.Bucket { return &v1alpha1.Bucket{} },
		Begin: func(b *v1alpha1.Bucket) *bucketPass {
			return &bucketPass{Env: env, bucket: b, owner: owner{kind: ownerBucket, name: b.Name}}
		},
		Steps: []kit.Step[*bucketPass]{
			{Name: "find the store", Run: (*bucketPass).findStore},
			{Name: "check the namespace", Run: (*bucketPass).checkNamespace},
			{Name: "make the bucket", Run: (*bucketPass).ensureBucket},
			{Name: "publish the keys", Run: (*bucketPass).publish},
		},
		Summary: func(p *bucketPass) string {
			return fmt.Sprintf("The keys to %s are in Secret %s", p.bucket.Status.BucketName, p.bucket.Name)
		},
		Finalizer: v1alpha1.Finalizer,
		Cleanup: []kit.Step[*bucketPass]{
			{Name: "delete the Secret", Run: (*bucketPass).deleteSecret},
			{Name: "release the bucket", Run: (*bucketPass).release},
		},
	}
	list := &v1alpha1.BucketList{}
	storeMoved := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		was, now := e.ObjectOld.(*v1alpha1.ObjectStore), e.ObjectNew.(*v1alpha1.ObjectStore)
		return was.Status.ObservedGeneration != now.Status.ObservedGeneration || was.Status.Endpoint != now.Status.Endpoint ||
			was.Status.SecureEndpoint != now.Status.SecureEndpoint || was.Status.CA != now.Status.CA ||
			kit.IsTrue(was, v1alpha1.ConditionReady) != kit.IsTrue(now, v1alpha1.ConditionReady)
	}}
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.Bucket{}, notOwnDoing).WithOptions(workers).
		Watches(&v1alpha1.ObjectStore{}, env.enqueueListed(list, func(store client.Object) []client.ListOption {
			return []client.ListOption{client.MatchingFields{indexStore: store.GetName()}}
		}), builder.WithPredicates(storeMoved)).
		Watches(&corev1.Namespace{}, env.enqueueListed(list, func(namespace client.Object) []client.ListOption {
			return []client.ListOption{client.InNamespace(namespace.GetName())}
		}), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, secret client.Object) []reconcile.Request {
			if secret.GetLabels()[v1alpha1.LabelOwner] != (owner{kind: ownerBucket, name: secret.GetName()}).String() {
				return nil
			}
			return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(secret)}}
		}), notCreations).
		Complete(pace(loop, perBucket))
}

// findStore sends no request to a store that does not answer, where it would hold up other stores' Buckets.
// One that is full still answers, and deleting a Bucket is how it is emptied.
func (p *bucketPass) findStore(ctx context.Context) (err error) {
	p.store = &v1alpha1.ObjectStore{}
	if err := p.Client.Get(ctx, client.ObjectKey{Name: p.bucket.Spec.Store}, p.store); apierrors.IsNotFound(err) {
		return kit.Waiting("StoreMissing", "There is no ObjectStore %q; this goes on by itself once an administrator has applied it", p.bucket.Spec.Store)
	} else if err != nil {
		return err
	}
	ready := kit.Condition(p.store, v1alpha1.ConditionReady)
	if ready.Status != metav1.ConditionTrue && (ready.Reason != driver.ReasonFull || p.bucket.DeletionTimestamp == nil) {
		return kit.Waiting("StoreNotReady", "ObjectStore %s is not ready: %s", p.store.Name, cmp.Or(ready.Message, "it is new"))
	}
	p.buckets, err = p.openBuckets(ctx, p.store)
	return err
}

// checkNamespace takes the keys from a namespace that is no longer allowed, and keeps its objects.
func (p *bucketPass) checkNamespace(ctx context.Context) error {
	allowed, err := allowedNamespaces(p.store)
	if err != nil {
		return err
	}
	namespace := &corev1.Namespace{}
	if err := p.Client.Get(ctx, client.ObjectKey{Name: p.bucket.Namespace}, namespace); err != nil {
		return err
	}
	if !allowed.Matches(labels.Set(namespace.Labels)) {
		return errors.Join(
			kit.Stalled("NamespaceNotAllowed", "ObjectStore %s is only for namespaces with the labels %s. Ask its administrator", p.store.Name, allowed),
			p.buckets.Revoke(ctx, p.bucket), p.deleteSecret(ctx))
	}
	// A store whose deletion is held up keeps serving. One that has not counted this Bucket may be about to stop.
	if p.store.DeletionTimestamp != nil && !kit.IsTrue(p.store, v1alpha1.ConditionInUse) && p.bucket.Status.BucketName == "" {
		return kit.Waiting("StoreDeleted", "ObjectStore %s is being deleted", p.store.Name)
	}
	return nil
}

func (p *bucketPass) ensureBucket(ctx context.Context) (err error) {
	opening := &p.closed.of(p.store).opening
	opening.RLock()
	defer opening.RUnlock()
	if p.state, err = p.buckets.Ensure(ctx, p.bucket); err != nil {
		return err
	}
	status := &p.bucket.Status
	status.BucketName = p.bucket.S3Name()
	status.Usage = &v1alpha1.BucketUsage{Size: *resource.NewQuantity(p.state.Size, resource.BinarySI), Objects: p.state.Objects}
	return nil
}

func (p *bucketPass) publish(ctx context.Context) error {
	endpoint := cmp.Or(p.store.Status.SecureEndpoint, p.store.Status.Endpoint)
	data := map[string][]byte{
		"AWS_ACCESS_KEY_ID": []byte(p.state.AccessKey), "AWS_SECRET_ACCESS_KEY": []byte(p.state.SecretKey),
		"AWS_ENDPOINT_URL": []byte(endpoint), "AWS_REGION": []byte(p.state.Region), "BUCKET_NAME": []byte(p.bucket.Status.BucketName),
	}
	if ca := p.store.Status.CA; ca != "" {
		data[keyCA] = []byte(ca)
	}
	if swift := p.state.Swift; swift != nil {
		data["ST_AUTH"], data["ST_USER"], data["ST_KEY"] = []byte(endpoint+swift.Path), []byte(swift.User), []byte(swift.Key)
	}
	if err := ensureSecret(ctx, p.Env, metav1.ObjectMeta{Namespace: p.bucket.Namespace, Name: p.bucket.Name, Labels: p.owner.labels()}, data); err != nil {
		return err
	}
	p.bucket.Status.Rotation = p.bucket.Spec.Rotation
	return nil
}

func (p *bucketPass) deleteSecret(ctx context.Context) error {
	return deleteListed(ctx, p.Env, &corev1.SecretList{}, nil, client.InNamespace(p.bucket.Namespace), madeFor(p.owner))
}

func (p *bucketPass) release(ctx context.Context) error {
	erase := p.bucket.Spec.DeletionPolicy == v1alpha1.Delete
	if err := p.findStore(ctx); err != nil {
		// A Bucket that was never made has handed out no keys, and a store that is gone closes the bucket when it returns.
		if gone := p.store.Status.Endpoint == ""; p.bucket.Status.BucketName == "" || (gone && !erase) {
			return nil
		}
		return err
	}
	if err := p.buckets.Revoke(ctx, p.bucket); err != nil || !erase {
		return err
	}
	return p.buckets.Erase(ctx, p.bucket)
}
