package v1alpha1

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Disk represents a block device on a node. The node's agent creates it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.status.node`
// +kubebuilder:printcolumn:name=Path,type=string,JSONPath=`.status.path`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.status.owner.cluster`
// +kubebuilder:printcolumn:name=Model,type=string,JSONPath=`.status.model`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Disk struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec DiskSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status DiskStatus `json:"status,omitzero"`
}

// DiskSpec holds requests to the agent on the disk's node.
type DiskSpec struct {
	// Claim asks the agent to claim this blank disk for a cluster. The operator sets it, and removes it once the disk
	// is no longer Available.
	Claim *DiskClaim `json:"claim,omitempty"`
	// Wipe asks the agent to make the disk blank. It does nothing unless it equals status.fingerprint. The agent
	// removes it after the wipe.
	// +kubebuilder:validation:MaxLength=64
	Wipe string `json:"wipe,omitempty"`
	// WipeAll makes that wipe overwrite the whole disk, which can take hours. The agent removes it after the wipe.
	WipeAll bool `json:"wipeAll,omitempty"`
}

// DiskClaim names the cluster that a disk is to be claimed for.
type DiskClaim struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	Cluster string `json:"cluster"`
	// ClusterID is the cluster's ID, which the agent writes to the disk.
	// +kubebuilder:validation:MaxLength=64
	ClusterID string `json:"clusterID"`
	// Role is what the disk is claimed for. It is empty for data.
	Role DiskRole `json:"role,omitempty"`
	// Encrypted says that the disk must be encrypted before it gets any data.
	Encrypted bool `json:"encrypted,omitempty"`
	// DeviceID, with the role Database, is the ID of the device whose database the disk is to hold.
	// +kubebuilder:validation:MaxLength=64
	DeviceID string `json:"deviceID,omitempty"`
	// SliceBytes, with the role Slices, is the size of each slice.
	SliceBytes int64 `json:"sliceBytes,omitempty"`
}

// DiskRole is what a disk does for its cluster, if that is not to hold data.
// +kubebuilder:validation:Enum=Database;Log;Slices
type DiskRole string

const (
	// RoleDatabase is for a disk or a slice that holds the metadata of the device with the same ID.
	RoleDatabase DiskRole = "Database"
	// RoleLog is for one that holds only that device's write-ahead log. Keelson makes none.
	RoleLog DiskRole = "Log"
	// RoleSlices is for a disk that is divided into slices. Each slice is a partition, and has a Disk of its own.
	RoleSlices DiskRole = "Slices"
)

// DiskState says whether Keelson may take a disk.
// +kubebuilder:validation:Enum=Available;InUse;Unavailable
type DiskState string

const (
	DiskAvailable   DiskState = "Available"
	DiskInUse       DiskState = "InUse"
	DiskUnavailable DiskState = "Unavailable"
)

// Reasons for which a disk that has a cluster's label can be Unavailable.
const (
	// DiskRemoved is for a disk that its cluster has given up.
	DiskRemoved = "Removed"
	// DiskOtherCluster is for a disk whose cluster has no StorageNode on its node.
	DiskOtherCluster = "OtherCluster"
	// DiskBusy is for a disk that something has open exclusively.
	DiskBusy = "Busy"
)

// SmallestDisk is the size in bytes below which a blank disk is Unavailable.
const SmallestDisk = 2 << 30

// DiskType says what sort of device a disk is. Only DiskLocal is selected by "all".
type DiskType string

const (
	DiskLocal           DiskType = "Local"
	DiskPartition       DiskType = "Partition"
	DiskMultipathMember DiskType = "MultipathMember"
	DiskNetwork         DiskType = "Network"
	DiskCloud           DiskType = "Cloud"
	// DiskLoop is a loop device without a by-id link.
	DiskLoop DiskType = "Loop"
	// DiskVirtual is built from other devices or from memory, as device-mapper, md, zvol and zram devices are.
	DiskVirtual DiskType = "Virtual"
	// DiskRemovable is a USB stick, a memory card or the like.
	DiskRemovable DiskType = "Removable"
)

// DiskStatus is what the agent has observed about the device.
type DiskStatus struct {
	Status `json:",inline"`

	// Node is the name of the node that has the device.
	Node string `json:"node,omitempty"`
	// Path is the kernel's name for the device, such as /dev/sdb. It can change at a reboot.
	Path string `json:"path,omitempty"`
	// Links are the symbolic links to the device, such as those in /dev/disk/by-id.
	// +kubebuilder:validation:MaxItems=64
	Links []string `json:"links,omitempty"`
	// Size is the device's capacity.
	Size resource.Quantity `json:"size,omitzero"`
	// Model is the model name that the hardware reports.
	Model string `json:"model,omitempty"`
	// Serial is the serial number that the hardware reports.
	Serial string `json:"serial,omitempty"`
	// Rotational is true if the kernel reports a spinning disk.
	Rotational bool     `json:"rotational,omitempty"`
	Type       DiskType `json:"type,omitempty"`

	State DiskState `json:"state,omitempty"`
	// Reason is a single word that says why the disk is in its state, such as Blank, Filesystem or Mounted.
	Reason string `json:"reason,omitempty"`
	// Message says what the disk holds.
	Message string `json:"message,omitempty"`
	// Fingerprint identifies the disk's contents, for use in spec.wipe. It is set only if the disk could be wiped.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Owner is the cluster that is named in the label on the disk.
	Owner *DiskOwner `json:"owner,omitempty"`
	// VolumeOf is set if the device is the volume of a claim that Keelson has made for a cluster.
	VolumeOf *DiskVolume `json:"volumeOf,omitempty"`
	// SliceOf, for a slice, names the Disk that it is a part of.
	SliceOf string `json:"sliceOf,omitempty"`
	// Mapping is set for a device of device-mapper's, such as a logical volume.
	Mapping *DiskMapping `json:"mapping,omitempty"`
}

