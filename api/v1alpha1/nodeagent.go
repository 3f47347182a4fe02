package v1alpha1

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeAgent carries the operator's requests to the agent on one node, and that agent's answers. The agent creates the
// object and writes the status, and the operator writes the spec. It has the name of its node.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodeAgent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NodeAgentSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status NodeAgentStatus `json:"status,omitzero"`
}

// NodeAgentSpec holds the operator's requests to the agent.
type NodeAgentSpec struct {
	// ShareIdentity names the clusters whose identity the agent must hand to the operator, each in a Secret.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=40
	ShareIdentity []string `json:"shareIdentity,omitempty"`
	// Fences are the attachments that were ended while this node still had the volume open.
	// +listType=map
	// +listMapKey=attachment
	// +kubebuilder:validation:MaxItems=4096
	Fences []Fence `json:"fences,omitempty"`
	// SetAside lists the state directories of daemons that must never start again. The agent renames them, and erases
	// nothing.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	SetAside []StateFolder `json:"setAside,omitempty"`
	// StoppedPods are the UIDs of the pods in status.fullPools.blockedPods that have been deleted, and whose grace
	// period is over.
	// +listType=set
	// +kubebuilder:validation:MaxItems=4096
	StoppedPods []types.UID `json:"stoppedPods,omitempty"`

	// Limits are those of the volumes that are attached to this node and have a VolumeAttributesClass.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	Limits []VolumeLimit `json:"limits,omitempty"`

	// Freezes ask the agent to hold the writes to some volumes for a few seconds, while snapshots are taken.
	// +listType=map
	// +listMapKey=id
	// +kubebuilder:validation:MaxItems=256
	Freezes []Freeze `json:"freezes,omitempty"`

	// ClaimSets are those that the operator has put on this node, at most one for each cluster.
	// +listType=map
	// +listMapKey=cluster
	// +kubebuilder:validation:MaxItems=64
	ClaimSets []ClaimSet `json:"claimSets,omitempty"`
}

// ClaimSetOf returns a cluster's entry in ClaimSets, or nil.
func (s *NodeAgentSpec) ClaimSetOf(cluster string) *ClaimSet {
	for i := range s.ClaimSets {
		if s.ClaimSets[i].Cluster == cluster {
			return &s.ClaimSets[i]
		}
	}
	return nil
}

// ClaimSet tells an agent which of the volumes on its node stand in for a cluster's dataDir and for its disks.
type ClaimSet struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	Cluster string `json:"cluster"`
	// Name starts the names of the set's PersistentVolumeClaims.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// StateVolume names the PersistentVolume with the cluster's state. It is empty until its claim is bound.
	// +kubebuilder:validation:MaxLength=253
	StateVolume string `json:"stateVolume,omitempty"`
	// Data lists the claims for data.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Data []DataClaim `json:"data,omitempty"`
}

// DataClaim is one of a claim set's PersistentVolumeClaims for data.
type DataClaim struct {
	// Index is its number within the set, from 0.
	Index int32 `json:"index"`
	// Volume names its PersistentVolume. It is empty until the claim is bound.
	// +kubebuilder:validation:MaxLength=253
	Volume string `json:"volume,omitempty"`
}

// StateClaimName is the name of a claim set's PersistentVolumeClaim for the cluster's state.
func StateClaimName(set string) string { return set + "-state" }

// DataClaimName is the name of one of a claim set's PersistentVolumeClaims for data.
func DataClaimName(set string, index int32) string { return set + "-data-" + strconv.Itoa(int(index)) }

// Freeze asks the agent to flush volumes and hold their writes.
type Freeze struct {
	// ID is new for each request.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// Volumes holds the volumes' handles.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	// +kubebuilder:validation:items:MaxLength=128
	Volumes []string `json:"volumes"`
	// FlushOnly asks for the flush alone. The agent answers it like any other.
	FlushOnly bool `json:"flushOnly,omitempty"`
	// Thaw is set once the snapshots have been taken.
	Thaw bool `json:"thaw,omitempty"`
}

// FreezeState is how far a Freeze is. Thawed means that the volumes stayed frozen until the operator set thaw.
// +kubebuilder:validation:Enum=Frozen;Thawed;Failed
type FreezeState string

const (
	Frozen       FreezeState = "Frozen"
	Thawed       FreezeState = "Thawed"
	FreezeFailed FreezeState = "Failed"
)

// FreezeAnswer is the agent's answer to a Freeze.
type FreezeAnswer struct {
	// ID is that of the request.
	// +kubebuilder:validation:MaxLength=64
	ID    string      `json:"id"`
	State FreezeState `json:"state"`
	// Message says why it has failed.
	Message string `json:"message,omitempty"`
}

// StateFolder is one of the directories that a cluster keeps under its dataDir.
type StateFolder struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	Cluster string `json:"cluster"`
	// Name is the name of the directory.
	// +kubebuilder:validation:MaxLength=255
	Name string `json:"name"`
}

// Fence names an attachment whose client is locked out until its node has released it.
type Fence struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	Cluster string `json:"cluster"`
	// Attachment identifies the attachment.
	// +kubebuilder:validation:MaxLength=64
	Attachment string `json:"attachment"`
}

