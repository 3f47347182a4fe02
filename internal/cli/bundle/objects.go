package bundle

import (
	"context"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// objects leaves out applications' pods and other drivers' volumes: their specs are their owners' business.
func (b *Bundle) objects() []Part {
	var parts []Part
	add := func(lists map[string]client.ObjectList, options ...client.ListOption) {
		for name, list := range lists {
			parts = append(parts, Part{"objects/" + name + ".yaml", func(ctx context.Context) (any, error) {
				if err := b.API.List(ctx, list, options...); err != nil {
					return nil, err
				}
				items, err := meta.ExtractList(list)
				return slices.DeleteFunc(items, func(item runtime.Object) bool { return !prepare(item) }), err
			}})
		}
	}
	add(map[string]client.ObjectList{
		"storageclusters": &v1alpha1.StorageClusterList{}, "storagenodes": &v1alpha1.StorageNodeList{}, "nodeagents": &v1alpha1.NodeAgentList{},
		"disks": &v1alpha1.DiskList{}, "pools": &v1alpha1.PoolList{}, "filesystems": &v1alpha1.FilesystemList{},
		"objectstores": &v1alpha1.ObjectStoreList{}, "buckets": &v1alpha1.BucketList{}, "clientkeys": &v1alpha1.ClientKeyList{},
		"bucketaccesses": &v1alpha1.BucketAccessList{}, "backuptargets": &v1alpha1.BackupTargetList{},
		"backuppolicies": &v1alpha1.BackupPolicyList{}, "backups": &v1alpha1.BackupList{}, "peers": &v1alpha1.PeerList{}, "mirrors": &v1alpha1.MirrorList{},
		"deletedvolumes": &v1alpha1.DeletedVolumeList{}, "nodes": &corev1.NodeList{}, "events": &corev1.EventList{},
		"storageclasses": &storagev1.StorageClassList{}, "volumeattachments": &storagev1.VolumeAttachmentList{},
		"persistentvolumes": &corev1.PersistentVolumeList{}, "persistentvolumeclaims": &corev1.PersistentVolumeClaimList{},
	})
	add(map[string]client.ObjectList{
		"pods": &corev1.PodList{}, "services": &corev1.ServiceList{}, "deployments": &appsv1.DeploymentList{},
		"daemonsets": &appsv1.DaemonSetList{}, "poddisruptionbudgets": &policyv1.PodDisruptionBudgetList{},
	}, client.InNamespace(v1alpha1.Namespace))
	return parts
}

// prepare trims an object, and reports whether it belongs in a bundle.
func prepare(item runtime.Object) bool {
	switch obj := item.(type) {
	case *v1alpha1.StorageCluster:
		hideSettings(&obj.Spec, func(string) {})
	case *corev1.Node:
		obj.Annotations, obj.Status.Images = nil, nil
	case *storagev1.StorageClass:
		return obj.Provisioner == v1alpha1.CSIDriver
	case *storagev1.VolumeAttachment:
		return obj.Spec.Attacher == v1alpha1.CSIDriver
	case *corev1.PersistentVolume:
		return obj.Spec.CSI != nil && obj.Spec.CSI.Driver == v1alpha1.CSIDriver
	case *corev1.PersistentVolumeClaim:
		provisioner := obj.Annotations["volume.kubernetes.io/storage-provisioner"]
		obj.Annotations = nil
		return provisioner == v1alpha1.CSIDriver
	case *corev1.Event:
		about := obj.InvolvedObject
		return obj.Namespace == v1alpha1.Namespace || path.Dir(about.APIVersion) == v1alpha1.GroupVersion.Group ||
			slices.Contains([]string{"Node", "PersistentVolume", "PersistentVolumeClaim", "VolumeSnapshot"}, about.Kind) ||
			slices.Contains([]string{"FailedMount", "FailedAttachVolume", "FailedMapVolume", "VolumeClientDied"}, obj.Reason)
	}
	return true
}
