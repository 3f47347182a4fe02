package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

const ownerStore = "objectstore"

// storePass is one pass over an ObjectStore.
type storePass struct {
	dataPass
	store  *v1alpha1.ObjectStore
	driver driver.Object
	// buckets is set once the gateways have answered.
	buckets driver.Buckets
}

func setupObjectStore(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.ObjectStore, *storePass]{
		// Nothing tells of a renewed certificate: its Secret is not Keelson's, and so not watched.
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, Resync: 15 * time.Second,
		New: func() *v1alpha1.ObjectStore { return &v1alpha1.ObjectStore{} },
		Begin: func(store *v1alpha1.ObjectStore) *storePass {
			return &storePass{store: store, dataPass: dataPass{
				Env: env, owner: storeOwner(store), object: store, status: &store.Status.DataStatus, policy: store.Spec.DeletionPolicy,
			}}
		},
		Steps: []kit.Step[*storePass]{
			{Name: "count what uses it", Run: (*storePass).recordUse, Advisory: true},
			{Name: "follow the cluster", Run: (*storePass).followCluster},
			{Name: "check the spec", Run: (*storePass).checkSpec, Advisory: true},
			{Name: "apply the layout", Run: (*storePass).applyLayout, Advisory: true},
			{Name: "observe", Run: (*storePass).observe},
			{Name: "run the gateways", Run: (*storePass).runGateways, Advisory: true},
			{Name: "publish the Service", Run: (*storePass).publish, Advisory: true},
			{Name: "try a request", Run: (*storePass).try},
			{Name: "close retained buckets", Run: (*storePass).tendRetained, Advisory: true},
		},
		Summary:   func(p *storePass) string { return "Serving at " + p.store.Status.Endpoint },
		Finalizer: v1alpha1.Finalizer,
		InUse:     (*storePass).inUse,
		Cleanup: []kit.Step[*storePass]{
			{Name: "stop the gateways", Run: (*storePass).stopGateways},
			{Name: "release the store", Run: (*storePass).release},
		},
	}
	return env.watchData(mgr, &v1alpha1.ObjectStore{}, &v1alpha1.ObjectStoreList{}, ownerStore).
		Watches(&appsv1.Deployment{}, enqueueOwner(ownerStore)).
		Watches(&corev1.Pod{}, enqueueOwner(ownerStore)).
		Watches(&corev1.Service{}, enqueueOwner(ownerStore)).
		Watches(&v1alpha1.Bucket{}, env.enqueueForUse(func(bucket client.Object) kit.Object {
			return &v1alpha1.ObjectStore{ObjectMeta: metav1.ObjectMeta{Name: bucket.(*v1alpha1.Bucket).Spec.Store}}
		})).
		Complete(loop)
}

func storeOwner(store *v1alpha1.ObjectStore) owner {
	return owner{kind: ownerStore, name: store.Name, cluster: store.Spec.Cluster}
}

func (p *storePass) findCluster(ctx context.Context) (err error) {
	if p.handle, err = p.Systems.Get(ctx, p.owner.cluster); err == nil {
		p.driver, err = systems.As[driver.Object](p.handle, "ObjectStore")
	}
	return err
}

// followCluster takes the gateways down with their cluster.
func (p *storePass) followCluster(ctx context.Context) error {
	err := p.findCluster(ctx)
	if err == nil && p.isStopping(ctx, p.handle.Object) {
		err = kit.Waiting("ClusterDeleted", "StorageCluster %s is being deleted", p.owner.cluster)
	} else if !nothingToRelease(err) {
		return err
	}
	return errors.Join(err, p.stopGateways(ctx))
}

func (p *storePass) checkSpec(context.Context) error {
	_, err := allowedNamespaces(p.store)
	return err
}

func allowedNamespaces(store *v1alpha1.ObjectStore) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(store.Spec.AllowedNamespaces, &metav1.LabelSelector{}))
	if err != nil {
		return nil, kit.Stalled("InvalidSpec", "Buckets are left as they are until spec.allowedNamespaces of ObjectStore %s is corrected: %v", store.Name, err)
	}
	return selector, nil
}

func (p *storePass) applyLayout(ctx context.Context) error {
	return p.applied(p.driver.EnsureStore(ctx, p.handle.Cluster, p.store))
}

