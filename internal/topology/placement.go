package topology

import (
	"cmp"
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

// Placement is the "all" entry of a spec's placement together with that of one type of daemon.
type Placement struct {
	entries []v1alpha1.Placement
	// OwnNodes is true if the daemon's own entry selects nodes, which then need not have storage.
	OwnNodes bool
}

// PlacementOf returns the placement of one type of daemon.
func PlacementOf(spec *v1alpha1.StorageClusterSpec, daemonType string) Placement {
	own := spec.Placement[daemonType]
	return Placement{
		entries:  []v1alpha1.Placement{spec.Placement[v1alpha1.AllDaemons], own},
		OwnNodes: len(own.NodeSelector) > 0 || (own.NodeAffinity != nil && own.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil),
	}
}

// Tolerations are those of both entries.
func (p Placement) Tolerations() []corev1.Toleration {
	var all []corev1.Toleration
	for _, entry := range p.entries {
		all = append(all, entry.Tolerations...)
	}
	return all
}

// NodeAffinity says as one affinity what all the entries ask together, or returns nil if they ask nothing.
func (p Placement) NodeAffinity() *corev1.NodeAffinity {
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

// Fit returns how much the node is preferred, or why the daemon may not be given it.
func (p Placement) Fit(node *corev1.Node) (int64, error) {
	return p.fit(node, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
}

// MayStay reports whether a daemon that is on the node may stay there. As in Kubernetes, a NoSchedule taint bars only new ones.
func (p Placement) MayStay(node *corev1.Node) bool {
	_, err := p.fit(node, corev1.TaintEffectNoExecute)
	return err == nil
}

func (p Placement) fit(node *corev1.Node, barring ...corev1.TaintEffect) (int64, error) {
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
	// Kubernetes' own taints, and Keelson's, last only as long as a fault or a drain.
	counts := func(taint *corev1.Taint) bool {
		passing := strings.HasPrefix(taint.Key, "node.kubernetes.io/") || taint.Key == v1alpha1.TaintSilent
		return slices.Contains(barring, taint.Effect) && !passing
	}
	if taint, found := corehelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, p.Tolerations(), counts, false); found {
		return 0, fmt.Errorf("it has the taint %s, which spec.placement does not tolerate", taint.ToString())
	}
	return score, nil
}

// Rack returns a node's rack, if it has one. Rook's label counts too, so that nodes need no new ones.
func Rack(nodeLabels map[string]string) string {
	return cmp.Or(nodeLabels[v1alpha1.LabelRack], nodeLabels["topology.kubernetes.io/rack"], nodeLabels["topology.rook.io/rack"])
}
