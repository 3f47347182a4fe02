package disks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
)

// storageNodes are this node's parts in clusters.
type storageNodes []v1alpha1.StorageNode

func (p *Publisher) storageNodes(ctx context.Context, from client.Reader) (storageNodes, error) {
	var list v1alpha1.StorageNodeList
	if err := from.List(ctx, &list, p.onThisNode()); err != nil {
		return nil, fmt.Errorf("listing StorageNodes: %w", err)
	}
	nodes := slices.DeleteFunc(list.Items, func(n v1alpha1.StorageNode) bool { return n.Spec.Node != p.Node.Name })
	slices.SortFunc(nodes, func(a, b v1alpha1.StorageNode) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

// owner returns the StorageNode that a label belongs to, or nil. A disk that is divided into slices has none: it is
// protected only for as long as one of its slices is.
func (m storageNodes) owner(label *blockdev.Label) *v1alpha1.StorageNode {
	if label == nil || label.Role == blockdev.Slices {
		return nil
	}
	listed := func(d v1alpha1.Device) bool { return d.ID == label.DeviceID }
	for i, node := range m {
		if node.Spec.FindRemoved(label.DeviceID) != nil {
			continue
		}
		if label.ClusterID != "" && label.ClusterID == node.Spec.ClusterID ||
			label.ClusterID == "" && slices.ContainsFunc(node.Status.Devices, listed) {
			return &m[i]
		}
	}
	return nil
}

// admits reports whether the cluster that a claim names is on this node to stay.
func (m storageNodes) admits(claim *v1alpha1.DiskClaim) bool {
	return claim.ClusterID != "" && slices.ContainsFunc(m, func(n v1alpha1.StorageNode) bool {
		return n.Spec.ClusterID == claim.ClusterID && n.Spec.Cluster == claim.Cluster && n.DeletionTimestamp == nil
	})
}

// divided reports whether a label is that of a disk whose slices are for one of these clusters.
func (m storageNodes) divided(label *blockdev.Label) bool {
	return label != nil && label.Role == blockdev.Slices && m.admits(&v1alpha1.DiskClaim{Cluster: label.Cluster, ClusterID: label.ClusterID})
}

// removed reports whether a cluster has given up the device with this label.
func (m storageNodes) removed(label *blockdev.Label) bool {
	return label != nil && slices.ContainsFunc(m, func(n v1alpha1.StorageNode) bool { return n.Spec.FindRemoved(label.DeviceID) != nil })
}
