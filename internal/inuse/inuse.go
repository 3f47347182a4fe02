// Package inuse works out what depends on a cluster, and keeps the condition InUse, by which an admission policy
// refuses to delete something that holds data.
//
// A deletion that gets past the policy is held by a finalizer, and the object keeps serving meanwhile. So a deletion
// timestamp alone does not say that a cluster is stopping; IsStopping does.
package inuse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// Record sets InUse. noun is what the object is called in the message.
func Record(object kit.Object, noun string, users []string) {
	if len(users) > 0 {
		kit.SetCondition(object, v1alpha1.ConditionInUse, true, "HoldsData", fmt.Sprintf("The %s holds %s", noun, kit.Names(users)))
	} else {
		kit.SetCondition(object, v1alpha1.ConditionInUse, false, "Empty", "")
	}
}

// Enqueue has an object of empty's kind count its first user at once, and look again whenever one goes. used returns
// the name of the object that a user uses, if any.
func Enqueue(cache client.Reader, empty kit.Object, used func(user client.Object) string) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q watch.Queue) {
			name, object := used(e.Object), empty.DeepCopyObject().(kit.Object)
			exists := name != "" && cache.Get(ctx, client.ObjectKey{Name: name}, object) == nil
			if exists && !kit.IsTrue(object, v1alpha1.ConditionInUse) {
				q.Add(watch.Request(name))
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q watch.Queue) {
			if name := used(e.Object); name != "" {
				q.Add(watch.Request(name))
			}
		},
	}
}

// Volumes names the PersistentVolumes that an option lists.
func Volumes(ctx context.Context, cache client.Reader, which client.ListOption) (names []string, _ error) {
	var volumes corev1.PersistentVolumeList
	err := cache.List(ctx, &volumes, which, client.UnsafeDisableDeepCopy)
	for _, pv := range volumes.Items {
		name := "volume " + pv.Name
		if claim := pv.Spec.ClaimRef; claim != nil {
			name += fmt.Sprintf(" (claim %s/%s)", claim.Namespace, claim.Name)
		}
		names = append(names, name)
	}
	return names, err
}

// Buckets names the Buckets that use a store.
func Buckets(ctx context.Context, cache client.Reader, store string) (names []string, _ error) {
	var buckets v1alpha1.BucketList
	err := cache.List(ctx, &buckets, client.MatchingFields{index.Store: store}, client.UnsafeDisableDeepCopy)
	for _, bucket := range buckets.Items {
		names = append(names, "Bucket "+bucket.Namespace+"/"+bucket.Name)
	}
	slices.Sort(names)
	return names, err
}

// Contents names a cluster's volumes and Buckets.
func Contents(ctx context.Context, cache client.Reader, cluster string) ([]string, error) {
	var stores v1alpha1.ObjectStoreList
	names, err := Volumes(ctx, cache, index.OfCluster(cluster))
	errs := []error{err, cache.List(ctx, &stores, index.OfCluster(cluster), client.UnsafeDisableDeepCopy)}
	for _, store := range stores.Items {
		buckets, err := Buckets(ctx, cache, store.Name)
		names, errs = append(names, buckets...), append(errs, err)
	}
	slices.Sort(names)
	return names, cmp.Or(errs...)
}

// IsStopping reports whether a cluster's deletion is under way.
func IsStopping(ctx context.Context, cache client.Reader, cluster *v1alpha1.StorageCluster) bool {
	return cluster.DeletionTimestamp != nil && CheckDeletion(ctx, cache, cluster) == nil
}

// CheckDeletion says what a cluster's deletion waits for.
func CheckDeletion(ctx context.Context, cache client.Reader, cluster *v1alpha1.StorageCluster) error {
	id, erase := cluster.Status.ID, cluster.Spec.DeletionPolicy == v1alpha1.Delete
	if id == "" || (!erase && cluster.Annotations[v1alpha1.AnnotationAbandon] == id) {
		// Nothing can depend on one that never started.
		return nil
	}
	dependents, err := Contents(ctx, cache, cluster.Name)
	if err != nil {
		return err
	}
	for kind, list := range map[string]client.ObjectList{
		"Pool": &v1alpha1.PoolList{}, "Filesystem": &v1alpha1.FilesystemList{},
		"ClientKey": &v1alpha1.ClientKeyList{}, "ObjectStore": &v1alpha1.ObjectStoreList{}, "Peer": &v1alpha1.PeerList{},
	} {
		if err := cache.List(ctx, list, index.OfCluster(cluster.Name)); err != nil {
			return err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			// A store without Buckets stops with its cluster, unless it has a deletion of its own to finish.
			if store, ok := item.(*v1alpha1.ObjectStore); !ok || store.DeletionTimestamp != nil {
				dependents = append(dependents, kind+" "+item.(client.Object).GetName())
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
		errs = append(errs, kit.Stalled("EraseUnconfirmed", "deletionPolicy Delete erases the cluster's disks. "+
			"To confirm, give it the annotation %s=%s; or set the policy to Retain", v1alpha1.AnnotationConfirmErase, id))
	}
	return errors.Join(errs...)
}
