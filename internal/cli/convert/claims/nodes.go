package claims

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/cli/convert/input"
)

// These limit the work of comparing each set's selector with every other's.
const (
	mostRequirements = 32
	mostValues       = 256
)

// selector matches the nodes that meet all of its requirements, whose values are sorted.
type selector []metav1.LabelSelectorRequirement

// nodesOf selects the nodes that suit both a set's OSDs and the jobs that prepare them, which decide where the volumes are made.
func nodesOf(set input.Value) (nodes selector, ok bool) {
	ok = true
	for _, key := range []string{"placement", "preparePlacement"} {
		placement := set.Get(key)
		placement.Get("podAffinity", "requiredDuringSchedulingIgnoredDuringExecution").
			Forbid("Keelson places daemons by their nodes only, so it could give volumes to other nodes; use nodeAffinity")
		loseSpread(placement)
		more, converted := selectorOf(placement.Get("nodeAffinity"))
		if !nodes.within(more) {
			nodes = append(nodes, more...)
		}
		ok = ok && converted
	}
	if nodes.excludes(nodes) {
		set.Reject("no node can suit all of the nodeAffinity in its placement and preparePlacement")
		return nil, false
	}
	return nodes, ok
}

// loseSpread tells of the rules that spread OSDs over more than nodes.
func loseSpread(placement input.Value) {
	apart := placement.Get("podAntiAffinity")
	rules := append(placement.Get("topologySpreadConstraints").Items(), apart.Get("requiredDuringSchedulingIgnoredDuringExecution").Items()...)
	rules = append(rules, apart.Get("preferredDuringSchedulingIgnoredDuringExecution").Items()...)
	wider := slices.ContainsFunc(rules, func(rule input.Value) bool {
		return rule.Get("topologyKey").Or(rule.Get("podAffinityTerm", "topologyKey")).Text() != corev1.LabelHostname
	})
	for _, at := range []input.Value{placement.Get("topologySpreadConstraints"), apart} {
		at.Drop("left out: each of the entry's nodes gets the same number of OSDs")
	}
	if wider {
		placement.Decide("the OSDs are spread over zones or racks only as far as the nodes that get volumes are; maxNodes spreads those by zone, but not by rack")
	}
}

func selectorOf(at input.Value) (s selector, ok bool) {
	affinity := input.Decode[*corev1.NodeAffinity](at)
	at.Get("preferredDuringSchedulingIgnoredDuringExecution").Lose("left out: any node that the entry selects may get volumes")
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil, true
	}
	term, ok := oneTerm(affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms)
	if !ok {
		at.Refuse("a nodeSelector has no matchFields and no alternative terms, except for values of one label; give the nodes a label, and select that")
		return nil, false
	}
	count := 0
	for _, r := range term {
		values := slices.Compact(slices.Sorted(slices.Values(r.Values)))
		s, count = append(s, metav1.LabelSelectorRequirement{Key: r.Key, Operator: metav1.LabelSelectorOperator(r.Operator), Values: values}), count+len(values)
	}
	if len(s) > mostRequirements || count > mostValues {
		at.Refuse("it has more than %d expressions or %d values; give the nodes a label, and select that", mostRequirements, mostValues)
		return nil, false
	}
	if _, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: s}); err != nil {
		at.Refuse("it cannot be a nodeSelector: %v", err)
		return nil, false
	}
	return s, true
}

// oneTerm joins alternative terms, which it can if each lists values of the same label.
func oneTerm(terms []corev1.NodeSelectorTerm) (joined []corev1.NodeSelectorRequirement, ok bool) {
	listsValues := func(all []corev1.NodeSelectorRequirement) bool {
		return len(all) == 1 && all[0].Operator == corev1.NodeSelectorOpIn
	}
	for i, term := range terms {
		switch next := term.MatchExpressions; {
		case len(term.MatchFields) > 0 || len(next) == 0:
			return nil, false
		case i == 0:
			joined = next
		case listsValues(joined) && listsValues(next) && joined[0].Key == next[0].Key:
			joined[0].Values = append(joined[0].Values, next[0].Values...)
		default:
			return nil, false
		}
	}
	return joined, true
}

// labelSelector is nil for every node.
func (s selector) labelSelector() *metav1.LabelSelector {
	if len(s) == 0 {
		return nil
	}
	out := &metav1.LabelSelector{}
	for _, r := range s {
		if _, taken := out.MatchLabels[r.Key]; r.Operator == metav1.LabelSelectorOpIn && len(r.Values) == 1 && !taken {
			metav1.AddLabelToSelector(out, r.Key, r.Values[0])
		} else {
			out.MatchExpressions = append(out.MatchExpressions, r)
		}
	}
	return out
}

// mostNodes is limited only by a list of host names.
func (s selector) mostNodes() int64 {
	most := int64(math.MaxInt64)
	for _, r := range s {
		if r.Key == corev1.LabelHostname && r.Operator == metav1.LabelSelectorOpIn {
			most = min(most, int64(len(r.Values)))
		}
	}
	return most
}

// within reports whether wide is sure to match every node that s does.
func (s selector) within(wide selector) bool {
	return !slices.ContainsFunc(wide, func(need metav1.LabelSelectorRequirement) bool { return !s.implies(need) })
}

var opposite = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
	metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
	metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
}

// excludes reports whether it is sure that no node matches both.
func (s selector) excludes(other selector) bool {
	return slices.ContainsFunc(other, func(r metav1.LabelSelectorRequirement) bool {
		r.Operator = opposite[r.Operator]
		return s.implies(r)
	})
}

func (s selector) implies(need metav1.LabelSelectorRequirement) bool {
	return slices.ContainsFunc(s, func(has metav1.LabelSelectorRequirement) bool {
		if has.Key != need.Key {
			return false
		}
		switch shared := countShared(has.Values, need.Values); has.Operator {
		case metav1.LabelSelectorOpIn:
			return need.Operator == metav1.LabelSelectorOpExists ||
				(need.Operator == metav1.LabelSelectorOpIn && shared == len(has.Values)) || (need.Operator == metav1.LabelSelectorOpNotIn && shared == 0)
		case metav1.LabelSelectorOpNotIn:
			return need.Operator == has.Operator && shared == len(need.Values)
		case metav1.LabelSelectorOpDoesNotExist:
			return need.Operator == has.Operator || need.Operator == metav1.LabelSelectorOpNotIn
		}
		return need.Operator == has.Operator
	})
}

func countShared(values, sorted []string) (shared int) {
	for _, value := range values {
		if _, found := slices.BinarySearch(sorted, value); found {
			shared++
		}
	}
	return shared
}
