package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/disks/selector"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/kit"
)

// nextClaim returns what a disk's spec.claim should be. A claim lasts only while its disk is blank and
// wanted, so that one left behind cannot take a disk that is wiped later. Another cluster's is left alone.
func nextClaim(disk *v1alpha1.Disk, ours v1alpha1.DiskClaim, selected bool) *v1alpha1.DiskClaim {
	if have := disk.Spec.Claim; have != nil && have.Cluster != ours.Cluster {
		return have
	}
	if selected && disk.Status.State == v1alpha1.DiskAvailable && disk.Annotations[v1alpha1.AnnotationPaused] != "true" {
		return &ours
	}
	return nil
}

// claimDisks records the intent to use each selected, blank disk. The write is conditional, so two
// clusters cannot both succeed; the agent checks the disk once more before it writes the label.
func (p *clusterPass) claimDisks(ctx context.Context) error {
	ours := v1alpha1.DiskClaim{Cluster: p.cluster.Name, ClusterID: p.cluster.Status.ID}
	var writes errgroup.Group
	writes.SetLimit(workers.MaxConcurrentReconciles)
	for i, s := range p.sites {
		for j := range s.disks {
			disk := &s.disks[j]
			selected := p.cluster.DeletionTimestamp == nil && p.offersStorage(i) && s.entry.disks.Matches(&disk.Status)
			claim := nextClaim(disk, ours, selected)
			if claim != nil && *claim == ours {
				p.joining = append(p.joining, s.node.Name)
			}
			if claim != nil || disk.Spec.Claim != nil {
				writes.Go(func() error { return p.setClaim(ctx, disk, claim) })
			}
		}
	}
	return writes.Wait()
}

func (p *clusterPass) setClaim(ctx context.Context, cached *v1alpha1.Disk, claim *v1alpha1.DiskClaim) error {
	if have := cached.Spec.Claim; have == claim || (have != nil && claim != nil && *have == *claim) {
		return nil
	}
	disk := cached.DeepCopy()
	return update(ctx, p.Env, disk, func() { disk.Spec.Claim = claim })
}

// namedButUnusable reports the entries, nodes and disks that the spec lists and cannot have.
func namedButUnusable(cluster *v1alpha1.StorageCluster, storageDaemon string, sites []site) []error {
	exists := map[v1alpha1.NodeName]bool{}
	var nodes, disks []string
	fits := placement.Of(&cluster.Spec, storageDaemon)
	for _, s := range sites {
		exists[v1alpha1.NodeName(s.node.Name)] = true
		if s.entry == nil || cluster.Spec.RetiresNode(s.node.Name) {
			continue
		}
		if s.report != nil && cluster.Spec.Network.Mode != v1alpha1.PodNetwork && s.address(cluster.Spec.Network) == "" {
			nodes = append(nodes, fmt.Sprintf("node %s has no address that spec.network allows", s.node.Name))
		}
		if _, err := fits.Fit(s.node); err != nil {
			serving := fits.MayStay(s.node) && len(s.devices(cluster.Status.ID, nil)) > 0
			if len(s.entry.Nodes) > 0 && !serving {
				nodes = append(nodes, fmt.Sprintf("node %s cannot be used: %v", s.node.Name, err))
			}
		} else if s.report != nil && s.entry.Disks != nil {
			for _, path := range s.entry.Disks.Paths {
				if why := whyUnusable(cluster, s, sites, string(path)); why != "" {
					disks = append(disks, fmt.Sprintf("%s on %s %s", path, s.node.Name, why))
				}
			}
		}
	}
	for _, entry := range cluster.Spec.Storage {
		for _, name := range entry.Nodes {
			if !exists[name] && !cluster.Spec.RetiresNode(string(name)) {
				nodes = append(nodes, fmt.Sprintf("node %s does not exist: add it, or correct spec.storage", name))
			}
		}
	}
	var errs []error
	if never, _ := unusedEntries(cluster, sites); len(never) > 0 {
		errs = append(errs, kit.Stalled("InvalidSpec", "%s", firstFew(never)))
	}
	if len(nodes) > 0 {
		errs = append(errs, kit.Stalled("NodeUnusable", "%s", firstFew(nodes)))
	}
	if len(disks) > 0 {
		errs = append(errs, kit.Stalled("DiskUnusable", "%s", firstFew(disks)))
	}
	return errs
}

