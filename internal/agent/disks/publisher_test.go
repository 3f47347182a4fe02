package disks

import (
	"context"
	"io"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

func TestDisksFollowTheDevices(t *testing.T) {
	n := newNode(t)
	n.start()
	n.plug("sda", 3*gib)
	disk := n.await("sda", reason(ReasonBlank))
	if s := disk.Status; s.State != v1alpha1.DiskAvailable || s.Path != "/dev/sda" || s.Node != "node1" || s.Fingerprint != "" ||
		!kit.IsTrue(disk, v1alpha1.ConditionReady) || s.ObservedGeneration != 1 ||
		disk.Labels[v1alpha1.LabelManagedBy] != v1alpha1.ManagedBy || disk.OwnerReferences[0].UID != n.Node.UID {
		t.Fatalf("published %+v", disk)
	}

	n.write("sda", gib+7, []byte{1})
	n.await("sda", condition(v1alpha1.ConditionReady, ReasonUnknownData, "byte 1073741831"))

	must(t, os.Truncate(n.path("sda"), 4*gib))
	n.change("sda", func(d *blockdev.Device) { d.Size = 4 * gib })
	n.await("sda", func(d *v1alpha1.Disk) bool { return d.Status.Size.Value() == 4*gib })

	n.edit("sda", func(d *v1alpha1.Disk) { d.Labels = nil })
	n.await("sda", func(d *v1alpha1.Disk) bool { return d.Labels[v1alpha1.LabelNode] == "node1" })

	n.pull("sda")
	n.await("sda", func(d *v1alpha1.Disk) bool { return d.Name == "" })
}

func TestIdleDisksAreNeitherReadNorPublished(t *testing.T) {
	n := newNode(t)
	var reads atomic.Int64
	n.Identifiers = []blockdev.Identifier{func(io.ReaderAt, int64) (*blockdev.Label, error) {
		reads.Add(1)
		return nil, nil
	}}
	n.plug("sda", 3*gib)
	n.plug("sdb", 3*gib)
	n.change("sda", func(d *blockdev.Device) { d.Model = "odd \xff model" })
	n.write("sdb", 0, claimBlock(t, v1alpha1.DiskClaim{Cluster: "\x1b[2J", ClusterID: "x"}, "id"))
	n.start()
	n.await("sda", reason(ReasonBlank))
	n.await("sdb", reason(v1alpha1.DiskOtherCluster))
	writes := n.writes.Load()
	time.Sleep(30 * n.pace.poll)
	if n.writes.Load() != writes || reads.Load() != 1 {
		t.Fatalf("%d more writes, and %d reads in all", n.writes.Load()-writes, reads.Load())
	}
}

func TestAnIdleNodeWaitsForTheKernel(t *testing.T) {
	n := newNode(t)
	n.pace.rest = time.Hour
	var looks atomic.Int32
	list := n.list
	n.list = func(dev, sys string, trusted ...string) ([]blockdev.Device, error) {
		looks.Add(1)
		return list(dev, sys, trusted...)
	}
	n.plug("sda", 3*gib)
	n.start()
	n.await("sda", reason(ReasonBlank))
	before := looks.Load()
	if time.Sleep(50 * n.pace.poll); looks.Load() > before+2 {
		t.Fatalf("it has looked %d times at disks that do not change", looks.Load()-before)
	}
	n.plug("sdb", 3*gib)
	n.stir()
	n.await("sdb", reason(ReasonBlank))
}

func TestHungDiskHoldsUpNoOther(t *testing.T) {
	n := newNode(t)
	n.pace.hung = 2 * time.Second
	answer := make(chan struct{})
	n.Identifiers = []blockdev.Identifier{func(_ io.ReaderAt, size int64) (*blockdev.Label, error) {
		if size == 5*gib {
			<-answer
		}
		return nil, nil
	}}
	n.plug("sda", 5*gib)
	n.plug("sdb", 3*gib)
	n.write("sdb", 0, claimBlock(t, mainClaim, "id"))
	started := time.Now()
	n.start()
	n.await("sdb", reason(v1alpha1.DiskOtherCluster))
	if _, scanned := n.Labels(); scanned && time.Since(started) < n.pace.hung {
		t.Error("the scan counts as complete while a disk may yet answer")
	}
	n.await("sda", reason(ReasonUnreadable))
	if labels, scanned := n.Labels(); !scanned || len(labels) != 1 || n.Check(nil) != nil {
		t.Errorf("labels %v, scanned %v, health %v", labels, scanned, n.Check(nil))
	}
	close(answer)
	n.await("sda", reason(ReasonBlank))
}

func TestUnreadableDiskKeepsItsLabel(t *testing.T) {
	n := newNode(t)
	n.plug("sda", 3*gib)
	n.write("sda", 0, claimBlock(t, mainClaim, "id"))
	n.join(mainClaim)
	n.start()
	n.await("sda", reason(ReasonClaimed))
	must(t, os.Remove(n.path("sda")))
	n.change("sda", func(d *blockdev.Device) { d.Written++ })
	disk := n.await("sda", reason(ReasonUnreadable))
	if labels, _ := n.Labels(); disk.Status.Owner == nil || len(labels) != 1 {
		t.Fatalf("owner %v, labels %v", disk.Status.Owner, labels)
	}
}

func TestFailedListingDeletesNothingAndFailsTheCheck(t *testing.T) {
	n := newNode(t)
	n.pace.stuck = 100 * time.Millisecond
	n.plug("sda", 3*gib)
	n.start()
	n.await("sda", reason(ReasonBlank))
	must(t, os.Remove(n.MountInfo))
	n.await("sda", func(d *v1alpha1.Disk) bool { return n.Check(nil) != nil && d.Name != "" })
}

func TestClaim(t *testing.T) {
	n := newNode(t)
	n.plug("sda", 3*gib)
	n.start()
	n.await("sda", reason(ReasonBlank))
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Claim = &mainClaim })
	n.await("sda", condition(v1alpha1.ConditionReconciling, ReasonNoStorageNode, "main"))
	if !n.blank("sda", 0) {
		t.Fatal("claimed for a cluster that is not on the node")
	}

	n.join(mainClaim)
	disk := n.await("sda", reason(ReasonClaimed))
	n.awaitEvent("Normal Claimed")
	owner := disk.Status.Owner
	if disk.Status.State != v1alpha1.DiskInUse || owner.ClusterID != mainClaim.ClusterID || len(owner.DeviceID) != 36 {
		t.Fatalf("published %+v", disk.Status)
	}

	second := v1alpha1.DiskClaim{Cluster: "second", ClusterID: "second-id"}
	n.join(second)
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Claim = &second })
	n.await("sda", condition(v1alpha1.ConditionStalled, ReasonClaimRefused, "main"))
	n.awaitEvent("Warning ClaimRefused")
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec = v1alpha1.DiskSpec{Wipe: "anything"} })
	n.await("sda", condition(v1alpha1.ConditionStalled, ReasonWipeRefused, "never wiped"))
	if string(n.read("sda", 0, 4096)) != string(claimBlock(t, mainClaim, owner.DeviceID)) {
		t.Fatal("the claim was overwritten")
	}
}

