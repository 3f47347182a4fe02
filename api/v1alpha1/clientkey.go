package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClientKey gives access to Pools and Filesystems to a client that connects to the storage system directly, without a
// PersistentVolumeClaim.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="the name must be at most 40 lower-case letters, digits and hyphens, and start with a letter"
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Access,type=string,JSONPath=`.spec.access`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClientKey struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClientKeySpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status ClientKeyStatus `json:"status,omitzero"`
}

// ClientKeySpec says what the key gives access to, and where to write it.
// +kubebuilder:validation:XValidation:rule="(has(self.peer) && self.peer) || (has(self.pools) && self.pools.size() > 0) || (has(self.filesystems) && self.filesystems.size() > 0)",message="name at least one pool or filesystem"
// +kubebuilder:validation:XValidation:rule="!has(self.peer) || !self.peer || !(has(self.pools) || has(self.filesystems) || has(self.guest))",message="a peer's key reaches what is mirrored: take out pools, filesystems and guest"
// +kubebuilder:validation:XValidation:rule="(has(self.guest) && self.guest) == (has(oldSelf.guest) && oldSelf.guest)",message="guest cannot change"
// +kubebuilder:validation:XValidation:rule="!has(self.guest) || !self.guest || self.access == 'ReadWrite'",message="a guest needs the access ReadWrite"
type ClientKeySpec struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`

	// Pools are the names of the Pools that the key gives access to, including all of their volumes.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	Pools []Name `json:"pools,omitempty"`
	// Filesystems are the names of the Filesystems that the key gives access to, including all of their volumes.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	Filesystems []Name `json:"filesystems,omitempty"`

	// +kubebuilder:default=ReadWrite
	Access Access `json:"access,omitempty"`

	// Guest makes this the key of another Kubernetes, whose Keelson uses it in spec.ceph.external. It then reaches a part
	// of its own in each Pool and Filesystem, and none of this cluster's volumes or another guest's.
	Guest bool `json:"guest,omitempty"`

	// Peer makes this the key of another site. It then reads the Pools and Filesystems that have mirrored volumes.
	// `keelson peer invite` makes such a key.
	Peer bool `json:"peer,omitempty"`

	// Secret is the Secret to write the key to.
	Secret SecretName `json:"secret"`

	// Rotation is a counter. Raise it to replace the key; the old key can then open no new connection.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="rotation can only be raised"
	Rotation int32 `json:"rotation"`
}

// Access says whether a client may write.
// +kubebuilder:validation:Enum=ReadOnly;ReadWrite
type Access string

const (
	ReadOnly  Access = "ReadOnly"
	ReadWrite Access = "ReadWrite"
)

// SecretName names a Secret.
type SecretName struct {
	// Namespace is the Secret's namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, with a letter or a digit at each end"
	Namespace string `json:"namespace"`
	// Name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end"
	Name string `json:"name"`
}

// ClientKeyStatus is the observed state of a ClientKey. It never contains the key.
type ClientKeyStatus struct {
	Status `json:",inline"`

	// Rotation is the value of spec.rotation for which the key in the Secret was issued.
	Rotation int32 `json:"rotation,omitempty"`
}

// CommonStatus returns the part of the status that every kind has.
func (k *ClientKey) CommonStatus() *Status { return &k.Status.Status }

// ClientKeyList is a list of ClientKeys.
// +kubebuilder:object:root=true
type ClientKeyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClientKey `json:"items"`
}
