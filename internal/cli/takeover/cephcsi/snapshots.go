package cephcsi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/live"
	"keelson.dev/keelson/internal/csi/handle"
)

// Snapshot is one of ceph-csi's that a VolumeSnapshot is bound to.
type Snapshot struct {
	Old *snapshotv1.VolumeSnapshotContent
	// Handle is the one that it gets, with the name that Keelson would have given it.
	Handle handle.Handle
	// place is its pool of headers or its filesystem, named is its name there, and source that of its volume, if that is known.
	place, named, source string
}

// Key names the VolumeSnapshot.
func (s Snapshot) Key() client.ObjectKey {
	return client.ObjectKey{Namespace: s.Old.Spec.VolumeSnapshotRef.Namespace, Name: s.Old.Spec.VolumeSnapshotRef.Name}
}

// requestName is the name under which Kubernetes asks any driver for a snapshot.
func requestName(content *snapshotv1.VolumeSnapshotContent) string {
	return "snapshot-" + string(content.Spec.VolumeSnapshotRef.UID)
}

// oldHandle ends in the ID of a pool or a filesystem, and the UUID in the name of the volume or the snapshot.
var oldHandle = regexp.MustCompile(`^0001-.*-([0-9a-f]{16})-(` + uuidForm + `)$`)

// planSnapshots takes those whose claims are wanted. One whose claim has gone goes by the name that the claim had.
func (m *Mover) planSnapshots(ctx context.Context, s *survey, plan *Moves, wanted func(client.ObjectKey) bool) {
	for i, content := range s.contents.Items {
		ref := content.Spec.VolumeSnapshotRef
		owner := model.Find(s.snapshots.Items, func(v *snapshotv1.VolumeSnapshot) bool { return v.UID == ref.UID })
		if kindOf(content.Spec.Driver) == "" {
			continue
		} else if owner == nil {
			plan.Left = append(plan.Left, fmt.Sprintf("The VolumeSnapshotContent %s has no VolumeSnapshot", content.Name))
			continue
		} else if !wanted(client.ObjectKey{Namespace: ref.Namespace, Name: ptr.Deref(owner.Spec.Source.PersistentVolumeClaimName, "")}) {
			continue
		}
		if snapshot, err := m.locate(ctx, s, &s.contents.Items[i]); err != nil {
			plan.Left = append(plan.Left, fmt.Sprintf("The snapshot %s: %v", snapshot.Key(), err))
		} else {
			plan.Snapshots = append(plan.Snapshots, snapshot)
		}
	}
}

func (m *Mover) locate(ctx context.Context, s *survey, content *snapshotv1.VolumeSnapshotContent) (Snapshot, error) {
	snapshot := Snapshot{Old: content, Handle: handle.Handle{
		Kind: kindOf(content.Spec.Driver), Snapshot: true, Cluster: m.Cluster, Name: handle.Name(requestName(content), true),
	}}
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	parts := oldHandle.FindStringSubmatch(ptr.Deref(status.SnapshotHandle, ""))
	if parts == nil || !ptr.Deref(status.ReadyToUse, false) || content.DeletionTimestamp != nil {
		return snapshot, errors.New("it is not ready, or is being deleted")
	}
	snapshot.named = snapshotPrefix + parts[2]
	if source := oldHandle.FindStringSubmatch(ptr.Deref(content.Spec.Source.VolumeHandle, "")); source != nil {
		snapshot.source = volumePrefix + source[2]
	}
	id, err := strconv.ParseInt(parts[1], 16, 64)
	if err != nil {
		return snapshot, err
	} else if snapshot.Handle.Kind == v1alpha1.FileVolume {
		return snapshot, m.locateFiles(ctx, s, &snapshot, id)
	}
	return snapshot, m.locateImage(ctx, s, &snapshot, id)
}

func (m *Mover) locateImage(ctx context.Context, s *survey, snapshot *Snapshot, poolID int64) error {
	type listed struct {
		ID   int64  `json:"poolnum"`
		Name string `json:"poolname"`
	}
	pools, err := live.Ask[[]listed](ctx, m.Ceph, "ceph", "osd", "lspools")
	pool := model.Find(pools, func(p *listed) bool { return p.ID == poolID })
	if err != nil || pool == nil {
		return cmp.Or(err, errors.New("its pool is not in this cluster"))
	}
	snapshot.place = pool.Name
	info, err := live.Ask[imageInfo](ctx, m.Ceph, "rbd", "info", pool.Name+"/"+snapshot.named)
	if live.IsMissing(err) {
		// A move that was cut short has renamed it.
		info, err = live.Ask[imageInfo](ctx, m.Ceph, "rbd", "info", pool.Name+"/"+snapshot.Handle.Name)
	}
	if err != nil {
		return err
	}
	// ceph-csi keeps the passphrase of an encrypted one under this key, and only ceph-csi can open it.
	if err := live.Do(ctx, m.Ceph, "rbd", "image-meta", "get", pool.Name+"/"+info.Name, "rbd.csi.ceph.com/encrypted"); !live.IsMissing(err) {
		return cmp.Or(err, errEncrypted)
	}
	snapshot.Handle.Parent, err = s.poolOfSnapshot(info.DataPool, pool.Name)
	return err
}

