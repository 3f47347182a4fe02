package disks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// publish makes the Disks match the verdicts, and returns the request to carry out in each group.
func (p *Publisher) publish(ctx context.Context, groups []group, verdicts map[string]verdict, clusters storageNodes) (map[string]*request, error) {
	var list v1alpha1.DiskList
	if err := p.Client.List(ctx, &list, p.onThisNode()); err != nil {
		return nil, fmt.Errorf("listing Disks: %w", err)
	}
	unmatched := map[string]*v1alpha1.Disk{}
	for i, disk := range list.Items {
		unmatched[disk.Name] = &list.Items[i]
	}
	maps.DeleteFunc(p.attempts, func(name string, _ attempt) bool { return unmatched[name] == nil })

	var errs []error
	// A conflict means that the cache is behind, and its catching up brings another reconcile.
	note := func(name string, err error) {
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			errs = append(errs, fmt.Errorf("publishing the Disk %s: %w", name, err))
		}
	}
	type pair struct {
		key    string
		device device
		disk   *v1alpha1.Disk
	}
	var pairs []pair
	for _, g := range groups {
		for _, d := range g.devices {
			pairs = append(pairs, pair{g.key, d, unmatched[d.object]})
			delete(unmatched, d.object)
		}
	}
	// Deleting comes first, so that a device whose name has changed is never published twice.
	for _, name := range slices.Sorted(maps.Keys(unmatched)) {
		if disk := unmatched[name]; !kit.IsPaused(disk) && disk.DeletionTimestamp == nil {
			note(name, p.Client.Delete(ctx, disk, client.Preconditions{UID: &disk.UID, ResourceVersion: &disk.ResourceVersion}))
		}
	}
	requests := map[string]*request{}
	for _, pair := range pairs {
		v, ok := verdicts[pair.device.Name]
		if !ok {
			continue
		}
		disk, err := p.ensure(ctx, pair.disk, pair.device.object)
		due := false
		if err == nil && disk.DeletionTimestamp == nil {
			due, err = p.update(ctx, disk, pair.device, v, clusters)
		}
		if due && err == nil {
			requests[pair.key] = &request{disk: disk, key: pair.key, device: pair.device}
		}
		note(pair.device.object, err)
	}
	return requests, errors.Join(errs...)
}

// ensure returns the named Disk, with its labels and its owner.
func (p *Publisher) ensure(ctx context.Context, disk *v1alpha1.Disk, name string) (*v1alpha1.Disk, error) {
	if disk == nil {
		// Only a new Disk gets an owner: later, the owners are the garbage collector's to edit.
		meta, err := owned.NodeMeta(ctx, p.Reader, p.Node.Name, name)
		if err != nil {
			return nil, err
		}
		disk = &v1alpha1.Disk{ObjectMeta: meta}
		if err := p.Client.Create(ctx, disk); !apierrors.IsAlreadyExists(err) {
			return disk, err
		}
		// The cache is behind, or the Disk has lost the label that the cache selects by.
		disk = &v1alpha1.Disk{}
		if err := p.Reader.Get(ctx, client.ObjectKey{Name: name}, disk); err != nil {
			return nil, err
		}
		if disk.Status.Node != p.Node.Name && disk.Labels[v1alpha1.LabelNode] != v1alpha1.NodeLabel(p.Node.Name) {
			return nil, errors.New("a Disk that this node did not publish has the name; delete it")
		}
	}
	if kit.IsPaused(disk) {
		return disk, nil
	}
	return disk, p.patch(ctx, disk, func() { disk.Labels = labels.Merge(disk.Labels, owned.NodeLabels(p.Node.Name)) })
}

