// Package objects reconciles ObjectStores, their Buckets, and the BucketAccesses that share those.
//
// A store's reconcile has the driver make the place for its data, runs the gateways behind a Service, and tries a
// request before it says Ready. A Bucket's reconcile has the gateways make the bucket and its keys, and puts those in a
// Secret beside the Bucket. The store closes each bucket that has no Bucket; a lock for each store keeps that from
// overtaking a Bucket that opens it again.
package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/datastatus"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/inuse"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// controller is what the reconciles of all ObjectStores and Buckets share.
type controller struct {
	*program.Env
	gateways gatewayClient
	// stores holds each store's *storeState, by its UID.
	stores sync.Map
}

// storeState is what a store's reconciles share with its Buckets'. None of it needs to outlast the operator.
type storeState struct {
	// full is true if a lack of space is what kept the store from being Ready in its last reconcile.
	full atomic.Bool
	// opening is held for reading while a Bucket opens its bucket, so that no closing can overtake that.
	opening sync.RWMutex
	// closed holds the buckets that have been closed, so that each costs requests only once. It has nil for a bucket
	// that is not Keelson's. Only the store's own reconcile uses it.
	closed map[string]*driver.ClosedBucket
	// trials holds the last result of each tier. Only the store's own reconcile uses it.
	trials map[driver.Tier]tierTrial
}

func (c *controller) stateOf(store *v1alpha1.ObjectStore) *storeState {
	state, _ := c.stores.LoadOrStore(store.UID, &storeState{})
	return state.(*storeState)
}

// storeReconciler works on one ObjectStore.
type storeReconciler struct {
	*controller
	store *v1alpha1.ObjectStore
	data  datastatus.Data
}

// Setup adds the three controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, env *program.Env) error {
	c := &controller{Env: env}
	loop := &kit.Loop[*v1alpha1.ObjectStore, storeReconciler]{
		// Nothing tells of a renewed certificate: its Secret is not Keelson's, and so not watched.
		Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, Resync: 15 * time.Second,
		New: func() *v1alpha1.ObjectStore { return &v1alpha1.ObjectStore{} },
		Begin: func(store *v1alpha1.ObjectStore) storeReconciler {
			return storeReconciler{c, store, datastatus.Of(store)}
		},
		Run: func(r storeReconciler, ctx context.Context, report *kit.Report) {
			unready := r.reconcile(ctx, report)
			c.stateOf(r.store).full.Store(errors.Is(unready, driver.ErrNoSpace))
		},
		Summary:   func(r storeReconciler) string { return "Serving at " + r.store.Status.Endpoint },
		Finalizer: v1alpha1.Finalizer,
		InUse:     storeReconciler.inUse,
		Cleanup: []kit.Step[storeReconciler]{
			{Name: "stop the gateways", Run: storeReconciler.stopGateways},
			{Name: "release the store", Run: storeReconciler.release},
		},
	}
	owner := watch.Owner(owned.KindObjectStore)
	storeOf := func(bucket client.Object) string { return bucket.(*v1alpha1.Bucket).Spec.Store }
	return errors.Join(
		watch.InCluster(mgr, &v1alpha1.ObjectStoreList{}).For(&v1alpha1.ObjectStore{}).
			Watches(&corev1.Secret{}, owner).
			Watches(&appsv1.Deployment{}, owner).
			Watches(&corev1.Pod{}, owner).
			Watches(&corev1.Service{}, owner).
			Watches(&v1alpha1.Bucket{}, inuse.Enqueue(c.Client, &v1alpha1.ObjectStore{}, storeOf)).
			Complete(loop),
		c.setupBuckets(mgr),
		c.setupAccesses(ctx, mgr),
	)
}

// reconcile returns what keeps the store from being Ready.
func (r storeReconciler) reconcile(ctx context.Context, report *kit.Report) error {
	report.Advise("count what uses it", r.recordUse(ctx))
	h, system, err := r.followCluster(ctx)
	if !report.Require("follow the cluster", err) {
		return err
	}
	_, err = allowedNamespaces(r.store)
	report.Advise("check the spec", err)
	notApplied := datastatus.ExplainLayout(h.Object, system.EnsureStore(ctx, h.Cluster, r.store))
	report.Advise("apply the layout", notApplied)
	state, err := system.ObserveStore(ctx, h.Cluster, r.store)
	if err = r.data.Record(state, err, notApplied); !report.Require("observe", err) {
		return err
	}
	if err = r.Workloads.GuardNodes(ctx, h, r.store); !report.Require("guard against drains", err) {
		return err
	}
	report.Advise("meet the other site's store", r.exchange(ctx, h, system))
	tiers, err := r.readTiers(ctx, h, system)
	report.Advise("try the tiers", err)
	report.Advise("run the gateways", r.runGateways(ctx, h, system, tiers))
	report.Advise("publish the Service", r.publish(ctx, system))
	buckets, err := r.try(ctx, state)
	if report.Require("try a request", err) {
		report.Advise("close retained buckets", r.tendRetained(ctx, buckets))
		report.Advise("follow the other site", r.follow(ctx, buckets))
	}
	return err
}