func (p *storePass) observe(ctx context.Context) error {
	return p.observed(p.driver.ObserveStore(ctx, p.handle.Cluster, p.store))
}

func (p *storePass) runGateways(ctx context.Context) error {
	certificate, err := p.readCertificate(ctx, p.store)
	if err != nil {
		return err
	}
	daemon, err := p.driver.Gateway(ctx, p.handle.Cluster, p.store, cmp.Or(certificate, &storeCertificate{}).pem)
	if err != nil {
		return err
	}
	live, err := p.applyReplicas(ctx, p.handle, workload{Daemon: daemon, owner: p.owner, options: p.store.Spec.DaemonOptions})
	if err != nil {
		return err
	}
	p.store.Status.Gateways = &v1alpha1.DaemonCount{Type: daemon.Type, Up: live.Status.ReadyReplicas, Total: daemon.Replicas}
	if rolledOut(live) {
		err = p.awaitDrained(ctx, live, daemon)
	} else {
		err = cmp.Or(p.troubleOfOwner(ctx, p.owner), kit.Waiting("DaemonsStarting", "Waiting until %d gateways serve with the present settings", daemon.Replicas))
	}
	return errors.Join(err, p.publishCertificate(certificate, err == nil))
}

func (p *storePass) try(ctx context.Context) (err error) {
	if p.state.Unusable != nil {
		return p.state.Unusable
	}
	if gateways := p.store.Status.Gateways; gateways == nil || gateways.Up == 0 {
		return kit.Waiting("NoGateway", "No gateway is running yet")
	}
	if p.buckets, err = p.openBuckets(ctx, p.store); err != nil {
		return err
	}
	if err := p.buckets.Check(ctx); err != nil {
		return err
	}
	return p.reachService(ctx)
}

func (p *storePass) recordUse(ctx context.Context) error {
	names, err := p.bucketsOf(ctx, p.store.Name)
	if err == nil {
		setInUse(p.store, "store", names)
	}
	return err
}

// bucketsOf names the Buckets that use a store.
func (e *Env) bucketsOf(ctx context.Context, store string) ([]string, error) {
	var buckets v1alpha1.BucketList
	err := e.Client.List(ctx, &buckets, client.MatchingFields{indexStore: store}, client.UnsafeDisableDeepCopy)
	var names []string
	for _, bucket := range buckets.Items {
		names = append(names, "Bucket "+bucket.Namespace+"/"+bucket.Name)
	}
	slices.Sort(names)
	return names, err
}

// inUse also counts the buckets that were kept, if the deletion would erase them.
func (p *storePass) inUse(ctx context.Context) error {
	names, err := p.bucketsOf(ctx, p.store.Name)
	if len(names) > 0 {
		p.store.Status.Erasing = false
		return kit.Stalled("DeletionBlocked", "The store keeps serving until these are deleted: %s", kit.Names(names))
	}
	if err != nil || p.policy != v1alpha1.Delete || p.store.Status.Erasing || p.status.Protection == "" {
		return err
	}
	buckets, err := p.openBuckets(ctx, p.store)
	if err == nil {
		names, err = buckets.List(ctx)
	}
	if len(names) > 0 {
		return kit.Stalled("DeletionBlocked", "The store still holds buckets that have no Bucket: %s. Remove them, or set deletionPolicy to Retain", kit.Names(names))
	}
	if err != nil && !nothingToRelease(err) {
		return fmt.Errorf("looking for kept buckets before the store is erased: %w", err)
	}
	// The gateways stop next, and cannot be asked again.
	p.store.Status.Erasing = true
	return nil
}

func (p *storePass) stopGateways(ctx context.Context) error {
	p.store.Status.Endpoint, p.store.Status.SecureEndpoint, p.store.Status.CA, p.store.Status.Gateways = "", "", "", nil
	p.closed.forget(p.store)
	return errors.Join(
		deleteListed(ctx, p.Env, &corev1.ServiceList{}, nil, madeFor(p.owner)),
		deleteListed(ctx, p.Env, &appsv1.DeploymentList{}, nil, madeFor(p.owner)),
		deleteListed(ctx, p.Env, &corev1.SecretList{}, nil, madeFor(p.owner)),
	)
}

func (p *storePass) release(ctx context.Context) error {
	return p.released(p.findCluster(ctx), func() error { return p.driver.ReleaseStore(ctx, p.handle.Cluster, p.store) })
}
