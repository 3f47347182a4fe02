package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Storage selects nodes, and the disks and directories to use on them.
// +kubebuilder:validation:XValidation:rule="!(has(self.nodes) && has(self.nodeSelector))",message="give nodes or nodeSelector, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.directories) || !has(self.encrypted) || !self.encrypted",message="directories cannot be encrypted: use disks, or take out encrypted"
// +kubebuilder:validation:XValidation:rule="has(self.disks) || !has(self.database)",message="database needs disks, whose databases it holds; a group has a database field of its own"
// +kubebuilder:validation:XValidation:rule="!has(self.claims) || !(has(self.disks) || has(self.directories) || has(self.groups))",message="claims move between nodes, so their entry can have no disks, directories or groups"
type Storage struct {
	// Nodes selects nodes by name. An entry with neither nodes nor nodeSelector matches every node.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	Nodes []NodeName `json:"nodes,omitempty"`
	// NodeSelector selects nodes by their labels.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// Disks selects the blank disks to use. If it is not set, no disk is used.
	Disks *DiskSelector `json:"disks,omitempty"`

	// Directories are directories on the nodes in which to store data, instead of or in addition to disks.
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=16
	Directories []Directory `json:"directories,omitempty"`

	// Claims puts the nodes' data and their monitors on another driver's volumes, instead of on their own disks.
	Claims *Claims `json:"claims,omitempty"`

	// DeviceClass sets the class of these devices. The default is hdd or ssd, according to the hardware.
	DeviceClass DeviceClass `json:"deviceClass,omitempty"`

	// Encrypted encrypts the disks that are taken from now on, and their databases, with LUKS2.
	Encrypted bool `json:"encrypted,omitempty"`

	// Database keeps the metadata of these disks on faster ones.
	Database *Database `json:"database,omitempty"`

	// Groups select further disks on the same nodes, with settings of their own. A disk belongs to the first selector
	// that lists it in paths. Otherwise it belongs to the first that matches it, and groups come before the entry's own.
	// +kubebuilder:validation:MaxItems=8
	Groups []DiskGroup `json:"groups,omitempty"`
}

// Claims asks another CSI driver for the volumes of each node's daemons. The PersistentVolumeClaims of one node form a claim
// set, which moves as a whole to another node when its own has gone.
type Claims struct {
	// StorageClass provides the volumes. It must offer both volume modes, and must not be one of this cluster's own.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	StorageClass string `json:"storageClass"`
	// Size is that of each volume for data, at least 2Gi. Raising it enlarges the existing volumes too.
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.endsWith('m') || self.endsWith('u') || self.endsWith('n') ? size(self) > 7 : self.endsWith('B') || self.endsWith('b') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ? false : size(self) > 3 || self == '0' || self.endsWith('i') || self.endsWith('k') || self.endsWith('M') || self.endsWith('G') || self.endsWith('T') || self.endsWith('P') || self.endsWith('E')",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Size resource.Quantity `json:"size"`
	// Count is the number of volumes for data on each node. Lowering it retires none.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=24
	Count int32 `json:"count,omitempty"`
	// MaxNodes limits how many of the entry's nodes get volumes. The others stand by, to take over those of a node that goes.
	// +kubebuilder:validation:Minimum=1
	MaxNodes int32 `json:"maxNodes,omitempty"`
}

// DiskGroup is a set of disks that have the same settings.
type DiskGroup struct {
	// Disks selects the blank disks to use. Here, filters without all, paths or pathRegex narrow down all.
	Disks DiskSelector `json:"disks"`
	// DeviceClass sets the class of these disks. The default is hdd or ssd, according to the hardware.
	DeviceClass DeviceClass `json:"deviceClass,omitempty"`
	// Encrypted encrypts the disks that are taken from now on, and their databases. The default is the entry's setting.
	Encrypted *bool `json:"encrypted,omitempty"`
	// Database keeps the metadata of these disks on faster ones.
	Database *Database `json:"database,omitempty"`
}

