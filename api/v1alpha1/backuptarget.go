package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BackupTarget is a place in any S3 that holds backups. Keelson lists the backups that it finds there as Backups, including
// those of other Kubernetes clusters. Deleting a BackupTarget erases nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40",message="the name must be at most 40 characters"
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type BackupTarget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BackupTargetSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status BackupTargetStatus `json:"status,omitzero"`
}

// BackupTargetSpec is the desired state of a BackupTarget.
type BackupTargetSpec struct {
	// URL names the server, a bucket that exists, and optionally a prefix, as in https://s3.example.com/bucket/prefix.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^https?://[^/@?#\s]+/[^/?#\s][^?#\s]*$')`,message="url must name a server and a bucket, without a login, such as https://s3.example.com/bucket/prefix"
	URL string `json:"url"`

	// SecretName names a Secret in keelson-system with the entries AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and PASSWORD,
	// and optionally ca.crt and AWS_REGION. The backups are encrypted with the password, so keep a copy of it elsewhere.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be the name of a Secret, such as offsite"
	SecretName string `json:"secretName"`

	// AllowedNamespaces selects the namespaces that may back up to the target and restore from it. If it is absent or
	// empty, all may.
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`

	// Bandwidth limits the bytes in a second that all movers together send to the target, and also those that they fetch.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self >= 65536 : self.matches('^[0-9]{1,12}([.][0-9]{1,9})?([KMG]i|[kMG])?$') && !quantity(self).isLessThan(quantity('64Ki'))",message="bandwidth must be the bytes in a second, at least 64Ki, such as 20Mi"
	Bandwidth *resource.Quantity `json:"bandwidth,omitempty"`

	// Movers is the most pods that work on the target at once. Each gets an equal share of the bandwidth. The default is 4,
	// or 1 if bandwidth is set.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	Movers int32 `json:"movers,omitempty"`
}

// BackupTargetStatus is the observed state of a BackupTarget. It never contains a key.
type BackupTargetStatus struct {
	Status `json:",inline"`

	// Origin is the ID under which this Kubernetes cluster writes to the target.
	Origin string `json:"origin,omitempty"`
	// Identities is a digest of the StorageClusters' identities as they were last saved in the target.
	Identities string `json:"identities,omitempty"`
	// Mover is the state of the pod that saves them.
	Mover MoverStatus `json:"mover,omitzero"`
}

// MoverStatus is what Keelson remembers between the pods that move an object's data.
type MoverStatus struct {
	// Volumes holds the handles of the temporary volumes that the present pod may have.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2
	Volumes []string `json:"volumes,omitempty"`
	// Ended is true from when a pod's result has been recorded until the pod and its volumes have gone.
	Ended bool `json:"ended,omitempty"`
	// Failure is set while the latest pods have failed.
	Failure *MoverFailure `json:"failure,omitempty"`
}

// MoverFailure describes the last of several failures in a row.
type MoverFailure struct {
	// Count is the number of failures.
	Count int32 `json:"count"`
	// Since is when the first one was seen.
	Since metav1.Time `json:"since"`
	// Time is when the last one was seen.
	Time metav1.Time `json:"time"`
	// Reason is its cause in one word.
	Reason string `json:"reason"`
	// Message describes it.
	Message string `json:"message"`
}

// CommonStatus returns the part of the status that every kind has.
func (t *BackupTarget) CommonStatus() *Status { return &t.Status.Status }

// BackupTargetList is a list of BackupTargets.
// +kubebuilder:object:root=true
type BackupTargetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BackupTarget `json:"items"`
}
