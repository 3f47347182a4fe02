package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// MostRetained is the number of items that Retained lists.
const MostRetained = 100

// Retained is data that no object stands for, because its object was deleted with deletionPolicy Retain. It takes
// space and serves nobody. Applying the object again brings it back.
type Retained struct {
	Count int32 `json:"count"`
	// Items are the first hundred, by name.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Items []RetainedItem `json:"items"`
}

// RetainedItem names the object that would bring back retained data.
type RetainedItem struct {
	// +kubebuilder:validation:Enum=Pool;Filesystem;ObjectStore;Bucket;PersistentVolume
	Kind string `json:"kind"`
	// Namespace is set for a Bucket.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// BucketName is a Bucket's name in S3.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	BucketName string `json:"bucketName,omitempty"`
	// Claim is the one that a PersistentVolume had, as namespace/name.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Claim string `json:"claim,omitempty"`
	// Size is how much it holds, if the storage system can tell. For a PersistentVolume it is the capacity.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`
}
