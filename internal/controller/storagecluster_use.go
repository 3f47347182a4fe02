package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// dependentKinds are the kinds whose objects hold up the deletion of their cluster.
var dependentKinds = []struct {
	name  string
	empty client.ObjectList
}{
	{"Pool", &v1alpha1.PoolList{}},
	{"Filesystem", &v1alpha1.FilesystemList{}},
	{"ClientKey", &v1alpha1.ClientKeyList{}},
	{"ObjectStore", &v1alpha1.ObjectStoreList{}},
}

// contentsOf names a cluster's volumes and Buckets.
func (e *Env) contentsOf(ctx context.Context, cluster *v1alpha1.StorageCluster) ([]string, error) {
	var volumes corev1.PersistentVolumeList
	var stores v1alpha1.ObjectStoreList
	for _, list := range []client.ObjectList{&volumes, &stores} {
		if err := e.Client.List(ctx, list, append(ofCluster(cluster), client.UnsafeDisableDeepCopy)...); err != nil {
			return nil, err
		}
	}
	names := nameVolumes(volumes.Items)
	for _, store := range stores.Items {
		buckets, err := e.bucketsOf(ctx, store.Name)
		if err != nil {
			return nil, err
		}
		names = append(names, buckets...)
	}
	slices.Sort(names)
	return names, nil
}

// recordUse keeps the condition by which admission policies refuse a deletion.
func (p *clusterPass) recordUse(ctx context.Context) error {
	names, err := p.contentsOf(ctx, p.cluster)
	if p.cluster.Status.ID == "" {
		names = nil
	}
	if err == nil {
		setInUse(p.cluster, "cluster", names)
	}
	return err
}

// enqueueForContents has a cluster's first volume or Bucket counted at once, and the rest once a second.
func (e *Env) enqueueForContents() handler.EventHandler {
	enqueue := func(ctx context.Context, q passQueue, delay time.Duration) {
		var clusters v1alpha1.StorageClusterList
		if err := e.Client.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "Listing the clusters")
		}
		for i, cluster := range clusters.Items {
			if req := request(cluster.Name)[0]; kit.IsTrue(&clusters.Items[i], v1alpha1.ConditionInUse) {
				q.AddAfter(req, delay)
			} else {
				q.Add(req)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, _ event.CreateEvent, q passQueue) { enqueue(ctx, q, time.Second) },
		DeleteFunc: func(ctx context.Context, _ event.DeleteEvent, q passQueue) { enqueue(ctx, q, 0) },
	}
}

func (p *clusterPass) inUse(ctx context.Context) error { return p.checkDeletion(ctx, p.cluster) }

// isStopping reports whether a cluster's deletion is under way.
func (e *Env) isStopping(ctx context.Context, cluster *v1alpha1.StorageCluster) bool {
	return cluster.DeletionTimestamp != nil && e.checkDeletion(ctx, cluster) == nil
}

// checkDeletion says what a cluster's deletion waits for.
func (e *Env) checkDeletion(ctx context.Context, cluster *v1alpha1.StorageCluster) error {
	id, erase := cluster.Status.ID, cluster.Spec.DeletionPolicy == v1alpha1.Delete
	if id == "" || (!erase && cluster.Annotations[v1alpha1.AnnotationAbandon] == id) {
		// Nothing can depend on one that never started.
		return nil
	}
	dependents, err := e.contentsOf(ctx, cluster)
	if err != nil {
		return err
	}
	for _, kind := range dependentKinds {
		list := kind.empty.DeepCopyObject().(client.ObjectList)
		if err := e.Client.List(ctx, list, ofCluster(cluster)...); err != nil {
			return err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			// A store without Buckets stops with its cluster, unless it has a deletion of its own to finish.
			if store, ok := item.(*v1alpha1.ObjectStore); !ok || store.DeletionTimestamp != nil {
				dependents = append(dependents, kind.name+" "+item.(client.Object).GetName())
			}
			return nil
		}); err != nil {
			return err
		}
	}
	var errs []error
	if len(dependents) > 0 {
		slices.Sort(dependents)
		errs = append(errs, kit.Stalled("DeletionBlocked", "The cluster keeps running until these are deleted: %s", kit.Names(dependents)))
	}
	if erase && cluster.Annotations[v1alpha1.AnnotationConfirmErase] != id {
		errs = append(errs, kit.Stalled("EraseUnconfirmed", "deletionPolicy Delete erases the cluster's disks. To confirm, give it the annotation %s=%s; or set the policy to Retain",
			v1alpha1.AnnotationConfirmErase, id))
	}
	return errors.Join(errs...)
}
