package controller

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/kit"
)

func TestABlockVolumeFromCreationToDeletion(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	created, err := f.CreateVolume(ctx, request("pvc-1", "data"))
	must(t, err)
	id := created.Volume.VolumeId
	wantContext := map[string]string{handle.ContextDriver: "memory", "place": "memory"}
	if id != "1:b:main:fast:pvc-1" || !reflect.DeepEqual(created.Volume.VolumeContext, wantContext) || !f.isPending("pvc-1") {
		t.Errorf("created %v, pending: %v", created.Volume, f.isPending("pvc-1"))
	}
	wantClaim := driver.Claim{Namespace: "web", Name: "data", FSType: "ext4", AccessModes: []string{"ReadWriteOnce"}}
	if got := f.stored.requests["pvc-1"].Claim; !reflect.DeepEqual(got, wantClaim) {
		t.Errorf("the volume remembers %+v", got)
	}
	larger := request("pvc-1", "data")
	larger.CapacityRange.RequiredBytes *= 2
	f.expect("the same name with another size", f.tryCreate(larger), codes.AlreadyExists, "exists with 1073741824 bytes")

	f.expect("a node without an agent", f.publish(id, "node9"), codes.NotFound, "node9")
	published, err := f.ControllerPublishVolume(ctx, &spec.ControllerPublishVolumeRequest{VolumeId: id, NodeId: "node1", VolumeCapability: oneWriter})
	if err != nil || published.PublishContext[plugin.PublishAttachment] != "on-node1" || f.isPending("pvc-1") {
		t.Errorf("attaching: %v, %v, pending: %v", published, err, f.isPending("pvc-1"))
	}
	grown, err := f.ControllerExpandVolume(ctx, &spec.ControllerExpandVolumeRequest{VolumeId: id, CapacityRange: &spec.CapacityRange{RequiredBytes: 2<<30 - 1}})
	if err != nil || grown.CapacityBytes != 2<<30 || !grown.NodeExpansionRequired {
		t.Errorf("growing: %v, %v", grown, err)
	}
	_, err = f.DeleteVolume(ctx, &spec.DeleteVolumeRequest{VolumeId: id})
	f.expect("deleting while attached", err, codes.FailedPrecondition, "in use")

	_, err = f.ControllerUnpublishVolume(ctx, &spec.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: "node1"})
	must(t, err)
	_, err = f.DeleteVolume(ctx, &spec.DeleteVolumeRequest{VolumeId: id})
	if err != nil || len(f.stored.requests) > 0 {
		t.Errorf("deleting: %v, and there remain %v", err, f.stored.requests)
	}
}

func TestAFileVolumeIsSharedAndNeedsNoAttachment(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	req := request("pvc-1", "files")
	req.Parameters = map[string]string{"filesystem": "shared"}
	req.VolumeCapabilities = []*spec.VolumeCapability{mounted("", spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER)}
	id := f.create(req)
	must(t, errors.Join(f.publish(id, "node1"), f.publish(id, "node2")))
	_, err := f.ControllerUnpublishVolume(ctx, &spec.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: "node1"})
	if err != nil || len(f.stored.nodes) > 0 {
		t.Errorf("detaching: %v, with the attachments %v", err, f.stored.nodes)
	}
	f.expect("a volume that is gone", f.publish("1:f:main:shared:pvc-2", "node1"), codes.NotFound, "pvc-2")

	_, err = f.CreateSnapshot(ctx, &spec.CreateSnapshotRequest{Name: "snapshot-1", SourceVolumeId: id})
	f.expect("a snapshot", err, codes.InvalidArgument, "has no snapshots")
	req.Name, req.VolumeContentSource = "pvc-3", fromVolume(id)
	f.expect("a clone", f.tryCreate(req), codes.InvalidArgument, "has no snapshots")
}

func fromVolume(id string) *spec.VolumeContentSource {
	return &spec.VolumeContentSource{Type: &spec.VolumeContentSource_Volume{Volume: &spec.VolumeContentSource_VolumeSource{VolumeId: id}}}
}