// update writes a Disk's status, and reports whether its request should be carried out now.
func (p *Publisher) update(ctx context.Context, disk *v1alpha1.Disk, d device, v verdict, clusters storageNodes) (due bool, err error) {
	if kit.IsPaused(disk) {
		return false, p.patchStatus(ctx, disk, func() { kit.MarkPaused(disk) })
	}
	// The operator chose the disk by what was published. If that is no longer so, it has to choose again.
	if disk.Spec.Claim != nil && !describes(disk.Status, p.Node.Name, d) {
		if err := p.patch(ctx, disk, func() { disk.Spec.Claim = nil }); err != nil {
			return false, err
		}
	}

	due, progress := decide(disk.Spec, v, clusters)
	if last, ok := p.attempts[disk.Name]; ok && due && last.uid == disk.UID && last.generation == disk.Generation {
		due, progress = time.Since(last.at) >= p.pace.again, last.err
	}
	before := disk.DeepCopy()
	err = p.patchStatus(ctx, disk, func() {
		describe(&disk.Status, p.Node.Name, d)
		record(disk, v, progress)
	})
	if err != nil {
		return false, err
	}
	kit.AnnounceTrouble(p.Events, before, disk)
	// Removed after the status is written, and by what is seen, which also covers a crash after the wipe.
	if disk.Spec.Wipe != "" && v.blank {
		return false, p.patch(ctx, disk, func() { disk.Spec.Wipe, disk.Spec.WipeAll = "", false })
	}
	return due, nil
}

func (p *Publisher) patch(ctx context.Context, disk *v1alpha1.Disk, change func()) error {
	if patch := diff(disk, change); patch != nil {
		return p.Client.Patch(ctx, disk, patch)
	}
	return nil
}

func (p *Publisher) patchStatus(ctx context.Context, disk *v1alpha1.Disk, change func()) error {
	if patch := diff(disk, change); patch != nil {
		return p.Client.Status().Patch(ctx, disk, patch)
	}
	return nil
}

// diff applies a change in memory, and returns nil if it changed nothing.
func diff(disk *v1alpha1.Disk, change func()) client.Patch {
	before := disk.DeepCopy()
	if change(); equality.Semantic.DeepEqual(before, disk) {
		return nil
	}
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

const (
	// maxMessage is the API server's limit for an Event.
	maxMessage = 1024
	maxField   = 128
	maxLinks   = 64
)

// describe fills in the fields by which disks are selected.
func describe(status *v1alpha1.DiskStatus, node string, d device) {
	status.Node, status.Path, status.Links = node, d.path, d.links[:min(len(d.links), maxLinks)]
	status.Size = *resource.NewQuantity(d.Size, resource.BinarySI)
	status.Model, status.Serial = kit.Clip(d.Model, maxField), kit.Clip(d.Serial, maxField)
	status.Rotational, status.Type, status.VolumeOf, status.Mapping = d.Rotational, d.kind, d.volumeOf, d.mapping()
}

func describes(status v1alpha1.DiskStatus, node string, d device) bool {
	now := status
	describe(&now, node, d)
	return equality.Semantic.DeepEqual(status, now)
}

// record fills in the verdict and the conditions. A disk that holds somebody's data is not Ready,
// but nothing is wrong with it: only a request that is refused makes it Stalled.
func record(disk *v1alpha1.Disk, v verdict, progress error) {
	status := &disk.Status
	status.ObservedGeneration = disk.Generation
	status.State, status.Reason, status.Message = v.state, v.reason, kit.Clip(v.message, maxMessage)
	status.Fingerprint, status.SliceOf, status.Owner = v.fingerprint, v.sliceOf, nil
	if l := v.label; l != nil {
		status.Owner = &v1alpha1.DiskOwner{
			Cluster: kit.Clip(l.Cluster, maxField), ClusterID: kit.Clip(l.ClusterID, maxField),
			DeviceID: kit.Clip(l.DeviceID, maxField), Formatted: l.Formatted, Encrypted: l.Encrypted, KeyID: kit.Clip(l.KeyID, maxField),
			Role: v1alpha1.DiskRole(l.Role), NeedsDatabase: l.NeedsDatabase, SliceBytes: l.SliceBytes,
		}
		if (!l.Formatted || l.Cluster == "") && v.owner != nil {
			// A storage system may write the cluster's name to the label only as it finishes formatting, and another operator never.
			status.Owner.Cluster = v.owner.Spec.Cluster
		}
		if g := l.Growth; g.To > 0 {
			status.Owner.Growth = &v1alpha1.Growth{FromBytes: g.From, ToBytes: g.To, UsableBytes: g.Usable}
		}
	}
	kit.SetCondition(disk, v1alpha1.ConditionReady, v.state != v1alpha1.DiskUnavailable, status.Reason, status.Message)
	kit.MarkProgress(disk, progress)
}
