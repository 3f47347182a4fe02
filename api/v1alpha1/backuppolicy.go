package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BackupPolicy takes Backups of a namespace's claims and Buckets, and thins them. Deleting it erases no Backup.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40",message="the name must be at most 40 characters"
// +kubebuilder:printcolumn:name=Schedule,type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name=Target,type=string,JSONPath=`.spec.target`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Last Good,type=date,JSONPath=`.status.lastGood.takenAt`
// +kubebuilder:printcolumn:name=Verified,type=date,JSONPath=`.status.lastVerified.time`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type BackupPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BackupPolicySpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status BackupPolicyStatus `json:"status,omitzero"`
}

// BackupPolicySpec is the desired state of a BackupPolicy.
// +kubebuilder:validation:XValidation:rule="!has(self.verifyEvery) || has(self.target)",message="verifyEvery needs a target"
type BackupPolicySpec struct {
	// Schedule says when to take a Backup, in cron's five fields. Without it, the policy has only the Backups that you make.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^\s*(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|([-*?,/0-9A-Za-z]+\s+){4}[-*?,/0-9A-Za-z]+)\s*$')`,message="schedule must have cron's five fields, such as '0 3 * * *', or be a word such as @daily"
	Schedule string `json:"schedule,omitempty"`

	// TimeZone is that of the schedule and of keep, such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`

	Keep Keep `json:"keep,omitzero"`

	// Target names a BackupTarget. Without one, a Backup is only a VolumeSnapshot of each claim.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Target string `json:"target,omitempty"`

	// Selector selects claims and Buckets by their labels. If it is absent or empty, it selects all in the namespace.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// VerifyEvery is how often the newest Backup is restored into scratch space and checked.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,5}(h|m|s)){1,3}$') && duration(self) >= duration('1m')`,message="verifyEvery must be hours, minutes or seconds, at least 1m, such as 168h"
	VerifyEvery *metav1.Duration `json:"verifyEvery,omitempty"`
}

// Keep says which of a policy's Backups to keep. One that any field keeps stays, and the others are erased. If no field is
// set, all stay. Hours, days, weeks and months count only if they have a Backup.
type Keep struct {
	// Last keeps this many of the newest Backups.
	// +kubebuilder:validation:Minimum=0
	Last int32 `json:"last,omitempty"`
	// Hourly keeps the newest Backup of each of this many hours.
	// +kubebuilder:validation:Minimum=0
	Hourly int32 `json:"hourly,omitempty"`
	// Daily keeps the newest Backup of each of this many days.
	// +kubebuilder:validation:Minimum=0
	Daily int32 `json:"daily,omitempty"`
	// Weekly keeps the newest Backup of each of this many weeks, which start on Monday.
	// +kubebuilder:validation:Minimum=0
	Weekly int32 `json:"weekly,omitempty"`
	// Monthly keeps the newest Backup of each of this many months.
	// +kubebuilder:validation:Minimum=0
	Monthly int32 `json:"monthly,omitempty"`
}

// BackupPolicyStatus is the observed state of a BackupPolicy.
type BackupPolicyStatus struct {
	Status `json:",inline"`

	// LastScheduled is the time in the schedule for which a Backup was last made.
	LastScheduled *metav1.Time `json:"lastScheduled,omitempty"`
	// Due is the first time in the schedule after the last good Backup. Once it has passed, a Backup is running or late.
	Due *metav1.Time `json:"due,omitempty"`
	// LastGood is the newest Backup that this Kubernetes cluster has taken and that can be restored.
	LastGood *GoodBackup `json:"lastGood,omitempty"`
	// LastVerified describes the last verification that found a Backup whole.
	LastVerified *Verified `json:"lastVerified,omitempty"`
	// Unprotected names the first hundred of the selected claims and Buckets that the last good Backup lacks. It leaves out
	// claims that have no volume.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Unprotected []string `json:"unprotected,omitempty"`
}

// GoodBackup names a Backup that can be restored.
type GoodBackup struct {
	// Name is the Backup's name.
	Name string `json:"name"`
	// TakenAt is the time of the data in it.
	TakenAt metav1.Time `json:"takenAt"`
	// Claims names the claims that it holds.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Claims []string `json:"claims,omitempty"`
	// LeftOut counts the claims and Buckets that it had to leave out, and that hold data now.
	LeftOut int32 `json:"leftOut,omitempty"`
}

// Verified describes a verification that has passed.
type Verified struct {
	// Backup is the name of the Backup that was restored.
	Backup string `json:"backup"`
	// Time is when the verification ended.
	Time metav1.Time `json:"time"`
	// Took is how long it took.
	Took metav1.Duration `json:"took"`
}

// CommonStatus returns the part of the status that every kind has.
func (p *BackupPolicy) CommonStatus() *Status { return &p.Status.Status }

// LastBackups returns the time of the newest good Backup of each claim that has one.
func (l *BackupPolicyList) LastBackups() map[ClaimName]metav1.Time {
	last := map[ClaimName]metav1.Time{}
	for i := range l.Items {
		good := l.Items[i].Status.LastGood
		if good == nil {
			continue
		}
		for _, name := range good.Claims {
			if claim := (ClaimName{Namespace: l.Items[i].Namespace, Name: name}); good.TakenAt.After(last[claim].Time) {
				last[claim] = good.TakenAt
			}
		}
	}
	return last
}

// BackupPolicyList is a list of BackupPolicies.
// +kubebuilder:object:root=true
type BackupPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BackupPolicy `json:"items"`
}
