package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Pool is block storage. Keelson offers it through a StorageClass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="the name must be at most 40 lower-case letters, digits and hyphens, and start with a letter"
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Protection,type=string,JSONPath=`.status.protection`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.capacity.available`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Pool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PoolSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status PoolStatus `json:"status,omitzero"`
}

// PoolSpec is the desired state of a Pool.
// +kubebuilder:validation:XValidation:rule="has(self.existing) || !has(self.existingMetadataPool)",message="existingMetadataPool needs existing"
// +kubebuilder:validation:XValidation:rule="has(self.existingMetadataPool) == has(oldSelf.existingMetadataPool) && (!has(self.existingMetadataPool) || self.existingMetadataPool == oldSelf.existingMetadataPool)",message="existingMetadataPool cannot change"
type PoolSpec struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`

	Layout `json:",inline"`

	// ExistingMetadataPool is the replicated pool for the images' headers, if existing names an erasure-coded one.
	ExistingMetadataPool ForeignName `json:"existingMetadataPool,omitempty"`

	// KeepDeleted is how long a deleted volume stays in the trash before it is erased.
	// +kubebuilder:default="24h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]{1,5}(h|m|s))+)$')`,message="keepDeleted must be hours, minutes or seconds, such as 168h"
	KeepDeleted *metav1.Duration `json:"keepDeleted,omitempty"`

	// Failover says what happens when a node stops answering. With Automatic, Keelson fences the node's clients and
	// moves the pods that use this Pool's volumes. With Manual, that happens only once the node has the taint
	// node.kubernetes.io/out-of-service.
	// +kubebuilder:default=Manual
	Failover Failover `json:"failover,omitempty"`

	StorageClass BlockClassOptions `json:"storageClass,omitzero"`

	// DeletionPolicy says what happens to the data when the Pool is deleted. Retain keeps it, so that applying the Pool
	// again adopts it, and Delete erases it. With existing, Delete erases only the volumes in the trash.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// Failover says who decides that a node is dead.
// +kubebuilder:validation:Enum=Manual;Automatic
type Failover string

const (
	ManualFailover    Failover = "Manual"
	AutomaticFailover Failover = "Automatic"
)

// BlockClassOptions configure a Pool's StorageClass.
type BlockClassOptions struct {
	ClassOptions `json:",inline"`
	// FSType is the filesystem of new volumes. The default is ext4.
	// +kubebuilder:validation:Enum=ext4;xfs
	FSType string `json:"fsType,omitempty"`
}

// PoolStatus is the observed state of a Pool.
type PoolStatus struct {
	DataStatus `json:",inline"`

	// StorageClass is the name of the Pool's StorageClass.
	StorageClass string `json:"storageClass,omitempty"`
	// Lost lists the volumes that `keelson recover volumes` can recover. It is absent if there are none.
	Lost *LostVolumes `json:"lost,omitempty"`
}

// CommonStatus returns the part of the status that every kind has.
func (p *Pool) CommonStatus() *Status { return &p.Status.Status }

// PoolList is a list of Pools.
// +kubebuilder:object:root=true
type PoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Pool `json:"items"`
}
