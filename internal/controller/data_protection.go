package controller

import (
	"fmt"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// recordProtection says how well the data is protected now, which may be less than its layout asks for.
func recordProtection(obj kit.Object, status *v1alpha1.DataStatus, state driver.DataState) {
	status.Replicas, status.Protection, status.MissingCopies = state.Replicas, state.Protection, int32(state.Shortfall.Missing)
	whole, needed, one, many := int(state.Replicas), 1, "copy", "copies"
	if coding := erasureCodingOf(obj); coding != nil {
		whole, needed, one, many = int(coding.DataChunks+coding.CodingChunks), int(coding.DataChunks), "chunk", "chunks"
	}
	left := max(whole-state.Shortfall.Missing, 0)
	if state.Shortfall.Missing == 0 {
		kit.SetCondition(obj, v1alpha1.ConditionDegraded, false, "AllCopies", "")
	} else {
		amount := fmt.Sprintf("%d %s of %d", left, many, whole)
		if left == 1 {
			amount = fmt.Sprintf("1 %s of %d", one, whole)
		}
		if state.Shortfall.Estimated {
			amount = "about " + amount
		}
		status.Protection = "degraded: " + amount
		kit.SetCondition(obj, v1alpha1.ConditionDegraded, true, "CopiesMissing", "Some data has "+amount+" in reach. The StorageCluster's status says why")
	}
	switch {
	case state.NoRedundancy:
		kit.SetCondition(obj, v1alpha1.ConditionRedundant, false, "NoRedundancy", "There is one copy, so no redundancy: losing one disk loses data")
	case state.Shortfall.Missing > 0 && left <= needed:
		kit.SetCondition(obj, v1alpha1.ConditionRedundant, false, "NoneToSpare", "Until the missing "+many+" are back, losing one more disk can lose data")
	default:
		kit.SetCondition(obj, v1alpha1.ConditionRedundant, true, "Redundant", "")
	}
}

func erasureCodingOf(obj kit.Object) *v1alpha1.ErasureCoding {
	switch holder := obj.(type) {
	case *v1alpha1.Pool:
		return holder.Spec.ErasureCoded
	case *v1alpha1.Filesystem:
		return holder.Spec.ErasureCoded
	case *v1alpha1.ObjectStore:
		return holder.Spec.ErasureCoded
	}
	return nil
}
