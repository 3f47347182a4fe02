package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeAgent is the conversation between the operator, which writes the spec, and one node's agent,
// which makes the object and writes the status. It has the name of its node.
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
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status NodeAgentStatus `json:"status,omitzero"`
}

// NodeAgentSpec is what the operator asks of the agent.
type NodeAgentSpec struct {
	// ShareIdentity names the clusters whose identity the agent is to hand over, each in a Secret.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=40
	ShareIdentity []string `json:"shareIdentity,omitempty"`
	// Fences are attachments that ended while this node still had the volume open.
	// +optional
	// +listType=map
	// +listMapKey=attachment
	// +kubebuilder:validation:MaxItems=4096
	Fences []Fence `json:"fences,omitempty"`
	// SetAside are folders of daemons that must never start again. The agent renames them, and erases nothing.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	SetAside []StateFolder `json:"setAside,omitempty"`
	// StoppedPods are the UIDs of those in status.fullPools.blockedPods that are deleted, and whose grace period is over.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=4096
	StoppedPods []types.UID `json:"stoppedPods,omitempty"`
}

// StateFolder is one of the folders that a cluster keeps under its dataDir.
type StateFolder struct {
	// +kubebuilder:validation:MaxLength=40
	Cluster string `json:"cluster"`
	// +kubebuilder:validation:MaxLength=255
	Name string `json:"name"`
}

// Fence names an attachment whose client is locked out until its node has dropped it.
type Fence struct {
	// +kubebuilder:validation:MaxLength=40
	Cluster string `json:"cluster"`
	// +kubebuilder:validation:MaxLength=64
	Attachment string `json:"attachment"`
}

// NodeAgentStatus is what the agent has found on its node.
type NodeAgentStatus struct {
	Status `json:",inline"`

	// Kernel is the release of the node's kernel.
	// +optional
	Kernel string `json:"kernel,omitempty"`
	// Clients says how this node reaches each driver's volumes.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	Clients []VolumeClient `json:"clients,omitempty"`
	// Clusters has an entry for each StorageCluster that the agent has looked for.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Clusters []ClusterReport `json:"clusters,omitempty"`
	// Released are the attachments in spec.fences that no client on this node holds any more.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=4096
	Released []string `json:"released,omitempty"`
	// FullPools is absent unless writes on this node wait for a Pool that is full.
	// +optional
	FullPools FullPoolReport `json:"fullPools,omitzero"`
}

// FullPoolReport says what waits for full Pools on one node.
type FullPoolReport struct {
	// BlockedPods have a volume whose writes wait.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	BlockedPods []BlockedPod `json:"blockedPods,omitempty"`
	// NeedRoom names the Pools that must take writes for a moment before a pod can stop or a volume be released.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=4096
	NeedRoom []string `json:"needRoom,omitempty"`
	// AskedAt is renewed for as long as the agent needs room.
	// +optional
	AskedAt metav1.Time `json:"askedAt,omitzero"`
}

// BlockedPod is a pod whose writes wait.
type BlockedPod struct {
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// +kubebuilder:validation:MaxLength=253
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// VolumeKind tells block volumes from file volumes.
type VolumeKind string

// The kinds of volume.
const (
	BlockVolume VolumeKind = "block"
	FileVolume  VolumeKind = "file"
)

// ClientType says where the client of a volume runs.
type ClientType string

// The types of client.
const (
	KernelClient    ClientType = "kernel"
	UserspaceClient ClientType = "userspace"
	// NoClient means that the node cannot mount such volumes.
	NoClient ClientType = "none"
)

// VolumeClient is the client that a node has chosen for one kind of volume.
type VolumeClient struct {
	Driver string     `json:"driver"`
	Kind   VolumeKind `json:"kind"`
	Type   ClientType `json:"type"`
	// Message says why the kernel's client is not used.
	// +optional
	Message string `json:"message,omitempty"`
}

// ClusterReport is what one node holds under one cluster's name.
type ClusterReport struct {
	Name string `json:"name"`
	// UID is that of the StorageCluster, so that a report on an earlier one is never taken for an answer.
	UID types.UID `json:"uid"`
	// Identity is the ID of the identity, keys included, that the node keeps.
	// +optional
	Identity string `json:"identity,omitempty"`
	// DeviceOwners are the cluster IDs on the node's disks and directories that carry this name.
	// +optional
	// +kubebuilder:validation:MaxItems=512
	DeviceOwners []string `json:"deviceOwners,omitempty"`
	// Directories are the directory devices of the node's StorageNode.
	// +optional
	// +kubebuilder:validation:MaxItems=512
	Directories []Device `json:"directories,omitempty"`
	// State names the folders under the cluster's dataDir that hold something and are not set aside.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=255
	State []string `json:"state,omitempty"`
	// Address is the node's within the cluster's publicCIDRs.
	// +optional
	Address string `json:"address,omitempty"`
	// Logins are the users as which volumes of the cluster are mounted on the node.
	// +optional
	// +kubebuilder:validation:MaxItems=1024
	Logins []string `json:"logins,omitempty"`
	// Mounts is absent unless the cluster's driver once mounted volumes without a login, and the agent has looked.
	// +optional
	Mounts *MountReport `json:"mounts,omitempty"`
	// Problems say why a directory cannot be used as the spec asks.
	// +optional
	// +kubebuilder:validation:MaxItems=512
	Problems []string `json:"problems,omitempty"`
	// Error says why the agent cannot tell what the node holds.
	// +optional
	Error string `json:"error,omitempty"`
}

// MountReport describes a node's mounts of one cluster's volumes.
type MountReport struct {
	// Unauthenticated names the pods whose volumes were mounted without a login, and such volumes that have no pod.
	// +optional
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
