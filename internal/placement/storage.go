package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"keelson.dev/keelson/api/v1alpha1"
)

// UnusedEntries explains the entries of spec.storage that no node takes, since a node takes only the first that
// matches it. Those in never need an edit; those in notYet may apply to a node that joins or is labelled later.
func UnusedEntries(storage []v1alpha1.Storage, nodes []*corev1.Node) (never, notYet []string) {
	selectors := make([]labels.Selector, len(storage))
	for i, entry := range storage {
		selectors[i] = labels.Everything()
		if entry.NodeSelector != nil {
			var err error
			if selectors[i], err = metav1.LabelSelectorAsSelector(entry.NodeSelector); err != nil {
				// It is reported as invalid, and what it would match is unknown.
				return nil, nil
			}
		}
	}
	matches := func(i int, node *corev1.Node) bool {
		return (len(storage[i].Nodes) == 0 || slices.Contains(storage[i].Nodes, v1alpha1.NodeName(node.Name))) && selectors[i].Matches(labels.Set(node.Labels))
	}
	// takers holds, for each entry, the entry that each of the nodes it matches has taken.
	takers := make([][]int, len(storage))
	for _, node := range nodes {
		first := -1
		for i := range storage {
			if matches(i, node) {
				if first < 0 {
					first = i
				}
				takers[i] = append(takers[i], first)
			}
		}
	}
	for i, entry := range storage {
		if slices.Contains(takers[i], i) {
			continue
		}
		hiddenBy := -1
		for earlier := i - 1; earlier >= 0; earlier-- {
			if len(storage[earlier].Nodes) == 0 && implies(selectors[i], selectors[earlier]) {
				hiddenBy = earlier
			}
		}
		if hiddenBy < 0 && len(entry.Nodes) > 0 && len(takers[i]) == len(entry.Nodes) {
			hiddenBy = takers[i][0]
		}
		switch {
		case hiddenBy >= 0:
			never = append(never, fmt.Sprintf("spec.storage[%d] never applies: a node takes only the first entry that matches it, and spec.storage[%d] comes before it. Merge the two, or put the narrower one first", i, hiddenBy))
		case len(entry.Nodes) > 0:
			// A named node that does not exist is reported by its name.
		case len(takers[i]) > 0:
			notYet = append(notYet, fmt.Sprintf("spec.storage[%d] applies to no node now: each that it matches takes an earlier entry", i))
		default:
			notYet = append(notYet, fmt.Sprintf("spec.storage[%d] applies to no node now: none matches its nodeSelector", i))
		}
	}
	return never, notYet
}

// implies reports whether narrow has all the requirements of wide, so that wide matches whatever narrow does.
func implies(narrow, wide labels.Selector) bool {
	has, _ := narrow.Requirements()
	needs, _ := wide.Requirements()
	return !slices.ContainsFunc(needs, func(need labels.Requirement) bool { return !slices.ContainsFunc(has, need.Equal) })
}