func TestARequestThatCannotBeMetMakesNothing(t *testing.T) {
	type req = *spec.CreateVolumeRequest
	for text, c := range map[string]struct {
		edit func(req)
		code codes.Code
	}{
		"has no name":              {func(r req) { r.Name = "" }, codes.InvalidArgument},
		"exactly one of":           {func(r req) { r.Parameters["filesystem"] = "shared" }, codes.InvalidArgument},
		"VolumeAttributesClass":    {func(r req) { r.MutableParameters = map[string]string{"colour": "red"} }, codes.InvalidArgument},
		"needs an access mode":     {func(r req) { r.VolumeCapabilities[0] = &spec.VolumeCapability{} }, codes.InvalidArgument},
		"ext4 or xfs":              {func(r req) { r.VolumeCapabilities[0] = mounted("btrfs", oneWriter.AccessMode.Mode) }, codes.InvalidArgument},
		"at most 1Pi":              {func(r req) { r.CapacityRange.RequiredBytes = 1<<50 + 1 }, codes.OutOfRange},
		"the limit is 5":           {func(r req) { r.CapacityRange = &spec.CapacityRange{LimitBytes: 5} }, codes.OutOfRange},
		"Pool slow does not exist": {func(r req) { r.Parameters["pool"] = "slow" }, codes.FailedPrecondition},
		"the class of a Pool if":   {func(r req) { r.VolumeContentSource = fromVolume("1:f:main:shared:pvc-9") }, codes.InvalidArgument},
		"ReadWriteMany": {func(r req) {
			r.VolumeCapabilities[0] = mounted("", spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER)
		}, codes.InvalidArgument},
	} {
		f, r := newFixture(t), request("pvc-1", "data")
		c.edit(r)
		f.expect(text, f.tryCreate(r), c.code, text)
		if len(f.stored.requests) > 0 || f.isPending("pvc-1") {
			t.Errorf("%s: something was made", text)
		}
	}
}

