package model

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
)

const (
	// Managers is the number of managers, if there are nodes enough.
	Managers = 2
	// MostActiveServers is the API's bound on a Filesystem's activeServers.
	MostActiveServers = 8
)

type amounts struct{ cpu, memory string }

var profiles = map[v1alpha1.Profile]map[string]amounts{
	v1alpha1.ProfileSmall: {
		"mon": {"50m", "256Mi"}, "mgr": {"50m", "384Mi"}, "osd": {"100m", "1Gi"},
		"mds": {"50m", "512Mi"}, "rgw": {"50m", "256Mi"}, "nfs": {"50m", "256Mi"}, "rbd-mirror": {"50m", "256Mi"},
	},
	v1alpha1.ProfileStandard: {
		"mon": {"200m", "2Gi"}, "mgr": {"100m", "1Gi"}, "osd": {"400m", "4Gi"},
		"mds": {"200m", "4Gi"}, "rgw": {"200m", "1Gi"}, "nfs": {"200m", "1Gi"}, "rbd-mirror": {"200m", "1Gi"},
	},
}

// Requests returns what a profile requests for one type of daemon.
func Requests(profile v1alpha1.Profile, daemonType string) corev1.ResourceList {
	of := profiles[cmp.Or(profile, v1alpha1.ProfileStandard)][daemonType]
	return corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(of.cpu), corev1.ResourceMemory: resource.MustParse(of.memory),
	}
}

// Monitors returns how many a cluster should have, given the number of nodes that could have one. Two
// would be less available than one.
func Monitors(spec *v1alpha1.StorageClusterSpec, nodes int) int {
	switch {
	case spec.Ceph.Monitors.Count > 0:
		return int(spec.Ceph.Monitors.Count)
	case nodes >= 3:
		return 3
	}
	return 1
}

// Width is the number of failure domains that a layout needs.
func Width(l v1alpha1.Layout) int {
	if l.ErasureCoded != nil {
		return int(l.ErasureCoded.DataChunks) + int(l.ErasureCoded.CodingChunks)
	}
	return int(cmp.Or(l.Replicas, v1alpha1.DefaultReplicas))
}

// MinSize is the fewest copies or chunks with which a pool still takes writes. The default is Ceph's own.
func MinSize(l v1alpha1.Layout) int {
	if l.MinAvailable > 0 {
		return int(l.MinAvailable)
	}
	if l.ErasureCoded != nil {
		return int(l.ErasureCoded.DataChunks + min(1, l.ErasureCoded.CodingChunks-1))
	}
	return Width(l) - Width(l)/2
}

// MetadataReplicas is the number of copies of the metadata, which survives as many losses as the data.
func MetadataReplicas(l v1alpha1.Layout) int {
	if l.ErasureCoded != nil {
		return max(int(l.ErasureCoded.CodingChunks)+1, v1alpha1.DefaultReplicas)
	}
	return Width(l)
}

// LargestStripe returns how much can be stored width times over, with no two copies in one domain. A
// domain that is larger than the result cannot be filled: it holds one whole copy, and the others the rest.
func LargestStripe(domains []int64, width int) int64 {
	var total int64
	for _, size := range domains {
		total += size
	}
	for _, size := range slices.Backward(slices.Sorted(slices.Values(domains))) {
		if size <= total/int64(width) {
			break
		}
		total, width = total-size, width-1
	}
	return total / int64(width)
}

// FullPercent is how full OSDs of this mean size may get before writes wait. It is Ceph's 95 from 50 GiB up.
//
// Clients go on writing for the seconds in which an OSD notices and the monitors tell them. Past 97% it drops
// even the writes that would free space, and at 100% it crashes and cannot start, so a GiB is left between.
func FullPercent(size int64) int {
	const failsafe, gibibyte = 97, 1 << 30
	return failsafe - int(min(max((100*gibibyte+size-1)/max(size, 1), 2), 27))
}

// MetadataServers returns the number that a Filesystem has: a standby follows each active one.
func MetadataServers(active int32) int { return 2 * int(max(active, 1)) }