func (m *Mover) locateFiles(ctx context.Context, s *survey, snapshot *Snapshot, filesystemID int64) error {
	type listed struct {
		ID  int64 `json:"id"`
		Map struct {
			Name string `json:"fs_name"`
		} `json:"mdsmap"`
	}
	all, err := live.Ask[struct{ Filesystems []listed }](ctx, m.Ceph, "ceph", "fs", "dump")
	fs := model.Find(all.Filesystems, func(f *listed) bool { return f.ID == filesystemID })
	switch {
	case err != nil || fs == nil:
		return cmp.Or(err, errors.New("its filesystem is not in this cluster"))
	case model.Find(s.volumes.Items, func(pv *corev1.PersistentVolume) bool { return shows(pv, snapshot.source) }) != nil:
		// Keelson would not know to keep it for that volume.
		return errors.New("a read-only volume of ceph-csi's shows it, or another snapshot of the same volume")
	case snapshot.source == "":
		return errors.New("it was imported by hand, and does not name its volume")
	}
	snapshot.place = fs.Map.Name
	if snapshot.Handle.Parent, err = s.filesystemOf(fs.Map.Name); err != nil {
		return err
	}
	return live.Do(ctx, m.Ceph, "ceph", "fs", "subvolume", "snapshot", "info", fs.Map.Name, snapshot.source, snapshot.named, model.CSIGroup)
}

// moveSnapshot makes the VolumeSnapshotContent anew. The VolumeSnapshot stays as it is.
func (m *Mover) moveSnapshot(ctx context.Context, s Snapshot) error {
	if err := m.note(ctx, contentNotes, s.Old); err != nil {
		return err
	}
	inherited := model.InheritedVolume{
		Name: s.Handle.Name, Source: s.source, Named: s.named,
		Size: ptr.Deref(s.Old.Status.RestoreSize, 0), Created: time.Unix(0, ptr.Deref(s.Old.Status.CreationTime, 0)).UTC(),
	}
	mark := m.markSnapshotImage
	if s.Handle.Kind == v1alpha1.FileVolume {
		mark = m.enterSnapshot
	}
	if err := mark(ctx, s, inherited); err != nil {
		return err
	}
	if err := m.remake(ctx, s.Old, s.successor(), `{"spec": {"deletionPolicy": "Retain"}}`); err != nil {
		return err
	}
	if err := m.Wait.Until(ctx, func() error {
		content := &snapshotv1.VolumeSnapshotContent{}
		if err := m.API.Get(ctx, client.ObjectKeyFromObject(s.Old), content); err != nil {
			return err
		}
		content.Status = s.Old.Status.DeepCopy()
		content.Status.SnapshotHandle = new(s.Handle.String())
		return m.API.Status().Update(ctx, content)
	}); err != nil {
		return err
	}
	if err := m.clearSnapshot(ctx, s); err != nil {
		return err
	}
	return client.IgnoreNotFound(m.API.Delete(ctx, contentNotes.of(s.Old)))
}

// markSnapshotImage gives the image, and the one RBD snapshot in it, the names by which Keelson knows a snapshot.
func (m *Mover) markSnapshotImage(ctx context.Context, s Snapshot, inherited model.InheritedVolume) error {
	image := s.place + "/" + s.Handle.Name
	if err := ignoreMissing(live.Do(ctx, m.Ceph, "rbd", "rename", s.place+"/"+s.named, image)); err != nil {
		return err
	}
	type listed struct{ Name string }
	have, err := live.Ask[[]listed](ctx, m.Ceph, "rbd", "snap", "ls", image)
	if err == nil && !slices.Contains(have, listed{model.FrozenSnapshot}) {
		err = live.Do(ctx, m.Ceph, "rbd", "snap", "rename", image+"@"+s.named, image+"@"+model.FrozenSnapshot)
	}
	if err != nil {
		return err
	}
	return m.markImage(ctx, image, inherited)
}

func (m *Mover) enterSnapshot(ctx context.Context, s Snapshot, inherited model.InheritedVolume) error {
	// A subvolume that has been deleted has no path. Its snapshots can be copied, though not shown in place.
	out, err := m.Ceph.Run(ctx, "ceph", "fs", "subvolume", "getpath", s.place, s.source, model.CSIGroup)
	if err == nil {
		above, files := path.Split(strings.TrimSpace(string(out)))
		inherited.Path = path.Join(above, ".snap", s.named, files)
	} else if !live.IsMissing(err) {
		return err
	}
	return m.enter(ctx, s.place, inherited)
}

// TakeSnapshotClasses makes ceph-csi's classes Keelson's, so that schedules which name one go on working.
func (m *Mover) TakeSnapshotClasses(ctx context.Context) error {
	var classes snapshotv1.VolumeSnapshotClassList
	errs := []error{m.API.List(ctx, &classes)}
	for _, class := range classes.Items {
		if kindOf(class.Driver) != "" {
			// A driver can have only one default, and Keelson has its own.
			delete(class.Annotations, "snapshot.storage.kubernetes.io/is-default-class")
			class.Driver, class.Parameters = v1alpha1.CSIDriver, nil
			errs = append(errs, m.API.Update(ctx, &class))
		}
	}
	return errors.Join(errs...)
}

func (s Snapshot) successor() *snapshotv1.VolumeSnapshotContent {
	const secret = "snapshot.storage.kubernetes.io/deletion-secret-"
	content := &snapshotv1.VolumeSnapshotContent{ObjectMeta: keptMeta(s.Old, secret+"name", secret+"namespace"), Spec: *s.Old.Spec.DeepCopy()}
	content.Spec.Driver, content.Spec.VolumeSnapshotClassName = v1alpha1.CSIDriver, new(v1alpha1.CSIDriver)
	content.Spec.Source = snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: new(s.Handle.String())}
	// Kubernetes refuses a content of the other sort than its VolumeSnapshot.
	if s.Old.Spec.Source.VolumeHandle != nil {
		volume := s.Handle
		volume.Snapshot, volume.Name = false, s.source
		content.Spec.Source = snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new(volume.String())}
	}
	return content
}
