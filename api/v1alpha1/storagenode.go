package v1alpha1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StorageNode shows the daemons and devices that one StorageCluster has on one node. The operator creates it.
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
	// +kubebuilder:default={observedGeneration: 0}
	Status StorageNodeStatus `json:"status,omitzero"`
}

// StorageNodeSpec holds what the operator wants of one node.
type StorageNodeSpec struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`
	// ClusterID is the cluster's ID, with which the node's devices are labelled.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="clusterID cannot change"
	ClusterID string `json:"clusterID"`
	// Node is the name of the node.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="node cannot change"
	Node string `json:"node"`
	// Directories are the directories that the cluster's spec asks for on this node.
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=16
	Directories []Directory `json:"directories,omitempty"`

	// Removed lists the devices that still carry the cluster's label, but are no longer part of the cluster.
	// +listType=map
	// +listMapKey=id
	// +kubebuilder:validation:MaxItems=512
	Removed []RemovedDevice `json:"removed,omitempty"`

	// EraseState asks the agent to remove everything that the cluster keeps under its dataDir.
	EraseState bool `json:"eraseState,omitempty"`
}

// RemovedDevice is a device that has been removed from its cluster.
type RemovedDevice struct {
	// ID is the UUID in the device's label.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// Directory is the device's path, if it is a directory.
	// +kubebuilder:validation:MaxLength=256
	Directory string `json:"directory,omitempty"`
	// Erase asks the agent to remove the directory's contents.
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

// StorageNodeStatus is the observed state of the cluster's daemons and devices on the node.
type StorageNodeStatus struct {
	Status `json:",inline"`

	// ObservedCluster identifies the version of the cluster's spec and state that the conditions describe.
	ObservedCluster string `json:"observedCluster,omitempty"`
	// Joined is true once the storage system has accepted all of the node's daemons.
	Joined bool `json:"joined,omitempty"`
	// Daemons lists the cluster's daemons on this node.
	// +kubebuilder:validation:MaxItems=512
	Daemons []DaemonStatus `json:"daemons,omitempty"`
	// Devices lists every disk and directory that the cluster has had on this node. A device that disappears stays in
	// the list, and is marked as missing.
	// +kubebuilder:validation:MaxItems=512
	Devices []Device `json:"devices,omitempty"`
}

// DaemonStatus is the state of one daemon.
type DaemonStatus struct {
	// Type is the type of the daemon, such as osd.
	Type string `json:"type"`
	// ID identifies the daemon among those of its type.
	ID string `json:"id"`
	// Running is true if the daemon's pod is ready on a node that is up, and the storage system does not report the
	// daemon as down.
	Running bool `json:"running"`
}

// Device is a disk or a directory that carries a cluster's label.
type Device struct {
	// ID is the UUID in the device's label. For Ceph, it is the OSD's UUID.
	ID string `json:"id"`
	// Disk is the name of the device's Disk object. It is empty for a directory.
	Disk string `json:"disk,omitempty"`
	// Path is the path of the disk, or of the directory as the spec names it.
	Path string `json:"path"`
	// Link is a stable name of the disk, such as one under /dev/disk/by-id. It is kept while the disk is missing.
	Link string `json:"link,omitempty"`
	// Claim names the PersistentVolumeClaim whose volume the device is, if any.
	Claim string `json:"claim,omitempty"`
	// Size is the device's capacity.
	Size resource.Quantity `json:"size"`
	// Rotational is true for a spinning disk.
	Rotational bool `json:"rotational,omitempty"`
	// Formatted is false while the device holds only Keelson's disk claim.
	Formatted bool `json:"formatted,omitempty"`
	// Growth is set if the disk has been enlarged since it was formatted.
	Growth *Growth `json:"growth,omitempty"`
	// Missing is true if the node no longer has the device.
	Missing bool `json:"missing,omitempty"`
	// Encrypted is true if the device is encrypted, or has been claimed to be.
	Encrypted bool `json:"encrypted,omitempty"`
	// KeyID identifies the key that unlocks the device, and gives nothing of it away.
	KeyID string `json:"keyID,omitempty"`
	// Database is set if the device's metadata is on another disk.
	Database *DeviceDatabase `json:"database,omitempty"`

	// Use is what the storage system reports about the device. It is set only in a StorageNode's status, once there is
	// a report.
	Use *DeviceUse `json:"use,omitempty"`
}

// Name returns the name by which a person knows the device. It prefers the link, because the kernel's name may belong
// to another disk once this one has gone.
func (d *Device) Name() string { return cmp.Or(d.Claim, d.Link, d.Path) }

// Incomplete reports whether the node lacks the device or its database. Without either, it cannot serve.
func (d *Device) Incomplete() bool { return d.Missing || d.LacksDatabase() }

// HasDatabase reports whether the device depends on a database, or is about to.
func (d *Device) HasDatabase() bool { return d.Database != nil && !d.Database.Unneeded }

// LacksDatabase reports whether the device depends on a database that is missing.
func (d *Device) LacksDatabase() bool { return d.HasDatabase() && d.Database.Missing }

// DeviceDatabase is the slice or the disk that holds a device's metadata. If it was missing before Kubernetes learnt of
// it, only missing is set.
type DeviceDatabase struct {
	// Disk is the name of its Disk object.
	Disk string `json:"disk,omitempty"`
	// Link is a stable name of it, such as one under /dev/disk/by-id.
	Link string `json:"link,omitempty"`
	// Bytes is its size.
	Bytes int64 `json:"bytes,omitempty"`
	// FastDisk names the Disk that it is a slice of, or its own if it is no slice.
	FastDisk string `json:"fastDisk,omitempty"`
	// FastDiskPath is a stable name of that disk, or else its path.
	FastDiskPath string `json:"fastDiskPath,omitempty"`
	// KeyID identifies the key that unlocks it, if it is encrypted.
	KeyID string `json:"keyID,omitempty"`
	// Missing is true if the node no longer has it.
	Missing bool `json:"missing,omitempty"`
	// Unneeded is true if it went missing before the device had come to depend on it.
	Unneeded bool `json:"unneeded,omitempty"`
}

// DeviceUse is what a storage system reports about one device.
type DeviceUse struct {
	// Daemon is the daemon that serves the device, such as osd.3.
	Daemon string `json:"daemon"`
	// Up is true if the storage system reports that daemon as up.
	Up bool `json:"up"`
	// Class is the device's class in the storage system, if that reports one.
	Class string `json:"class,omitempty"`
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
