// Package v1alpha1 holds the kinds of the keelson.dev API.
//
// Users write StorageClusters, Pools, Filesystems, ObjectStores, Buckets, BucketAccesses, ClientKeys, BackupTargets,
// BackupPolicies, Backups, Peers and Mirrors. Keelson creates StorageNodes, NodeAgents, Disks and DeletedVolumes, through
// which the operator and the agents talk to each other and to users.
//
// "make generate" turns the comments and markers in this package into the CRDs, the text of "kubectl explain" and
// docs/api.md, so write the comments on types and fields for users. The API server validates objects with CEL rules;
// there is no webhook. A field is optional if its JSON tag says omitempty or omitzero.
//
// +kubebuilder:object:generate=true
// +groupName=keelson.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "keelson.dev", Version: "v1alpha1"}

// AddToScheme registers every kind in this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&StorageCluster{}, &StorageClusterList{},
		&StorageNode{}, &StorageNodeList{},
		&NodeAgent{}, &NodeAgentList{},
		&Disk{}, &DiskList{},
		&Pool{}, &PoolList{},
		&DeletedVolume{}, &DeletedVolumeList{},
		&Filesystem{}, &FilesystemList{},
		&ClientKey{}, &ClientKeyList{},
		&ObjectStore{}, &ObjectStoreList{},
		&Bucket{}, &BucketList{},
		&BucketAccess{}, &BucketAccessList{},
		&BackupTarget{}, &BackupTargetList{},
		&BackupPolicy{}, &BackupPolicyList{},
		&Backup{}, &BackupList{},
		&Peer{}, &PeerList{},
		&Mirror{}, &MirrorList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
