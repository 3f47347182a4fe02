package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Peer is the cluster of another site, with which Mirrors exchange volumes. `keelson peer invite` prints one. Deleting it
// revokes the keys that this site has given to the other.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="the name must be at most 40 lower-case letters, digits and hyphens, and start with a letter"
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Peer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PeerSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status PeerStatus `json:"status,omitzero"`
}

// PeerSpec is the desired state of a Peer.
type PeerSpec struct {
	// Cluster is the name of the StorageCluster on this site. It can have one Peer.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`

	// SecretName is the name of a Secret in keelson-system, with the other site's addresses and the key that it has given.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end"
	SecretName string `json:"secretName"`
}

// PeerStatus is the observed state of a Peer. It never contains a key.
type PeerStatus struct {
	Status `json:",inline"`

	// ID is that of the other site's cluster.
	ID string `json:"id,omitempty"`
	// Addresses are those at which the other site's cluster was last found. They are tried beside those in the Secret.
	Addresses []string `json:"addresses,omitempty"`
	// Invitation is a digest of the Secret.
	Invitation string `json:"invitation,omitempty"`
	// Answered is true once this site has sent its own key to the other, in answer to an invitation.
	Answered bool `json:"answered,omitempty"`
	// Offered lists the other site's Mirrors that this site lacks. Their claims get no volume here.
	Offered []OfferedMirror `json:"offered,omitempty"`
}

// OfferedMirror is a Mirror that only the other site has.
type OfferedMirror struct {
	// Namespace is the Mirror's namespace.
	Namespace string `json:"namespace"`
	// Name is the Mirror's name.
	Name string `json:"name"`
	// Claims names its PersistentVolumeClaims.
	Claims []string `json:"claims,omitempty"`
}

// CommonStatus returns the part of the status that every kind has.
func (p *Peer) CommonStatus() *Status { return &p.Status.Status }

// PeerList is a list of Peers.
// +kubebuilder:object:root=true
type PeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Peer `json:"items"`
}