func unusedEntries(cluster *v1alpha1.StorageCluster, sites []site) (never, notYet []string) {
	nodes := make([]*corev1.Node, len(sites))
	for i, s := range sites {
		nodes[i] = s.node
	}
	return placement.UnusedEntries(cluster.Spec.Storage, nodes)
}

func whyUnusable(cluster *v1alpha1.StorageCluster, s site, sites []site, path string) string {
	disk := s.diskAt(path)
	if disk == nil {
		// One entry may list the by-id links of several nodes' disks, each of which is on one node only.
		if strings.HasPrefix(path, "/dev/disk/by-id/") && slices.ContainsFunc(sites, func(other site) bool { return other.entry == s.entry && other.diskAt(path) != nil }) {
			return ""
		}
		return "is missing: attach it, or correct spec.storage"
	}
	status := &disk.Status
	switch {
	case status.Owner != nil && status.State == v1alpha1.DiskInUse:
		if name := status.Owner.Cluster; name != "" && name != cluster.Name {
			return "is in use by cluster " + name
		}
	case status.Owner != nil && status.Owner.Cluster == cluster.Name && (cluster.Status.ID == "" || status.Owner.ClusterID == cluster.Status.ID):
		// It comes into use once the node has its StorageNode.
	case status.State == v1alpha1.DiskUnavailable:
		return fmt.Sprintf("is unavailable (%s): %s", status.Reason, status.Message)
	case !s.entry.disks.Matches(status):
		return "is left out by the selector's minSize, maxSize, rotational or modelRegex"
	}
	return ""
}

func (s site) diskAt(path string) *v1alpha1.Disk {
	for i := range s.disks {
		if selector.HasPath(&s.disks[i].Status, path) {
			return &s.disks[i]
		}
	}
	return nil
}

// whyNoStorage explains a cluster that has no device and is not about to get one.
func whyNoStorage(sites []site) error {
	var refused []string
	selectedNodes, selectors := 0, 0
	for _, s := range sites {
		if s.entry == nil {
			continue
		}
		selectedNodes++
		if s.entry.Disks != nil {
			selectors++
		}
		for _, disk := range s.disks {
			if s.entry.disks.Matches(&disk.Status) {
				refused = append(refused, fmt.Sprintf("%s on %s (%s)", disk.Status.Path, s.node.Name, disk.Status.Reason))
			}
		}
	}
	why := "no disk matches spec.storage[].disks"
	switch {
	case selectedNodes == 0:
		why = "spec.storage selects no node"
	case len(refused) > 0:
		why = "none of the selected disks can be taken: " + kit.Names(refused)
	case selectors == 0:
		why = "spec.storage gives no disk and no usable directory"
	}
	return kit.Stalled("NoStorage", "The cluster has nowhere to keep data: %s. `keelson disks` lists every disk and its state", why)
}

// outsideSpec tells of devices that serve on although the spec no longer selects them, and of entries that select nothing.
func outsideSpec(cluster *v1alpha1.StorageCluster, sites []site) []string {
	var outside []string
	for _, s := range sites {
		for _, device := range s.devices(cluster.Status.ID, nil) {
			selected := s.entry != nil && slices.ContainsFunc(s.entry.Directories, func(d v1alpha1.Directory) bool { return d.Path == device.Path })
			if disk := s.diskAt(device.Path); device.Disk != "" && disk != nil {
				selected = disk.Status.State != v1alpha1.DiskInUse || (s.entry != nil && s.entry.disks.Matches(&disk.Status))
			}
			if !selected && cluster.Spec.RetireActionFor(s.node.Name, device.ID) == "" {
				outside = append(outside, s.node.Name+":"+device.Path)
			}
		}
	}
	_, notices := unusedEntries(cluster, sites)
	if len(outside) == 0 {
		return notices
	}
	return append(notices, fmt.Sprintf("spec.storage no longer selects %s, which keeps serving. To take it out, use `keelson disk remove` or `keelson node remove`", kit.Names(outside)))
}