func TestSizesAreRoundedUp(t *testing.T) {
	for _, c := range []struct{ required, limit, least, want int64 }{
		{0, 0, 0, defaultSize}, {0, 5<<20 + 1, 0, 5 << 20}, {1, 0, 0, 1 << 20}, {1<<20 + 1, 0, 0, 2 << 20}, {1, 0, smallestXFS, 300 << 20},
	} {
		if got, err := sizeFor(&spec.CapacityRange{RequiredBytes: c.required, LimitBytes: c.limit}, c.least); got != c.want || err != nil {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

func TestThePoolsStateDecidesWhatIsAllowed(t *testing.T) {
	full, inactive := kit.Stalled(driver.ReasonFull, "it is full"), kit.Waiting("Inactive", "it is inactive")
	for _, c := range []struct {
		what                     string
		state                    driver.DataState
		err                      error
		create, snapshot, attach codes.Code
	}{
		{"full", driver.DataState{Serving: true, Unusable: full}, nil, codes.ResourceExhausted, codes.ResourceExhausted, codes.OK},
		// A final code for a new volume tells the provisioner that nothing has been made.
		{"inactive", driver.DataState{Unusable: inactive}, nil, codes.FailedPrecondition, codes.Unavailable, codes.Unavailable},
		{"without a new key", driver.DataState{Serving: true}, kit.Waiting("IssuingKey", "issuing"), codes.OK, codes.OK, codes.OK},
		{"gone", driver.DataState{}, driver.ErrNotFound, codes.FailedPrecondition, codes.FailedPrecondition, codes.FailedPrecondition},
		{"broken", driver.DataState{}, errors.New("broken"), codes.Internal, codes.Internal, codes.Internal},
	} {
		f, id := newFixture(t), "1:b:main:fast:pvc-1"
		f.stored.requests["pvc-1"] = driver.VolumeRequest{}
		f.driver.state, f.driver.stateErr = c.state, c.err
		_, err := f.CreateSnapshot(t.Context(), &spec.CreateSnapshotRequest{Name: "snapshot-1", SourceVolumeId: id})
		f.expect(c.what+": a snapshot", err, c.snapshot, "")
		f.expect(c.what+": a new volume", f.tryCreate(request("pvc-2", "more")), c.create, "")
		f.expect(c.what+": attaching", f.publish(id, "node1"), c.attach, "")
	}
}

func TestAPoolThatIsBeingDeletedOrHasMovedIsRefused(t *testing.T) {
	f := newFixture(t)
	f.expect("another cluster's volume", f.publish("1:b:old:fast:pvc-1", "node1"), codes.FailedPrecondition, "now belongs to cluster main")
	must(t, f.Client.Delete(t.Context(), &v1alpha1.Pool{ObjectMeta: named("fast")}))
	f.expect("a new volume", f.tryCreate(request("pvc-1", "data")), codes.FailedPrecondition, "is being deleted")
}

func TestASnapshotIsTakenRestoredAndDeleted(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	first, second := f.create(request("pvc-1", "one")), f.create(request("pvc-2", "two"))
	taken, err := f.CreateSnapshot(ctx, &spec.CreateSnapshotRequest{Name: "snapshot-1", SourceVolumeId: first})
	must(t, err)
	id := taken.Snapshot.SnapshotId
	if id != "1:B:main:fast:snap-1" || taken.Snapshot.SizeBytes != 1<<30 || !taken.Snapshot.ReadyToUse {
		t.Errorf("got %v", taken.Snapshot)
	}
	_, err = f.CreateSnapshot(ctx, &spec.CreateSnapshotRequest{Name: "snapshot-1", SourceVolumeId: second})
	f.expect("the same name for another volume", err, codes.AlreadyExists, "")

	restore := request("pvc-3", "three")
	restore.VolumeContentSource = &spec.VolumeContentSource{
		Type: &spec.VolumeContentSource_Snapshot{Snapshot: &spec.VolumeContentSource_SnapshotSource{SnapshotId: id}},
	}
	f.create(restore)
	if got := *f.stored.requests["pvc-3"].Source; got != (driver.Source{Name: "snap-1", Snapshot: true}) {
		t.Errorf("the source is %+v", got)
	}
	if _, err = f.DeleteSnapshot(ctx, &spec.DeleteSnapshotRequest{SnapshotId: id}); err != nil || len(f.stored.snapshots) > 0 {
		t.Errorf("deleting: %v, and there remain %v", err, f.stored.snapshots)
	}
}

func TestAShortCopyIsAwaitedAndALongOneReported(t *testing.T) {
	for waits, want := range map[int]codes.Code{3: codes.OK, 1000: codes.Unavailable} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.stored.beforeCreate = func() error {
				if waits--; waits > 0 {
					return kit.Waiting(driver.ReasonCopying, "copying")
				}
				return nil
			}
			err := f.tryCreate(request("pvc-1", "data"))
			f.expect("a clone", err, want, "")
			if _, ok := plugin.ProgressIn(err); ok != (err != nil) {
				t.Errorf("%v counts as progress: %t", err, ok)
			}
		})
	}
}

func TestASecondCallIsToldWhatTheFirstWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, answer := newFixture(t), make(chan error)
		f.stored.beforeCreate = func() error { return <-answer }
		go func() { f.expect("the first call", f.tryCreate(request("pvc-1", "data")), codes.OK, "") }()
		synctest.Wait()
		f.expect("an unready pool", f.tryCreate(request("pvc-1", "data")), codes.Aborted, "Pool fast is not ready")

		pool := &v1alpha1.Pool{}
		must(t, f.Client.Get(t.Context(), client.ObjectKey{Name: "fast"}, pool))
		pool.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
		must(t, f.Client.Update(t.Context(), pool))
		f.expect("a ready pool", f.tryCreate(request("pvc-1", "data")), codes.Aborted, "cluster main has not answered it yet")
		close(answer)
		synctest.Wait()
	})
}

func TestAVolumeMovesOnlyWhenKubernetesHasLetGoOfItsNode(t *testing.T) {
	f := newFixture(t)
	id := f.create(request("pvc-1", "data"))
	attachment := func(node string) *storagev1.VolumeAttachment {
		return &storagev1.VolumeAttachment{ObjectMeta: named(fmt.Sprintf("csi-%x", sha256.Sum256([]byte(id+v1alpha1.CSIDriver+node))))}
	}
	must(t, f.publish(id, "node1"))
	f.expect("a call that Kubernetes does not stand behind", f.publish(id, "node2"), codes.FailedPrecondition, "node1")
	f.add(attachment("node1"), attachment("node2"))
	f.expect("while both attachments exist", f.publish(id, "node2"), codes.FailedPrecondition, "node1")
	must(t, f.Client.Delete(t.Context(), attachment("node1")))
	if err := f.publish(id, "node2"); err != nil || f.stored.nodes["pvc-1"] != "node2" {
		t.Errorf("after the first was deleted by force: %v, with the volume on %s", err, f.stored.nodes["pvc-1"])
	}
}

