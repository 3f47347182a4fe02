package claims

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/convert/input"
)

const (
	// stateSize is that of the claim which takes the place of dataDir.
	stateSize   = "20Gi"
	stateVolume = "Each node also gets a filesystem volume of " + stateSize + " from the same class"
)

// Monitors says what becomes of the monitors' templates, once the spec has its storage and placement.
func Monitors(spec *v1alpha1.StorageClusterSpec, mon input.Value) {
	templates := []input.Value{mon.Get("volumeClaimTemplate")}
	for _, zone := range mon.Get("zones").Items() {
		templates = append(templates, zone.Get("volumeClaimTemplate"))
	}
	onClaims := func(e v1alpha1.Storage) bool { return e.Claims != nil }
	affinity := spec.Placement[model.TypeMon].NodeAffinity
	mayRunElsewhere := (affinity != nil && affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil) ||
		slices.ContainsFunc(spec.Storage, func(e v1alpha1.Storage) bool { return !onClaims(e) })
	const inSet = "a monitor keeps its store on the " + stateSize + " volume of its node's claim set"
	for _, template := range templates {
		switch {
		case !template.Given():
		case !slices.ContainsFunc(spec.Storage, onClaims):
			template.Lose("left out: a monitor keeps its store on its node, under dataDir, since no entry of storage has claims")
		case mayRunElsewhere:
			template.Lose("left out: %s, and under dataDir on a node that no entry with claims selects. A node that stands by gets no monitor", inSet)
		case !isMetBy(template.Get("spec"), spec.Storage):
			template.Lose("left out: %s, which is of the OSDs' class; this template asks for another class or a larger size", inSet)
		default:
			template.Drop("left out: %s", inSet)
		}
	}
}

// isMetBy reports whether the state volumes of all the entries are what a monitor's claim asks for.
func isMetBy(claim input.Value, entries []v1alpha1.Storage) bool {
	class := claim.Get("storageClassName").Text()
	size := claim.Get("resources", "requests", "storage").Or(claim.Get("resources", "limits", "storage")).Quantity()
	return (size == nil || size.Cmp(resource.MustParse(stateSize)) <= 0) &&
		!slices.ContainsFunc(entries, func(e v1alpha1.Storage) bool { return e.Claims.StorageClass != class })
}
