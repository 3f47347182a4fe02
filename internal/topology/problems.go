package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

const reasonInvalidSpec = "InvalidSpec"

// Check returns kit.Stalled for each kind of thing that the spec asks for and cannot have.
func (t *Topology) Check() error {
	errs := t.specErrors()
	stall := func(reason string, sentences []string) {
		if len(sentences) > 0 {
			errs = append(errs, kit.Stalled(reason, "%s", FirstFew(sentences)))
		}
	}
	if t.Invalid == nil {
		never, _ := t.unusedEntries()
		stall(reasonInvalidSpec, never)
		stall("NodeUnusable", t.unusableNodes())
		stall("DiskUnusable", t.unusableDisks(func(n Node) bool { return n.Report != nil }))
		stall("NoDatabaseSlice", t.withoutDatabases())
		stall("NotEncrypted", t.unencrypted())
	}
	return errors.Join(errs...)
}

// FirstFew joins sentences about nodes or disks, of which a large cluster could give hundreds.
func FirstFew(sentences []string) string {
	const most = 3
	if len(sentences) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(sentences[:most], "; "), len(sentences)-most)
	}
	return strings.Join(sentences, "; ")
}

// Problems lists in full what Check will report once every agent has answered. An agent answers only for a cluster
// that exists, so this takes the Disks that are published now as all that there are.
func (t *Topology) Problems() []string {
	var problems []string
	for _, err := range t.specErrors() {
		problems = append(problems, err.Error())
	}
	if t.Invalid != nil {
		return problems
	}
	never, _ := t.unusedEntries()
	return slices.Concat(problems, never, t.unusableNodes(), t.unusableDisks(func(Node) bool { return true }),
		t.withoutDatabases(), t.unencrypted())
}

// withoutDatabases explains the disks for whose databases there is no room.
func (t *Topology) withoutDatabases() (why []string) {
	for _, n := range t.Nodes {
		for _, lacking := range n.allocation.lacking {
			if n.selected() {
				why = append(why, fmt.Sprintf("%s on %s gets no database: %s", n.diskNamed(lacking.disk).Status.Path, n.Name, lacking.group.whyNoSlot()))
			}
		}
	}
	return why
}

// unencrypted explains the disks that were taken before the spec asked for encryption, unless they are on their way out.
func (t *Topology) unencrypted() []string {
	if t.cluster.Spec.Encryption == nil {
		return nil
	}
	var plain []string
	for _, n := range t.Nodes {
		for _, device := range n.Unencrypted(n.Devices(t.clusterID(), nil)) {
			if n.diskNamed(device.Disk).Status.State == v1alpha1.DiskInUse && t.cluster.Spec.RetireActionFor(n.Name, device.ID) == "" {
				plain = append(plain, n.Name+":"+device.Path)
			}
		}
	}
	if len(plain) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("These disks serve, but are not encrypted: %s. To rebuild them, a failure domain at a time, "+
		"run `keelson disk encrypt %s`", kit.Names(plain), t.cluster.Name)}
}