func TestAClaimWaitsForTheVolumeThatItHasLost(t *testing.T) {
	f := newFixture(t)
	f.stored.requests["pvc-old"] = driver.VolumeRequest{Claim: driver.Claim{Namespace: "web", Name: "data"}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "data"}}
	f.add(claim)
	f.expect("a lost volume", f.tryCreate(request("pvc-1", "data")), codes.FailedPrecondition, "keelson recover volumes")
	f.expect("a claim of another name", f.tryCreate(request("pvc-2", "other")), codes.OK, "")

	recovered := &corev1.PersistentVolume{ObjectMeta: named("pvc-old")}
	recovered.Annotations = map[string]string{annotationRecovered: "web/data"}
	recovered.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "web", Name: "data"}
	f.add(recovered)
	f.expect("a recovered volume", f.tryCreate(request("pvc-1", "data")), codes.FailedPrecondition, "pvc-old holds this claim's data")

	must(t, f.Client.Delete(t.Context(), recovered))
	claim.Annotations = map[string]string{v1alpha1.AnnotationNewVolume: "true"}
	must(t, f.Client.Update(t.Context(), claim))
	f.expect("a claim that asks for an empty volume", f.tryCreate(request("pvc-1", "data")), codes.OK, "")
}

func TestAVolumeLearnsTheNameOfItsNewClaim(t *testing.T) {
	f := newFixture(t)
	id, pv := f.create(request("pvc-1", "data")), &corev1.PersistentVolume{ObjectMeta: named("pvc-1")}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "restored", UID: "2"}
	f.add(pv)
	must(t, f.publish(id, "node1"))
	if got := f.stored.requests["pvc-1"].Claim; got.Namespace != "shop" || got.Name != "restored" {
		t.Errorf("it remembers %+v", got)
	}
}

func TestOnlyAVolumeThatNobodyWaitsForIsAnOrphan(t *testing.T) {
	claim := func(uid, volume string) client.Object {
		c := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "data"}}
		c.UID, c.Spec.VolumeName = types.UID(uid), volume
		return c
	}
	for what, c := range map[string]struct {
		objects       []client.Object
		kept, pending bool
	}{
		"its claim waits":              {[]client.Object{claim("1", "")}, true, true},
		"it has a PersistentVolume":    {[]client.Object{&corev1.PersistentVolume{ObjectMeta: named("pvc-1")}}, true, false},
		"its claim is gone":            {nil, false, false},
		"its claim was made again":     {[]client.Object{claim("2", "")}, false, false},
		"its claim got another volume": {[]client.Object{claim("1", "pvc-9")}, false, false},
	} {
		f := newFixture(t)
		f.create(request("pvc-1", "data"))
		f.add(c.objects...)
		_, err := f.settlePending(t.Context(), reconcile.Request{NamespacedName: pendingKey("pvc-1")})
		if _, kept := f.stored.requests["pvc-1"]; err != nil || kept != c.kept || f.isPending("pvc-1") != c.pending {
			t.Errorf("%s: kept %v, pending %v, %v", what, kept, f.isPending("pvc-1"), err)
		}
	}
}

func TestCapabilitiesAreConfirmedOnlyForAVolumeThatHasThem(t *testing.T) {
	f := newFixture(t)
	id := f.create(request("pvc-1", "data"))
	for capability, want := range map[*spec.VolumeCapability]bool{
		oneWriter: true, mounted("", spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY): false,
	} {
		got, err := f.ValidateVolumeCapabilities(t.Context(), &spec.ValidateVolumeCapabilitiesRequest{
			VolumeId: id, VolumeCapabilities: []*spec.VolumeCapability{capability},
		})
		if err != nil || (got.Confirmed != nil) != want || (got.Message == "") != want {
			t.Errorf("%v: got %v, %v", capability, got, err)
		}
	}
}
