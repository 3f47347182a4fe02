package report

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// Disk is a block device, as its node's agent last saw it.
type Disk struct {
	Name string `json:"name"`
	Node string `json:"node"`
	Path string `json:"path"`
	// Link is the one of Links that is best for naming the disk in a spec.
	Link        string              `json:"link,omitempty"`
	Links       []string            `json:"links,omitempty"`
	Bytes       int64               `json:"bytes"`
	Type        v1alpha1.DiskType   `json:"type"`
	Rotational  bool                `json:"rotational"`
	Model       string              `json:"model,omitempty"`
	Serial      string              `json:"serial,omitempty"`
	State       v1alpha1.DiskState  `json:"state"`
	Reason      string              `json:"reason,omitempty"`
	Message     string              `json:"message,omitempty"`
	Fingerprint string              `json:"fingerprint,omitempty"`
	Owner       *v1alpha1.DiskOwner `json:"owner,omitempty"`
	// SliceOf names the Disk that a slice is a part of.
	SliceOf string `json:"sliceOf,omitempty"`
}

// Disks lists the disks of one node, or of all if node is empty, by node and path.
func Disks(ctx context.Context, api client.Reader, node string) ([]Disk, error) {
	var list v1alpha1.DiskList
	if err := api.List(ctx, &list); err != nil {
		return nil, err
	}
	disks := []Disk{}
	for _, d := range list.Items {
		s := d.Status
		if node == "" || node == s.Node {
			disks = append(disks, Disk{
				Name: d.Name, Node: s.Node, Path: s.Path, Link: s.BestLink(), Links: s.Links,
				Bytes: s.Size.Value(), Type: s.Type, Rotational: s.Rotational, Model: s.Model, Serial: s.Serial,
				State: s.State, Reason: s.Reason, Message: s.Message, Fingerprint: s.Fingerprint, Owner: s.Owner, SliceOf: s.SliceOf,
			})
		}
	}
	slices.SortStableFunc(disks, byPlace)
	return disks, nil
}

func byPlace(a, b Disk) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Path, b.Path)) }

// DiskMissing is the state of a disk that a cluster counts on, and that its node no longer has. It has no Disk.
const DiskMissing v1alpha1.DiskState = "Missing"

// DisksWithMissing is Disks together with those that are missing, as their StorageNodes remember them.
func DisksWithMissing(ctx context.Context, api client.Reader, node string) ([]Disk, error) {
	disks, err := Disks(ctx, api, node)
	if err != nil {
		return nil, err
	}
	var storageNodes v1alpha1.StorageNodeList
	if err := listIfAllowed(ctx, api, &storageNodes); err != nil {
		return nil, err
	}
	for _, n := range storageNodes.Items {
		if node != "" && node != n.Spec.Node {
			continue
		}
		for _, d := range n.Status.Devices {
			if db := d.Database; d.HasDatabase() && db.FastDisk != "" && !slices.ContainsFunc(disks, func(known Disk) bool { return known.Name == db.FastDisk }) {
				disks = append(disks, Disk{
					Name: db.FastDisk, Node: n.Spec.Node, Path: db.FastDiskPath, State: DiskMissing,
					Owner: &v1alpha1.DiskOwner{Cluster: n.Spec.Cluster, ClusterID: n.Spec.ClusterID, Role: v1alpha1.RoleSlices},
				})
			}
			if d.Missing && d.Disk != "" {
				disks = append(disks, Disk{
					Name: d.Disk, Node: n.Spec.Node, Path: d.Path, Link: d.Link, Bytes: d.Size.Value(), Rotational: d.Rotational, State: DiskMissing,
					Owner: &v1alpha1.DiskOwner{Cluster: n.Spec.Cluster, ClusterID: n.Spec.ClusterID, DeviceID: d.ID},
				})
			}
		}
	}
	slices.SortStableFunc(disks, byPlace)
	return disks, nil
}
