package daemons

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/claims"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// TakeDeviceSets reads the settings that Rook has for each set's OSDs, and Keelson only for all. It comes after TakeAll.
func (k Settings) TakeDeviceSets(spec input.Value) {
	sets := spec.Get("storage", "storageClassDeviceSets").Items()
	if len(sets) == 0 {
		return
	}
	for _, daemon := range []string{"osd", "prepareosd"} {
		if at := spec.Get("placement", daemon, "nodeAffinity"); at.Given() {
			at.Decide("Rook does not apply this to storageClassDeviceSets, and Keelson applies it to every OSD; remove it if the sets' nodes do not suit it")
		}
	}
	for _, set := range sets {
		k.tolerate(set.Get("placement", "tolerations"))
	}
	k.takeSetResources(sets, spec.Get("resources", "osd"))
}

// tolerate gives a set's tolerations to every daemon, because the others run on the nodes with storage by default.
func (k Settings) tolerate(at input.Value) {
	// A longer list is not valid, so searching it would only cost time.
	const longestUseful = 64
	all := k.Spec.Placement[v1alpha1.AllDaemons]
	before := len(all.Tolerations)
	for _, t := range input.Decode[[]corev1.Toleration](at) {
		same := func(other corev1.Toleration) bool { return equality.Semantic.DeepEqual(t, other) }
		if len(all.Tolerations) > longestUseful || !slices.ContainsFunc(all.Tolerations, same) {
			all.Tolerations = append(all.Tolerations, t)
		}
	}
	if len(all.Tolerations) == before {
		return
	}
	if slices.ContainsFunc(k.Spec.Storage, func(e v1alpha1.Storage) bool { return claims.SelectsEveryNode(e) && claims.HasOwnDevices(e) }) {
		at.Refuse("tolerations apply to every OSD, so with useAllNodes Keelson could take the disks of more nodes; list the nodes, or move these to placement.all to accept that")
		return
	}
	put(&k.Spec.Placement, v1alpha1.AllDaemons, all)
	at.Decide("these go to placement.all, since monitors and other daemons run on the nodes with storage too; Keelson's agent must tolerate the same taints")
}

// takeSetResources lets the first set that has resources override the cluster's, as each set does in Rook.
func (k Settings) takeSetResources(sets []input.Value, clusters input.Value) {
	taken := false
	for _, set := range sets {
		at := set.Get("resources")
		own := resources(at)
		switch same := equality.Semantic.DeepEqual(own, k.Spec.Resources["osd"]); {
		case len(own.Requests)+len(own.Limits) == 0:
			continue
		case same:
		case taken:
			at.Decide("left out: every OSD has the same resources, and an earlier set gave others")
		default:
			put(&k.Spec.Resources, "osd", own)
			clusters.Lose("left out: every OSD has the same resources, and %s overrides these", set.Key())
			if len(sets) > 1 || len(k.Spec.Storage) > 1 {
				at.Decide("these apply to every OSD, and not only to this set's")
			}
		}
		taken = true
	}
}
