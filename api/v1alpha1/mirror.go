package v1alpha1

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Mirror keeps copies of a namespace's volumes and Buckets on another site. Both sites have one, with the same namespace and name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name must be at most 63 characters"
// +kubebuilder:printcolumn:name=Peer,type=string,JSONPath=`.spec.peer`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Last Sync,type=date,JSONPath=`.status.lastSync`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Mirror struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MirrorSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status MirrorStatus `json:"status,omitzero"`
}

// MirrorSpec is the desired state of a Mirror.
type MirrorSpec struct {
	// Peer is the name of the Peer for the other site.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="peer cannot change"
	Peer string `json:"peer"`

	// Role says whether this site's applications use the volumes. Changing it demotes or promotes the site, and loses no write.
	Role MirrorRole `json:"role"`

	// Interval is the time between the states of a volume that are sent. It counts while this site is the primary.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,5}(h|m|s)){1,3}$') && duration(self) >= duration('10s')`,message="interval must be hours, minutes or seconds, at least 10s, such as 5m"
	Interval *metav1.Duration `json:"interval,omitempty"`

	// Selector selects claims and Buckets by their labels. If it is absent or empty, it selects all in the namespace.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// MirrorRole is what a site is asked to be.
// +kubebuilder:validation:Enum=Primary;Secondary
type MirrorRole string

const (
	RolePrimary   MirrorRole = "Primary"
	RoleSecondary MirrorRole = "Secondary"
)

// MirrorState is what a site is.
type MirrorState string

const (
	// MirrorPrimary is for the site whose volumes can be written.
	MirrorPrimary MirrorState = "Primary"
	// MirrorDemoting is for a site that waits for its pods to stop, and then takes the last state of each volume.
	MirrorDemoting MirrorState = "Demoting"
	// MirrorDemoted is for a site that writes no more, and whose peer has not been promoted yet.
	MirrorDemoted MirrorState = "Demoted"
	// MirrorSecondary is for a site that receives copies.
	MirrorSecondary MirrorState = "Secondary"
	// MirrorPromoting is for a site that is making its copies usable.
	MirrorPromoting MirrorState = "Promoting"
	// MirrorResyncing is for a site that is putting its own writes in the trash, in order to receive copies again.
	MirrorResyncing MirrorState = "Resyncing"
)

// Annotations on a Mirror that approve a loss. Each takes effect only while its value is status.epoch, so that one left in
// Git does nothing later.
const (
	// AnnotationForcePromotion lets a site be promoted without the other's last writes.
	AnnotationForcePromotion = "keelson.dev/force-promotion"
	// AnnotationResync lets a site whose volumes have diverged give them up for the other's.
	AnnotationResync = "keelson.dev/resync"
)

// MirrorStatus is the observed state of a Mirror.
type MirrorStatus struct {
	Status `json:",inline"`

	// Cluster is the name of the StorageCluster that holds the volumes.
	Cluster string      `json:"cluster,omitempty"`
	State   MirrorState `json:"state,omitempty"`
	// PeerState is that of the other site. It is absent if that has no such Mirror, or cannot be reached.
	PeerState MirrorState `json:"peerState,omitempty"`
	// Epoch changes with each promotion and each resync.
	Epoch string `json:"epoch,omitempty"`
	// Diverged is true if each site may have writes that the other lacks. Neither is overwritten.
	Diverged bool `json:"diverged,omitempty"`
	// Sending is true on a site that has been demoted, until the other is known to have its last writes.
	Sending bool `json:"sending,omitempty"`
	// LastSync is the time up to which the secondary has every write, of all that it has a copy of.
	LastSync *metav1.Time `json:"lastSync,omitempty"`
	// Volumes lists what is mirrored.
	Volumes []MirroredVolume `json:"volumes,omitempty"`
	// Buckets lists those that are open only on the primary. Their ObjectStores replicate them.
	Buckets []MirroredBucket `json:"buckets,omitempty"`
	// Missing names the claims whose data has not reached this site. They get no empty volume unless they ask for one.
	Missing []string `json:"missing,omitempty"`
}

// MirroredVolume is a claim's volume, or the copy of one.
type MirroredVolume struct {
	// Claim is the name of the PersistentVolumeClaim.
	Claim string `json:"claim"`
	// Handle is that of the volume on this site.
	Handle string `json:"handle"`
	// Size is the volume's capacity.
	Size resource.Quantity `json:"size"`
	// LastSync is the time at which the volume held what the secondary's copy holds. It is absent until there is a whole copy.
	LastSync *metav1.Time `json:"lastSync,omitempty"`
}

// MirroredBucket is a Bucket, or the copy of one.
type MirroredBucket struct {
	// Name is that of the Bucket.
	Name string `json:"name"`
	// LastSync is the time up to which the secondary has every write. It is absent until there is a whole copy.
	LastSync *metav1.Time `json:"lastSync,omitempty"`
}

// Every returns the interval.
func (m *Mirror) Every() time.Duration {
	if m.Spec.Interval == nil {
		return 5 * time.Minute
	}
	return m.Spec.Interval.Duration
}

// IsWritable reports whether this site's pods may use the volumes.
func (m *Mirror) IsWritable() bool {
	return m.Spec.Role == RolePrimary && m.Status.State == MirrorPrimary
}

// CommonStatus returns the part of the status that every kind has.
func (m *Mirror) CommonStatus() *Status { return &m.Status.Status }

// MirrorList is a list of Mirrors.
// +kubebuilder:object:root=true
type MirrorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Mirror `json:"items"`
}
