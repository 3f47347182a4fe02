package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/freeze"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
)

// A group is snapshots of one instant. A ConfigMap notes it before the first is taken, and gets its consistency only once the
// nodes have confirmed the freeze. The snapshots of a note without one may be of different instants, and are thrown away.

// groupPrefix starts the name of that ConfigMap, and carries the version of its keys.
const (
	groupPrefix      = "group-v1."
	groupVolumes     = "volumes"
	groupConsistency = "consistency"
)

// mostInGroup is the longest list that a NodeAgent accepts.
const mostInGroup = 500

func groupKey(group string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: groupPrefix + group}
}

// readGroup returns nil if there is no note.
func (s *Server) readGroup(ctx context.Context, group string) (*corev1.ConfigMap, error) {
	note := &corev1.ConfigMap{}
	if err := s.Reader.Get(ctx, groupKey(group), note); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return note, nil
}

// TakeGroup takes a snapshot of each volume, with the handle that InGroup gives. The caller then owns the snapshots, and calls
// ForgetGroup or DropGroup in the end.
func (s *Server) TakeGroup(ctx context.Context, group string, volumes []string) ([]*spec.Snapshot, v1alpha1.Consistency, error) {
	release, err := s.locks.Acquire(ctx, group)
	if err != nil {
		return nil, "", err
	}
	defer release()
	note, err := s.readGroup(ctx, group)
	if err == nil && (note == nil || note.Data[groupConsistency] == "") {
		note, err = s.cutGroup(ctx, group, volumes)
	}
	if err != nil {
		return nil, "", err
	} else if note.Data[groupVolumes] != listOf(volumes) {
		return nil, "", status.Error(codes.AlreadyExists, "a group of that name has other volumes")
	}
	snapshots := make([]*spec.Snapshot, len(volumes))
	err = s.eachVolume(ctx, volumes, func(volume handle.Handle, _ *systems.Parent, d driver.Snapshots) error {
		made, err := d.CreateSnapshot(ctx, volume.Name, volume.InGroup(group).Name)
		snapshots[slices.Index(volumes, volume.String())] = &spec.Snapshot{
			SnapshotId: volume.InGroup(group).String(), SourceVolumeId: volume.String(), GroupSnapshotId: group,
			SizeBytes: made.Size, CreationTime: timestamppb.New(made.Created), ReadyToUse: true,
		}
		return err
	})
	return snapshots, v1alpha1.Consistency(note.Data[groupConsistency]), err
}

func listOf(volumes []string) string { return strings.Join(slices.Sorted(slices.Values(volumes)), " ") }

// eachVolume works on several volumes at once, each under its lock.
func (s *Server) eachVolume(ctx context.Context, volumes []string, work func(handle.Handle, *systems.Parent, driver.Snapshots) error) error {
	var all errgroup.Group
	all.SetLimit(16)
	for _, volume := range volumes {
		all.Go(func() error {
			return s.with(ctx, volume, false, func(h handle.Handle, parent *systems.Parent) error {
				snapshots, err := snapshotsOf(parent)
				if err != nil {
					return err
				}
				return work(h, parent, snapshots)
			})
		})
	}
	return all.Wait()
}

