package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The kinds that a claim or a Bucket can name in its dataSourceRef.
const (
	KindBackup       = "Backup"
	KindBackupPolicy = "BackupPolicy"
)

// Annotations that ask for work on a Backup.
const (
	// AnnotationVerify on a Backup asks for a verification whenever its value changes.
	AnnotationVerify = "keelson.dev/verify"
	// AnnotationErase on a Backup erases its data and deletes it, if the value is the Backup's UID.
	AnnotationErase = "keelson.dev/erase"
	// AnnotationRestore on a new claim or an empty Bucket takes the place of its dataSourceRef. Its value is
	// NAMESPACE/BACKUP/NAME, where NAME is that of a claim or Bucket in the Backup.
	AnnotationRestore = "keelson.dev/restore"
)

// ReasonNotOwn is why a Backup is Stalled that another Kubernetes cluster has taken, and that this one is asked to erase.
const ReasonNotOwn = "NotOwn"

// ReasonQueued is why a Backup waits for another to finish, or for a mover.
const ReasonQueued = "Queued"

// AnnotationTakenOf on a Backup's VolumeSnapshot names its claim.
const AnnotationTakenOf = "keelson.dev/taken-of"

// Backup is one restore point of a namespace's claims and Buckets. Make one to back up now; it is Ready once it can be
// restored. Deleting it deletes its VolumeSnapshots, and erases nothing in the target, from which it is listed again.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 100",message="the name must be at most 100 characters"
// +kubebuilder:printcolumn:name=Policy,type=string,JSONPath=`.spec.policy`
// +kubebuilder:printcolumn:name=Target,type=string,JSONPath=`.status.target`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Taken,type=date,JSONPath=`.status.takenAt`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BackupSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status BackupStatus `json:"status,omitzero"`
}

// BackupSpec is the desired state of a Backup.
// +kubebuilder:validation:XValidation:rule="has(self.found) == has(oldSelf.found) && (!has(self.found) || self.found == oldSelf.found)",message="found cannot change"
type BackupSpec struct {
	// Policy names the BackupPolicy that says what to back up, and where.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="policy cannot change"
	Policy string `json:"policy"`

	// SharedWith lists the other namespaces whose claims and Buckets may be filled from this Backup.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	SharedWith []string `json:"sharedWith,omitempty"`

	// Found is set by Keelson on a Backup that it has found in a target. Such a Backup takes no new copy.
	Found *FoundBackup `json:"found,omitempty"`
}

// FoundBackup locates a backup of this namespace in a target.
type FoundBackup struct {
	// Target is the name of the BackupTarget.
	// +kubebuilder:validation:MaxLength=40
	Target string `json:"target"`
	// ID is the backup's status.id.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
}

// BackupStatus is the observed state of a Backup.
type BackupStatus struct {
	Status `json:",inline"`

	RestorePoint `json:",inline"`

	// Target is the name of the BackupTarget that holds the data. It is empty if there are only snapshots.
	Target string `json:"target,omitempty"`
	// Repository is the restic repository, as a path below the target's URL.
	Repository string `json:"repository,omitempty"`
	// Verification is the one that is running, or else the last.
	Verification *Verification `json:"verification,omitempty"`
	// Mover is the state of the pod that works on this Backup.
	Mover MoverStatus `json:"mover,omitzero"`
}

// RestorePoint is what a Backup holds.
type RestorePoint struct {
	// ID identifies the backup in every Kubernetes cluster.
	ID string `json:"id,omitempty"`
	// Origin is the ID of the Kubernetes cluster that took it.
	Origin string `json:"origin,omitempty"`
	// TakenAt is when it was begun. No data in it is older.
	TakenAt *metav1.Time `json:"takenAt,omitempty"`
	// CompletedAt is when all of it had been stored.
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
	// BytesRead is how much was read from the volumes and Buckets.
	// +optional
	BytesRead int64 `json:"bytesRead"`
	// BytesUploaded is how much was sent to the target.
	// +optional
	BytesUploaded int64 `json:"bytesUploaded"`
	// Items are the claims and Buckets.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Items []BackupItem `json:"items,omitempty"`
	// Skipped names the first hundred selected claims and Buckets that were left out, each with the reason.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Skipped []string `json:"skipped,omitempty"`
	// Incomplete is true if any of them was left out because taking it kept failing.
	Incomplete bool `json:"incomplete,omitempty"`
}

// DataForm is the form in which a claim's or a Bucket's data is backed up.
// +kubebuilder:validation:Enum=Image;Files;Objects
type DataForm string

const (
	// FormImage is for the volumes of a Pool, FormFiles for those of a Filesystem, and FormObjects for Buckets.
	FormImage   DataForm = "Image"
	FormFiles   DataForm = "Files"
	FormObjects DataForm = "Objects"
)

// Consistency says how data was taken. With Frozen, it is from the same instant as the other claims of its pods, and its
// filesystem was flushed. With Snapshot, it is from one instant, but its node did not answer, so unflushed writes are
// missing. With Live, it was copied while it could change.
// +kubebuilder:validation:Enum=Frozen;Snapshot;Live
type Consistency string

const (
	TakenFrozen   Consistency = "Frozen"
	TakenSnapshot Consistency = "Snapshot"
	TakenLive     Consistency = "Live"
)

// Damage is what a verification has found. With Missing, the target has lost some of the data. With Differs, a restore
// gave other data than was backed up.
// +kubebuilder:validation:Enum=Missing;Differs
type Damage string

