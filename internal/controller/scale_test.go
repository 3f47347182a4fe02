//go:build apiserver

package controller_test

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/kit"
)

var volumeCounts = flag.String("volumes", "10", "the number of volumes in each run of TestManyVolumes, with commas between")

// volumesPerNamespace share a BackupPolicy and a Mirror.
const volumesPerNamespace = 50

func namespaceOf(volume int) string { return fmt.Sprint("app", volume/volumesPerNamespace) }

func nameOf(volume int) metav1.ObjectMeta { return in(namespaceOf(volume), fmt.Sprint("data", volume)) }

// TestManyVolumes prints how long two sites take for many volumes, and the memory that both operators then hold.
func TestManyVolumes(t *testing.T) {
	for text := range strings.SplitSeq(*volumeCounts, ",") {
		t.Run(text+" volumes", func(t *testing.T) {
			a, b := start(t), start(t)
			count, err := strconv.Atoi(text)
			a.must(err)
			namespaces := (count + volumesPerNamespace - 1) / volumesPerNamespace
			pair(a, b)
			a.addTarget()
			for _, r := range []*rig{a, b} {
				r.each(namespaces, func(i int) error {
					return r.api.Create(t.Context(), &corev1.Namespace{ObjectMeta: named(namespaceOf(i * volumesPerNamespace))})
				})
			}
			a.timed("at first", func() {})
			a.timed("the claims have their volumes", func() { a.provision(count) })
			a.bindAll()
			a.timed("each has a snapshot", func() { a.snapshot(count) })
			a.timed("each namespace has a policy", func() {
				a.each(namespaces, func(i int) error {
					return a.api.Create(t.Context(), &v1alpha1.BackupPolicy{
						ObjectMeta: in(namespaceOf(i*volumesPerNamespace), "nightly"), Spec: v1alpha1.BackupPolicySpec{Target: "offsite"},
					})
				})
				awaitAll(a, &v1alpha1.BackupPolicyList{}, namespaces, isReady)
			})
			a.timed("each namespace is mirrored", func() {
				for r, role := range map[*rig]v1alpha1.MirrorRole{a: v1alpha1.RolePrimary, b: v1alpha1.RoleSecondary} {
					r.each(namespaces, func(i int) error {
						return r.api.Create(t.Context(), &v1alpha1.Mirror{
							ObjectMeta: in(namespaceOf(i*volumesPerNamespace), "all"), Spec: v1alpha1.MirrorSpec{Peer: "other", Role: role},
						})
					})
				}
				awaitAll(b, &v1alpha1.MirrorList{}, namespaces, isReady)
			})
			b.set(func() { b.check(len(b.received) == count, len(b.received)) })
		})
	}
}

func isReady(obj kit.Object) bool { return kit.IsTrue(obj, ready) }

func (r *rig) timed(what string, work func()) {
	start := time.Now()
	work()
	took := time.Since(start)
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	r.Logf("%s: %.1f s, and %d MiB of live heap", what, took.Seconds(), memory.HeapAlloc>>20)
}

func (r *rig) each(count int, work func(i int) error) {
	r.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	r.must(group.Wait())
}

// awaitAll pauses for longer after a long list, so that looking takes the same share of the machine at every size.
func awaitAll[T any](r *rig, list client.ObjectList, count int, isDone func(T) bool) {
	r.Helper()
	done := 0
	if err := wait.PollUntilContextTimeout(r.Context(), 100*time.Millisecond+time.Duration(count)*time.Millisecond, 15*time.Minute, true, func(ctx context.Context) (bool, error) {
		if err := r.api.List(ctx, list); err != nil {
			return false, err
		}
		items, err := meta.ExtractList(list)
		done = 0
		for _, item := range items {
			if isDone(item.(T)) {
				done++
			}
		}
		return done == count, err
	}); err != nil {
		r.Fatalf("%d of %d in the %T are done: %v", done, count, list, err)
	}
}

func (r *rig) addTarget() {
	s3 := s3mem.New()
	r.must(s3.CreateBucket("bucket"))
	server := httptest.NewServer(gofakes3.New(s3).Server())
	r.Cleanup(server.Close)
	target := &v1alpha1.BackupTarget{ObjectMeta: named("offsite"), Spec: v1alpha1.BackupTargetSpec{URL: server.URL + "/bucket", SecretName: "offsite"}}
	r.create(target, &corev1.Secret{ObjectMeta: ours("offsite"), StringData: map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "PASSWORD": "c"}})
	r.finish("identities", order.Result{})
	r.says(target, ready, "True")
}

func (r *rig) provision(count int) {
	r.each(count, func(i int) error {
		claim := claimFor(nameOf(i))
		claim.Annotations = map[string]string{"volume.kubernetes.io/storage-provisioner": v1alpha1.CSIDriver}
		return r.api.Create(r.Context(), claim)
	})
	awaitAll(r, &corev1.PersistentVolumeList{}, count, func(*corev1.PersistentVolume) bool { return true })
}

// bindAll plays Kubernetes' volume controller.
func (r *rig) bindAll() {
	var volumes corev1.PersistentVolumeList
	r.must(r.api.List(r.Context(), &volumes))
	r.each(len(volumes.Items), func(i int) error {
		pv := &volumes.Items[i]
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: in(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)}
		empty := client.MergeFrom(claim.DeepCopy())
		bound := claim.DeepCopy()
		claim.Spec.VolumeName, bound.Status.Phase = pv.Name, corev1.ClaimBound
		if err := r.api.Patch(r.Context(), claim, empty); err != nil {
			return err
		}
		return r.api.Status().Patch(r.Context(), bound, empty)
	})
}

func (r *rig) snapshot(count int) {
	r.each(count, func(i int) error {
		return r.api.Create(r.Context(), &snapshotv1.VolumeSnapshot{ObjectMeta: nameOf(i), Spec: snapshotv1.VolumeSnapshotSpec{
			Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new(nameOf(i).Name)},
		}})
	})
	awaitAll(r, &snapshotv1.VolumeSnapshotList{}, count, func(s *snapshotv1.VolumeSnapshot) bool {
		return s.Status != nil && s.Status.ReadyToUse != nil && *s.Status.ReadyToUse
	})
}