// cutGroup fixes the instant, and returns the finished note. It leaves nothing behind if it fails.
func (s *Server) cutGroup(ctx context.Context, group string, volumes []string) (*corev1.ConfigMap, error) {
	stored, _ := s.failedCuts.Load(group)
	last, _ := stored.(failedCut)
	if time.Since(last.at) < last.pause {
		return nil, last.err
	}
	// Nothing is frozen for a storage system that would keep it waiting.
	if err := s.eachVolume(ctx, volumes, func(h handle.Handle, parent *systems.Parent, _ driver.Snapshots) error {
		if err := cmp.Or(s.checkUsable(ctx, parent), s.refuseIfCopy(ctx, h)); err != nil {
			return err
		}
		_, err := parent.Volumes.Get(ctx, h.Name)
		return err
	}); err != nil {
		return nil, err
	}
	// Another group may have some of the same volumes, and a filesystem cannot be frozen twice.
	for _, volume := range slices.Sorted(slices.Values(volumes)) {
		done, err := s.snapshotting.Take(ctx, volume)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	began := time.Now()
	note, err := s.tryCut(ctx, group, volumes, v1alpha1.TakenFrozen)
	if errors.Is(err, freeze.ErrNotHeld) && len(volumes) == 1 {
		// One snapshot is of one instant anyway, and a node that has failed is no reason to go without a backup.
		note, err = s.tryCut(ctx, group, volumes, v1alpha1.TakenSnapshot)
	}
	if s.failedCuts.Delete(group); err != nil {
		const longest = 10 * time.Minute
		s.failedCuts.Store(group, failedCut{err, time.Now(), min(max(2*last.pause, 3*time.Since(began), 5*time.Second), longest)})
	}
	return note, err
}

// failedCut makes the next attempt wait longer each time, so that a group which keeps failing does not keep freezing its applications.
type failedCut struct {
	err   error
	at    time.Time
	pause time.Duration
}

func (s *Server) tryCut(ctx context.Context, group string, volumes []string, how v1alpha1.Consistency) (*corev1.ConfigMap, error) {
	key := groupKey(group)
	note := &corev1.ConfigMap{Data: map[string]string{groupVolumes: listOf(volumes)}, ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy},
	}}
	var nodes map[string][]string
	err := s.dropGroup(ctx, group)
	if err == nil && how == v1alpha1.TakenFrozen {
		nodes, err = s.nodesOf(ctx, volumes)
	}
	if err == nil {
		err = s.Client.Create(ctx, note)
	}
	if err != nil {
		return nil, err
	}
	if err := s.freezer().Hold(ctx, group, nodes, func() error {
		return s.eachVolume(ctx, volumes, func(h handle.Handle, _ *systems.Parent, d driver.Snapshots) (err error) {
			if cutter, ok := d.(driver.SnapshotCutter); ok {
				return cutter.CutSnapshot(ctx, h.Name, h.InGroup(group).Name)
			}
			_, err = d.CreateSnapshot(ctx, h.Name, h.InGroup(group).Name)
			return err
		})
	}); err != nil {
		return nil, cmp.Or(s.dropGroup(ctx, group), err)
	}
	note.Data[groupConsistency] = string(how)
	return note, s.Client.Update(ctx, note)
}

func (s *Server) freezer() freeze.Operator {
	return freeze.Operator{Client: s.Client, Reader: s.Reader}
}

// nodesOf returns the volumes that each node has attached for an application. It leaves out a node that has just one, which
// cannot be frozen, since that node has nothing to do.
func (s *Server) nodesOf(ctx context.Context, volumes []string) (map[string][]string, error) {
	var attachments storagev1.VolumeAttachmentList
	if err := s.Client.List(ctx, &attachments, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	nodes, freezes := map[string][]string{}, map[string]bool{}
	for _, attachment := range attachments.Items {
		pv, node := &corev1.PersistentVolume{}, attachment.Spec.NodeName
		if attachment.Spec.Attacher != v1alpha1.CSIDriver {
			continue
		}
		err := s.Client.Get(ctx, client.ObjectKey{Name: ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")}, pv, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if csi := pv.Spec.CSI; csi != nil && !mover.IsJobs(pv) && slices.Contains(volumes, csi.VolumeHandle) {
			nodes[node] = append(nodes[node], csi.VolumeHandle)
			freezes[node] = freezes[node] || (owned.HandleOf(pv).Kind == v1alpha1.BlockVolume && ptr.Deref(pv.Spec.VolumeMode, "") != corev1.PersistentVolumeBlock)
		}
	}
	maps.DeleteFunc(nodes, func(node string, volumes []string) bool { return len(volumes) == 1 && !freezes[node] })
	return nodes, nil
}

// DropGroup deletes a group's snapshots, unless it has been forgotten.
func (s *Server) DropGroup(ctx context.Context, group string) error {
	release, err := s.locks.Acquire(ctx, group)
	if err != nil {
		return err
	}
	defer release()
	s.failedCuts.Delete(group)
	return s.dropGroup(ctx, group)
}

func (s *Server) dropGroup(ctx context.Context, group string) error {
	note, err := s.readGroup(ctx, group)
	if note == nil {
		return err
	}
	if err := s.eachVolume(ctx, strings.Fields(note.Data[groupVolumes]), func(h handle.Handle, _ *systems.Parent, d driver.Snapshots) error {
		if cutter, ok := d.(driver.SnapshotCutter); ok {
			if err := cutter.DropCut(ctx, h.Name, h.InGroup(group).Name); err != nil {
				return err
			}
		}
		return d.DeleteSnapshot(ctx, h.InGroup(group).Name)
	}); err != nil {
		return err
	}
	if err := s.freezer().Withdraw(ctx, group); err != nil {
		return err
	}
	return client.IgnoreNotFound(s.Client.Delete(ctx, note))
}

// ForgetGroup leaves a group's snapshots to be deleted one by one.
func (s *Server) ForgetGroup(ctx context.Context, group string) error {
	note := &corev1.ConfigMap{}
	err := s.Client.Get(ctx, groupKey(group), note)
	if err == nil {
		err = s.Client.Delete(ctx, note)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
