package v1alpha1_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestNodeLabelIsValidAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, node := range []string{
		"node1", strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a", 253), strings.Repeat("a.", 60) + "b",
	} {
		label := v1alpha1.NodeLabel(node)
		if faults := validation.IsValidLabelValue(label); len(faults) > 0 || seen[label] || len(node) <= 63 && label != node {
			t.Errorf("%s gives %s: %v", node, label, faults)
		}
		seen[label] = true
	}
}
