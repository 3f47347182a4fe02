package v1alpha1

// NodeName is the name of a Kubernetes Node.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
type NodeName string

// DevicePath is a device, or a link to one, under /dev.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:Pattern=`^/dev/[^\s]+$`
type DevicePath string

// DeviceClass groups disks of one sort, such as hdd, ssd or nvme.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
type DeviceClass string

// DeletionPolicy says what becomes of the data when its object is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	Retain DeletionPolicy = "Retain"
	Delete DeletionPolicy = "Delete"
)

// Profile sets daemons' resource requests and cache sizes together.
// +kubebuilder:validation:Enum=Small;Standard
type Profile string

// The profiles.
const (
	ProfileSmall    Profile = "Small"
	ProfileStandard Profile = "Standard"
)

// Name is the name of a Pool or a Filesystem.
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
type Name string
