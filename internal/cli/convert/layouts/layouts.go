// Package layouts reads how the pools of Rook protect and place their data.
package layouts

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// domains go from the narrowest to the widest.
var domains = []v1alpha1.FailureDomain{v1alpha1.DomainDisk, v1alpha1.DomainHost, v1alpha1.DomainRack, v1alpha1.DomainZone}

// FailureDomain reads the name of one.
func FailureDomain(v input.Value) v1alpha1.FailureDomain {
	switch name := v1alpha1.FailureDomain(v.Text()); {
	case name == "osd" || name == "device":
		return v1alpha1.DomainDisk
	case name == "" || slices.Contains(domains, name):
		return name
	}
	v.Refuse("Keelson's failure domains are disk (osd), host, rack and zone, and another might give less redundancy; choose one, and label the nodes for it")
	return ""
}

// Replicated is the layout with this many copies.
func Replicated(copies int32) v1alpha1.Layout {
	return v1alpha1.Layout{Replicas: copies, AllowNoRedundancy: copies == 1}
}

// protection reads how a Rook pool of any age keeps its data safe.
func protection(pool input.Value) v1alpha1.Layout {
	copies, coded := pool.Get("replicated").Or(pool.Get("replication")), pool.Get("erasureCoded").Or(pool.Get("erasureCode"))
	layout := Replicated(copies.Get("size").Number())
	// A pool that has been stored has zeros for the kind that it does not use.
	if chunks := (v1alpha1.ErasureCoding{DataChunks: coded.Get("dataChunks").Number(), CodingChunks: coded.Get("codingChunks").Number()}); chunks != (v1alpha1.ErasureCoding{}) {
		layout.ErasureCoded = &chunks
	} else if layout.Replicas == 0 {
		pool.Reject("it gives neither replicated.size nor erasureCoded, so its redundancy is not known")
	}
	if safe := copies.Get("requireSafeReplicaSize"); safe.Flag() && layout.Replicas == 1 {
		safe.Refuse("it forbids the one replica that size asks for")
	}
	layout.FailureDomain = FailureDomain(pool.Get("failureDomain"))
	layout.DeviceClass = v1alpha1.DeviceClass(pool.Get("deviceClass").Text())

	if root := pool.Get("crushRoot"); root.Text() != "" && root.Text() != "default" {
		root.Refuse("Keelson has one CRUSH root, so the data would reach more disks; use a deviceClass")
	}
	copies.Get("hybridStorage").Forbid("a pool has one deviceClass in Keelson, so the data would reach other disks")
	for _, several := range []input.Value{copies.Get("replicasPerFailureDomain"), coded.Get("crushOSDsPerFailureDomain")} {
		if several.Number() > 1 {
			several.Refuse("Keelson puts one copy or chunk in each failure domain")
		}
	}
	RefuseMirroring(pool)
	if size := pool.Get("parameters", "size"); int(size.Number()) > model.Width(layout) {
		size.Refuse("it asks for more copies than replicated.size")
	} else {
		size.Drop("left out: replicated.size gives the number of copies")
	}
	if least := pool.Get("parameters", "min_size"); int(least.Number()) > model.Width(layout) {
		least.Refuse("it asks for more copies or chunks than the pool has")
	} else if int(least.Number()) > model.MinSize(layout) {
		layout.MinAvailable = least.Number()
	} else if int(least.Number()) < model.MinSize(layout) {
		least.Lose("left out: Keelson takes writes only with %d copies or chunks; to risk fewer, set minAvailable", model.MinSize(layout))
	}
	return layout
}

// RefuseMirroring checks the spec of a pool or a filesystem.
func RefuseMirroring(spec input.Value) {
	if enabled := spec.Get("mirroring", "enabled"); enabled.Flag() {
		enabled.Refuse("Keelson does not mirror to another cluster, which is less redundancy")
	}
}

// Data reads a pool that holds users' data.
func Data(pool input.Value) v1alpha1.Layout {
	layout := protection(pool)
	if quota := pool.Get("quotas", "maxSize").Or(pool.Get("quotas", "maxBytes")).Quantity(); quota != nil && !quota.IsZero() {
		layout.Quota = quota
	}
	switch mode := pool.Get("parameters", "compression_mode").Or(pool.Get("compressionMode")); mode.Text() {
	case "", "none":
	case "force":
		mode.Note("Keelson compresses in the mode aggressive, which spares what a client marks as incompressible")
		fallthrough
	case "aggressive":
		layout.Compression = cmp.Or(pool.Get("parameters", "compression_algorithm").Text(), "snappy")
	default:
		mode.Note("left out: Keelson compresses in the mode aggressive, or not at all")
	}
	return layout
}

// CheckMetadata compares a metadata pool with the one that Keelson derives from the data's layout, and
// returns its class if that is another.
func CheckMetadata(at input.Value, metadata, data v1alpha1.Layout) v1alpha1.DeviceClass {
	width := func(l v1alpha1.Layout) int {
		return slices.Index(domains, cmp.Or(l.FailureDomain, v1alpha1.DomainHost))
	}
	switch copies := int32(model.MetadataReplicas(data)); {
	case metadata.Replicas > copies:
		at.Reject("Keelson would keep %d copies of the metadata, not %d, which is less redundancy; give the data as many, or the metadata fewer", copies, metadata.Replicas)
	case width(metadata) > width(data) && metadata.Replicas > 1:
		at.Reject("Keelson gives the metadata the data's failureDomain, which is narrower and so less redundancy; give both the same")
	case metadata.Replicas < copies || width(metadata) < width(data):
		at.Note("Keelson keeps %d copies of the metadata, in the data's failureDomain", copies)
	}
	if metadata.DeviceClass == data.DeviceClass {
		return ""
	}
	return metadata.DeviceClass
}

// MetadataClass is CheckMetadata for a pool that has not been read yet.
func MetadataClass(pool input.Value, data v1alpha1.Layout) v1alpha1.DeviceClass {
	if !pool.Given() {
		return ""
	}
	pool.Get("parameters", "compression_mode").AcceptIf("none")
	return CheckMetadata(pool, protection(pool), data)
}

// KeepOnDelete accounts for Rook's switches that decide whether deleting an object erases its data.
func KeepOnDelete(spec input.Value, switches ...string) {
	for _, name := range switches {
		if keep := spec.Get(name); keep.Given() && !keep.Flag() {
			keep.Note("left out: deleting the object keeps the data, unless you set deletionPolicy: Delete")
		}
	}
}
