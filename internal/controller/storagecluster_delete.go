package controller

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/systems"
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
}

func (p *clusterPass) inUse(ctx context.Context) error { return p.clusterInUse(ctx, p.cluster) }

// clusterInUse does not count an ObjectStore that has no Buckets, unless it has a deletion of its own to finish.
func (e *Env) clusterInUse(ctx context.Context, cluster *v1alpha1.StorageCluster) error {
	if cluster.Status.ID == "" {
		// It never started, so nothing can depend on it yet.
		return nil
	}
	var dependents []string
	for _, kind := range dependentKinds {
		list := kind.empty.DeepCopyObject().(client.ObjectList)
		if err := e.Client.List(ctx, list, ofCluster(cluster)...); err != nil {
			return err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			dependents = append(dependents, kind.name+" "+item.(client.Object).GetName())
			return nil
		}); err != nil {
			return err
		}
	}
	var stores v1alpha1.ObjectStoreList
	if err := e.Client.List(ctx, &stores, ofCluster(cluster)...); err != nil {
		return err
	}
	for _, store := range stores.Items {
		buckets, err := e.bucketsOf(ctx, store.Name)
		if err != nil {
			return err
		}
		if dependents = append(dependents, buckets...); store.DeletionTimestamp != nil {
			dependents = append(dependents, "ObjectStore "+store.Name)
		}
	}
	if len(dependents) > 0 {
		slices.Sort(dependents)
		return kit.Stalled("DeletionBlocked", "The cluster keeps running until these are deleted: %s", kit.Names(dependents))
	}
	return nil
}

// stopDaemons removes the StorageNodes first and waits for them to go, so that none of their passes
// can bring a daemon back. Disks and each node's state stay as they are.
func (p *clusterPass) stopDaemons(ctx context.Context) error {
	var members v1alpha1.StorageNodeList
	if err := deleteListed(ctx, p.Env, &members, nil, ofCluster(p.cluster)...); err != nil {
		return err
	}
	if len(members.Items) > 0 {
		return kit.Waiting("Deleting", "Removing %d StorageNodes", len(members.Items))
	}
	ours := client.MatchingLabels{v1alpha1.LabelCluster: p.cluster.Name}
	if err := deleteListed(ctx, p.Env, &appsv1.DeploymentList{}, nil, ours); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods, ours); err != nil {
		return err
	}
	var stopping []string
	for _, pod := range pods.Items {
		// A pod on a node that is down would never be seen to stop.
		node := &corev1.Node{}
		if p.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node) == nil && nodeIsUp(node) {
			stopping = append(stopping, pod.Name)
		}
	}
	if len(stopping) > 0 {
		slices.Sort(stopping)
		return kit.Waiting("Deleting", "Waiting for daemons to stop: %s", kit.Names(stopping))
	}
	return nil
}

// release drops the claims on disks and the daemons' Secrets. The identity is kept, like the data.
func (p *clusterPass) release(ctx context.Context) error {
	var disks v1alpha1.DiskList
	errs := []error{p.Client.List(ctx, &disks, client.UnsafeDisableDeepCopy)}
	for i := range disks.Items {
		disk := &disks.Items[i]
		errs = append(errs, p.setClaim(ctx, disk, nextClaim(disk, v1alpha1.DiskClaim{Cluster: p.cluster.Name}, false)))
	}
	identity := systems.IdentitySecret(p.cluster.Name).Name
	errs = append(errs, deleteListed(ctx, p.Env, &corev1.SecretList{},
		func(secret client.Object) bool { return secret.GetName() == identity }, madeFor(clusterOwner(p.cluster.Name))))
	p.Systems.Close(p.cluster.Name)
	return errors.Join(errs...)
}
