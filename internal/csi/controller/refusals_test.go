package controller

import (
	"strings"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestOnlyAForeignIDCountsAsRemoved(t *testing.T) {
	s := &Server{}
	for _, c := range []struct {
		volume, snapshot string
		want             codes.Code
	}{
		{"fake-vol-id", "reallyfakesnapshotid", codes.OK},
		{"2:b:main:fast:pvc-1", "2:B:main:fast:snap-1", codes.InvalidArgument},
		{"1:b:main:fast", "1:B:main:fast:snap-1 ", codes.InvalidArgument},
		{"1:B:main:fast:snap-1", "1:b:main:fast:pvc-1", codes.InvalidArgument},
		{"1:F:main:shared:snap-1", "1:f:main:shared:pvc-1", codes.InvalidArgument},
	} {
		_, deleting := s.DeleteVolume(t.Context(), &spec.DeleteVolumeRequest{VolumeId: c.volume})
		_, detaching := s.ControllerUnpublishVolume(t.Context(), &spec.ControllerUnpublishVolumeRequest{VolumeId: c.volume, NodeId: "node1"})
		_, deletingSnapshot := s.DeleteSnapshot(t.Context(), &spec.DeleteSnapshotRequest{SnapshotId: c.snapshot})
		for call, err := range map[string]error{"delete " + c.volume: deleting, "detach " + c.volume: detaching, "delete snapshot " + c.snapshot: deletingSnapshot} {
			if status.Code(err) != c.want {
				t.Errorf("%s: got %v, want %s", call, err, c.want)
			}
		}
	}
}

func TestUnknownParametersAreRefusedByName(t *testing.T) {
	create := func(parameters map[string]string) error {
		_, _, err := parseCreate(&spec.CreateVolumeRequest{Name: "pvc-1", Parameters: parameters, VolumeCapabilities: []*spec.VolumeCapability{{
			AccessType: &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}},
			AccessMode: &spec.VolumeCapability_AccessMode{Mode: spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		}}})
		return err
	}
	if err := create(map[string]string{"pool": "fast", "fsType": "xfs", paramClaimName: "data", "csi.storage.k8s.io/pv/name": "pvc-1", "csiNodeStageSecretName": "s"}); err != nil {
		t.Errorf("parameters that are honoured: %v", err)
	}
	_, snapshot := (&Server{}).CreateSnapshot(t.Context(), &spec.CreateSnapshotRequest{Name: "s", SourceVolumeId: "v", Parameters: map[string]string{"pool": "fast"}})
	for want, err := range map[string]error{
		`parameters "encrypted", "replicas"`:     create(map[string]string{"pool": "fast", "encrypted": "true", "replicas": "5"}),
		`parameter "Pool"`:                       create(map[string]string{"Pool": "fast"}),
		`VolumeSnapshotClass's parameter "pool"`: snapshot,
	} {
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal of %s", err, want)
		}
	}
}
