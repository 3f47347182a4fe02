package v1alpha1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StorageNode is one node's part in one cluster. The operator makes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Drainable,type=string,JSONPath=`.status.conditions[?(@.type=="Drainable")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type StorageNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StorageNodeSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status StorageNodeStatus `json:"status,omitzero"`
}

// StorageNodeSpec is the operator's request to one node.
type StorageNodeSpec struct {
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`
	// ClusterID is the identity that the node's devices are labelled with.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="clusterID cannot change"
	ClusterID string `json:"clusterID"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="node cannot change"
	Node string `json:"node"`
	// Directories are those that the cluster's spec asks for on this node.
	// +optional
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=16
	Directories []Directory `json:"directories,omitempty"`

	// Removed are devices that still carry the cluster's label, but are no longer part of it.
	// +optional
	// +listType=map
	// +listMapKey=id
	// +kubebuilder:validation:MaxItems=512
	Removed []RemovedDevice `json:"removed,omitempty"`

	// EraseState has the agent remove what the cluster keeps under its dataDir.
	// +optional
	EraseState bool `json:"eraseState,omitempty"`
}

// RemovedDevice is a device that its cluster has given up.
type RemovedDevice struct {
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// Directory is the device's path, if it is a directory.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Directory string `json:"directory,omitempty"`
	// Erase has the agent remove the directory's contents.
	// +optional
	Erase bool `json:"erase,omitempty"`
}

// FindRemoved returns a device's entry in Removed, or nil.
func (s *StorageNodeSpec) FindRemoved(id string) *RemovedDevice {
	for i := range s.Removed {
		if s.Removed[i].ID == id {
			return &s.Removed[i]
		}
	}
	return nil
}

// StorageNodeStatus says what runs on the node.
type StorageNodeStatus struct {
	Status `json:",inline"`

	// ObservedCluster names the version of the cluster's spec and state that the conditions describe.
	// +optional
	ObservedCluster string `json:"observedCluster,omitempty"`
	// Joined is true once the storage system has accepted all of the node's daemons.
	// +optional
	Joined bool `json:"joined,omitempty"`
	// +optional
	// +kubebuilder:validation:MaxItems=512
	Daemons []DaemonStatus `json:"daemons,omitempty"`
	// Devices holds every disk and directory that the cluster has had on this node. One that
	// vanishes stays in the list, marked missing.
	// +optional
	// +kubebuilder:validation:MaxItems=512
	Devices []Device `json:"devices,omitempty"`
}

// DaemonStatus is the state of one daemon.
type DaemonStatus struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	// Running is true if its pod is ready on a node that is up, and the storage system does not report it down.
	Running bool `json:"running"`
}

// Device is a disk or a directory that carries a cluster's label.
type Device struct {
	// ID is the UUID in the label; for Ceph, the OSD's UUID.
	ID string `json:"id"`
	// Disk is the name of the Disk, and is empty for a directory.
	// +optional
	Disk string `json:"disk,omitempty"`
	// Path is the device, or the directory as the spec names it.
	Path string `json:"path"`
	// Link is the disk's lasting name, such as one under /dev/disk/by-id. It is kept while the disk is missing.
	// +optional
	Link string            `json:"link,omitempty"`
	Size resource.Quantity `json:"size"`
	// +optional
	Rotational bool `json:"rotational,omitempty"`
	// Formatted is false while the device holds only Keelson's claim.
	// +optional
	Formatted bool `json:"formatted,omitempty"`
	// Growth is there if the disk has been enlarged since it was formatted.
	// +optional
	Growth *Growth `json:"growth,omitempty"`
	// +optional
	Missing bool `json:"missing,omitempty"`

	// Use is in a StorageNode's status, once the storage system has reported on the device.
	// +optional
	Use *DeviceUse `json:"use,omitempty"`
}

// Name is what a person knows the device by. The kernel's name may be another disk's once this one has gone.
func (d *Device) Name() string { return cmp.Or(d.Link, d.Path) }

// DeviceUse is what a storage system says of one device.
type DeviceUse struct {
	// Daemon serves the device, such as osd.3.
	Daemon string `json:"daemon"`
	Up     bool   `json:"up"`
	// Percent is how full the device is.
	Percent int32 `json:"percent"`
}

// CommonStatus returns the part of the status that every kind has.
func (n *StorageNode) CommonStatus() *Status { return &n.Status.Status }

// StorageNodeList is a list of StorageNodes.
// +kubebuilder:object:root=true
type StorageNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []StorageNode `json:"items"`
}
