package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Filesystem is shared file storage. Keelson offers it through a ReadWriteMany StorageClass.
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
type Filesystem struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FilesystemSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status FilesystemStatus `json:"status,omitzero"`
}

// FilesystemSpec is the desired state of a Filesystem.
// +kubebuilder:validation:XValidation:rule="has(self.existing) ? !has(self.metadataDeviceClass) : !has(self.existingDataPool)",message="existingDataPool needs existing, and metadataDeviceClass cannot go with that"
type FilesystemSpec struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`

	Layout `json:",inline"`

	// ExistingDataPool is the one among an existing filesystem's data pools that new volumes use. The default is its first.
	ExistingDataPool ForeignName `json:"existingDataPool,omitempty"`

	// MetadataDeviceClass is the class of the devices that hold the metadata. The default is deviceClass.
	MetadataDeviceClass DeviceClass `json:"metadataDeviceClass,omitempty"`

	// ActiveServers is the number of metadata servers that share the volumes among them. Each has a standby that follows
	// its journal. One volume is always served by one of them. The default is 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	ActiveServers int32 `json:"activeServers,omitempty"`

	// KeepDeleted is how long a deleted volume stays in the trash before it is erased.
	// +kubebuilder:default="24h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]{1,5}(h|m|s))+)$')`,message="keepDeleted must be hours, minutes or seconds, such as 168h"
	KeepDeleted *metav1.Duration `json:"keepDeleted,omitempty"`

	StorageClass ClassOptions `json:"storageClass,omitzero"`

	// NFS exports the filesystem to machines outside Kubernetes.
	NFS *NFSExport `json:"nfs,omitempty"`

	// DeletionPolicy says what happens to the data when the Filesystem is deleted. Retain keeps it, so that applying
	// the Filesystem again adopts it, and Delete erases it. With existing, Delete erases only the volumes in the trash.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// NFSExport is one directory of a filesystem, served over NFS 4 through the Service NAME-nfs.
// +kubebuilder:validation:XValidation:rule="!has(self.nodePort) || self.serviceType != 'ClusterIP'",message="nodePort needs the serviceType NodePort or LoadBalancer"
type NFSExport struct {
	// AllowedNetworks are the networks that may mount the export. Only a client's address is checked.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	AllowedNetworks []CIDR `json:"allowedNetworks"`
	// +kubebuilder:default=ReadOnly
	Access Access `json:"access,omitempty"`
	// Path is the directory to export, which must exist. The default contains the files of every volume.
	// +kubebuilder:default=/
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule=`self.matches('^/$|^(/[-_A-Za-z0-9][-_.A-Za-z0-9]*)+$')`,message="path must be / or an absolute path such as /exports/web, whose parts are letters, digits, -, _ and dots and do not start with a dot"
	Path string `json:"path,omitempty"`
	// ServiceType is the type of the Service NAME-nfs.
	// +kubebuilder:default=LoadBalancer
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	ServiceType corev1.ServiceType `json:"serviceType,omitempty"`
	// NodePort is the Service's node port, which is open only on the server's own node. If it is not set, Kubernetes
	// chooses one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	NodePort int32 `json:"nodePort,omitempty"`
}

// FilesystemStatus is the observed state of a Filesystem.
type FilesystemStatus struct {
	DataStatus `json:",inline"`

	// StorageClass is the name of the Filesystem's StorageClass.
	StorageClass string `json:"storageClass,omitempty"`
	// Lost lists the volumes that `keelson recover volumes` can recover. It is absent if there are none.
	Lost *LostVolumes `json:"lost,omitempty"`

	// NFSAddress is the host and port of the export in spec.nfs.
	NFSAddress string `json:"nfsAddress,omitempty"`

	// Servers counts the filesystem's own daemons, both active and standby.
	Servers *DaemonCount `json:"servers,omitempty"`
}

// CommonStatus returns the part of the status that every kind has.
func (f *Filesystem) CommonStatus() *Status { return &f.Status.Status }

// FilesystemList is a list of Filesystems.
// +kubebuilder:object:root=true
type FilesystemList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Filesystem `json:"items"`
}
