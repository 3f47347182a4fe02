package plan

import (
	"cmp"
	"fmt"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/internal/topology"
)

// Disk is a disk or a directory, and what would become of it.
type Disk struct {
	// Name is that of the Disk, and is empty for a directory.
	Name   string          `json:"name,omitempty"`
	Node   string          `json:"node"`
	Path   string          `json:"path"`
	Link   string          `json:"link,omitempty"`
	Bytes  int64           `json:"bytes"`
	Action topology.Action `json:"action"`
	Reason string          `json:"reason"`
	// Class is set for a disk that would hold data. A directory's is not known unless the spec gives it.
	Class v1alpha1.DeviceClass `json:"class,omitempty"`
	// Encrypted is true if it is encrypted, or would be.
	Encrypted bool `json:"encrypted,omitempty"`
	// ForDatabases is true if it is for other disks' metadata, and so adds no capacity.
	ForDatabases bool `json:"forDatabases,omitempty"`
}

func (d Disk) holdsData() bool {
	return !d.ForDatabases && (d.Action == topology.Take || d.Action == topology.Keep)
}

func planDisks(t *topology.Topology, n topology.Node, cluster *v1alpha1.StorageCluster, reported map[string]v1alpha1.DeviceClass) (rows []Disk) {
	for i := range n.Disks {
		disk := &n.Disks[i]
		row := Disk{Name: disk.Name, Node: n.Name, Path: disk.Status.Path, Link: disk.Status.BestLink(), Bytes: disk.Status.Size.Value()}
		row.Action, row.Reason = t.JudgeDisk(n, disk)
		settings := n.SettingsOf(&disk.Status)
		row.ForDatabases, row.Encrypted = settings.ForDatabases, settings.Encrypted && row.Action == topology.Take
		if owner := disk.Status.Owner; owner != nil {
			row.Encrypted = owner.Encrypted
		}
		if row.holdsData() {
			given := cmp.Or(settings.Class, reported[disk.Name], cluster.Spec.Ceph.ClassAt(disk.Status.Path))
			row.Class = estimate.ClassOf(given, disk.Status.Rotational)
		}
		if row.Action == topology.Take {
			disk.Spec.Claim = &v1alpha1.DiskClaim{Cluster: cluster.Name}
		}
		rows = append(rows, row)
	}
	return rows
}

// claimSetsOf counts the claim sets that the nodes of each entry have.
func claimSetsOf(nodes []topology.Node) map[*topology.Entry]int32 {
	sets := map[*topology.Entry]int32{}
	for _, n := range nodes {
		if n.ClaimSet != nil {
			sets[n.Entry]++
		}
	}
	return sets
}

// planClaims lists the claims that a node would get. It gives the node a claim set, if that needs one and may have it.
func planClaims(t *topology.Topology, n *topology.Node, sets map[*topology.Entry]int32) (rows []Disk) {
	if !t.OffersStorage(*n) || n.Entry.Claims == nil {
		return nil
	}
	claims := n.Entry.Claims
	if n.ClaimSet == nil {
		if claims.MaxNodes > 0 && sets[n.Entry] >= claims.MaxNodes {
			return nil
		}
		n.ClaimSet = &v1alpha1.ClaimSet{Name: "new"}
		sets[n.Entry]++
	}
	for i := int32(len(n.ClaimSet.Data)); i < cmp.Or(claims.Count, 1); i++ {
		rows = append(rows, Disk{
			Node: n.Name, Path: fmt.Sprint("claim ", i), Bytes: claims.Size.Value(), Class: n.DeviceClass(), Encrypted: n.Entry.Encrypted,
			Action: topology.Take, Reason: "A new volume of the class " + claims.StorageClass + "; whether that can provide it is not checked",
		})
	}
	return rows
}

// planDirectories lists the directories that a node has, and then those that its entry adds.
func planDirectories(t *topology.Topology, n topology.Node, model estimate.Model, directories []v1alpha1.Device) (rows []Disk) {
	if n.Entry != nil {
		for _, asked := range n.Entry.Directories {
			if !slices.ContainsFunc(directories, func(d v1alpha1.Device) bool { return d.Path == asked.Path }) {
				directories = append(directories, v1alpha1.Device{Path: asked.Path, Size: asked.Size})
			}
		}
	}
	for _, d := range directories {
		row := Disk{Node: n.Name, Path: d.Path, Bytes: d.Size.Value()}
		row.Action, row.Reason = t.JudgeDirectory(n, d.Path, d.ID)
		if row.Action == topology.Take && model != nil {
			if err := model.CheckDirectory(row.Bytes); err != nil {
				row.Action, row.Reason = topology.Refuse, "It cannot be used: "+err.Error()
			}
		}
		if row.holdsData() {
			row.Class = n.DeviceClass()
		}
		rows = append(rows, row)
	}
	return rows
}
