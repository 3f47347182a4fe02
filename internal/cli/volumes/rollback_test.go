package volumes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
)

// shop is a namespace with the claim "data", its VolumeSnapshot "before", and a Backup "nightly" of it.
type shop struct {
	claim    corev1.PersistentVolumeClaim
	pv       *corev1.PersistentVolume
	pool     v1alpha1.Pool
	snapshot snapshotv1.VolumeSnapshot
	content  snapshotv1.VolumeSnapshotContent
	backup   v1alpha1.Backup
	others   []client.Object
}

func inShop(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uuid.NewUUID()}
}

func volumeOf(claim *corev1.PersistentVolumeClaim, name string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.CSIDriver, VolumeHandle: "1:b:main:fast:" + name}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	pv.Spec.StorageClassName, pv.Spec.PersistentVolumeReclaimPolicy, pv.Status.Phase = "fast", corev1.PersistentVolumeReclaimDelete, corev1.VolumeBound
	return pv
}

func newShop() *shop {
	s, now := &shop{}, new(metav1.Now())
	s.claim.ObjectMeta, s.claim.Spec.VolumeName, s.claim.Status.Phase = inShop("data"), "old", corev1.ClaimBound
	s.claim.Labels, s.pv = map[string]string{"app": "shop"}, volumeOf(&s.claim, "old")
	s.pool.Name, s.pool.Spec.KeepDeleted = "fast", &metav1.Duration{Duration: time.Hour}
	s.snapshot.ObjectMeta = inShop("before")
	s.snapshot.Status = &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true), CreationTime: now, BoundVolumeSnapshotContentName: new("content")}
	s.content.Name, s.content.Status = "content", &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: new("1:B:main:fast:snap")}
	s.backup.ObjectMeta, s.backup.Status.TakenAt, s.backup.Status.CompletedAt = inShop("nightly"), now, now
	s.backup.Status.Items = []v1alpha1.BackupItem{{Name: "data", Manifest: runtime.RawExtension{Raw: []byte("{}")}}}
	return s
}

func (s *shop) addPod(name string, phase corev1.PodPhase, owners ...metav1.OwnerReference) {
	pod := &corev1.Pod{ObjectMeta: inShop(name), Status: corev1.PodStatus{Phase: phase}}
	pod.OwnerReferences, pod.Labels = owners, map[string]string{"pod-template-hash": "abc"}
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	s.others = append(s.others, pod)
}

// serve returns an API that calls beforeWrite ahead of each write, and binds each new claim at once.
func (s *shop) serve(t *testing.T, beforeWrite func(client.Client) error) client.Client {
	scheme, err := kube.NewScheme()
	if err != nil {
		t.Fatal(err)
	}
	objects := append(s.others, &s.claim, s.pv, &s.pool, &s.snapshot, &s.content, &s.backup)
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, api client.WithWatch, claim client.Object, _ ...client.CreateOption) error {
			if err := beforeWrite(api); err != nil {
				return err
			}
			return createAndBind(ctx, api, claim.(*corev1.PersistentVolumeClaim).DeepCopy())
		},
		Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			if err := beforeWrite(api); err != nil {
				return err
			}
			return api.Patch(ctx, object, patch)
		},
		Delete: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.DeleteOption) error {
			if err := beforeWrite(api); err != nil {
				return err
			}
			return api.Delete(ctx, object)
		},
	}).Build()
}

// createAndBind gives a claim the volume that is reserved for its name, or else a new one, which is called "restored".
func createAndBind(ctx context.Context, api client.Client, claim *corev1.PersistentVolumeClaim) error {
	var volumes corev1.PersistentVolumeList
	if err := api.List(ctx, &volumes); err != nil {
		return err
	}
	claim.UID, claim.Spec.VolumeName = uuid.NewUUID(), "restored"
	if err := api.Create(ctx, claim); err != nil {
		return err
	}
	claim.Status.Phase = corev1.ClaimBound
	if err := api.Status().Update(ctx, claim); err != nil || slices.ContainsFunc(volumes.Items, func(pv corev1.PersistentVolume) bool {
		return pv.Spec.ClaimRef.Name == claim.Name && pv.Spec.ClaimRef.UID == ""
	}) {
		return err
	}
	return api.Create(ctx, volumeOf(claim, "restored"))
}

func rollBack(t *testing.T, api client.Client, to string, answer error) error {
	r := rollback{api: api, out: screen.New(io.Discard), key: client.ObjectKey{Namespace: "shop", Name: "data"}, snapshot: to}
	return r.run(t.Context(), func() error { return answer })
}

