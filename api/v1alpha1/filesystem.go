package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Filesystem is shared file storage, offered through a ReadWriteMany StorageClass.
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
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status FilesystemStatus `json:"status,omitzero"`
}

// FilesystemSpec is what an administrator asks for.
type FilesystemSpec struct {
	// Cluster names the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`

	Layout `json:",inline"`

	// MetadataDeviceClass keeps the metadata on disks of another class than the data.
	// +optional
	MetadataDeviceClass DeviceClass `json:"metadataDeviceClass,omitempty"`

	// +optional
	StorageClass ClassOptions `json:"storageClass,omitzero"`

	// DeletionPolicy Retain keeps the whole filesystem, where applying the Filesystem again finds it.
	// +optional
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// FilesystemStatus is the state of a filesystem.
type FilesystemStatus struct {
	DataStatus `json:",inline"`

	// +optional
	StorageClass string `json:"storageClass,omitempty"`
	// Lost is there while `keelson recover volumes` has something to bring back.
	// +optional
	Lost *LostVolumes `json:"lost,omitempty"`

	// Servers counts the filesystem's own daemons, active and standby.
	// +optional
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
