// Package pool makes, corrects, observes and erases the RADOS pools behind Pools, Filesystems and ObjectStores, and
// the manager's pool.
//
// Each of an object's pools carries a mark in its application metadata, such as keelson.v1.owner=Filesystem.shared.meta,
// which names the object and the pool's role. The mark is both the proof that Keelson may change or erase the pool and
// the record of what the object is called in Ceph: pools are found by their marks, and a name is derived only for a
// pool that has yet to be made. Marks are part of the OSD map, so they survive the loss of the monitors.
//
// Ceph cannot create and mark a pool in one command. So a record in the monitors' store, the intent, is written before
// the pool is made, vouches for it while it has no mark, and is removed once the mark has been seen. Earlier releases
// wrote only that record, so MarkRecorded migrates their pools in the same way as it finishes an interrupted creation.
// A pool with neither a mark nor an intent is somebody else's.
package pool

import (
	"cmp"
	"fmt"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Pools holds what this package keeps in memory about one cluster.
type Pools struct {
	// MayBeDegraded says whether a pool is among those with degraded objects, in a cluster that has some.
	// If it is nil, every pool may be.
	MayBeDegraded func(poolID int64) bool
	// erasing guards the setting that allows pools to be deleted.
	erasing turns.ByName
}

// Owner is a Pool, Filesystem or ObjectStore. Kind is one of driver's constants.
type Owner struct{ Kind, Name string }

// Spec is the pools that one object asks for, the data first and the metadata last. Those that Keelson makes have no
// names yet.
type Spec []target

// Owner returns the object that asks for them.
func (s Spec) Owner() Owner { return s[0].mark.Owner }

// OfPool gives an erasure-coded Pool a second pool, for its images' headers.
func OfPool(pool *v1alpha1.Pool) Spec {
	if data := pool.Spec.Existing; data != "" {
		return Existing(Owner{driver.KindPool, pool.Name}, string(data), string(cmp.Or(pool.Spec.ExistingMetadataPool, data)))
	}
	data := dataTarget(Owner{driver.KindPool, pool.Name}, pool.Spec.Layout)
	if data.erasure == nil {
		return Spec{data}
	}
	return Spec{data, data.companion(roleMeta, "")}
}

// OfFilesystem gives an erasure-coded Filesystem a third pool. Every file leaves a small record in a filesystem's
// first data pool, and an erasure-coded pool is too slow for that.
func OfFilesystem(fs *v1alpha1.Filesystem) Spec {
	data := dataTarget(Owner{driver.KindFilesystem, fs.Name}, fs.Spec.Layout)
	meta := data.companion(roleMeta, fs.Spec.MetadataDeviceClass)
	if data.erasure == nil {
		return Spec{data, meta}
	}
	return Spec{data, data.companion(roleRoot, fs.Spec.MetadataDeviceClass), meta}
}

// OfStore gives an ObjectStore one pool for its objects, and one whose namespaces hold everything else.
// radosgw would make seven, and share one between stores.
func OfStore(store *v1alpha1.ObjectStore) Spec {
	if zone := string(store.Spec.Existing); zone != "" {
		return Existing(Owner{driver.KindObjectStore, store.Name}, zone+".rgw.buckets.data", zone+".rgw.buckets.index")
	}
	data := dataTarget(Owner{driver.KindObjectStore, store.Name}, store.Spec.Layout)
	return Spec{data, data.companion(roleMeta, store.Spec.MetadataDeviceClass)}
}

// BlockUser is the Ceph user as which nodes mount a Pool's volumes. It follows the object's name, not the pool's.
func BlockUser(pool string) string { return "keelson.pool." + pool }

// FileUser is BlockUser for a Filesystem.
func FileUser(fs string) string { return "keelson.filesystem." + fs }

// target is one of Ceph's pools as it should be.
type target struct {
	name, application string
	// pool is the pool as it is, once it has been located. It is nil if the owner has none.
	pool *model.Pool
	// existing is true of a pool that somebody else has made. It is found by its name, and never gets the mark.
	existing bool
	// mark is empty for the manager's pool, which belongs to no object.
	mark mark
	// Either replicas or erasure is set.
	replicas int
	erasure  *v1alpha1.ErasureCoding
	// minAvailable is zero for Ceph's default.
	minAvailable int32
	domain       v1alpha1.FailureDomain
	class        string
	quota        int64
	compression  string
	// groups is the first number of placement groups, and the least that the autoscaler may leave.
	// Zero makes it follow the number of OSDs.
	groups, mostGroups int
}

func dataTarget(owner Owner, layout v1alpha1.Layout) target {
	t := target{
		application: applications[owner.Kind], mark: mark{owner, roleData},
		erasure: layout.ErasureCoded, minAvailable: layout.MinAvailable, domain: layout.FailureDomain, class: string(layout.DeviceClass),
	}
	if t.erasure == nil {
		t.replicas = int(cmp.Or(layout.Replicas, v1alpha1.DefaultReplicas))
	}
	if layout.Quota != nil {
		t.quota = layout.Quota.Value()
	}
	if layout.Compression != "none" {
		t.compression = layout.Compression
	}
	return t
}

// companion is a replicated pool for the metadata of this one, which survives as many losses.
func (t target) companion(role role, class v1alpha1.DeviceClass) target {
	c := target{
		application: t.application, mark: mark{t.mark.Owner, role}, replicas: model.MetadataReplicas(t.layout()),
		domain: t.domain, class: cmp.Or(string(class), t.class), groups: fewestGroups,
	}
	if t.minAvailable > 0 {
		// It goes on serving through as many losses, too.
		c.minAvailable = t.minAvailable + int32(c.replicas-t.width())
	}
	return c
}

func (t target) layout() v1alpha1.Layout {
	return v1alpha1.Layout{Replicas: int32(t.replicas), ErasureCoded: t.erasure, MinAvailable: t.minAvailable}
}

func (t target) width() int { return model.Width(t.layout()) }

// ruleName names the CRUSH rule, and the erasure-code profile, that pools of one shape share.
func (t target) ruleName() string {
	parts := []string{"keelson", model.CrushType(t.domain)}
	if t.erasure != nil {
		parts[0] += fmt.Sprintf("_k%dm%d", t.erasure.DataChunks, t.erasure.CodingChunks)
	}
	if t.class != "" {
		parts = append(parts, t.class)
	}
	return strings.Join(parts, "_")
}
