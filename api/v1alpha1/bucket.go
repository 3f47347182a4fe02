package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Bucket is an application's S3 bucket. Keelson writes its endpoint and keys to a Secret with the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 56",message="the name must be at most 56 characters"
// +kubebuilder:printcolumn:name=Store,type=string,JSONPath=`.spec.store`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.usage.size`
// +kubebuilder:printcolumn:name=Objects,type=integer,JSONPath=`.status.usage.objects`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Bucket struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BucketSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status BucketStatus `json:"status,omitzero"`
}

// BucketSpec is the desired state of a Bucket.
// +kubebuilder:validation:XValidation:rule="has(self.bucketName) == has(oldSelf.bucketName) && (!has(self.bucketName) || self.bucketName == oldSelf.bucketName)",message="bucketName cannot change"
// +kubebuilder:validation:XValidation:rule="!has(self.versioning) || !self.versioning || !has(self.expiry) || self.expiry.all(r, !has(r.moveTo))",message="moveTo cannot be used with versioning, where Ceph would hide the objects that it moves"
type BucketSpec struct {
	// Store is the name of the ObjectStore that holds the bucket.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="store cannot change"
	Store string `json:"store"`

	// BucketName is the bucket's name in S3. The default is derived from the Bucket's namespace and name.
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')`,message="bucketName must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end and beside each dot"
	// +kubebuilder:validation:XValidation:rule="!(self in ['auth', 'swift']) && !self.matches('^[0-9.]+[.][0-9]+$')",message="bucketName cannot be auth or swift, nor look like an IP address"
	BucketName string `json:"bucketName,omitempty"`

	Quota BucketQuota `json:"quota,omitzero"`

	// Versioning keeps the old versions of overwritten and deleted objects. If it is not set, the application decides.
	Versioning *bool `json:"versioning,omitempty"`

	// Expiry lists rules that delete or move objects by age. Lifecycle rules that the application sets are kept beside them.
	// +kubebuilder:validation:MaxItems=64
	Expiry []ExpiryRule `json:"expiry,omitempty"`

	// SharedWith lists the other namespaces in which a BucketAccess gets a key to this bucket. Removing an entry revokes
	// its keys.
	// +listType=map
	// +listMapKey=namespace
	// +kubebuilder:validation:MaxItems=256
	SharedWith []BucketShare `json:"sharedWith,omitempty"`

	// PublicRead lets anybody who reaches the store read the objects, without a key. It does not let them list the bucket.
	PublicRead bool `json:"publicRead,omitempty"`

	// DataSourceRef fills the bucket, if it is empty, with the objects that a Bucket of this name has in a Backup. A new
	// Bucket gets its Secret only after that.
	DataSourceRef *BackupReference `json:"dataSourceRef,omitempty"`

	// Rotation is a counter. Raise it to replace the keys; the old keys stop working at once.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="rotation can only be raised"
	Rotation int32 `json:"rotation"`

	// DeletionPolicy says what happens to the objects when the Bucket is deleted. Retain keeps them for a later Bucket
	// with the same namespace and name, and Delete erases them.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// BucketShare says how much access one namespace may ask for.
type BucketShare struct {
	// Namespace is the name of the namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')`,message="must be the name of a namespace, such as reports"
	Namespace string `json:"namespace"`

	// +kubebuilder:default=ReadOnly
	Access Access `json:"access,omitempty"`
}

// BucketQuota limits how much a bucket may hold.
type BucketQuota struct {
	// Size limits the total size of the objects.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self == 0 || self >= 1024 : self.matches('^[0-9]{1,19}([.][0-9]{1,9})?([KMGTPE]i|[numkMGTPE])?$') && (quantity(self).compareTo(quantity('0')) == 0 || !quantity(self).isLessThan(quantity('1Ki')))",message="must be 0 or a size of at least 1Ki, such as 500Mi or 2Ti (units have no B, and 500m is half a byte)"
	Size *resource.Quantity `json:"size,omitempty"`
	// Objects limits the number of objects.
	// +kubebuilder:validation:Minimum=0
	Objects *int64 `json:"objects,omitempty"`
}

// ExpiryRule deletes or moves, by age, the objects whose keys start with a prefix.
// +kubebuilder:validation:XValidation:rule="has(self.days) || has(self.oldVersionDays) || has(self.unfinishedUploadDays)",message="give days, oldVersionDays or unfinishedUploadDays"
// +kubebuilder:validation:XValidation:rule="has(self.days) || !has(self.moveTo)",message="moveTo needs days"
type ExpiryRule struct {
	// Prefix selects the objects that the rule applies to. An empty prefix selects the whole bucket.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[^\x00-\x1f]*$')`,message="prefix cannot hold a control character, such as a tab or a line break"
	Prefix string `json:"prefix,omitempty"`
	// Days is the age in days at which an object is deleted, or moved.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=36500
	Days int32 `json:"days,omitempty"`
	// MoveTo names one of the ObjectStore's tiers. The objects move there instead of being deleted, and stay listed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=40
	MoveTo string `json:"moveTo,omitempty"`
	// OldVersionDays is how many days a version is kept after a newer one has replaced it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=36500
	OldVersionDays int32 `json:"oldVersionDays,omitempty"`
	// UnfinishedUploadDays is the age in days at which an unfinished multipart upload is aborted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=36500
	UnfinishedUploadDays int32 `json:"unfinishedUploadDays,omitempty"`
}

// BucketStatus is the observed state of a Bucket. It never contains a key.
type BucketStatus struct {
	Status `json:",inline"`

	// BucketName is the bucket's name in S3. It is set once the bucket exists and belongs to this object.
	BucketName string       `json:"bucketName,omitempty"`
	Usage      *BucketUsage `json:"usage,omitempty"`
	// Rotation is the value of spec.rotation for which the keys in the Secret were issued.
	Rotation int32 `json:"rotation,omitempty"`
	// Withheld is true while the Bucket is closed, as the copy in a Mirror. Deleting it then erases nothing.
	Withheld bool `json:"withheld,omitempty"`
	// Restore is set if the Bucket asks to be filled from a Backup.
	Restore *BucketRestore `json:"restore,omitempty"`
}

// BucketUsage is how much a bucket holds, including old versions.
type BucketUsage struct {
	// Size is the total size of the objects.
	Size resource.Quantity `json:"size"`
	// Objects is the number of objects.
	Objects int64 `json:"objects"`
}

// S3Name returns the bucket's name in its store. The default name ends in a digest, so that the Buckets a-b/c and a/b-c
// get different names.
func (b *Bucket) S3Name() string {
	if b.Spec.BucketName != "" {
		return b.Spec.BucketName
	}
	sum := sha256.Sum256([]byte(b.Namespace + "/" + b.Name))
	name := strings.ReplaceAll(b.Namespace+"-"+b.Name, ".", "-")
	return name[:min(len(name), 52)] + "-" + hex.EncodeToString(sum[:5])
}

// CommonStatus returns the part of the status that every kind has.
func (b *Bucket) CommonStatus() *Status { return &b.Status.Status }

// BucketList is a list of Buckets.
// +kubebuilder:object:root=true
type BucketList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Bucket `json:"items"`
}
