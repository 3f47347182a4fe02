package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/disks/selector"
)

// Action is what would become of a disk.
type Action string

// The actions.
const (
	// Take formats a blank disk, or makes a directory.
	Take Action = "Take"
	// Keep is for one that the cluster has, or that it would adopt.
	Keep Action = "Keep"
	// Retire is for one that spec.retire takes out.
	Retire Action = "Retire"
	// Refuse is for one that is selected and cannot be had.
	Refuse Action = "Refuse"
	// Skip is for one that is not selected.
	Skip Action = "Skip"
)

// Disk is a disk or a directory, and what would become of it.
type Disk struct {
	// Name is that of the Disk, and is empty for a directory.
	Name   string `json:"name,omitempty"`
	Node   string `json:"node"`
	Path   string `json:"path"`
	Link   string `json:"link,omitempty"`
	Bytes  int64  `json:"bytes"`
	Action Action `json:"action"`
	Reason string `json:"reason"`
	// Class is set for a disk that would hold data. A directory's is not known unless the spec gives it.
	Class v1alpha1.DeviceClass `json:"class,omitempty"`
}

// device would hold data.
type device struct {
	*site
	bytes int64
	class v1alpha1.DeviceClass
}

func (p *planner) surveyDisks() {
	byNode := map[string][]*v1alpha1.Disk{}
	for i := range p.state.Disks {
		disk := &p.state.Disks[i]
		byNode[disk.Status.Node] = append(byNode[disk.Status.Node], disk)
	}
	for _, s := range p.sites {
		before := len(p.devices)
		for _, disk := range byNode[s.Name] {
			row := Disk{Name: disk.Name, Node: s.Name, Path: disk.Status.Path, Link: p.state.Links[disk.Name], Bytes: disk.Status.Size.Value()}
			row.Action, row.Reason = p.judge(s, disk)
			hardware := v1alpha1.DeviceClass("ssd")
			if disk.Status.Rotational {
				hardware = "hdd"
			}
			p.add(s, row, hardware)
		}
		p.surveyDirectories(s)
		p.findMissing(s, byNode)
		if len(p.devices) > before {
			p.Nodes++
		}
	}
	if len(p.devices) == 0 {
		p.problem("The cluster would have nowhere to keep data.")
	}
}

func (p *planner) add(s *site, row Disk, hardware v1alpha1.DeviceClass) {
	if row.Action == Take || row.Action == Keep {
		row.Class = cmp.Or(cmp.Or(s.entry, &v1alpha1.Storage{}).DeviceClass, hardware)
		p.devices = append(p.devices, device{s, row.Bytes, row.Class})
		p.RawBytes += row.Bytes
	}
	p.Disks = append(p.Disks, row)
}

func (p *planner) judge(s *site, disk *v1alpha1.Disk) (Action, string) {
	status := &disk.Status
	selected := s.disks.Matches(status)
	owner := cmp.Or(status.Owner, &v1alpha1.DiskOwner{})
	id := cmp.Or(p.id, p.spec.ID)
	ours := owner.Cluster == p.Name && (id == "" || owner.ClusterID == "" || owner.ClusterID == id)
	claimant := cmp.Or(cmp.Or(disk.Spec.Claim, &v1alpha1.DiskClaim{}).Cluster, p.takers[disk.Name], p.Name)
	switch {
	case ours && status.State == v1alpha1.DiskInUse:
		return p.keep(s, owner.DeviceID, selected)
	case ours && status.Reason == "OtherCluster":
		return Keep, "It has the label of an earlier cluster of this name, which would be adopted"
	case !selected && status.State != v1alpha1.DiskAvailable:
		return Skip, fmt.Sprintf("%s; it is %s (%s)", whyNotSelected(s, status), status.State, status.Reason)
	case !selected:
		return Skip, whyNotSelected(s, status)
	case s.barred != "":
		return Refuse, "Its node cannot be used: " + s.barred
	case status.State == v1alpha1.DiskInUse:
		return Refuse, "It is in use by the cluster " + cmp.Or(owner.Cluster, owner.ClusterID)
	case status.State != v1alpha1.DiskAvailable:
		return Refuse, cmp.Or(status.Reason, "Unknown") + ": " + cmp.Or(status.Message, "the agent has not said more")
	case claimant != p.Name:
		return Refuse, "The cluster " + claimant + " selects it too, and the first to claim it has it"
	case disk.Annotations[v1alpha1.AnnotationPaused] == "true":
		return Refuse, "Its Disk is paused"
	case p.model.noDisks:
		return Refuse, "The driver " + p.Driver + " uses a directory, not disks"
	}
	p.takers[disk.Name] = p.Name
	return Take, "It is blank"
}