// beforeWriting runs meddle at the last moment: when the request is confirmed with the disk held.
func (n *node) beforeWriting(meddle func()) {
	var gets atomic.Int64
	n.Reader = interceptor.NewClient(n.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			if gets.Add(1) == 2 {
				meddle()
			}
			return c.Get(ctx, key, o, opts...)
		},
	})
}

func TestClaimLooksAgainBeforeWriting(t *testing.T) {
	for name, test := range map[string]struct {
		meddle func(*node)
		until  func(*v1alpha1.Disk) bool
	}{
		"data arrives": {
			func(n *node) { writeAt(n.t, n.path("sda"), 3*gib-1, []byte{1}) },
			condition(v1alpha1.ConditionStalled, ReasonClaimRefused, "unknown"),
		},
		"the claim is withdrawn": {
			func(n *node) { n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Claim = nil }) },
			func(d *v1alpha1.Disk) bool { return d.Status.ObservedGeneration == 3 },
		},
		"the cluster leaves": {
			func(n *node) { must(n.t, n.api.Delete(n.t.Context(), new(storageNode(mainClaim)))) },
			condition(v1alpha1.ConditionReconciling, ReasonNoStorageNode, ""),
		},
		"another disk takes the name": {
			func(n *node) { n.change("sda", func(d *blockdev.Device) { d.Sequence, d.Model = 9, "other" }) },
			func(d *v1alpha1.Disk) bool { return d.Spec.Claim == nil && d.Status.Model == "other" },
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.beforeWriting(func() { test.meddle(n) })
			n.plug("sda", 3*gib)
			n.join(mainClaim)
			// Registered before the publisher's own clean-up, so it runs once the job has ended.
			t.Cleanup(func() {
				if !n.blank("sda", 0) {
					t.Error("the disk was written")
				}
			})
			n.start()
			n.await("sda", reason(ReasonBlank))
			n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Claim = &mainClaim })
			n.await("sda", test.until)
		})
	}
}

