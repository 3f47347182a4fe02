package controller

import (
	"maps"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
)

// overlay merges the "all" entry of a map in the spec with that of one type of daemon.
func overlay(byDaemon map[string]v1alpha1.Metadata, daemonType string) map[string]string {
	merged := map[string]string{}
	for _, key := range []string{v1alpha1.AllDaemons, daemonType} {
		for name, value := range byDaemon[key] {
			merged[name] = string(value)
		}
	}
	return merged
}

// unknownDaemonKeys lists the keys in the spec's maps that name no daemon.
func unknownDaemonKeys(spec *v1alpha1.StorageClusterSpec, types []string) []string {
	var unknown []string
	check := func(field string, keys []string) {
		for _, key := range keys {
			if key != v1alpha1.AllDaemons && !slices.Contains(types, key) {
				unknown = append(unknown, "spec."+field+"."+key)
			}
		}
	}
	check("placement", slices.Sorted(maps.Keys(spec.Placement)))
	check("resources", slices.Sorted(maps.Keys(spec.Resources)))
	check("annotations", slices.Sorted(maps.Keys(spec.Annotations)))
	check("labels", slices.Sorted(maps.Keys(spec.Labels)))
	check("priorityClassNames", slices.Sorted(maps.Keys(spec.PriorityClassNames)))
	return unknown
}