const (
	DamageMissing Damage = "Missing"
	DamageDiffers Damage = "Differs"
)

// BackupItem is one claim or Bucket in a Backup.
type BackupItem struct {
	// Name is the name of the claim or Bucket.
	Name string   `json:"name"`
	Form DataForm `json:"form"`
	// Size is a claim's capacity in bytes.
	Size        int64       `json:"size,omitempty"`
	Consistency Consistency `json:"consistency,omitempty"`
	// Manifest is the claim or Bucket, without what Kubernetes and Keelson have added to it.
	// +kubebuilder:pruning:PreserveUnknownFields
	Manifest runtime.RawExtension `json:"manifest"`

	// Volume is the handle of a claim's volume.
	Volume string `json:"volume,omitempty"`
	// Group is the same for the claims whose snapshots are taken at one instant, and 0 for what is copied live.
	Group int32 `json:"group,omitempty"`
	// VolumeSnapshot names the claim's VolumeSnapshot, for as long as the Backup keeps one.
	VolumeSnapshot string `json:"volumeSnapshot,omitempty"`
	// ResticID is the ID of the restic snapshot that holds the data.
	ResticID string `json:"resticID,omitempty"`
	Damage   Damage `json:"damage,omitempty"`
}

// Verification is one check of a Backup.
type Verification struct {
	// Request is the value of the annotation keelson.dev/verify that it answers.
	Request string `json:"request"`
	// StartedAt is when it began.
	StartedAt metav1.Time `json:"startedAt"`
	// Steps counts the steps that are done. The first reads the whole repository, and each further one restores an item.
	Steps int32 `json:"steps,omitempty"`
	// EndedAt is when the last step was done.
	EndedAt *metav1.Time `json:"endedAt,omitempty"`
	// Passed is true if it has ended, and has found this Backup whole.
	Passed bool `json:"passed,omitempty"`
	// Failure says why it could not be carried out.
	Failure string `json:"failure,omitempty"`
	// Found describes the damage that it has found in the target, whether or not that affects this Backup.
	Found string `json:"found,omitempty"`
}

// BackupReference names the Backup from which a Bucket is filled.
type BackupReference struct {
	// APIGroup may be given as in a claim's dataSourceRef.
	// +kubebuilder:validation:Enum=keelson.dev
	APIGroup string `json:"apiGroup,omitempty"`
	// Kind is Backup, or BackupPolicy for that policy's newest Backup.
	// +kubebuilder:validation:Enum=Backup;BackupPolicy
	Kind string `json:"kind"`
	// Name is the name of that object, in the Bucket's namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=100
	Name string `json:"name"`
}

// BucketRestore is the state of the filling of a Bucket.
type BucketRestore struct {
	// Request says what the Bucket has asked for.
	Request string `json:"request"`
	// Annotated is true if it has asked through the annotation keelson.dev/restore.
	Annotated bool `json:"annotated,omitempty"`
	// Source is the data that was chosen for it.
	Source *RestoreSource `json:"source,omitempty"`
	// Outcome is empty until the request has been settled. It is Restored, NotEmpty if the bucket already held objects and
	// was left alone, or NoBackup if there has never been one.
	Outcome RestoreOutcome `json:"outcome,omitempty"`
	// Mover is the state of the pod that fills the bucket.
	Mover MoverStatus `json:"mover,omitzero"`
}

// RestoreOutcome is how the filling of a Bucket has ended.
// +kubebuilder:validation:Enum=Restored;NotEmpty;NoBackup
type RestoreOutcome string

const (
	Restored        RestoreOutcome = "Restored"
	RestoreNotEmpty RestoreOutcome = "NotEmpty"
	RestoreNoBackup RestoreOutcome = "NoBackup"
)

// RestoreSource locates the data of one item.
type RestoreSource struct {
	// Backup is the name of the Backup.
	Backup string `json:"backup"`
	// Target is the name of the BackupTarget.
	Target string `json:"target,omitempty"`
	// Repository is the restic repository, as a path below the target's URL.
	Repository string `json:"repository,omitempty"`
	// ResticID is the ID of the restic snapshot.
	ResticID string `json:"resticID,omitempty"`
}

// IsBucket tells a Bucket from a claim, which may have the same name.
func (i BackupItem) IsBucket() bool { return i.Form == FormObjects }

// String is a phrase such as "claim data".
func (i BackupItem) String() string {
	if i.IsBucket() {
		return "Bucket " + i.Name
	}
	return "claim " + i.Name
}

// Item returns nil if there is no claim, or no Bucket, of that name.
func (p *RestorePoint) Item(name string, bucket bool) *BackupItem {
	if i := slices.IndexFunc(p.Items, func(item BackupItem) bool { return item.Name == name && item.IsBucket() == bucket }); i >= 0 {
		return &p.Items[i]
	}
	return nil
}

// Damaged describes the items that a verification has found damaged.
func (p *RestorePoint) Damaged() (names []string) {
	for _, item := range p.Items {
		if item.Damage != "" {
			names = append(names, item.String())
		}
	}
	return names
}

// IsErasing reports whether the Backup's data is to be erased.
func (b *Backup) IsErasing() bool {
	return b.UID != "" && b.Annotations[AnnotationErase] == string(b.UID)
}

// CommonStatus returns the part of the status that every kind has.
func (b *Backup) CommonStatus() *Status { return &b.Status.Status }

// BackupList is a list of Backups.
// +kubebuilder:object:root=true
type BackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Backup `json:"items"`
}