func (t *Topology) specErrors() []error {
	spec, types := &t.cluster.Spec, t.driver.DaemonTypes()
	errs := []error{t.Invalid, t.TooLarge}
	if unknown := unknownDaemonKeys(spec, types); len(unknown) > 0 {
		errs = append(errs, kit.Stalled(reasonInvalidSpec, "%s names no daemon; the keys are all, %s",
			kit.Names(unknown), strings.Join(types, ", ")))
	}
	if checker, ok := t.driver.(driver.Parameterized); ok {
		errs = append(errs, checker.CheckParameters(spec.Parameters))
	} else if len(spec.Parameters) > 0 {
		errs = append(errs, kit.Stalled(reasonInvalidSpec, "The driver %s has no parameters. Take out spec.parameters", t.driver.Name()))
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// daemonKeys returns the keys of each of the spec's maps by type of daemon.
func daemonKeys(spec *v1alpha1.StorageClusterSpec) map[string][]string {
	return map[string][]string{
		"placement": slices.Collect(maps.Keys(spec.Placement)), "resources": slices.Collect(maps.Keys(spec.Resources)),
		"annotations": slices.Collect(maps.Keys(spec.Annotations)), "labels": slices.Collect(maps.Keys(spec.Labels)),
		"priorityClassNames": slices.Collect(maps.Keys(spec.PriorityClassNames)),
	}
}

// DaemonKeys returns every type of daemon that a spec mentions.
func DaemonKeys(spec *v1alpha1.StorageClusterSpec) []string {
	return slices.Concat(slices.Collect(maps.Values(daemonKeys(spec)))...)
}

// unknownDaemonKeys returns the fields of the spec that name no type of daemon.
func unknownDaemonKeys(spec *v1alpha1.StorageClusterSpec, types []string) (unknown []string) {
	for field, keys := range daemonKeys(spec) {
		for _, key := range keys {
			if key != v1alpha1.AllDaemons && !slices.Contains(types, key) {
				unknown = append(unknown, "spec."+field+"."+key)
			}
		}
	}
	slices.Sort(unknown)
	return unknown
}

// unusableNodes explains the nodes that the spec asks for and cannot have.
func (t *Topology) unusableNodes() []string {
	var why []string
	spec := &t.cluster.Spec
	placement := PlacementOf(spec, t.driver.StorageDaemon())
	exists := map[v1alpha1.NodeName]bool{}
	for _, n := range t.Nodes {
		exists[v1alpha1.NodeName(n.Name)] = true
		if n.Entry == nil || spec.RetiresNode(n.Name) {
			continue
		}
		if n.Report != nil && spec.Network.Mode != v1alpha1.PodNetwork && n.address() == "" {
			why = append(why, fmt.Sprintf("node %s has no address that spec.network allows", n.Name))
		}
		if named := len(n.Entry.Nodes) > 0; named && n.Barred != nil {
			if serving := placement.MayStay(n.Node) && len(n.Devices(t.cluster.Status.ID, nil)) > 0; !serving {
				why = append(why, fmt.Sprintf("node %s cannot be used: %v", n.Name, n.Barred))
			}
		}
	}
	for _, entry := range spec.Storage {
		for _, name := range entry.Nodes {
			if !exists[name] && !spec.RetiresNode(string(name)) {
				why = append(why, fmt.Sprintf("node %s does not exist or gets no agent: add it, or correct spec.storage", name))
			}
		}
	}
	return why
}

// unusableDisks explains the disks that the spec lists by path and cannot have, on the nodes whose Disks are all known.
func (t *Topology) unusableDisks(disksKnown func(Node) bool) []string {
	var unusable []string
	for _, n := range t.Nodes {
		if !n.selected() || !disksKnown(n) {
			continue
		}
		for _, disk := range n.Disks {
			if s := &disk.Status; n.isOwnVolume(s) && n.wants(s) && s.State == v1alpha1.DiskUnavailable && s.Owner == nil {
				unusable = append(unusable, fmt.Sprintf("the volume of %s is unavailable (%s): %s", s.VolumeOf.Claim, s.Reason, s.Message))
			}
		}
		for _, u := range n.Entry.uses() {
			for _, path := range u.selector().spec.Paths {
				if why := t.whyUnusable(n, string(path)); why != "" {
					unusable = append(unusable, fmt.Sprintf("%s on %s %s", path, n.Name, why))
				}
			}
		}
	}
	return unusable
}

func (t *Topology) whyUnusable(n Node, path string) string {
	disk := n.diskAt(path)
	if disk == nil {
		// One entry may list the by-id links of several nodes' disks, each of which is on one node only.
		hasIt := func(other Node) bool { return other.Entry == n.Entry && other.diskAt(path) != nil }
		if strings.HasPrefix(path, "/dev/disk/by-id/") && slices.ContainsFunc(t.Nodes, hasIt) {
			return ""
		}
		return "is missing: attach it, or correct spec.storage"
	}
	status, owner, id := &disk.Status, disk.Status.Owner, t.cluster.Status.ID
	switch {
	case owner != nil && status.State == v1alpha1.DiskInUse:
		if owner.Cluster != "" && owner.Cluster != t.cluster.Name {
			return "is in use by cluster " + owner.Cluster
		}
	case owner != nil && owner.Cluster == t.cluster.Name && (id == "" || owner.ClusterID == id):
		// It comes into use once the node has its StorageNode.
	case n.hasCarved(disk):
	case status.State == v1alpha1.DiskUnavailable:
		return fmt.Sprintf("is unavailable (%s): %s", status.Reason, status.Message)
	case !n.wants(status):
		return "is left out by the selector's minSize, maxSize, rotational or modelRegex"
	}
	return ""
}

// WhyNoStorage explains a cluster that has no device and is not about to get one.
func (t *Topology) WhyNoStorage() error {
	if err := cmp.Or(t.NoKey, t.ClaimsPending); err != nil {
		return err
	}
	var refused []string
	selectsNodes, selectsDisks := false, false
	for _, n := range t.Nodes {
		if n.Entry == nil {
			continue
		}
		selectsNodes, selectsDisks = true, selectsDisks || n.Entry.selectsDisks()
		for _, disk := range n.Disks {
			reason := disk.Status.Reason
			if slices.ContainsFunc(n.allocation.lacking, func(to need) bool { return to.disk == disk.Name }) {
				reason = "no slice for its database"
			}
			if n.useOf(&disk.Status).forData() {
				refused = append(refused, fmt.Sprintf("%s on %s (%s)", disk.Status.Path, n.Name, reason))
			}
		}
	}
	why := "no disk matches spec.storage[].disks"
	switch {
	case !selectsNodes:
		why = "spec.storage selects no node"
	case len(refused) > 0:
		why = "none of the selected disks can be taken: " + kit.Names(refused)
	case !selectsDisks:
		why = "spec.storage gives no disk and no usable directory"
	}
	return kit.Stalled("NoStorage", "The cluster has nowhere to keep data: %s. `keelson disks` lists every disk and its state", why)
}

// Notices tell of entries that select nothing, and of devices that serve on although the spec no longer selects them.
func (t *Topology) Notices() []string {
	if t.Invalid != nil {
		return nil
	}
	var outside []string
	for _, n := range t.Nodes {
		for _, device := range n.Devices(t.cluster.Status.ID, nil) {
			selected := n.wantsDirectory(device.Path)
			if disk := n.diskNamed(device.Disk); disk != nil {
				selected = disk.Status.State != v1alpha1.DiskInUse || n.useOf(&disk.Status).forData()
			}
			if !selected && t.cluster.Spec.RetireActionFor(n.Name, device.ID) == "" {
				outside = append(outside, n.Name+":"+cmp.Or(device.Claim, device.Path))
			}
		}
	}
	_, notices := t.unusedEntries()
	if t.cluster.Spec.Encryption != nil && !slices.ContainsFunc(t.entries, func(e Entry) bool {
		return slices.ContainsFunc(e.groups, func(g group) bool { return g.encrypted })
	}) {
		notices = append(notices, "spec.encryption gives a key, but no entry of spec.storage has encrypted: true, so new disks are not encrypted")
	}
	if len(outside) == 0 {
		return notices
	}
	return append(notices, fmt.Sprintf("spec.storage no longer selects %s, which keeps serving. "+
		"To take it out, use `keelson disk remove` or `keelson node remove`", kit.Names(outside)))
}

// The most that one cluster takes.
const (
	mostNodes         = 1000
	mostDevices       = 10000
	mostDevicesOnNode = 256
)

// checkSize counts what the cluster has together with what its spec would add.
func (t *Topology) checkSize() error {
	refuse := func(count int, what string, most int) error {
		return kit.Stalled("TooLarge", "spec.storage would give the cluster %d %s, and the limit is %d. "+
			"What it has keeps serving, and nothing is added until the spec selects less", count, what, most)
	}
	nodes, devices := 0, 0
	for _, n := range t.Nodes {
		here := len(n.Devices(t.cluster.Status.ID, nil))
		for i := range n.Disks {
			if disk := &n.Disks[i].Status; n.selected() && disk.State == v1alpha1.DiskAvailable && n.useOf(disk).forData() {
				here++
			}
		}
		if here > mostDevicesOnNode {
			return refuse(here, "devices on "+n.Name, mostDevicesOnNode)
		}
		if devices += here; n.selected() || here > 0 {
			nodes++
		}
	}
	switch {
	case nodes > mostNodes:
		return refuse(nodes, "nodes", mostNodes)
	case devices > mostDevices:
		return refuse(devices, "devices", mostDevices)
	}
	return nil
}
