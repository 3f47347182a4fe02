package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition types. Every kind has the first three, which kstatus reads.
const (
	// ConditionReady is true when the object can be used now.
	ConditionReady = "Ready"
	// ConditionReconciling is true while work goes on that needs nobody's help.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when part of the spec cannot be met until somebody acts.
	ConditionStalled = "Stalled"
	// ConditionDegraded is true while a cluster has a fault, or while some of an object's data has too few copies.
	ConditionDegraded = "Degraded"
	// ConditionMeasured is false while a cluster's figures are only the last ones known.
	ConditionMeasured = "Measured"
	// ConditionRedundant is false when the loss of one node or disk can lose data.
	ConditionRedundant = "Redundant"
	// ConditionSizesEnforced says whether a Filesystem keeps each claim to its size.
	ConditionSizesEnforced = "SizesEnforced"
	// ConditionKeepsDeleted says whether a Filesystem's driver has a trash, without which keepDeleted has no effect.
	ConditionKeepsDeleted = "KeepsDeleted"
	// ConditionNotice explains what is unusual but needs no action, such as a warning that is expected.
	ConditionNotice = "Notice"
	// ConditionInUse is true while a cluster holds volumes or Buckets, which it names.
	ConditionInUse = "InUse"
	// ConditionRetiring is there while spec.retire has work left: true with its progress, false with a refusal.
	ConditionRetiring = "Retiring"
	// ConditionDrainable says whether a StorageNode's daemons can be evicted now.
	ConditionDrainable = "Drainable"
)

// Status is the part of the status that every kind has.
type Status struct {
	// ObservedGeneration is the generation that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Capacity is an amount of space. Used and Available are rounded, so that small changes cause no writes.
type Capacity struct {
	Total     resource.Quantity `json:"total"`
	Used      resource.Quantity `json:"used"`
	Available resource.Quantity `json:"available"`
}