// DiskMapping describes a device of device-mapper's.
type DiskMapping struct {
	// Name is its name in /dev/mapper.
	Name string `json:"name"`
	// UUID starts with what has made it, such as LVM or CRYPT-LUKS2.
	UUID string `json:"uuid,omitempty"`
	// BuiltOn names the Disks directly beneath it.
	BuiltOn []string `json:"builtOn,omitempty"`
}

// DiskVolume names the PersistentVolumeClaim whose volume a disk is.
type DiskVolume struct {
	// Cluster is the name of the StorageCluster.
	Cluster string `json:"cluster"`
	// Claim is the name of the PersistentVolumeClaim, in keelson-system.
	Claim string `json:"claim"`
	// Index is the claim's number within its claim set, from 0.
	Index int32 `json:"index"`
}

// DiskOwner is the cluster that a disk's label names.
type DiskOwner struct {
	// Cluster is the name of the StorageCluster. It is empty for a disk that Keelson did not format.
	Cluster string `json:"cluster,omitempty"`
	// ClusterID is the cluster's ID. It is empty while the storage system is formatting the disk.
	ClusterID string `json:"clusterID,omitempty"`
	// DeviceID is the disk's own UUID. For Ceph, it is the OSD's UUID.
	DeviceID string `json:"deviceID"`
	// Formatted is false until the storage system has finished formatting the disk.
	Formatted bool `json:"formatted,omitempty"`
	// Growth is set if the disk has been enlarged since it was formatted, and the storage system can use the new space.
	Growth *Growth `json:"growth,omitempty"`
	// Role is empty for a disk that holds data.
	Role DiskRole `json:"role,omitempty"`
	// Encrypted is true if the disk is encrypted, or has been claimed to be.
	Encrypted bool `json:"encrypted,omitempty"`
	// KeyID identifies the key that unlocks the disk, and gives nothing of it away.
	KeyID string `json:"keyID,omitempty"`
	// NeedsDatabase is true if the disk is of no use without the one that holds its database.
	NeedsDatabase bool `json:"needsDatabase,omitempty"`
	// SliceBytes, with the role Slices, is the size of each slice.
	SliceBytes int64 `json:"sliceBytes,omitempty"`
}

// CommonStatus returns the part of the status that every kind has.
func (d *Disk) CommonStatus() *Status { return &d.Status.Status }

// DiskList is a list of Disks.
// +kubebuilder:object:root=true
type DiskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Disk `json:"items"`
}

// Growth describes a disk that has been enlarged since it was formatted.
type Growth struct {
	// FromBytes is the size at which the disk was formatted.
	FromBytes int64 `json:"fromBytes"`
	// ToBytes is the disk's current size.
	ToBytes int64 `json:"toBytes"`
	// UsableBytes is how much of the disk the storage system has taken into use.
	UsableBytes int64 `json:"usableBytes"`
}

// Pending reports whether the disk has new space that the storage system does not use yet. It is false for nil.
func (g *Growth) Pending() bool { return g != nil && g.UsableBytes < g.ToBytes }

// BestLink returns the link that is best for naming the disk, or an empty string if the disk has no link.
func (s *DiskStatus) BestLink() string {
	if len(s.Links) == 0 {
		return ""
	}
	return slices.MinFunc(s.Links, func(a, b string) int {
		return cmp.Or(cmp.Compare(linkRank(a), linkRank(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
}

// linkRank orders links, the best first. It prefers a name that stays with the hardware, and that a person can match to
// the sticker on the disk. Links that are derived from the contents come last, because a wipe removes them.
func linkRank(link string) int {
	id, byID := strings.CutPrefix(link, "/dev/disk/by-id/")
	switch {
	case strings.HasPrefix(id, "lvm-pv-uuid-"):
		return 3
	case strings.HasPrefix(id, "wwn-"), strings.HasPrefix(id, "nvme-eui."), strings.HasPrefix(id, "scsi-3"):
		return 1
	case byID:
		return 0
	case strings.HasPrefix(link, "/dev/disk/by-path/"), strings.HasPrefix(link, "/dev/disk/by-partuuid/"):
		return 2
	}
	return 3
}
