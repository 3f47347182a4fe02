package convert

import (
	"cmp"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

var snapshotClassRule = rule{stageUsers, func(c *converter, s source) {
	c.snapshotClass(s.at, classKindOf(s.at.Get("driver").Text()), s.name)
}}

// snapshotClass gives the names that take the place of a VolumeSnapshotClass's, since backup jobs name it.
func (c *converter) snapshotClass(at input.Value, kind classKind, name string) {
	const mostNamed = 3
	var names []string
	for _, out := range c.outputs {
		if options := classOptions(out.object); options != nil && (kind == blockClass) == (out.kind() == "Pool") {
			names = append(names, cmp.Or(options.Name, out.object.GetName()))
		}
	}
	c.account.Charge(len(c.outputs))
	retained := ""
	if at.Get("deletionPolicy").Text() == "Retain" {
		retained = ". Such a class retains snapshots only with storageClass.reclaimPolicy: Retain"
	}
	switch {
	case slices.Contains(names, name) && retained == "":
		at.Drop("left out: Keelson makes a VolumeSnapshotClass of this name, and the default one is %s", v1alpha1.CSIDriver)
	case slices.Contains(names, name):
		at.Lose("left out: Keelson makes a VolumeSnapshotClass of this name, and the default one is %s%s", v1alpha1.CSIDriver, retained)
	default:
		examples := ""
		if len(names) > 0 {
			examples = " (" + strings.Join(names[:min(len(names), mostNamed)], ", ") + ")"
		}
		at.Lose("left out: in whatever names the VolumeSnapshotClass %s, use %s, which is the default, or the one that is named as the StorageClass is%s%s",
			name, v1alpha1.CSIDriver, examples, retained)
	}
}
