package controller

import (
	"cmp"
	"context"
	"errors"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
)

// Indexes of the caches.
const (
	indexCluster = "cluster"
	// indexDevice holds the ID in a disk's label.
	indexDevice = "device"
	indexStore  = "store"
	// indexNode holds v1alpha1.NodeLabel of a node's name.
	indexNode = v1alpha1.LabelNode
	// indexParent holds the owner label of the Pool or Filesystem that a PersistentVolume or a snapshot lies in.
	indexParent = "parent"
	// indexDaemon holds the name of a pod's Deployment.
	indexDaemon = "daemon"
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		index(ctx, indexer, &v1alpha1.StorageNode{}, indexCluster, func(n *v1alpha1.StorageNode) string { return n.Spec.Cluster }),
		index(ctx, indexer, &v1alpha1.StorageNode{}, indexNode, func(n *v1alpha1.StorageNode) string { return v1alpha1.NodeLabel(n.Spec.Node) }),
		index(ctx, indexer, &v1alpha1.Disk{}, indexNode, func(d *v1alpha1.Disk) string { return v1alpha1.NodeLabel(d.Status.Node) }),
		index(ctx, indexer, &v1alpha1.Pool{}, indexCluster, func(p *v1alpha1.Pool) string { return p.Spec.Cluster }),
		index(ctx, indexer, &v1alpha1.Filesystem{}, indexCluster, func(f *v1alpha1.Filesystem) string { return f.Spec.Cluster }),
		index(ctx, indexer, &v1alpha1.ClientKey{}, indexCluster, func(k *v1alpha1.ClientKey) string { return k.Spec.Cluster }),
		index(ctx, indexer, &v1alpha1.ObjectStore{}, indexCluster, func(s *v1alpha1.ObjectStore) string { return s.Spec.Cluster }),
		index(ctx, indexer, &v1alpha1.Bucket{}, indexStore, func(b *v1alpha1.Bucket) string { return b.Spec.Store }),
		index(ctx, indexer, &v1alpha1.Disk{}, indexDevice, func(d *v1alpha1.Disk) string { return cmp.Or(d.Status.Owner, &v1alpha1.DiskOwner{}).DeviceID }),
		index(ctx, indexer, &corev1.PersistentVolume{}, indexCluster, func(pv *corev1.PersistentVolume) string { return parentOf(pv).cluster }),
		index(ctx, indexer, &corev1.PersistentVolume{}, systems.IndexVolume, func(pv *corev1.PersistentVolume) string { return handleOf(pv).Name }),
		index(ctx, indexer, &corev1.PersistentVolume{}, systems.IndexRecovered, func(pv *corev1.PersistentVolume) string {
			if claim := pv.Spec.ClaimRef; claim != nil && pv.Annotations[annotationRestored] != "" {
				return claim.Namespace + "/" + claim.Name
			}
			return ""
		}),
		indexLabel(ctx, indexer, &appsv1.Deployment{}, indexNode),
		indexLabel(ctx, indexer, &appsv1.Deployment{}, labelRestarting),
		indexLabel(ctx, indexer, &policyv1.PodDisruptionBudget{}, labelDraining),
		index(ctx, indexer, &corev1.Pod{}, indexDaemon, func(p *corev1.Pod) string {
			return daemonName(p.Labels[v1alpha1.LabelCluster], p.Labels[v1alpha1.LabelDaemon], p.Labels[v1alpha1.LabelDaemonID])
		}),
		index(ctx, indexer, &snapshotv1.VolumeSnapshotContent{}, indexParent, func(c *snapshotv1.VolumeSnapshotContent) string { return parentOfSnapshot(c).String() }),
		index(ctx, indexer, &corev1.PersistentVolume{}, indexParent, func(pv *corev1.PersistentVolume) string { return parentOf(pv).String() }),
	)
}

func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, empty T, name string, value func(T) string) error {
	return indexer.IndexField(ctx, empty, name, func(obj client.Object) []string { return []string{value(obj.(T))} })
}

// indexLabel adds an index under the label's own name.
func indexLabel(ctx context.Context, indexer client.FieldIndexer, empty client.Object, label string) error {
	return indexer.IndexField(ctx, empty, label, func(obj client.Object) []string {
		if value, ok := obj.GetLabels()[label]; ok {
			return []string{value}
		}
		return nil
	})
}

// handleOf is empty for a PersistentVolume that is not Keelson's.
func handleOf(pv *corev1.PersistentVolume) (h handle.Handle) {
	if pv.Spec.CSI != nil && pv.Spec.CSI.Driver == v1alpha1.CSIDriver {
		h, _ = handle.Parse(pv.Spec.CSI.VolumeHandle)
	}
	return h
}

// parentOf returns the Pool or Filesystem of one of Keelson's PersistentVolumes.
func parentOf(pv *corev1.PersistentVolume) owner {
	if h := handleOf(pv); h.Name != "" {
		return parentOfHandle(h)
	}
	return owner{}
}

func parentOfHandle(h handle.Handle) owner {
	if h.Kind == v1alpha1.FileVolume {
		return owner{kind: handle.ParamFilesystem, name: h.Parent, cluster: h.Cluster}
	}
	return owner{kind: handle.ParamPool, name: h.Parent, cluster: h.Cluster}
}
