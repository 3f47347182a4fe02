// Package helm finds the values of Rook's cluster chart in a Flux HelmRelease or an Argo CD Application.
package helm

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

const chartName = "rook-ceph-cluster"

// Release is one use of the chart. Its Namespace is empty if it is not known.
type Release struct {
	Values    input.Value
	Namespace string
}

var chartKeys = []string{"cephClusterSpec", "cephBlockPools", "cephECBlockPools", "cephFileSystems", "cephObjectStores", "cephImage", "operatorNamespace"}

func hasChartKey(values *manifests.Node) bool {
	return slices.ContainsFunc(chartKeys, func(key string) bool { return values.Get(key) != nil })
}

// IsValues reports whether these are the chart's values, or those of a chart that depends on it.
func IsValues(values *manifests.Node) bool {
	return hasChartKey(values) || hasChartKey(values.Get(chartName))
}

// Own returns the chart's part of the values.
func Own(values input.Value) input.Value {
	if hasChartKey(values.Node().Get(chartName)) {
		return values.Get(chartName)
	}
	return values
}

// IsFluxRelease reports whether the spec of a HelmRelease is for the chart.
func IsFluxRelease(spec *manifests.Node) bool {
	return IsValues(spec.Get("values")) || path.Base(spec.Get("chart").Get("spec").Get("chart").String()) == chartName ||
		strings.Contains(spec.Get("chartRef").Get("name").String(), chartName)
}

// Flux reads the spec of a HelmRelease.
func Flux(spec input.Value, namespace string) Release {
	for _, field := range []string{"valuesFrom", "postRenderers"} {
		spec.Get(field).Forbid("what this changes is not in the input, and might select fewer disks or ask for encryption; convert the output of `helm get manifest`")
	}
	spec.Get("chart", "spec", "valuesFiles").Forbid("these values are not in the input; convert the output of `helm get manifest`")
	dropOthers(spec, "Flux", "values", "targetNamespace")
	return Release{Own(spec.Get("values")), cmp.Or(spec.Get("targetNamespace").Text(), namespace)}
}

func dropOthers(settings input.Value, tool string, kept ...string) {
	for _, key := range settings.Keys() {
		if !slices.Contains(kept, key) {
			settings.Get(key).Drop("left out: it is a setting of %s", tool)
		}
	}
}
