package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"keelson.dev/keelson/api/v1alpha1"
)

// placement is the "all" entry of a spec's placement together with that of one type of daemon.
type placement struct {
	entries []v1alpha1.Placement
	// ownNodes is true if the daemon's own entry selects nodes, which then need not have storage.
	ownNodes bool
}

func placementOf(spec *v1alpha1.StorageClusterSpec, daemonType string) placement {
	own := spec.Placement[daemonType]
	return placement{
		entries:  []v1alpha1.Placement{spec.Placement[v1alpha1.AllDaemons], own},
		ownNodes: len(own.NodeSelector) > 0 || (own.NodeAffinity != nil && own.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil),
	}
}

func (p placement) tolerations() []corev1.Toleration {
	var all []corev1.Toleration
	for _, entry := range p.entries {
		all = append(all, entry.Tolerations...)
	}
	return all
}

// nodeAffinity says as one affinity what all the entries ask together, or returns nil if they ask nothing.
func (p placement) nodeAffinity() *corev1.NodeAffinity {
	affinity := &corev1.NodeAffinity{}
	// Terms are alternatives, so those of two entries multiply.
	terms := []corev1.NodeSelectorTerm{{}}
	for _, entry := range p.entries {
		for i := range terms {
			for _, key := range slices.Sorted(maps.Keys(entry.NodeSelector)) {
				terms[i].MatchExpressions = append(terms[i].MatchExpressions,
					corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{entry.NodeSelector[key]}})
			}
		}
		if entry.NodeAffinity == nil {
			continue
		}
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
			entry.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
		if required := entry.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			var product []corev1.NodeSelectorTerm
			for _, a := range terms {
				for _, b := range required.NodeSelectorTerms {
					product = append(product, corev1.NodeSelectorTerm{
						MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions), MatchFields: slices.Concat(a.MatchFields, b.MatchFields),
					})
				}
			}
			terms = product
		}
	}
	if len(terms) != 1 || len(terms[0].MatchExpressions)+len(terms[0].MatchFields) > 0 {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	} else if affinity.PreferredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity
}

// fit returns how much the node is preferred, or why the daemon may not be given it.
func (p placement) fit(node *corev1.Node) (int64, error) {
	var score int64
	for _, entry := range p.entries {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: entry.NodeSelector, Affinity: &corev1.Affinity{NodeAffinity: entry.NodeAffinity}}}
		if ok, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); err != nil {
			return 0, fmt.Errorf("spec.placement is not valid: %w", err)
		} else if !ok {
			return 0, fmt.Errorf("spec.placement leaves it out")
		}
		if entry.NodeAffinity != nil {
			terms, err := nodeaffinity.NewPreferredSchedulingTerms(entry.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
			if err != nil {
				return 0, fmt.Errorf("spec.placement is not valid: %w", err)
			}
			score += terms.Score(node)
		}
	}
	taint, found := corehelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, p.tolerations(), lastingTaint, false)
	if found {
		return 0, fmt.Errorf("it has the taint %s, which spec.placement does not tolerate", taint.ToString())
	}
	return score, nil
}

// lastingTaint leaves out the taints that Kubernetes puts on a node for the time of a fault or a drain.
func lastingTaint(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
}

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
