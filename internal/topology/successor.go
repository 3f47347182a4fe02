package topology

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

// JudgeSuccessor says whether a spec would take a disk that replaces another: one of the same kind in the same slot, which
// has the old one's kernel name and by-path links, and a serial number of its own. why is a sentence for a person.
func JudgeSuccessor(spec *v1alpha1.StorageClusterSpec, node *corev1.Node, old v1alpha1.DiskStatus) (selected bool, why string) {
	entries, _ := compileEntries(spec)
	i := firstMatch(entries, node)
	if i < 0 || !entries[i].selectsDisks() {
		return false, fmt.Sprintf("No entry of spec.storage selects disks on %s, so the new disk will not be used until one does.", node.Name)
	}
	if entries[i].Claims != nil {
		return true, "Afterwards, delete its PersistentVolumeClaim, and a new one takes its place."
	}
	u := entries[i].useOf(&old)
	if u.group == nil {
		u.group = &entries[i].groups[len(entries[i].groups)-1]
	}
	selector, field := u.selector(), u.field+".disks"
	if u.forDatabases {
		field = u.field + ".database.disks"
	}
	successor := old
	successor.Links = nil
	for _, link := range old.Links {
		successor.Links = append(successor.Links, successorLink(link))
	}
	successor.Links = slices.DeleteFunc(successor.Links, func(link string) bool { return link == "" })
	narrowed := ""
	if s := selector.spec; s.MinSize != nil || s.MaxSize != nil || s.Rotational != nil || s.ModelRegex != "" {
		narrowed = ", if it passes the filters there"
	}
	unnamed := successor
	unnamed.Path, unnamed.Links = "", nil
	switch {
	case selector.includes(&unnamed):
		return true, fmt.Sprintf("%s will select a new, blank disk on %s%s.", field, node.Name, narrowed)
	case selector.includes(&successor):
		return true, fmt.Sprintf("%s will select the new disk only if it gets a name like that of %s%s.", field, old.Path, narrowed)
	}
	return false, fmt.Sprintf("%s will not select the new disk, whose link will differ. Add it to the paths there once `keelson disks` lists it.", field)
}

// successorLink returns the link that a like disk would have in the place of one of the old disk's, or nothing.
func successorLink(link string) string {
	switch path.Dir(link) {
	case "/dev/disk/by-path":
		return link
	case "/dev/disk/by-id":
		// Such a link ends in the serial number.
		return link[:len(link)-1] + "?"
	}
	return ""
}