func (c *controller) findCluster(ctx context.Context, store *v1alpha1.ObjectStore) (*systems.Handle, driver.Object, error) {
	h, system, err := systems.Offering[driver.Object](ctx, c.Systems, store.Spec.Cluster, "ObjectStore")
	if err == nil {
		err = h.CheckExisting(store.Spec.Layout)
	}
	return h, system, err
}

// followCluster takes the gateways down with their cluster.
func (r storeReconciler) followCluster(ctx context.Context) (*systems.Handle, driver.Object, error) {
	h, system, err := r.findCluster(ctx, r.store)
	if err == nil && inuse.IsStopping(ctx, r.Client, h.Object) {
		err = kit.Waiting("ClusterDeleted", "StorageCluster %s is being deleted", h.Object.Name)
	} else if !systems.IsAbsent(err) {
		return h, system, err
	}
	return nil, nil, errors.Join(err, r.stopGateways(ctx))
}

func allowedNamespaces(store *v1alpha1.ObjectStore) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(store.Spec.AllowedNamespaces, &metav1.LabelSelector{}))
	if err != nil {
		return nil, kit.Stalled("InvalidSpec", "Buckets are left as they are until spec.allowedNamespaces of ObjectStore %s is corrected: %v", store.Name, err)
	}
	return selector, nil
}

func (r storeReconciler) runGateways(ctx context.Context, h *systems.Handle, system driver.Object, tiers []driver.Tier) error {
	certificate, err := r.readCertificate(ctx, r.store)
	if err != nil {
		return err
	}
	gateway := workload.Daemon{Owner: r.data.Owner, Options: r.store.Spec.DaemonOptions}
	pem := cmp.Or(certificate, &storeCertificate{}).pem
	if linked, ok := system.(driver.LinkedObject); ok {
		gateway.Daemon, err = linked.LinkedGateway(ctx, h.Cluster, r.store, pem, tiers)
	} else {
		gateway.Daemon, err = system.Gateway(ctx, h.Cluster, r.store, pem)
	}
	if err != nil {
		return err
	}
	live, err := r.Workloads.ApplyReplicas(ctx, h, gateway)
	if err != nil {
		return err
	}
	r.store.Status.Gateways = &v1alpha1.DaemonCount{Type: gateway.Type, Up: live.Status.ReadyReplicas, Total: gateway.Replicas}
	if err = r.awaitGateways(ctx, gateway, live); err == nil {
		r.recordLinks(gateway.Daemon, tiers)
	}
	return errors.Join(err, recordCertificate(r.store, certificate, err == nil))
}

// recordLinks is for when every gateway runs as described.
func (r storeReconciler) recordLinks(gateway driver.Daemon, tiers []driver.Tier) {
	status := &r.store.Status
	if r.store.Spec.Replication == nil && !servesPeer(gateway) {
		status.Replication = nil
	} else if status.Replication != nil {
		status.Replication.Serving = servesPeer(gateway)
	}
	status.Tiers = nil
	for _, spec := range r.store.Spec.Tiers {
		if slices.ContainsFunc(tiers, func(tier driver.Tier) bool { return tier.Name == spec.Name }) && !r.hasMoved(spec) {
			status.Tiers = append(status.Tiers, spec.Name)
		}
	}
}

// awaitGateways also waits for those that have been replaced, since they may have an older certificate.
func (r storeReconciler) awaitGateways(ctx context.Context, gateway workload.Daemon, live *appsv1.Deployment) error {
	if !workload.RolledOut(live) {
		return cmp.Or(r.Workloads.Trouble(ctx, r.data.Owner.Labels()),
			kit.Waiting("DaemonsStarting", "Waiting until %d gateways serve with the present settings", gateway.Replicas))
	}
	surplus, err := r.Workloads.HasSurplus(ctx, gateway)
	if err == nil && surplus {
		return kit.Waiting("GatewaysDraining", "Waiting for gateways that are no longer needed to stop serving")
	}
	return err
}

// try makes a signed request, and returns the buckets of a store that answers.
func (r storeReconciler) try(ctx context.Context, state driver.DataState) (driver.Buckets, error) {
	if state.Unusable != nil {
		return nil, state.Unusable
	}
	if gateways := r.store.Status.Gateways; gateways == nil || gateways.Up == 0 {
		return nil, kit.Waiting("NoGateway", "No gateway is running yet")
	}
	buckets, err := r.openBuckets(ctx, r.store)
	if err != nil {
		return nil, err
	}
	if err := buckets.Check(ctx); err != nil {
		return nil, err
	}
	return buckets, r.reachService(ctx)
}

