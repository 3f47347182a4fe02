// Package datastatus turns what a driver says about stored data into the status of a Pool, Filesystem or ObjectStore,
// and holds the figures that a StorageCluster shows in the same way. It reads and writes nothing.
package datastatus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// Data is a Pool, Filesystem or ObjectStore, by the parts that the three have in common.
type Data struct {
	Object kit.Object
	Owner  owned.Owner
	Status *v1alpha1.DataStatus
	Policy v1alpha1.DeletionPolicy
	// Coding is nil for data that is replicated.
	Coding *v1alpha1.ErasureCoding
	// Existing is empty for data that Keelson makes itself.
	Existing v1alpha1.ForeignName
}

// Of takes a Pool, a Filesystem or an ObjectStore.
func Of(object kit.Object) Data {
	d := Data{Object: object, Owner: owned.Of(object)}
	switch o := object.(type) {
	case *v1alpha1.Pool:
		d.Status, d.Policy, d.Coding, d.Existing = &o.Status.DataStatus, o.Spec.DeletionPolicy, o.Spec.ErasureCoded, o.Spec.Existing
	case *v1alpha1.Filesystem:
		d.Status, d.Policy, d.Coding, d.Existing = &o.Status.DataStatus, o.Spec.DeletionPolicy, o.Spec.ErasureCoded, o.Spec.Existing
	case *v1alpha1.ObjectStore:
		d.Status, d.Policy, d.Coding, d.Existing = &o.Status.DataStatus, o.Spec.DeletionPolicy, o.Spec.ErasureCoded, o.Spec.Existing
	}
	return d
}

// ExplainLayout turns a lack of disks into a wait for as long as the cluster is still taking disks in. It leaves out
// the driver's advice, which is to add what may be about to arrive.
func ExplainLayout(cluster *v1alpha1.StorageCluster, err error) error {
	starting := !kit.IsTrue(cluster, v1alpha1.ConditionReady) && kit.IsTrue(cluster, v1alpha1.ConditionReconciling)
	growing := starting || cluster.Status.JoiningNodes > 0 || cluster.Status.ObservedGeneration != cluster.Generation
	if !growing || !errors.Is(err, driver.ErrTopology) {
		return err
	}
	return kit.Waiting("WaitingForDisks", "StorageCluster %[1]s does not have enough disks or failure domains for this layout yet, "+
		"and nodes or disks are still joining it. `keelson status %[1]s` shows their progress", cluster.Name)
}

// Record puts a driver's answer in the status, or says why there is none. notApplied is why the spec is not in force,
// which also explains data that does not exist.
func (d Data) Record(state driver.DataState, err, notApplied error) error {
	if errors.Is(err, driver.ErrNotFound) {
		return cmp.Or(notApplied, kit.Waiting("Creating", "The %s is being made", d.Owner.Kind))
	} else if err != nil {
		return err
	}
	d.Status.Capacity = Capacity(state.Space, d.Status.Capacity)
	d.Status.StoredAs, d.Coding = state.Names, cmp.Or(state.Coding, d.Coding)
	d.recordProtection(state)
	return nil
}

// recordProtection says how well the data is protected now, which may be less than its layout asks for.
func (d Data) recordProtection(state driver.DataState) {
	missing := state.Shortfall.Missing
	d.Status.Replicas, d.Status.Protection, d.Status.MissingCopies = state.Replicas, state.Protection, int32(missing)
	whole, needed, one, many := int(state.Replicas), 1, "copy", "copies"
	if c := d.Coding; c != nil {
		whole, needed, one, many = int(c.DataChunks+c.CodingChunks), int(c.DataChunks), "chunk", "chunks"
	}
	left := max(whole-missing, 0)
	if missing == 0 {
		kit.SetCondition(d.Object, v1alpha1.ConditionDegraded, false, "AllCopies", "")
	} else {
		amount := fmt.Sprintf("%d %s of %d", left, many, whole)
		if left == 1 {
			amount = fmt.Sprintf("1 %s of %d", one, whole)
		}
		if state.Shortfall.Estimated {
			amount = "about " + amount
		}
		d.Status.Protection = "degraded: " + amount
		kit.SetCondition(d.Object, v1alpha1.ConditionDegraded, true, "CopiesMissing",
			"Some data has "+amount+" in reach. The StorageCluster's status says why")
	}
	switch {
	case state.NoRedundancy:
		kit.SetCondition(d.Object, v1alpha1.ConditionRedundant, false, "NoRedundancy",
			"There is one copy, so no redundancy: losing one disk loses data")
	case missing > 0 && left <= needed:
		kit.SetCondition(d.Object, v1alpha1.ConditionRedundant, false, "NoneToSpare",
			"Until the missing "+many+" are back, losing one more disk can lose data")
	default:
		kit.SetCondition(d.Object, v1alpha1.ConditionRedundant, true, "Redundant", "")
	}
}

// HoldsUpDeletion returns the error of a driver's release, unless the deletion need not wait for it. Keeping the data
// needs nothing of a cluster that is down, and neither does erasing what was never made in one that never answered.
func (d Data) HoldsUpDeletion(cluster *v1alpha1.StorageCluster, err error) error {
	neverMade := d.Status.Protection == "" && cluster.Status.Health == ""
	if kit.IsWaiting(err) && (d.Policy != v1alpha1.Delete || neverMade) {
		return nil
	}
	return err
}

// Capacity keeps the figures last shown until they are off by a thousandth of the total, so that a cluster at rest
// causes no writes.
func Capacity(space driver.Space, shown *v1alpha1.Capacity) *v1alpha1.Capacity {
	if space.Total == 0 {
		return shown
	}
	near := func(q resource.Quantity, bytes int64) bool {
		return max(q.Value()-bytes, bytes-q.Value()) <= max(space.Total/1000, roundingUnit(bytes))
	}
	if shown != nil && near(shown.Total, space.Total) && near(shown.Used, space.Used) && near(shown.Available, space.Available) {
		return shown
	}
	return &v1alpha1.Capacity{Total: Rounded(space.Total), Used: Rounded(space.Used), Available: Rounded(space.Available)}
}

// roundingUnit is the largest binary unit, from MiB up, of which bytes holds at least ten.
func roundingUnit(bytes int64) int64 {
	unit := int64(1 << 20)
	for bytes/unit >= 10<<10 {
		unit <<= 10
	}
	return unit
}

// Rounded gives a size with two to five digits.
func Rounded(bytes int64) resource.Quantity {
	unit := roundingUnit(bytes)
	return *resource.NewQuantity((bytes+unit/2)/unit*unit, resource.BinarySI)
}

// Retained counts the data that has outlived its object, and lists as much of it as the API allows.
func Retained(items []v1alpha1.RetainedItem) *v1alpha1.Retained {
	const most = 100
	if len(items) == 0 {
		return nil
	}
	slices.SortFunc(items, func(a, b v1alpha1.RetainedItem) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.BucketName, b.BucketName))
	})
	return &v1alpha1.Retained{Count: int32(len(items)), Items: items[:min(len(items), most)]}
}
