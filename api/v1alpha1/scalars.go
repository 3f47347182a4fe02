package v1alpha1

// A field's form is checked by a CEL rule, whose refusal is a sentence. A spec can hold so many node names and device
// paths that matching them is over CEL's cost limit. So they have a pattern, for which hack/generate.sh puts an example
// in the refusal.

// NodeName is the name of a Kubernetes Node.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
type NodeName string

// DevicePath is a device, or a link to one, under /dev.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:Pattern=`^/dev/[^\s]+$`
// +kubebuilder:validation:XValidation:rule="self.startsWith('/dev/')",message="must be a path under /dev, such as /dev/sdb or a link in /dev/disk/by-id"
type DevicePath string

// DeviceClass groups disks of one sort, such as hdd, ssd or nvme.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
type DeviceClass string

// DeletionPolicy says what happens to the data when its object is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

const (
	Retain DeletionPolicy = "Retain"
	Delete DeletionPolicy = "Delete"
)

// Profile sets the daemons' resource requests and cache sizes together.
// +kubebuilder:validation:Enum=Small;Standard
type Profile string

const (
	ProfileSmall    Profile = "Small"
	ProfileStandard Profile = "Standard"
)

// Name is the name of a Pool or a Filesystem.
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
type Name string

// ForeignName is the name of something in a storage system that Keelson did not make.
// +kubebuilder:validation:MaxLength=128
// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9][-_.A-Za-z0-9]*$')`,message="must be letters, digits, hyphens, underscores and dots, such as replicapool"
type ForeignName string
