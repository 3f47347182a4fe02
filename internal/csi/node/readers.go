package node

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"keelson.dev/keelson/driver/mounts"
)

// A read-only bind mount does not stop a pod that has not said readOnly: runc makes it writable again in the container.
// Only a filesystem that is itself read-only does. The staged mount may have writers, who have the volume through another
// PersistentVolume. So the pods of a ReadOnlyMany file volume get a second mount, which has a record like any volume.

const readersSuffix = "/readers"

// handleText returns the ID by which Kubernetes knows the volume.
func (v *volume) handleText() string { return strings.TrimSuffix(v.ID, readersSuffix) }

func (v *volume) needsReadersMount(req *spec.NodePublishVolumeRequest) bool {
	flags, _ := mounts.SplitOptions(v.Options)
	return v.files != nil && !req.Readonly && onlyReads(req.VolumeCapability) && !mounts.IsReadOnly(flags)
}

func onlyReads(capability *spec.VolumeCapability) bool {
	mode := capability.GetAccessMode().GetMode()
	return mode == spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY || mode == spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
}

// withReaders calls do with the readers' record of a staged volume, which is new if there was none.
func (s *Server) withReaders(ctx context.Context, staged *volume, do func(context.Context, *volume) error) error {
	id := staged.ID + readersSuffix
	return s.with(ctx, id, func(ctx context.Context, v *volume) error {
		v = cmp.Or(v, &volume{
			Format: recordFormat, ID: id, Driver: staged.Driver, Kind: staged.Kind, Mount: staged.Mount,
			Staging: filepath.Join(s.dirOf(id), "files"), Options: append(slices.Clone(staged.Options), "ro"),
		})
		v.Mount.Dir, v.Mount.Access = s.dirOf(id), staged.Mount.Access
		if err := s.findClient(v); err != nil {
			return err
		}
		return do(ctx, v)
	})
}

// recordOf returns the ID of the record that a pod's path belongs to.
func (s *Server) recordOf(id, path string) string {
	// A record that cannot be read is reported by the patrol, and must not keep a pod from being unmounted.
	if readers, _ := s.load(s.dirOf(id + readersSuffix)); readers != nil {
		if _, has := readers.Pods[path]; has {
			return readers.ID
		}
	}
	return id
}
