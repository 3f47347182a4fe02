package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StorageCluster is one storage system. It names the driver, the image, and the nodes and disks to use.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="the name must be at most 40 lower-case letters, digits and hyphens, and start with a letter"
// +kubebuilder:printcolumn:name=Driver,type=string,JSONPath=`.spec.driver`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Health,type=string,JSONPath=`.status.health`
// +kubebuilder:printcolumn:name=Measured,type=date,JSONPath=`.status.measuredAt`
// +kubebuilder:printcolumn:name=Capacity,type=string,JSONPath=`.status.capacity.total`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type StorageCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StorageClusterSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status StorageClusterStatus `json:"status,omitzero"`
}

// StorageClusterSpec is the desired state of a StorageCluster.
// +kubebuilder:validation:XValidation:rule="!has(self.ceph) || self.driver == 'ceph'",message="spec.ceph needs the driver ceph"
// +kubebuilder:validation:XValidation:rule="has(self.image) || (has(self.ceph) && has(self.ceph.external))",message="image is required",fieldPath=".image",reason="FieldValueRequired"
// +kubebuilder:validation:XValidation:rule="(has(self.ceph) && has(self.ceph.external)) == (has(oldSelf.ceph) && has(oldSelf.ceph.external))",message="a cluster cannot become external, or stop being so"
// +kubebuilder:validation:XValidation:rule="!has(self.ceph) || !has(self.ceph.external) || !(has(self.image) || has(self.imagePullSecrets) || has(self.storage) || has(self.encryption) || has(self.retire) || has(self.upgrade) || has(self.ignoreNodes) || has(self.placement) || has(self.resources) || has(self.annotations) || has(self.labels) || has(self.priorityClassNames) || self.deletionPolicy == 'Delete' || self.network.mode != 'Host' || has(self.network.publicCIDRs) || has(self.network.clusterCIDRs))",message="Keelson runs no daemons for an external Ceph, and never erases it: give only driver, ceph and id"
// +kubebuilder:validation:XValidation:rule="has(self.encryption) || !has(self.storage) || !self.storage.exists(s, (has(s.encrypted) && s.encrypted) || (has(s.groups) && s.groups.exists(g, has(g.encrypted) && g.encrypted)))",message="encrypted needs spec.encryption.secretName, which names the Secret with the key"
type StorageClusterSpec struct {
	// Driver names the storage system, such as ceph.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="driver cannot change"
	Driver string `json:"driver"`

	// Image is the container image of the storage system's daemons. Upgrading Keelson never changes it. It is required,
	// except with ceph.external.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[^\s]+$')`,message="image must be the name of a container image, with no spaces"
	Image string `json:"image,omitempty"`

	// ImagePullSecrets name the Secrets in keelson-system with which the nodes pull the image.
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// +kubebuilder:default=Standard
	Profile Profile `json:"profile,omitempty"`

	// Storage selects the nodes, and the devices to use on them. Each node uses only the first entry that matches it.
	// +kubebuilder:validation:MaxItems=128
	Storage []Storage `json:"storage,omitempty"`

	// Encryption holds the key for the entries of storage that are encrypted.
	Encryption *Encryption `json:"encryption,omitempty"`

	// DataDir is where each node keeps this cluster's state, under <dataDir>/<cluster name>.
	// +kubebuilder:default=/var/lib/keelson
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(/[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+$')`,message="must be an absolute path such as /srv/data, whose parts are letters, digits, -, _ and dots and do not start with a dot"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="dataDir cannot change"
	DataDir string `json:"dataDir,omitempty"`

	// ID, if set, makes Keelson adopt the cluster with this ID (for Ceph, the fsid), and never create a new one.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id,omitempty"`

	// IgnoreNodes are nodes that Keelson does not wait for when it asks every node whether it holds this cluster.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	IgnoreNodes []NodeName `json:"ignoreNodes,omitempty"`

	// +kubebuilder:default={}
	Network Network `json:"network,omitzero"`

	Upgrade UpgradeOptions `json:"upgrade,omitzero"`

	// Retire lists the devices and nodes to take out of the cluster. To cancel, remove the entry before it has been
	// carried out.
	// +kubebuilder:validation:MaxItems=1024
	Retire []Retirement `json:"retire,omitempty"`

	// DeletionPolicy says what happens when the StorageCluster is deleted. Retain keeps the disks and the nodes' state.
	// Delete erases them, but only once the annotation keelson.dev/confirm-erase holds the cluster's ID.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	Ceph CephOptions `json:"ceph,omitzero"`

	// Parameters are the settings of a third-party driver. Keelson's own drivers have none.
	// +kubebuilder:validation:MaxProperties=64
	Parameters map[string]MetadataValue `json:"parameters,omitempty"`

	// Placement limits the nodes on which daemons run. The key is "all" or a type of daemon, such as mon. A daemon must
	// satisfy both the entry "all" and that of its type.
	// +kubebuilder:validation:MaxProperties=16
	Placement map[string]Placement `json:"placement,omitempty"`

	// Resources sets the daemons' requests and limits. The key is "all" or a type of daemon. Each amount replaces that
	// of the profile.
	// +kubebuilder:validation:MaxProperties=16
	Resources map[string]Resources `json:"resources,omitempty"`

	// Annotations are added to the daemons' pods. The key is "all" or a type of daemon.
	// +kubebuilder:validation:MaxProperties=16
	Annotations map[string]Metadata `json:"annotations,omitempty"`

	// Labels are added to the daemons' pods. The key is "all" or a type of daemon.
	// +kubebuilder:validation:MaxProperties=16
	Labels map[string]Metadata `json:"labels,omitempty"`

	// PriorityClassNames sets the priority class of the daemons' pods. The key is "all" or a type of daemon. The
	// default is system-node-critical.
	// +kubebuilder:validation:MaxProperties=16
	PriorityClassNames map[string]string `json:"priorityClassNames,omitempty"`
}

// AllDaemons is the key that stands for every type of daemon in the maps of a StorageClusterSpec.
const AllDaemons = "all"

// Metadata is a set of labels or annotations.
// +kubebuilder:validation:MaxProperties=64
type Metadata map[string]MetadataValue

// MetadataValue is the value of a label or an annotation.
// +kubebuilder:validation:MaxLength=16384
type MetadataValue string

// Resources are the requests and limits of a daemon's container.
type Resources struct {
	// Requests are the container's resource requests.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="['memory', 'ephemeral-storage'].all(k, !(k in self) || (type(self[k]) in [int] ? self[k] == 0 || self[k] >= 1024 : !self[k].endsWith('B') && !self[k].endsWith('b') && !self[k].endsWith('g') && (!self[k].endsWith('m') || size(self[k]) > 7)))",message="memory and ephemeral-storage must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Limits are the container's resource limits.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="['memory', 'ephemeral-storage'].all(k, !(k in self) || (type(self[k]) in [int] ? self[k] == 0 || self[k] >= 1024 : !self[k].endsWith('B') && !self[k].endsWith('b') && !self[k].endsWith('g') && (!self[k].endsWith('m') || size(self[k]) > 7)))",message="memory and ephemeral-storage must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Limits corev1.ResourceList `json:"limits,omitempty"`
}

// Placement says on which nodes a daemon may be placed. Once it has been placed, a daemon stays on its node.
type Placement struct {
	// NodeSelector lists labels that the node must have.
	// +kubebuilder:validation:MaxProperties=32
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// NodeAffinity says which nodes are required or preferred, as in a pod.
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
	// Tolerations are the taints that the daemon tolerates, as in a pod.
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// StorageClusterStatus is the observed state of a StorageCluster. Nothing in it grows with the number of nodes.
type StorageClusterStatus struct {
	Status `json:",inline"`

	// ID is the cluster's ID. For Ceph, it is the fsid.
	ID string `json:"id,omitempty"`
	// Version is the oldest version of the storage system that any daemon runs.
	Version string `json:"version,omitempty"`
	// Health is the storage system's own summary of its state, such as HEALTH_OK. It is Degraded if Keelson knows of a
	// fault that the storage system has not noticed, and Unknown if the storage system does not answer.
	Health string `json:"health,omitempty"`
	// MeasuredAt is when the health and the figures were last known to be right. It is renewed at least every five
	// minutes, so an older time means that the operator is not measuring the cluster.
	MeasuredAt *metav1.Time `json:"measuredAt,omitempty"`
	// Capacity is the raw space, which does not allow for replication.
	Capacity *Capacity `json:"capacity,omitempty"`
	// Problems are the storage system's warnings.
	// +listType=map
	// +listMapKey=code
	// +kubebuilder:validation:MaxItems=32
	Problems []Problem `json:"problems,omitempty"`

	// ReleasedVolumes are the PersistentVolumes that reclaimPolicy Retain has kept after their claims were deleted.
	ReleasedVolumes *Retained `json:"releasedVolumes,omitempty"`

	// Recoveries are the possible ways to recover a cluster that cannot recover by itself, the best first.
	// +listType=map
	// +listMapKey=from
	// +kubebuilder:validation:MaxItems=16
	Recoveries []Recovery `json:"recoveries,omitempty"`

	// Activity is the cluster's current I/O. It is absent while the cluster is idle, and if the driver does not measure
	// it.
	Activity *Activity `json:"activity,omitempty"`

	// Retained lists the deleted Pools, Filesystems and ObjectStores whose data the cluster still holds.
	Retained *Retained `json:"retained,omitempty"`

	// Nodes is the number of StorageNodes.
	Nodes int32 `json:"nodes,omitempty"`
	// JoiningNodes counts the nodes that are up and are about to start serving, or to serve with more devices.
	JoiningNodes int32 `json:"joiningNodes,omitempty"`
	// Daemons counts the daemons of each type.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Daemons []DaemonCount `json:"daemons,omitempty"`
}

// The values of a StorageCluster's status.health that are Keelson's own.
const (
	HealthDegraded = "Degraded"
	HealthUnknown  = "Unknown"
)

// Recovery is one way to recover a cluster. Keelson carries it out once the annotation keelson.dev/recover-quorum holds
// its ID.
type Recovery struct {
	// From is the source that the cluster is recovered from, such as mon.a or osds.
	// +kubebuilder:validation:MaxLength=64
	From string `json:"from"`
	// ID identifies this recovery. It changes if the steps change, and is never offered again once they have been
	// carried out.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// Steps describe what the recovery will do.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=4096
	Steps []string `json:"steps"`
}

// Problem is one warning from a storage system.
type Problem struct {
	// Code is the storage system's own code for the warning, such as OSD_DOWN.
	// +kubebuilder:validation:MaxLength=128
	Code string `json:"code"`
	// Message names what is wrong, says whether data is at risk, and gives the next step.
	// +kubebuilder:validation:MaxLength=4096
	Message string `json:"message"`
	// DataAtRisk is true while some data has fewer replicas than it should, or none that can be reached.
	DataAtRisk bool `json:"dataAtRisk,omitempty"`
	// Transient is true if the problem is part of a start or a restart, and is expected to end by itself.
	Transient bool `json:"transient,omitempty"`
}

// Activity describes a cluster's current I/O and recovery. It is updated at most every ten seconds.
type Activity struct {
	// Time is when the activity was measured.
	Time metav1.Time `json:"time"`
	// ReadBytesPerSecond is the clients' read throughput.
	ReadBytesPerSecond int64 `json:"readBytesPerSecond,omitempty"`
	// WriteBytesPerSecond is the clients' write throughput.
	WriteBytesPerSecond int64 `json:"writeBytesPerSecond,omitempty"`
	// ReadsPerSecond is the clients' rate of read operations.
	ReadsPerSecond int64 `json:"readsPerSecond,omitempty"`
	// WritesPerSecond is the clients' rate of write operations.
	WritesPerSecond int64 `json:"writesPerSecond,omitempty"`
	// RecoveryBytesPerSecond is the rate at which replicas are being rebuilt or moved.
	RecoveryBytesPerSecond int64 `json:"recoveryBytesPerSecond,omitempty"`
	// Copies is the number of object replicas that the cluster should have.
	Copies int64 `json:"copies,omitempty"`
	// CopiesBehind is the number of object replicas that have yet to be created or moved.
	CopiesBehind int64 `json:"copiesBehind,omitempty"`
}

// DaemonCount says how many daemons of one type are serving.
type DaemonCount struct {
	// Type is the type of daemon, such as osd.
	Type string `json:"type"`
	// Up is the number of daemons that are serving.
	Up int32 `json:"up"`
	// Total is the number of daemons that there should be.
	Total int32 `json:"total"`
}

// CommonStatus returns the part of the status that every kind has.
func (c *StorageCluster) CommonStatus() *Status { return &c.Status.Status }

// StorageClusterList is a list of StorageClusters.
// +kubebuilder:object:root=true
type StorageClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []StorageCluster `json:"items"`
}