// NodeAgentStatus is what the agent has observed on its node.
type NodeAgentStatus struct {
	Status `json:",inline"`

	// Kernel is the release of the node's kernel.
	Kernel string `json:"kernel,omitempty"`
	// Clients says which client this node uses to mount each driver's volumes.
	// +kubebuilder:validation:MaxItems=32
	Clients []VolumeClient `json:"clients,omitempty"`
	// Clusters has an entry for each StorageCluster that the agent has looked for on its node.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Clusters []ClusterReport `json:"clusters,omitempty"`
	// Released lists the attachments in spec.fences that no client on this node holds any more.
	// +listType=set
	// +kubebuilder:validation:MaxItems=4096
	Released []string `json:"released,omitempty"`
	// FullPools is set while writes on this node are waiting for a Pool that is full.
	FullPools FullPoolReport `json:"fullPools,omitzero"`

	// IO is absent while all of the node's volumes are known to be idle.
	IO *NodeIO `json:"io,omitempty"`

	// Freezes answers spec.freezes.
	// +listType=map
	// +listMapKey=id
	// +kubebuilder:validation:MaxItems=256
	Freezes []FreezeAnswer `json:"freezes,omitempty"`
}

// FullPoolReport says what is waiting for full Pools on one node.
type FullPoolReport struct {
	// BlockedPods are the pods that have a volume whose writes are waiting.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	BlockedPods []BlockedPod `json:"blockedPods,omitempty"`
	// NeedRoom names the Pools that must accept writes for a moment before a pod can stop or a volume can be released.
	// +listType=set
	// +kubebuilder:validation:MaxItems=4096
	NeedRoom []string `json:"needRoom,omitempty"`
	// AskedAt is when the agent last asked for room. The agent renews it for as long as it needs room.
	AskedAt metav1.Time `json:"askedAt,omitzero"`
}

// BlockedPod is a pod whose writes are waiting for a full Pool.
type BlockedPod struct {
	// Namespace is the pod's namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// Name is the pod's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// UID is the pod's UID.
	UID types.UID `json:"uid"`
}

// VolumeKind says whether a volume is a block volume or a file volume.
type VolumeKind string

const (
	BlockVolume VolumeKind = "block"
	FileVolume  VolumeKind = "file"
)

// ClientType says whether a volume's client runs in the kernel or in userspace.
type ClientType string

const (
	KernelClient    ClientType = "kernel"
	UserspaceClient ClientType = "userspace"
	// NoClient means that the node cannot mount such volumes.
	NoClient ClientType = "none"
)

// VolumeClient is the client that a node has chosen for one kind of volume.
type VolumeClient struct {
	// Driver is the name of the driver whose volumes the client mounts.
	Driver string     `json:"driver"`
	Kind   VolumeKind `json:"kind"`
	Type   ClientType `json:"type"`
	// Message says why the kernel client is not used.
	Message string `json:"message,omitempty"`
}

// ClusterReport describes what one node holds under one cluster's name.
type ClusterReport struct {
	// Name is the name of the StorageCluster.
	Name string `json:"name"`
	// UID is the UID of the StorageCluster. It keeps a report about an earlier object of the same name from being
	// mistaken for an answer.
	UID types.UID `json:"uid"`
	// ClaimSet names the claim set whose state volume the agent has read, in place of the node's dataDir.
	ClaimSet string `json:"claimSet,omitempty"`
	// Identity is the ID of the cluster whose identity, including its keys, is stored on the node.
	Identity string `json:"identity,omitempty"`
	// DeviceOwners are the cluster IDs in the labels of the node's disks and directories that carry this cluster's
	// name.
	// +kubebuilder:validation:MaxItems=512
	DeviceOwners []string `json:"deviceOwners,omitempty"`
	// Directories are the directory devices of the node's StorageNode.
	// +kubebuilder:validation:MaxItems=512
	Directories []Device `json:"directories,omitempty"`
	// State names the directories under the cluster's dataDir that are not empty and have not been set aside.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=255
	State []string `json:"state,omitempty"`
	// Address is the node's address within the cluster's publicCIDRs.
	Address string `json:"address,omitempty"`
	// Logins are the storage system's users with which the node has mounted the cluster's volumes.
	// +kubebuilder:validation:MaxItems=1024
	Logins []string `json:"logins,omitempty"`
	// Mounts is set only if the cluster's driver used to mount volumes without authentication, and the agent has
	// checked the node's mounts.
	Mounts *MountReport `json:"mounts,omitempty"`
	// Problems say why a directory cannot be used as the spec asks.
	// +kubebuilder:validation:MaxItems=512
	Problems []string `json:"problems,omitempty"`
	// Error is set if the agent cannot tell what the node holds, and says why.
	Error string `json:"error,omitempty"`
}

// MountReport describes a node's mounts of one cluster's volumes.
type MountReport struct {
	// Unauthenticated names the pods whose volumes were mounted without authentication, and any such volumes that have
	// no pod.
	// +kubebuilder:validation:MaxItems=1024
	Unauthenticated []string `json:"unauthenticated,omitempty"`
}

// CommonStatus returns the part of the status that every kind has.
func (a *NodeAgent) CommonStatus() *Status { return &a.Status.Status }

// NodeAgentList is a list of NodeAgents.
// +kubebuilder:object:root=true
type NodeAgentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeAgent `json:"items"`
}