func (p *planner) keep(s *site, deviceID string, selected bool) (Action, string) {
	switch {
	case p.spec.RetireActionFor(s.Name, deviceID) != "":
		return Retire, "spec.retire lists it, or its node"
	case !selected:
		return Keep, "It is no longer selected, but serves until it is removed"
	}
	return Keep, "It is in this cluster"
}

func whyNotSelected(s *site, disk *v1alpha1.DiskStatus) string {
	switch {
	case s.entry == nil:
		return "spec.storage does not select the node"
	case s.entry.Disks == nil:
		return "The node's entry selects no disks"
	}
	asked := s.entry.Disks
	// This is a part of a selector that has been compiled.
	broad, _ := selector.Compile(&v1alpha1.DiskSelector{All: asked.All, Paths: asked.Paths, PathRegex: asked.PathRegex})
	switch {
	case broad.Matches(disk):
		return "minSize, maxSize, rotational or modelRegex leaves it out"
	case asked.All:
		return "all selects only Local disks, and this one's type is " + string(disk.Type)
	}
	return "Neither paths nor pathRegex matches it"
}

func (p *planner) surveyDirectories(s *site) {
	var asked []v1alpha1.Directory
	if s.entry != nil {
		asked = slices.Clone(s.entry.Directories)
	}
	for _, member := range p.state.Members {
		if member.Spec.Cluster != p.Name || member.Spec.Node != s.Name {
			continue
		}
		for _, d := range member.Status.Devices {
			if d.Disk != "" || d.Missing || member.Spec.FindRemoved(d.ID) != nil {
				continue
			}
			before := len(asked)
			asked = slices.DeleteFunc(asked, func(a v1alpha1.Directory) bool { return a.Path == d.Path })
			row := Disk{Node: s.Name, Path: d.Path, Bytes: d.Size.Value()}
			row.Action, row.Reason = p.keep(s, d.ID, len(asked) < before)
			p.add(s, row, "")
		}
	}
	for _, d := range asked {
		row := Disk{Node: s.Name, Path: d.Path, Bytes: d.Size.Value(), Action: Take, Reason: "A directory; whether its filesystem has the room is not checked"}
		if s.barred != "" {
			row.Action, row.Reason = Refuse, "Its node cannot be used: "+s.barred
		} else if row.Bytes < p.model.leastDirectory {
			row.Action, row.Reason = Refuse, fmt.Sprintf("It is smaller than the %d GiB needed", p.model.leastDirectory>>30)
		}
		p.add(s, row, "")
	}
}

// findMissing looks for the disks that a node's entry names.
func (p *planner) findMissing(s *site, byNode map[string][]*v1alpha1.Disk) {
	if s.entry == nil || s.entry.Disks == nil || s.barred != "" {
		return
	}
	for _, path := range s.entry.Disks.Paths {
		has := func(other *site) bool {
			return other.entry == s.entry && slices.ContainsFunc(byNode[other.Name], func(d *v1alpha1.Disk) bool { return selector.HasPath(&d.Status, string(path)) })
		}
		// One entry may list the by-id links of several nodes' disks.
		if !has(s) && (!strings.HasPrefix(string(path), "/dev/disk/by-id/") || !slices.ContainsFunc(p.sites, has)) {
			p.problem("%s has no disk %s. `keelson disks` lists those that its agent has published.", s.Name, path)
		}
	}
}
