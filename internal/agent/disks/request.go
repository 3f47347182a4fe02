package disks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

// request is a claim or a wipe that the loop found due.
type request struct {
	disk   *v1alpha1.Disk
	key    string
	device device
	// answered is when the disk last finished a step of a long request, in Unix nanoseconds.
	answered atomic.Int64
}

// decide says whether a Disk's spec should be carried out. progress is for the conditions, and is nil
// if nothing is asked or all is done.
func decide(spec v1alpha1.DiskSpec, v verdict, clusters storageNodes) (due bool, progress error) {
	switch claim := spec.Claim; {
	case spec.Wipe != "" && !v.blank:
		switch {
		case v.owner != nil:
			return false, refuseWipe(v.message + ". A disk that a cluster uses is never wiped; remove spec.wipe")
		case v.fingerprint == "":
			return false, refuseWipe(v.message)
		case v.fingerprint == spec.Wipe:
			return true, kit.Waiting(ReasonWiping, "The disk is being wiped")
		}
		return false, errOtherContents
	case spec.Wipe == "" && v.state == v1alpha1.DiskInUse && clusters.divided(v.label) && !v.label.Formatted:
		return true, kit.Waiting(ReasonClaiming, "The disk is being divided into slices")
	case claim == nil, v.label != nil && v.label.ClusterID == claim.ClusterID, v.owner != nil && v.owner.Spec.ClusterID == claim.ClusterID:
		return false, nil
	case v.state != v1alpha1.DiskAvailable:
		return false, refuseClaim(v.message)
	case v.sliceOf != "" && claim.Role != v1alpha1.RoleDatabase:
		return false, refuseClaim("It is a slice, which can hold only a database")
	case !clusters.admits(claim):
		return false, kit.Waiting(ReasonNoStorageNode, "The claim waits for a StorageNode of the cluster %s (%s) on this node",
			claim.Cluster, claim.ClusterID)
	default:
		return true, kit.Waiting(ReasonClaiming, "The disk is being claimed for the cluster %s", claim.Cluster)
	}
}

var errChanged = kit.Conflict("The disk or its Disk changed meanwhile; trying again")

// carryOut trusts nothing that the loop saw. It asks the API server, sysfs and the disk again, and
// takes the last look through the descriptor that it writes with.
func (p *Publisher) carryOut(ctx context.Context, r *request) error {
	g, d, err := p.locate(r)
	if err != nil {
		return err
	}
	clusters, err := p.confirm(ctx, r)
	if err != nil {
		return err
	}
	v, ok := judge([]group{g}, p.probe(g, clusters, nil), clusters)[d.Name]
	if !ok {
		return errChanged
	}
	if due, progress := decide(r.disk.Spec, v, clusters); !due {
		return progress
	}

	wiping := r.disk.Spec.Wipe != ""
	refuse := refuseClaim
	if wiping {
		refuse = refuseWipe
	}
	err = exclusively(g, d, func(e *blockdev.Exclusive) error {
		// A disk can take minutes to answer, and the request may have been withdrawn since.
		if clusters, err = p.confirm(ctx, r); err != nil {
			return err
		}
		if _, d, err = p.locate(r); err != nil {
			return err
		}
		if wiping {
			return p.wipe(ctx, e, d, r, clusters)
		}
		if v.label == nil {
			if err := p.claim(e, d, r.disk, clusters); err != nil {
				return err
			}
		}
		return divideIfClaimed(e)
	})
	switch {
	case errors.Is(err, blockdev.ErrBusy):
		return refuse("It or one of its partitions is open in another program; stop that first")
	case errors.Is(err, blockdev.ErrChanged):
		return errChanged
	}
	return err
}

// confirm checks with the API server itself that the request still stands.
func (p *Publisher) confirm(ctx context.Context, r *request) (storageNodes, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var now v1alpha1.Disk
	if err := p.Reader.Get(ctx, client.ObjectKeyFromObject(r.disk), &now); err != nil {
		return nil, fmt.Errorf("confirming the request: %w", err)
	}
	if now.UID != r.disk.UID || now.Generation != r.disk.Generation || now.DeletionTimestamp != nil || kit.IsPaused(&now) {
		return nil, errChanged
	}
	return p.storageNodes(ctx, p.Reader)
}

// locate lists the devices again and returns the request's, if it is still the same one.
func (p *Publisher) locate(r *request) (group, device, error) {
	g, err := p.relist(r.key)
	if err != nil {
		return group{}, device{}, err
	}
	d, ok := g.find(r.device.Name)
	if !ok || d.object != r.disk.Name || !sameMedia(d.Device, r.device.Device) ||
		!slices.Equal(d.Partitions, r.device.Partitions) || !describes(r.disk.Status, p.Node.Name, d) {
		return group{}, device{}, errChanged
	}
	return g, d, nil
}

func (p *Publisher) relist(key string) (group, error) {
	groups, err := p.inventory()
	if err != nil {
		return group{}, err
	}
	if i := slices.IndexFunc(groups, func(g group) bool { return g.key == key }); i >= 0 {
		return groups[i], nil
	}
	return group{}, errChanged
}

// exclusively runs work while nobody else can take d. The kernel's exclusion covers d's own disk and
// partitions, but does not reach across paths, so the same device on each other path is taken too.
func exclusively(g group, d device, work func(*blockdev.Exclusive) error) (err error) {
	var own *blockdev.Exclusive
	for _, other := range g.devices {
		if other.Index != d.Index {
			continue
		}
		e, openErr := other.OpenExclusive()
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, e.Close()) }()
		if other.Name == d.Name {
			own = e
		}
	}
	return work(own)
}