// Database selects fast disks, which are divided into slices. Each slice holds the metadata of one data disk.
type Database struct {
	// Disks selects the blank disks to divide. A partition or a device-mapper device serves whole, as one slice. Here,
	// filters without all, paths or pathRegex narrow down all.
	Disks DiskSelector `json:"disks"`
	// Size is the size of a slice, at least 1Gi. A disk that has been divided keeps its slices.
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.endsWith('m') || self.endsWith('u') || self.endsWith('n') ? size(self) > 7 : self.endsWith('B') || self.endsWith('b') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ? false : size(self) > 3 || self == '0' || self.endsWith('i') || self.endsWith('k') || self.endsWith('M') || self.endsWith('G') || self.endsWith('T') || self.endsWith('P') || self.endsWith('E')",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Size resource.Quantity `json:"size"`
}

// SmallestSlice is the least size of a Database, in bytes.
const SmallestSlice = 1 << 30

// Encryption says where the key of a cluster's encrypted disks is.
type Encryption struct {
	// SecretName is the name of a Secret in keelson-system, whose entry key unlocks every encrypted disk. Keep a copy
	// outside Kubernetes: without it, the data cannot be recovered. To rotate the key, change that entry.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end"
	SecretName string `json:"secretName"`
}

// DiskSelector selects the disks that match any of all, paths and pathRegex. The other fields narrow that selection
// down.
type DiskSelector struct {
	// All selects every whole local disk. To select a partition, a multipath member, a network or cloud volume, or a
	// loop device without a by-id link, use paths or pathRegex.
	All bool `json:"all,omitempty"`
	// Paths selects devices by their path, or by a link to them.
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	Paths []DevicePath `json:"paths,omitempty"`
	// PathRegex selects the devices whose path, or any of whose links, contains a match of this RE2 expression.
	// +kubebuilder:validation:MaxLength=256
	PathRegex string `json:"pathRegex,omitempty"`

	// MinSize leaves out disks that are smaller than this.
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.endsWith('m') || self.endsWith('u') || self.endsWith('n') ? size(self) > 7 : self.endsWith('B') || self.endsWith('b') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ? false : size(self) > 3 || self == '0' || self.endsWith('i') || self.endsWith('k') || self.endsWith('M') || self.endsWith('G') || self.endsWith('T') || self.endsWith('P') || self.endsWith('E')",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	MinSize *resource.Quantity `json:"minSize,omitempty"`
	// MaxSize leaves out disks that are larger than this.
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.endsWith('m') || self.endsWith('u') || self.endsWith('n') ? size(self) > 7 : self.endsWith('B') || self.endsWith('b') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ? false : size(self) > 3 || self == '0' || self.endsWith('i') || self.endsWith('k') || self.endsWith('M') || self.endsWith('G') || self.endsWith('T') || self.endsWith('P') || self.endsWith('E')",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	MaxSize *resource.Quantity `json:"maxSize,omitempty"`
	// Rotational keeps only spinning disks if it is true, and only other disks if it is false.
	Rotational *bool `json:"rotational,omitempty"`
	// ModelRegex keeps only the disks whose model matches this RE2 expression.
	// +kubebuilder:validation:MaxLength=256
	ModelRegex string `json:"modelRegex,omitempty"`
}

// Directory is a directory in a node's own filesystem that is used as a device.
type Directory struct {
	// Path is the directory's path on the node. It is created if it does not exist.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(/[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+$')`,message="must be an absolute path such as /srv/data, whose parts are letters, digits, -, _ and dots and do not start with a dot"
	Path string `json:"path"`
	// Size is how much space to use. The driver ceph reserves it at once. The other drivers check that it is free, and
	// create no volume that is larger.
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.endsWith('m') || self.endsWith('u') || self.endsWith('n') ? size(self) > 7 : self.endsWith('B') || self.endsWith('b') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ? false : size(self) > 3 || self == '0' || self.endsWith('i') || self.endsWith('k') || self.endsWith('M') || self.endsWith('G') || self.endsWith('T') || self.endsWith('P') || self.endsWith('E')",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Size resource.Quantity `json:"size"`
}
