// Package cephcsi moves volumes and snapshots from ceph-csi to Keelson's driver, without copying their data.
//
// A volume gets Keelson's mark in Ceph, and its PersistentVolume is made anew under the same name. That is done while no pod
// uses it and none can be created, since each driver ignores the other's guard against a second writer.
package cephcsi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/takeover/live"
	"keelson.dev/keelson/internal/csi/handle"
)

// Mover moves those of one cluster.
type Mover struct {
	API     client.Client
	Ceph    live.Ceph
	Wait    live.Waiter
	Cluster string
}

// Moves is what is still to be moved, and what cannot be.
type Moves struct {
	Groups    []Group
	Snapshots []Snapshot
	// Left says of each volume and snapshot that stays with ceph-csi why it does.
	Left []string
}

// Group is a set of volumes that pods tie together. They move at one restart of those pods.
type Group struct {
	Volumes []Volume
	Pods    []string
}

// Volume is one of ceph-csi's that a claim is bound to.
type Volume struct {
	Old *corev1.PersistentVolume
	// Handle is the one that it gets. Its name is that of the image or the subvolume.
	Handle handle.Handle
}

// Claim names the volume's claim.
func (v Volume) Claim() client.ObjectKey {
	return client.ObjectKey{Namespace: v.Old.Spec.ClaimRef.Namespace, Name: v.Old.Spec.ClaimRef.Name}
}

// Steps carries the moves out.
func (m *Mover) Steps(plan *Moves) (steps []live.Step) {
	for _, g := range plan.Groups {
		var claims []string
		for _, v := range g.Volumes {
			claims = append(claims, v.Claim().String())
		}
		title := "Moving the volume of " + strings.Join(claims, " and ")
		if len(g.Pods) > 0 {
			title += ", which restarts " + strings.Join(g.Pods, ", ")
		}
		steps = append(steps, live.Step{Title: title, Run: func(ctx context.Context) error { return m.move(ctx, g) }})
	}
	for _, s := range plan.Snapshots {
		steps = append(steps, live.Step{Title: "Moving the snapshot " + s.Key().String(), Run: func(ctx context.Context) error { return m.moveSnapshot(ctx, s) }})
	}
	return steps
}

// survey is all that the moves are decided from.
type survey struct {
	cluster     string
	pools       v1alpha1.PoolList
	filesystems v1alpha1.FilesystemList
	volumes     corev1.PersistentVolumeList
	claims      corev1.PersistentVolumeClaimList
	pods        corev1.PodList
	snapshots   snapshotv1.VolumeSnapshotList
	contents    snapshotv1.VolumeSnapshotContentList
}

// Check decides what to move: the claims in a namespace, or in all if it is empty, or only those that are named. It writes nothing.
func (m *Mover) Check(ctx context.Context, namespace string, names []string) (*Moves, error) {
	s := &survey{cluster: m.Cluster}
	for _, list := range []client.ObjectList{&s.pools, &s.filesystems, &s.volumes, &s.claims, &s.pods, &s.snapshots, &s.contents} {
		if err := m.API.List(ctx, list); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(s.claims.Items, func(c corev1.PersistentVolumeClaim) bool { return c.Namespace+"/"+c.Name == name }) {
			return nil, fmt.Errorf("there is no claim %s; name one as NAMESPACE/CLAIM", name)
		}
	}
	// An object whose move was cut short counts as it was before that.
	if err := errors.Join(restore(ctx, m.API, volumeNotes, &s.volumes.Items), restore(ctx, m.API, contentNotes, &s.contents.Items)); err != nil {
		return nil, err
	}
	wanted := func(claim client.ObjectKey) bool {
		return (namespace == "" || claim.Namespace == namespace) && (len(names) == 0 || slices.Contains(names, claim.String()))
	}
	plan := decide(s, wanted)
	m.planSnapshots(ctx, s, plan, wanted)
	return plan, nil
}

func decide(s *survey, wanted func(client.ObjectKey) bool) *Moves {
	plan := &Moves{}
	var movable []Volume
	for i := range s.volumes.Items {
		pv := &s.volumes.Items[i]
		if pv.Spec.CSI == nil || kindOf(pv.Spec.CSI.Driver) == "" {
			continue
		}
		var err error
		if v := (Volume{Old: pv}); pv.Spec.ClaimRef == nil || pv.Status.Phase == corev1.VolumeReleased {
			plan.Left = append(plan.Left, fmt.Sprintf("The PersistentVolume %s has no claim", pv.Name))
		} else if v.Handle, err = s.handleOf(pv); err == nil {
			movable = append(movable, v)
		} else if wanted(v.Claim()) {
			plan.Left = append(plan.Left, fmt.Sprintf("The claim %s: %v", v.Claim(), err))
		}
	}
	for _, group := range s.groupsOf(movable) {
		if !slices.ContainsFunc(group.Volumes, func(v Volume) bool { return wanted(v.Claim()) }) {
			continue
		} else if err := s.checkRestartable(group); err != nil {
			plan.Left = append(plan.Left, fmt.Sprintf("The claim %s: %v", group.Volumes[0].Claim(), err))
		} else {
			plan.Groups = append(plan.Groups, group)
		}
	}
	return plan
}

// kindOf returns nothing for another driver than ceph-csi's two.
func kindOf(driver string) v1alpha1.VolumeKind {
	switch {
	case strings.HasSuffix(driver, "rbd.csi.ceph.com"):
		return v1alpha1.BlockVolume
	case strings.HasSuffix(driver, "cephfs.csi.ceph.com"):
		return v1alpha1.FileVolume
	}
	return ""
}
