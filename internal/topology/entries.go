package topology

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// Entry is one entry of spec.storage, ready to match.
type Entry struct {
	*v1alpha1.Storage
	nodes labels.Selector
	// groups end with the entry's own disks. There are none while the spec is invalid.
	groups []group
	// onClaims stays true while the spec is invalid.
	onClaims bool
}

// compileEntries returns entries also with an error. They then give no disk or directory, and only say which nodes are
// selected. They end before a nodeSelector that is invalid, since its nodes would fall through to the next entry.
func compileEntries(spec *v1alpha1.StorageClusterSpec) (entries []Entry, invalid error) {
	for i := range spec.Storage {
		entry := Entry{Storage: &spec.Storage[i], nodes: labels.Everything(), onClaims: spec.Storage[i].Claims != nil}
		var nodesErr, disksErr error
		if entry.NodeSelector != nil {
			entry.nodes, nodesErr = metav1.LabelSelectorAsSelector(entry.NodeSelector)
		}
		entry.groups, disksErr = compileGroups(entry.Storage, fmt.Sprintf("spec.storage[%d]", i))
		for j := range entry.Directories {
			field := fmt.Sprintf("directories[%d].size", j)
			disksErr = cmp.Or(disksErr, v1alpha1.CheckSize(field, &entry.Directories[j].Size))
		}
		if entry.onClaims {
			disksErr = cmp.Or(disksErr, checkClaims(entry.Claims))
		}
		if err := cmp.Or(nodesErr, disksErr); err != nil && invalid == nil {
			invalid = kit.Stalled(reasonInvalidSpec, "spec.storage[%d]: %v. No disk is taken until this is corrected", i, err)
		}
		if nodesErr != nil {
			break
		}
		entries = append(entries, entry)
	}
	if invalid != nil {
		for i, entry := range entries {
			entries[i] = Entry{Storage: &v1alpha1.Storage{Nodes: entry.Nodes, DeviceClass: entry.DeviceClass}, nodes: entry.nodes, onClaims: entry.onClaims}
		}
	}
	return entries, invalid
}

// selectsDisks is false for an entry that has only directories, or nothing.
func (e Entry) selectsDisks() bool { return e.Disks != nil || len(e.Groups) > 0 || e.Claims != nil }

func (e Entry) matches(node *corev1.Node) bool {
	named := len(e.Nodes) == 0 || slices.Contains(e.Nodes, v1alpha1.NodeName(node.Name))
	return named && e.nodes.Matches(labels.Set(node.Labels))
}

// firstMatch returns the index of the entry that a node takes, or -1.
func firstMatch(entries []Entry, node *corev1.Node) int {
	return slices.IndexFunc(entries, func(e Entry) bool { return e.matches(node) })
}

// unusedEntries explains the entries of spec.storage that no node takes, since a node takes only the first that
// matches it. Those in never need an edit; those in notYet may apply to a node that joins or is labelled later.
func (t *Topology) unusedEntries() (never, notYet []string) {
	for i, entry := range t.entries {
		var matching []Node
		for _, n := range t.Nodes {
			if entry.matches(n.Node) {
				matching = append(matching, n)
			}
		}
		if slices.ContainsFunc(matching, func(n Node) bool { return n.Entry == &t.entries[i] }) {
			continue
		}
		hiddenBy := slices.IndexFunc(t.entries[:i], func(earlier Entry) bool {
			return len(earlier.Nodes) == 0 && implies(entry.nodes, earlier.nodes)
		})
		if hiddenBy < 0 && len(entry.Nodes) > 0 && len(matching) == len(entry.Nodes) {
			hiddenBy = firstMatch(t.entries, matching[0].Node)
		}
		switch {
		case hiddenBy >= 0:
			never = append(never, fmt.Sprintf("spec.storage[%d] never applies: a node takes only the first entry that matches it, "+
				"and spec.storage[%d] comes before it. Merge the two, or put the narrower one first", i, hiddenBy))
		case len(entry.Nodes) > 0:
			// A named node that does not exist is reported by its name.
		case len(matching) > 0:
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

// DeviceClasses returns a function that gives the class that a spec sets for a node's devices, if any.
func DeviceClasses(spec *v1alpha1.StorageClusterSpec) func(*corev1.Node) v1alpha1.DeviceClass {
	entries, _ := compileEntries(spec)
	return func(node *corev1.Node) v1alpha1.DeviceClass {
		if i := firstMatch(entries, node); i >= 0 {
			return entries[i].DeviceClass
		}
		return ""
	}
}
