// Package claims converts the OSDs and monitors that Rook keeps on PersistentVolumeClaims.
package claims

import (
	"math"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// mostSets is the API's limit for the entries of storage.
const mostSets = 128

// Reader converts the claims of one cluster.
type Reader struct {
	// StaticClasses has the input's StorageClasses that provision nothing, such as those of local volumes.
	StaticClasses map[string]bool
}

// deviceSet is one of Rook's storageClassDeviceSets, or several that differ only in their counts.
type deviceSet struct {
	volume
	at        input.Value
	nodes     selector
	encrypted bool
	osds      int64
}

// AddSets returns the entries of a cluster's nodes together with those of its device sets, and the first field that asks
// for a set to be encrypted.
func (r Reader) AddSets(entries []v1alpha1.Storage, storage input.Value) (_ []v1alpha1.Storage, encryptedAt input.Value) {
	list := storage.Get("storageClassDeviceSets")
	encryptedAt = storage.Absent()
	if !list.Given() {
		return entries, encryptedAt
	}
	items := list.Items()
	if len(items) > mostSets {
		list.Refuse("it has more than %d sets, which is as many entries as storage has room for", mostSets)
		return entries, encryptedAt
	}
	var sets []*deviceSet
	for _, at := range items {
		if set, ok := r.readSet(at, storage.Get("config")); ok {
			sets = insert(sets, set)
			if set.encrypted {
				encryptedAt = encryptedAt.Or(at.Get("encrypted"))
			}
		}
	}
	// An entry without devices would only keep its nodes from the sets.
	entries = slices.DeleteFunc(entries, func(e v1alpha1.Storage) bool { return !HasOwnDevices(e) })
	var made []v1alpha1.Storage
	for i, set := range sets {
		made = append(made, set.entry())
		if j := slices.IndexFunc(sets[:i], func(earlier *deviceSet) bool { return !earlier.nodes.excludes(set.nodes) }); j >= 0 {
			set.at.Decide("a node uses only one entry of storage, so one that also suits %s gets none of this set's volumes; make sure that enough nodes suit only this set", sets[j].at.Key())
		}
	}
	return besideDisks(entries, made, sets), encryptedAt
}

// HasOwnDevices reports whether an entry selects disks or directories of its nodes.
func HasOwnDevices(e v1alpha1.Storage) bool {
	return e.Disks != nil || len(e.Groups) > 0 || len(e.Directories) > 0
}

// SelectsEveryNode reports whether an entry neither names nor selects its nodes.
func SelectsEveryNode(e v1alpha1.Storage) bool { return len(e.Nodes) == 0 && e.NodeSelector == nil }

// besideDisks puts the narrower entries first. In Rook a node can have both its own disks and claims, and in Keelson it cannot.
func besideDisks(disks, made []v1alpha1.Storage, sets []*deviceSet) []v1alpha1.Storage {
	const eitherOr = "a node has either its own disks or claims"
	everyNode := slices.ContainsFunc(disks, SelectsEveryNode)
	for _, set := range sets {
		switch {
		case everyNode && len(set.nodes) == 0:
			set.at.Reject("%s, and every node is given both; set useAllNodes to false, or give the set a nodeAffinity", eitherOr)
		case everyNode:
			set.at.Decide("%s, so the disks of the nodes that suit this set are not used", eitherOr)
		case len(disks) > 0:
			set.at.Decide("%s, so the listed nodes that have disks get none of this set's volumes; make sure that enough other nodes suit it", eitherOr)
		}
	}
	if everyNode {
		return append(made, disks...)
	}
	return append(disks, made...)
}

func (r Reader) readSet(at, config input.Value) (_ *deviceSet, ok bool) {
	at.Get("name").Text()
	set := &deviceSet{at: at, encrypted: at.Get("encrypted").Flag(), osds: int64(at.Get("count").Number())}
	if set.osds == 0 {
		at.Get("count").Reject("the set needs a count of at least 1")
	}
	var hasVolume, hasNodes bool
	set.volume, hasVolume = r.dataVolume(at.Get("volumeClaimTemplates"))
	set.nodes, hasNodes = nodesOf(at)
	if portable := at.Get("portable"); !portable.Flag() {
		portable.Decide("Rook keeps these OSDs on their first nodes, and Keelson moves them if their node goes and another can attach their volumes. " +
			"If those are local disks, select the disks themselves instead")
	}
	for _, key := range []string{"tuneDeviceClass", "tuneFastDeviceClass"} {
		if tune := at.Get(key); tune.Flag() {
			tune.Lose("left out: the OSDs have Ceph's defaults for their volumes; put other options in the StorageCluster's ceph.config")
		}
	}
	if asked := config.Get("encryptedDevice"); asked.Flag() && !set.encrypted {
		asked.Decide("as in Rook, this does not encrypt the volumes of %s; for that, set its encrypted", at.Key())
	}
	if class := config.Get("deviceClass"); class.Given() && set.deviceClass == "" {
		class.Note("as in Rook, this is not the class of the volumes of %s, which comes from the annotation crushDeviceClass", at.Key())
	}
	return set, hasVolume && hasNodes && set.osds > 0
}

// insert puts a set before any that selects all of its nodes, since a node takes the first entry that matches it.
func insert(sets []*deviceSet, set *deviceSet) []*deviceSet {
	i := slices.IndexFunc(sets, func(other *deviceSet) bool { return set.nodes.within(other.nodes) })
	switch {
	case i < 0:
		return append(sets, set)
	case !sets[i].nodes.within(set.nodes):
		return slices.Insert(sets, i, set)
	case sets[i].equal(set.volume) && sets[i].encrypted == set.encrypted:
		sets[i].osds += set.osds
		set.at.Note("it has the nodes and the volumes of %s, so the two become one entry", sets[i].at.Key())
	default:
		set.at.Reject("it has the nodes of %s and other volumes, and the volumes of a node must be alike in class, size, device class and encryption; "+
			"make them alike, or give each set a nodeAffinity of its own", sets[i].at.Key())
	}
	return sets
}

// entry spreads Rook's total as widely as it can, since the input seldom says how many nodes there are.
func (s *deviceSet) entry() v1alpha1.Storage {
	nodes := min(s.osds, s.nodes.mostNodes(), math.MaxInt32)
	each := min((s.osds+nodes-1)/nodes, math.MaxInt32)
	s.at.Get("count").Decide("Rook's total of %d becomes count: %d on each node and maxNodes: %d, which makes %d; with fewer nodes there are fewer OSDs, "+
		"so raise count and lower maxNodes to match. %s", s.osds, each, nodes, each*nodes, stateVolume)
	claims := s.claims(int32(each))
	claims.MaxNodes = int32(nodes)
	return v1alpha1.Storage{NodeSelector: s.nodes.labelSelector(), Claims: claims, DeviceClass: s.deviceClass, Encrypted: s.encrypted}
}

// OfNode gives an entry a volume for each of its node's volumeClaimTemplates. Rook accepts that field and makes nothing
// of it, so it is converted only for a node that would otherwise have no OSD.
func (r Reader) OfNode(entry *v1alpha1.Storage, templates, storage input.Value) {
	if !templates.Given() {
		return
	}
	if HasOwnDevices(*entry) || storage.Get("storageClassDeviceSets").Given() {
		templates.Lose("left out where there are disks, directories or storageClassDeviceSets: Rook makes no OSD from this field")
		return
	}
	var first volume
	var count int32
	items := templates.Items()
	for _, template := range items {
		if len(items) > 1 && loseCompanion(template) {
			continue
		}
		switch v, ok := r.readVolume(template); {
		case !ok:
			return
		case count == 0:
			first = v
		case !first.equal(v):
			template.Reject("the volumes of a node must be alike in class, size and device class")
		}
		count++
	}
	if count == 0 {
		templates.Reject("none of the templates is for data")
		return
	}
	templates.Decide("each node gets an OSD on a volume for each template, although Rook makes none from this field; remove it if you want none. %s", stateVolume)
	entry.Claims = first.claims(count)
	if first.deviceClass != "" {
		entry.DeviceClass = first.deviceClass
	}
}
