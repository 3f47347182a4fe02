package controller

import (
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/csi/handle"
)

func TestAGroupIsTakenOnceAndDeletedWhole(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	volume, other := f.create(request("pvc-a", "a")), f.create(request("pvc-b", "b"))
	h, err := handle.Parse(volume)
	must(t, err)
	// An operator has died with one snapshot taken. The driver would refuse its name for this volume, had it not been deleted.
	group := handle.Name("group", true)
	f.stored.snapshots[h.InGroup(group).Name] = "an earlier instant"
	f.add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: groupKey(group).Namespace, Name: groupKey(group).Name}, Data: map[string]string{groupVolumes: volume}})

	for range 2 {
		made, err := f.CreateVolumeGroupSnapshot(ctx, &spec.CreateVolumeGroupSnapshotRequest{Name: "group", SourceVolumeIds: []string{volume, volume}})
		if must(t, err); len(made.GroupSnapshot.Snapshots) != 1 || f.stored.snapshots[h.InGroup(group).Name] != h.Name {
			t.Errorf("got %v, and the snapshots %v", made, f.stored.snapshots)
		}
	}
	_, err = f.CreateVolumeGroupSnapshot(ctx, &spec.CreateVolumeGroupSnapshotRequest{Name: "group", SourceVolumeIds: []string{other}})
	f.expect("other volumes", err, codes.AlreadyExists, "other volumes")
	_, err = f.CreateVolumeGroupSnapshot(ctx, &spec.CreateVolumeGroupSnapshotRequest{Name: "files", SourceVolumeIds: []string{"1:f:main:shared:pvc-a"}})
	f.expect("a driver without snapshots", err, codes.InvalidArgument, "has no snapshots")

	_, err = f.GetVolumeGroupSnapshot(ctx, &spec.GetVolumeGroupSnapshotRequest{GroupSnapshotId: group})
	must(t, err)
	_, err = f.DeleteVolumeGroupSnapshot(ctx, &spec.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: group})
	if must(t, err); len(f.stored.snapshots) > 0 {
		t.Errorf("the snapshots %v are left", f.stored.snapshots)
	}
	_, err = f.GetVolumeGroupSnapshot(ctx, &spec.GetVolumeGroupSnapshotRequest{GroupSnapshotId: group})
	f.expect("a deleted group", err, codes.NotFound, "no record")
}
