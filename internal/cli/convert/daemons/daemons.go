// Package daemons converts the settings of daemons: their placement, resources and metadata, and Ceph's options.
package daemons

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// Settings fills in those of one cluster.
type Settings struct{ Spec *v1alpha1.StorageClusterSpec }

// TakeAll reads the maps of a Rook cluster that are keyed by daemon.
func (k Settings) TakeAll(spec input.Value) {
	for _, daemon := range []string{v1alpha1.AllDaemons, "mon", "mgr", "osd", "mds", "rgw"} {
		k.Take(daemon, func(field string) input.Value { return spec.Get(field, daemon) })
		Adopt(&k.Spec.PriorityClassNames, daemon, spec.Get("priorityClassNames", daemon), input.Value.Text)
	}
	for _, daemon := range []string{v1alpha1.AllDaemons, "osd", "prepareosd"} {
		spec.Get("placement", daemon, "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution").
			Forbid("Keelson places daemons by their nodes only, so it could take the disks of more nodes; use nodeAffinity")
	}
	// Rook takes a node's disks only if its job that prepares them can run there.
	if job := spec.Get("placement", "prepareosd", "nodeAffinity"); job.Given() {
		k.setAffinity("osd", both(job, k.Spec.Placement["osd"].NodeAffinity, input.Decode[*corev1.NodeAffinity](job)))
	}
	k.separateAffinities(spec.Get("placement", v1alpha1.AllDaemons, "nodeAffinity"), spec.Get("storage", "onlyApplyOSDPlacement").Flag())
}

// Take reads the settings of one type of daemon.
func (k Settings) Take(daemon string, field func(name string) input.Value) {
	Adopt(&k.Spec.Placement, daemon, field("placement"), Placement)
	Adopt(&k.Spec.Resources, daemon, field("resources"), resources)
	Adopt(&k.Spec.Annotations, daemon, field("annotations"), Metadata)
	Adopt(&k.Spec.Labels, daemon, field("labels"), Metadata)
}

// Adopt sets a daemon's entry in one of a cluster's maps. Several filesystems may ask for the same one.
func Adopt[T any](entries *map[string]T, daemon string, v input.Value, read func(input.Value) T) {
	var zero T
	entry := read(v)
	switch have, taken := (*entries)[daemon]; {
	case equality.Semantic.DeepEqual(entry, zero):
	case !taken:
		put(entries, daemon, entry)
	case !equality.Semantic.DeepEqual(entry, have):
		v.Decide("left out: a cluster has one such setting for every %s, and an earlier object gave another", daemon)
	}
}

// separateAffinities copies the affinity of "all" to each daemon, if any has its own. In Rook a
// monitor's or a manager's takes the place of that one, and in Keelson both would apply.
func (k Settings) separateAffinities(at input.Value, osdAlone bool) {
	of := func(daemon string) *corev1.NodeAffinity { return k.Spec.Placement[daemon].NodeAffinity }
	all := of(v1alpha1.AllDaemons)
	if all == nil || (of("mon") == nil && of("mgr") == nil && !osdAlone) {
		return
	}
	k.setAffinity(v1alpha1.AllDaemons, nil)
	for _, daemon := range []string{"mon", "mgr"} {
		if of(daemon) == nil {
			k.setAffinity(daemon, all)
		}
	}
	if !osdAlone {
		k.setAffinity("osd", both(at, all, of("osd")))
	}
}

func (k Settings) setAffinity(daemon string, affinity *corev1.NodeAffinity) {
	entry := k.Spec.Placement[daemon]
	entry.NodeAffinity = affinity
	put(&k.Spec.Placement, daemon, entry)
	if affinity == nil && len(entry.Tolerations) == 0 {
		delete(k.Spec.Placement, daemon)
	}
}

// both returns the affinity for nodes that suit a and b.
func both(at input.Value, a, b *corev1.NodeAffinity) *corev1.NodeAffinity {
	const mostTerms = 256
	if a == nil || equality.Semantic.DeepEqual(a, b) {
		return b
	}
	if b == nil {
		return a
	}
	out := a.DeepCopy()
	out.PreferredDuringSchedulingIgnoredDuringExecution = append(out.PreferredDuringSchedulingIgnoredDuringExecution, b.PreferredDuringSchedulingIgnoredDuringExecution...)
	first, second := a.RequiredDuringSchedulingIgnoredDuringExecution, b.RequiredDuringSchedulingIgnoredDuringExecution
	switch {
	case first == nil:
		out.RequiredDuringSchedulingIgnoredDuringExecution = second
	case second == nil:
	case len(first.NodeSelectorTerms)*len(second.NodeSelectorTerms) > mostTerms:
		at.Refuse("together with the OSDs' other affinity, this makes more than %d terms", mostTerms)
	default:
		var terms []corev1.NodeSelectorTerm
		for _, x := range first.NodeSelectorTerms {
			for _, y := range second.NodeSelectorTerms {
				terms = append(terms, corev1.NodeSelectorTerm{
					MatchExpressions: slices.Concat(x.MatchExpressions, y.MatchExpressions), MatchFields: slices.Concat(x.MatchFields, y.MatchFields),
				})
			}
		}
		out.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms = terms
	}
	return out
}

// Placement reads the parts of a placement that Keelson has.
func Placement(v input.Value) v1alpha1.Placement {
	return v1alpha1.Placement{NodeAffinity: input.Decode[*corev1.NodeAffinity](v.Get("nodeAffinity")), Tolerations: input.Decode[[]corev1.Toleration](v.Get("tolerations"))}
}

func resources(v input.Value) v1alpha1.Resources {
	list := func(v input.Value) (amounts corev1.ResourceList) {
		for _, name := range v.Entries() {
			if q := v.Get(name).Quantity(); q != nil {
				put(&amounts, corev1.ResourceName(name), *q)
			}
		}
		return amounts
	}
	return v1alpha1.Resources{Requests: list(v.Get("requests")), Limits: list(v.Get("limits"))}
}

// Metadata reads labels or annotations.
func Metadata(v input.Value) (m v1alpha1.Metadata) {
	for _, key := range v.Entries() {
		put(&m, key, v1alpha1.MetadataValue(v.Get(key).Text()))
	}
	return m
}

// Options reads a gateway's own settings.
func Options(v input.Value) (options v1alpha1.DaemonOptions) {
	if p := Placement(v.Get("placement")); p.NodeAffinity != nil || len(p.Tolerations) > 0 {
		options.Placement = &p
	}
	if r := resources(v.Get("resources")); len(r.Requests)+len(r.Limits) > 0 {
		options.Resources = &r
	}
	return options
}

// NoteSharedAffinity tells of a difference: Rook keeps a cluster's placement to the cluster's own daemons.
func (k Settings) NoteSharedAffinity(own input.Value) {
	if own.Given() && k.Spec.Placement[v1alpha1.AllDaemons].NodeAffinity != nil {
		own.Decide("in Keelson the cluster's placement.all applies too, so a node must suit both")
	}
}