func TestPausedDiskIsLeftAlone(t *testing.T) {
	n := newNode(t)
	n.plug("sda", 3*gib)
	n.join(mainClaim)
	n.start()
	n.await("sda", reason(ReasonBlank))
	n.edit("sda", func(d *v1alpha1.Disk) {
		d.Annotations, d.Spec.Claim = map[string]string{v1alpha1.AnnotationPaused: "true"}, &mainClaim
	})
	n.await("sda", condition(v1alpha1.ConditionReconciling, kit.ReasonPaused, ""))
	time.Sleep(20 * n.pace.poll)
	if !n.blank("sda", 0) {
		t.Fatal("a paused disk was claimed")
	}
	n.edit("sda", func(d *v1alpha1.Disk) { d.Annotations = nil })
	n.await("sda", reason(ReasonClaimed))
}

func TestWipe(t *testing.T) {
	n := newNode(t)
	n.plug("sda", 12*gib)
	part := blockdev.Region{Offset: 100 * mib, Size: 2 * gib}
	erased := []int64{gib, 10 * gib, 12*gib - 4096, part.Offset, part.Offset + gib, part.End() - 4096}
	for _, offset := range append(erased, 5*gib) {
		n.write("sda", offset, []byte("old"))
	}
	n.write("sda", 0, mbr(part))
	n.start()
	fingerprint := n.await("sda", reason(ReasonPartitionTable)).Status.Fingerprint
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Wipe = fingerprint })
	n.await("sda", wiped)
	n.awaitEvent("Normal Wiped")
	for _, offset := range erased {
		if !n.blank("sda", offset) {
			t.Errorf("data is left at %d", offset)
		}
	}

	n.write("sda", 0, mbr(part))
	n.await("sda", reason(ReasonPartitionTable))
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Wipe = fingerprint })
	n.await("sda", condition(v1alpha1.ConditionStalled, ReasonWipeRefused, "not those"))
	if n.blank("sda", 0) || n.blank("sda", 5*gib) {
		t.Fatal("more was erased than was asked for")
	}
}

func TestWipeAll(t *testing.T) {
	n := newNode(t)
	n.plug("sda", 3*gib)
	places := []int64{0, 4 * mib, gib - 4096, gib + 4096, 2*gib + 77*mib, 3*gib - 4*mib - 4096}
	for _, offset := range places {
		n.write("sda", offset, []byte("old"))
	}
	n.start()
	fingerprint := n.await("sda", reason(ReasonUnknownData)).Status.Fingerprint
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Wipe, d.Spec.WipeAll = fingerprint, true })
	if n.await("sda", wiped).Spec.WipeAll {
		t.Error("the next wipe would overwrite the whole disk too")
	}
	for _, offset := range places {
		if !n.blank("sda", offset) {
			t.Errorf("data is left at %d", offset)
		}
	}
}

func TestADeviceGetsOneDatabase(t *testing.T) {
	n := newNode(t)
	n.join(mainClaim)
	claim := mainClaim
	claim.Role, claim.DeviceID = v1alpha1.RoleDatabase, "osd"
	n.plug("sda", 2*gib)
	n.plug("sdb", 2*gib)
	n.start()
	n.await("sda", reason(ReasonBlank))
	n.await("sdb", reason(ReasonBlank))
	n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Claim = &claim })
	if owner := n.await("sda", reason(ReasonClaimed)).Status.Owner; owner.DeviceID != "osd" || owner.Role != v1alpha1.RoleDatabase {
		t.Errorf("got %+v", owner)
	}
	n.edit("sdb", func(d *v1alpha1.Disk) { d.Spec.Claim = &claim })
	n.await("sdb", condition(v1alpha1.ConditionReconciling, ReasonClaiming, "Another disk"))
}

func TestWipeLooksAgainBeforeWriting(t *testing.T) {
	part := blockdev.Region{Offset: 100 * mib, Size: 2 * gib}
	for text, meddle := range map[string]func(*node){
		"not those":             func(n *node) { writeAt(n.t, n.path("sda"), part.End()-1, []byte{1}) },
		"the cluster main uses": func(n *node) { n.join(mainClaim) },
	} {
		t.Run(text, func(t *testing.T) {
			n := newNode(t)
			n.beforeWriting(func() { meddle(n) })
			n.plug("sda", 3*gib)
			n.write("sda", 0, mbr(part))
			n.write("sda", part.Offset, claimBlock(t, mainClaim, "id"))
			n.start()
			fingerprint := n.await("sda", reason(ReasonPartitionTable)).Status.Fingerprint
			n.edit("sda", func(d *v1alpha1.Disk) { d.Spec.Wipe = fingerprint })
			n.await("sda", condition(v1alpha1.ConditionStalled, ReasonWipeRefused, text))
			if n.blank("sda", 0) || n.blank("sda", part.Offset) {
				t.Fatal("the disk was wiped")
			}
		})
	}
}
