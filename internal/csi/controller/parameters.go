package controller

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"keelson.dev/keelson/internal/csi/handle"
)

// kubernetesParameter matches the parameters that Kubernetes' provisioner and snapshotter act on or add. They
// refuse unknown ones under their prefix themselves. The others are older spellings that they still honour.
var kubernetesParameter = regexp.MustCompile(`^(csi\.storage\.k8s\.io/.*|(?i:fstype)|csi(Provisioner|ControllerPublish|NodeStage|NodePublish)Secret(Name|Namespace))$`)

// checkVolumeParameters refuses a StorageClass that asks for something that would not be done.
func checkVolumeParameters(parameters map[string]string) error {
	if unknown := unknownParameters(parameters, handle.ParamPool, handle.ParamFilesystem); unknown != "" {
		return status.Errorf(codes.InvalidArgument,
			"Keelson does not know the StorageClass's %s. A class takes only %s or %s, beside the node-stage Secret; replicas, compression and the like are set on the Pool or Filesystem",
			unknown, handle.ParamPool, handle.ParamFilesystem)
	}
	return nil
}

// checkSnapshotParameters does the same for a VolumeSnapshotClass.
func checkSnapshotParameters(parameters map[string]string) error {
	if unknown := unknownParameters(parameters); unknown != "" {
		return status.Errorf(codes.InvalidArgument, "Keelson does not know the VolumeSnapshotClass's %s. A class for snapshots takes none", unknown)
	}
	return nil
}

// unknownParameters returns a phrase such as `parameters "a", "b"`, or nothing if all are known.
func unknownParameters(parameters map[string]string, known ...string) string {
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if !slices.Contains(known, name) && !kubernetesParameter.MatchString(name) {
			unknown = append(unknown, strconv.Quote(name))
		}
	}
	switch len(unknown) {
	case 0:
		return ""
	case 1:
		return "parameter " + unknown[0]
	}
	return "parameters " + strings.Join(unknown, ", ")
}
