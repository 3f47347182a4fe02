package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Layout says how data is protected and where it is placed.
// +kubebuilder:validation:XValidation:rule="!(has(self.replicas) && has(self.erasureCoded))",message="give replicas or erasureCoded, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || self.replicas > 1 || (has(self.allowNoRedundancy) && self.allowNoRedundancy)",message="with one replica, losing one disk loses the data: set allowNoRedundancy to accept that"
// +kubebuilder:validation:XValidation:rule="has(self.erasureCoded) == has(oldSelf.erasureCoded)",message="data cannot change between replicated and erasure-coded: make a new object and copy the data"
// +kubebuilder:validation:XValidation:rule="!has(self.minAvailable) || (has(self.erasureCoded) ? self.minAvailable >= self.erasureCoded.dataChunks && self.minAvailable <= self.erasureCoded.dataChunks + self.erasureCoded.codingChunks : self.minAvailable <= (has(self.replicas) ? self.replicas : 3))",message="minAvailable cannot be more than the replicas or the chunks, or less than dataChunks"
// +kubebuilder:validation:XValidation:rule="has(self.existing) == has(oldSelf.existing) && (!has(self.existing) || self.existing == oldSelf.existing)",message="existing cannot change"
// +kubebuilder:validation:XValidation:rule="!has(self.existing) || !(has(self.replicas) || has(self.erasureCoded) || has(self.minAvailable) || has(self.deviceClass) || has(self.quota) || has(self.compression) || self.failureDomain != 'host')",message="with existing, the layout is left as it is: take out replicas, erasureCoded, minAvailable, failureDomain, deviceClass, quota and compression"
type Layout struct {
	// Existing makes the object stand for a pool, filesystem or zone that Keelson did not make, by its name in the storage
	// system. Keelson never changes its layout, and never erases it or anything in it that Keelson did not make.
	Existing ForeignName `json:"existing,omitempty"`
	// Replicas is the number of complete copies of the data. The default is 3.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10
	Replicas int32 `json:"replicas,omitempty"`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="erasureCoded cannot change: make a new object and copy the data"
	ErasureCoded *ErasureCoding `json:"erasureCoded,omitempty"`
	// MinAvailable is the fewest replicas or chunks with which the data is still served. The default is a majority of an
	// odd number of replicas and half of an even one, or dataChunks plus one if there are several coding chunks.
	// +kubebuilder:validation:Minimum=1
	MinAvailable int32 `json:"minAvailable,omitempty"`
	// AllowNoRedundancy must be set to use a single replica, with which losing one disk loses the data.
	AllowNoRedundancy bool `json:"allowNoRedundancy,omitempty"`
	// FailureDomain is the unit that no two replicas or chunks may share. With host, each is on a different node.
	// +kubebuilder:default=host
	FailureDomain FailureDomain `json:"failureDomain,omitempty"`
	// DeviceClass keeps the data on devices of this class. The default is to use all devices.
	DeviceClass DeviceClass `json:"deviceClass,omitempty"`
	// Quota limits the size of the stored data, counted before replication.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.matches('^[0-9]{1,19}([.][0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$') && (quantity(self).compareTo(quantity('0')) == 0 || !quantity(self).isLessThan(quantity('1Ki')))",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Quota *resource.Quantity `json:"quota,omitempty"`
	// Compression is the algorithm that compresses the stored data. The default is none.
	// +kubebuilder:validation:Enum=none;lz4;snappy;zlib;zstd
	Compression string `json:"compression,omitempty"`
}

// DefaultReplicas is the number of replicas of a Layout that does not set one.
const DefaultReplicas = 3

// ErasureCoding splits the data into data chunks and adds coding chunks, instead of keeping whole replicas.
type ErasureCoding struct {
	// DataChunks is the number of chunks that the data is split into.
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=16
	DataChunks int32 `json:"dataChunks"`
	// CodingChunks is the number of extra chunks. This many chunks can be lost without losing data.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4
	CodingChunks int32 `json:"codingChunks"`
}

// FailureDomain is a set of disks that can fail together.
// +kubebuilder:validation:Enum=disk;host;rack;zone
type FailureDomain string

const (
	DomainDisk FailureDomain = "disk"
	DomainHost FailureDomain = "host"
	DomainRack FailureDomain = "rack"
	DomainZone FailureDomain = "zone"
)

// ClassOptions configure the StorageClass that Keelson creates for a Pool or a Filesystem.
type ClassOptions struct {
	// Name is the name of the StorageClass. The default is the name of the Pool or Filesystem.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end"
	Name string `json:"name,omitempty"`
	// Default makes this the default StorageClass, which is used by PersistentVolumeClaims that name none.
	Default bool `json:"default,omitempty"`
	// ReclaimPolicy is the reclaim policy of the class's volumes. The default is Delete.
	// +kubebuilder:validation:Enum=Retain;Delete
	ReclaimPolicy corev1.PersistentVolumeReclaimPolicy `json:"reclaimPolicy,omitempty"`
	// MountOptions are the options with which the class's volumes are mounted.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	MountOptions []string `json:"mountOptions,omitempty"`
}

// DataStatus is the status that Pools, Filesystems and ObjectStores share.
type DataStatus struct {
	Status `json:",inline"`

	// StoredAs is what the data is called in the storage system, in the form that existing takes. A second name is that
	// for existingMetadataPool or existingDataPool.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2
	StoredAs []string `json:"storedAs,omitempty"`
	// Replicas is the number of replicas of the data or, if the data is erasure-coded, of its metadata.
	Replicas int32 `json:"replicas,omitempty"`
	// Protection describes the layout in words. It also says so if some data has fewer replicas than the layout asks
	// for.
	Protection string `json:"protection,omitempty"`
	// MissingCopies is the largest number of replicas or chunks that any of the data may lack at present.
	MissingCopies int32 `json:"missingCopies,omitempty"`
	// Capacity is the usable space, which allows for replication.
	Capacity *Capacity `json:"capacity,omitempty"`
}

// LostVolumes are volumes that belong to a PersistentVolumeClaim but have no PersistentVolume.
type LostVolumes struct {
	// Count is the number of such volumes.
	Count int32 `json:"count"`
	// Claims are the PersistentVolumeClaims of the first few volumes, as namespace/name.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=317
	Claims []string `json:"claims"`
}
