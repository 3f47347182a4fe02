package placement

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestUnusedEntries(t *testing.T) {
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"ssd": "x"}}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	const hidden = "spec.storage[1] never applies: a node takes only the first entry that matches it, and spec.storage[0] comes before it"
	for text, want := range map[string]struct{ never, notYet string }{
		"[{nodes: [a]}, {}]":                                      {},
		"[{nodes: [a]}, {nodes: [a, b]}]":                         {},
		"[{nodes: [a]}, {nodes: [a, absent]}]":                    {},
		"[{}, {}]":                                                {never: hidden},
		"[{}, {nodes: [absent]}]":                                 {never: hidden},
		"[{nodes: [a, b]}, {nodes: [b]}]":                         {never: hidden},
		"[{nodeSelector: {matchLabels: {ssd: x}}}, {nodes: [a]}]": {never: hidden},
		"[{nodeSelector: {matchLabels: {ssd: x}}}, {nodeSelector: {matchLabels: {ssd: x, big: x}}}]": {never: hidden},
		"[{nodes: [a, b]}, {}]":                         {notYet: "spec.storage[1] applies to no node now: each that it matches takes an earlier entry"},
		"[{nodeSelector: {matchLabels: {sdd: x}}}, {}]": {notYet: "spec.storage[0] applies to no node now: none matches"},
	} {
		var storage []v1alpha1.Storage
		if err := yaml.UnmarshalStrict([]byte(text), &storage); err != nil {
			t.Fatal(err)
		}
		says := func(got []string, want string) bool {
			return len(got) == min(len(want), 1) && strings.HasPrefix(strings.Join(got, ""), want)
		}
		if never, notYet := UnusedEntries(storage, nodes); !says(never, want.never) || !says(notYet, want.notYet) {
			t.Errorf("%s: got %q and %q, want %+v", text, never, notYet, want)
		}
	}
}
