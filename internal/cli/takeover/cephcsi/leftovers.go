package cephcsi

import (
	"context"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

// This file deals with what ceph-csi keeps beside a volume or a snapshot. Only ceph-csi would delete that, and it is never
// asked to once they have moved.

const volumePrefix, snapshotPrefix = "csi-vol-", "csi-snap-"

func (m *Mover) clearVolume(ctx context.Context, v Volume) error {
	uuid := strings.TrimPrefix(v.Handle.Name, volumePrefix)
	entry := journalEntry{sort: "volume", request: v.Old.Name, uuid: uuid}
	if v.Handle.Kind == v1alpha1.FileVolume {
		return m.forgetInFilesystem(ctx, v.attribute("fsName"), entry)
	}
	if err := m.trashIntermediate(ctx, v, uuid); err != nil {
		return err
	}
	return m.forget(ctx, v.attribute("pool"), "", entry)
}

func (m *Mover) clearSnapshot(ctx context.Context, s Snapshot) error {
	entry := journalEntry{sort: "snap", request: requestName(s.Old), uuid: strings.TrimPrefix(s.named, snapshotPrefix)}
	if s.Handle.Kind == v1alpha1.FileVolume {
		return m.forgetInFilesystem(ctx, s.place, entry)
	}
	return m.forget(ctx, s.place, "", entry)
}

// trashIntermediate hands over the image NAME-temp, through which ceph-csi clones one volume from another. Left as it is, it
// would keep that other volume from ever being erased. It becomes what Keelson makes for the same purpose.
func (m *Mover) trashIntermediate(ctx context.Context, v Volume, uuid string) error {
	name := "pvc-" + uuid + model.SourceSuffix
	image := v.attribute("pool") + "/" + name
	if err := ignoreMissing(live.Do(ctx, m.Ceph, "rbd", "rename", v.image()+"-temp", image)); err != nil {
		return err
	}
	if err := m.markImage(ctx, image, model.InheritedVolume{Name: name}); err != nil {
		// The volume is no such clone, or an earlier run has got further.
		return ignoreMissing(err)
	}
	return live.Do(ctx, m.Ceph, "rbd", "trash", "move", image)
}

// journalEntry is ceph-csi's record of a volume or a snapshot. It has an object that is named after the UUID, and a key in
// a directory object that is named after what Kubernetes asked for.
type journalEntry struct{ sort, request, uuid string }

// journalNamespace is where a filesystem's metadata pool has the journal.
const journalNamespace = "csi"

func (m *Mover) forgetInFilesystem(ctx context.Context, filesystem string, e journalEntry) error {
	pool, err := m.metadataPoolOf(ctx, filesystem)
	if err != nil {
		return err
	}
	return m.forget(ctx, pool, journalNamespace, e)
}

func (m *Mover) forget(ctx context.Context, pool, namespace string, e journalEntry) error {
	prefix := "csi." + e.sort
	directory, object := prefix+"s.default", prefix+"."+e.uuid
	// rados fails alike for a missing object and for a real fault, so touch makes sure that each exists.
	for _, args := range [][]string{{"touch", directory}, {"rmomapkey", directory, prefix + "." + e.request}, {"touch", object}, {"rm", object}} {
		if err := live.Do(ctx, m.Ceph, append([]string{"rados", "--pool", pool, "--namespace", namespace}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

func ignoreMissing(err error) error {
	if live.IsMissing(err) {
		return nil
	}
	return err
}