func (r storeReconciler) recordUse(ctx context.Context) error {
	names, err := inuse.Buckets(ctx, r.Client, r.store.Name)
	if err == nil {
		inuse.Record(r.store, "store", names)
	}
	return err
}

// inUse also counts the buckets that were kept, if the deletion would erase them.
func (r storeReconciler) inUse(ctx context.Context) error {
	status := &r.store.Status
	names, err := inuse.Buckets(ctx, r.Client, r.store.Name)
	if len(names) > 0 {
		status.Erasing = false
		return kit.Stalled("DeletionBlocked", "The store keeps serving until these are deleted: %s", kit.Names(names))
	}
	if err != nil || r.data.Policy != v1alpha1.Delete || status.Erasing || status.Protection == "" {
		return err
	}
	buckets, err := r.openBuckets(ctx, r.store)
	if err == nil {
		names, err = buckets.List(ctx)
	}
	if len(names) > 0 {
		return kit.Stalled("DeletionBlocked", "The store still holds buckets that have no Bucket: %s. "+
			"Remove them, or set deletionPolicy to Retain", kit.Names(names))
	}
	if systems.IgnoreAbsent(err) != nil {
		return fmt.Errorf("looking for kept buckets before the store is erased: %w", err)
	}
	// The gateways stop next, and cannot be asked again.
	status.Erasing = true
	return nil
}

func (r storeReconciler) stopGateways(ctx context.Context) error {
	status := &r.store.Status
	status.Endpoint, status.SecureEndpoint, status.CA, status.Gateways = "", "", "", nil
	r.stores.Delete(r.store.UID)
	return r.Workloads.RemoveAll(ctx, r.data.Owner)
}

func (r storeReconciler) release(ctx context.Context) error {
	h, system, err := r.findCluster(ctx, r.store)
	if err != nil {
		return systems.IgnoreAbsent(err)
	}
	if linked, ok := system.(driver.LinkedObject); ok && r.store.Status.Replication != nil {
		if err := r.withdraw(ctx, h, linked); err != nil {
			return r.data.HoldsUpDeletion(h.Object, err)
		}
	}
	return r.data.HoldsUpDeletion(h.Object, system.ReleaseStore(ctx, h.Cluster, r.store))
}

// mostClosedAtOnce keeps a store with thousands of retained buckets within the deadline of a reconcile.
const mostClosedAtOnce = 50

// tendRetained reports the buckets that have no Bucket, and closes them. A Bucket's deletion does that itself, unless
// the store is not running at the time.
func (r storeReconciler) tendRetained(ctx context.Context, buckets driver.Buckets) error {
	closer, ok := buckets.(driver.BucketCloser)
	if !ok {
		return nil
	}
	names, err := buckets.List(ctx)
	if err != nil {
		return err
	}
	open, err := r.openBucketNames(ctx)
	if err != nil {
		return err
	}
	state := r.stateOf(r.store)
	closed, closedNow := map[string]*driver.ClosedBucket{}, 0
	var items []v1alpha1.RetainedItem
	for _, name := range names {
		if open[name] {
			continue
		}
		bucket, isClosed := state.closed[name]
		if !isClosed && err == nil {
			if closedNow++; closedNow > mostClosedAtOnce {
				err = kit.Waiting("ClosingBuckets", "Closing the buckets that have no Bucket")
			} else {
				bucket, isClosed, err = r.closeBucket(ctx, closer, state, name)
			}
		}
		if isClosed {
			closed[name] = bucket
		}
		if bucket != nil {
			items = append(items, v1alpha1.RetainedItem{
				Kind: "Bucket", Namespace: bucket.Namespace, Name: bucket.Name, BucketName: name,
				Size: resource.NewQuantity(bucket.Size, resource.BinarySI),
			})
		}
	}
	if state.closed = closed; err == nil {
		r.store.Status.Retained = datastatus.Retained(items)
	}
	return err
}

func (r storeReconciler) closeBucket(ctx context.Context, closer driver.BucketCloser, state *storeState,
	name string) (_ *driver.ClosedBucket, closed bool, err error) {
	state.opening.Lock()
	defer state.opening.Unlock()
	if open, err := r.openBucketNames(ctx); err != nil || open[name] {
		return nil, false, err
	}
	bucket, err := closer.Close(ctx, name)
	return bucket, err == nil, err
}

// openBucketNames holds the S3 name of each of the store's Buckets, but for those that have been refused their name.
func (r storeReconciler) openBucketNames(ctx context.Context) (map[string]bool, error) {
	var buckets v1alpha1.BucketList
	err := r.Client.List(ctx, &buckets, client.MatchingFields{index.Store: r.store.Name}, client.UnsafeDisableDeepCopy)
	names := map[string]bool{}
	for i := range buckets.Items {
		bucket := &buckets.Items[i]
		if refused := bucket.Status.BucketName == "" && kit.IsTrue(bucket, v1alpha1.ConditionStalled); !refused {
			names[bucket.S3Name()] = true
		}
	}
	return names, err
}