func TestARefusedRollbackWritesNothing(t *testing.T) {
	for _, c := range []struct {
		says, to string
		change   func(*shop)
	}{
		{`there is no VolumeSnapshot or Backup "befor"`, "befor", func(*shop) {}},
		{"has no volume", "before", func(s *shop) { s.claim.Status.Phase = corev1.ClaimPending }},
		{"the volume of shop/data is not Keelson's", "before", func(s *shop) { s.pv.Spec.CSI.Driver = "other" }},
		{"has no StorageClass", "before", func(s *shop) { s.pv.Spec.StorageClassName = "" }},
		{"is not ready to use", "before", func(s *shop) { s.snapshot.Status.ReadyToUse = nil }},
		{"the snapshot before is not Keelson's", "before", func(s *shop) { s.content.Status.SnapshotHandle = new("snap-0123") }},
		{"is of a file volume", "before", func(s *shop) { s.content.Status.SnapshotHandle = new("1:F:main:shared:snap") }},
		{"has the volumeMode Block", "before", func(s *shop) { s.content.Spec.SourceVolumeMode = new(corev1.PersistentVolumeBlock) }},
		{"the Backup nightly is not ready", "nightly", func(s *shop) { s.backup.Status.CompletedAt = nil }},
		{"has no claim data", "nightly", func(s *shop) { s.backup.Status.Items[0].Name = "logs" }},
		{"had the volumeMode Filesystem", "nightly", func(s *shop) { s.claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }},
		{"kubectl -n shop delete pod ended", "before", func(s *shop) { s.addPod("ended", corev1.PodSucceeded) }},
		{"kubectl -n shop scale deployment web --replicas 0", "nightly", func(s *shop) {
			s.addPod("web-abc-1", corev1.PodRunning, metav1.OwnerReference{Kind: "ReplicaSet", Name: "web-abc", Controller: new(true)})
		}},
		{"the claim shop/twin has the same volume", "before", func(s *shop) {
			twin := s.pv.DeepCopy()
			twin.Name, twin.Spec.ClaimRef.Name = "twin", "twin"
			s.others = append(s.others, twin)
		}},
		{"the answer was no", "before", func(*shop) {}},
	} {
		t.Run(c.says, func(t *testing.T) {
			s := newShop()
			c.change(s)
			api := s.serve(t, func(client.Client) error {
				t.Error("it wrote")
				return nil
			})
			if err := rollBack(t, api, c.to, errors.New("the answer was no")); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("got the error %v", err)
			}
		})
	}
}

// The command is cut short before each of its writes in turn, and is then run again.
func TestARollbackEndsTheSameWhereverItIsCutShort(t *testing.T) {
	for keepDeleted, wantOld := range map[time.Duration]corev1.PersistentVolumeReclaimPolicy{
		time.Hour: corev1.PersistentVolumeReclaimDelete, 0: corev1.PersistentVolumeReclaimRetain,
	} {
		for cut, reached := 1, true; reached; cut++ {
			t.Run(fmt.Sprintf("a trash of %s, cut at write %d", keepDeleted, cut), func(t *testing.T) {
				s, writes := newShop(), 0
				s.pool.Spec.KeepDeleted.Duration, reached = keepDeleted, false
				api := s.serve(t, func(api client.Client) error {
					if old := getVolume(t, api, "old"); !hasItsClaim(t, api, old) && old.Spec.PersistentVolumeReclaimPolicy != wantOld {
						t.Error("the old volume lost its claim before it was protected")
					}
					if writes++; writes == cut {
						reached = true
						return context.Canceled
					}
					return nil
				})
				err := rollBack(t, api, "before", nil)
				if errors.Is(err, context.Canceled) {
					err = rollBack(t, api, "before", nil)
				}
				var claims corev1.PersistentVolumeClaimList
				if err := errors.Join(err, api.List(t.Context(), &claims)); err != nil {
					t.Fatal(err)
				}
				if all := claims.Items; len(all) != 1 || all[0].Name != "data" || all[0].Spec.VolumeName != "restored" || all[0].Labels["app"] != "shop" {
					t.Errorf("the claims are %+v", all)
				}
				if pv := getVolume(t, api, "restored"); pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || pv.Annotations[annotationRollback] != "" {
					t.Errorf("the new volume has the policy %s and the annotations %v", pv.Spec.PersistentVolumeReclaimPolicy, pv.Annotations)
				}
				if got := getVolume(t, api, "old").Spec.PersistentVolumeReclaimPolicy; got != wantOld {
					t.Errorf("the old volume has the policy %s, want %s", got, wantOld)
				}
			})
		}
	}
}

func getVolume(t *testing.T, api client.Reader, name string) *corev1.PersistentVolume {
	t.Helper()
	pv := &corev1.PersistentVolume{}
	if err := api.Get(t.Context(), client.ObjectKey{Name: name}, pv); err != nil {
		t.Fatal(err)
	}
	return pv
}

func hasItsClaim(t *testing.T, api client.Reader, pv *corev1.PersistentVolume) bool {
	claim, ref := &corev1.PersistentVolumeClaim{}, pv.Spec.ClaimRef
	return api.Get(t.Context(), client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, claim) == nil && claim.UID == ref.UID
}
