package disks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

func refuseClaim(why string) error {
	return kit.Stalled(ReasonClaimRefused, "The disk was not claimed. %s", why)
}

// claim makes one write, whose content fits in a sector, so a crash leaves the disk either blank or claimed.
func (p *Publisher) claim(e *blockdev.Exclusive, d device, disk *v1alpha1.Disk, clusters storageNodes) error {
	claim := disk.Spec.Claim
	if !clusters.admits(claim) {
		return errChanged
	}
	s, err := takeSurvey(e.Reader, d)
	if err != nil {
		return fmt.Errorf("checking that the disk is blank: %w", err)
	}
	if !s.blank {
		return refuseClaim("It is no longer blank")
	}
	label := blockdev.Label{Cluster: claim.Cluster, ClusterID: claim.ClusterID, DeviceID: string(uuid.NewUUID())}
	switch label.Role = blockdev.Role(claim.Role); label.Role {
	case blockdev.Data:
		label.Encrypted = claim.Encrypted
	case blockdev.Slices:
		if label.SliceBytes = claim.SliceBytes; d.isPartition() || len(blockdev.SlicesOf(e.Size(), claim.SliceBytes)) == 0 {
			return refuseClaim(fmt.Sprintf("It cannot be divided into slices of %d MiB", claim.SliceBytes>>20))
		}
	case blockdev.Database:
		if label.DeviceID = claim.DeviceID; !p.reserveDatabase(label.DeviceID, d.object) {
			return kit.Waiting(ReasonClaiming, "Another disk has just been claimed for the database of %s", label.DeviceID)
		}
	default:
		return refuseClaim("Keelson makes no disk with the role " + string(claim.Role))
	}
	block, err := blockdev.EncodeClaim(label)
	if err != nil {
		return err
	}
	if _, err := e.WriteAt(block, 0); err != nil {
		return fmt.Errorf("writing the claim: %w", err)
	}
	if err := e.Sync(); err != nil {
		return fmt.Errorf("writing the claim: %w", err)
	}
	p.event(disk, ReasonClaimed, "Claim",
		fmt.Sprintf("Claimed %s for the cluster %s as device %s", d.path, label.Cluster, label.DeviceID))
	return nil
}

// reservation is the Disk that was last claimed for a device's database.
type reservation struct {
	disk string
	at   time.Time
}

// reservationLasts is far longer than the operator takes to see a claim.
const reservationLasts = 30 * time.Second

// reserveDatabase keeps a device from getting two databases when the operator asks again before it has seen the first.
func (p *Publisher) reserveDatabase(deviceID, disk string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.databases, func(_ string, r reservation) bool { return time.Since(r.at) > reservationLasts })
	if earlier, ok := p.databases[deviceID]; ok && earlier.disk != disk {
		return false
	}
	p.databases[deviceID] = reservation{disk, time.Now()}
	return true
}

func refuseWipe(why string) error {
	return kit.Stalled(ReasonWipeRefused, "The disk was not wiped. %s", why)
}

var errOtherContents = refuseWipe("Its contents are not those that spec.wipe names; " +
	"look at what it holds now and run keelson disk wipe again, or remove spec.wipe")

func (p *Publisher) wipe(ctx context.Context, e *blockdev.Exclusive, d device, r *request, clusters storageNodes) error {
	disk := r.disk
	s, err := takeSurvey(e.Reader, d)
	if err != nil {
		return fmt.Errorf("reading the disk before wiping it: %w", err)
	}
	if s.fingerprint != disk.Spec.Wipe {
		return errOtherContents
	}
	// Partitions are read through the disk, since not every one has a device of its own.
	for _, part := range append([]blockdev.Region{{Size: e.Size()}}, s.partitions...) {
		label, err := p.identifyPart(e.Reader, part)
		if err != nil {
			return fmt.Errorf("reading the disk before wiping it: %w", err)
		}
		if owner := clusters.owner(label); owner != nil {
			return refuseWipe(fmt.Sprintf("It holds %s, which the cluster %s uses", label.Description, owner.Spec.Cluster))
		}
	}
	// This fails for a partition that is open at all, so it comes while nothing has been erased.
	for _, part := range d.Partitions {
		if err := e.DropPartition(part); err != nil {
			return err
		}
	}
	if disk.Spec.WipeAll {
		if err := zeroBetween(ctx, e, s.regions, r); err != nil {
			return fmt.Errorf("overwriting the disk: %w", err)
		}
	}
	if err := zero(e, s.regions); err != nil {
		return fmt.Errorf("wiping the disk: %w", err)
	}
	p.event(disk, ReasonWiped, "Wipe",
		fmt.Sprintf("Wiped %s (%s, fingerprint %s)", d.path, disk.Status.Reason, s.fingerprint))
	return nil
}

// zeroBetween overwrites all but the regions. It leaves the label and the fingerprint as they are, so a wipe that is cut
// short here starts again.
func zeroBetween(ctx context.Context, e *blockdev.Exclusive, regions []blockdev.Region, r *request) error {
	// A spinning disk takes a second or two for a step.
	const step = 128 << 20
	for i, after := range regions[1:] {
		for offset := regions[i].End(); offset < after.Offset; offset += step {
			if err := cmp.Or(ctx.Err(), e.Zero(blockdev.Region{Offset: offset, Size: min(step, after.Offset-offset)})); err != nil {
				return err
			}
			r.answered.Store(time.Now().UnixNano())
		}
	}
	return e.Sync()
}

// zero erases the first chunk last. After a crash the disk is then not yet blank, and its table
// still says where the partitions were.
func zero(e *blockdev.Exclusive, regions []blockdev.Region) error {
	all, zeros := chunks(regions), make([]byte, chunkSize)
	for _, batch := range [][]blockdev.Region{all[1:], all[:1]} {
		for _, chunk := range batch {
			if _, err := e.WriteAt(zeros[:chunk.Size], chunk.Offset); err != nil {
				return err
			}
		}
		if err := e.Sync(); err != nil {
			return err
		}
	}
	return nil
}
