//go:build apiserver

package controller_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
)

// finish plays the pod of the job whose step or name has some text, and Kubernetes while the job is removed. It returns the order.
func (r *rig) finish(text string, result order.Result) (given order.Order) {
	r.Helper()
	var job batchv1.Job
	apitest.Eventually(r.T, func() error {
		r.bindLentClaims()
		var jobs batchv1.JobList
		r.must(r.api.List(r.Context(), &jobs))
		for _, job = range jobs.Items {
			if strings.Contains(job.Name+job.Annotations["keelson.dev/step"], text) && job.Status.StartTime == nil {
				return nil
			}
		}
		return fmt.Errorf("there is no job for %q", text)
	})
	if secret := (&corev1.Secret{ObjectMeta: ours(job.Name)}); r.get(secret) == nil {
		r.must(json.Unmarshal(secret.Data["order.json"], &given))
	}
	message, err := json.Marshal(result)
	r.must(err)
	p := &corev1.Pod{ObjectMeta: ours(job.Name), Spec: pod("image")}
	p.Labels, p.OwnerReferences = job.Labels, []metav1.OwnerReference{*metav1.NewControllerRef(&job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	r.create(p)
	r.setStatus(p, func() {
		p.Status.Phase = corev1.PodSucceeded
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(message)}}}}
	})
	uid, now := job.UID, new(metav1.Now())
	r.setStatus(&job, func() {
		job.Status = batchv1.JobStatus{StartTime: now, CompletionTime: now, Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
		}}
	})
	apitest.Eventually(r.T, func() error {
		if r.get(&job) == nil && job.UID == uid {
			return fmt.Errorf("the job for %q is still there", text)
		}
		return nil
	})
	r.delete(p)
	for _, role := range []string{"-source", "-target"} {
		for _, lent := range []client.Object{&corev1.PersistentVolumeClaim{ObjectMeta: ours(job.Name + role)}, &corev1.PersistentVolume{ObjectMeta: named(job.Name + role)}} {
			r.must(client.IgnoreNotFound(r.api.Patch(r.Context(), lent, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
		}
	}
	return given
}

// bindLentClaims plays Kubernetes, which the operator otherwise waits for before it makes a Job.
func (r *rig) bindLentClaims() {
	var claims corev1.PersistentVolumeClaimList
	r.must(r.api.List(r.Context(), &claims, client.HasLabels{mover.LabelJob}))
	for _, claim := range claims.Items {
		r.must(client.IgnoreNotFound(r.api.Status().Patch(r.Context(), &claim, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Bound"}}`)))))
	}
}

// boundClaim makes a claim in the namespace shop, whose volume is attached to a node unless that is empty.
func (r *rig) boundClaim(name, node string) {
	pv := volume("fast", name)
	claim := claimFor(in("shop", name))
	claim.Spec.VolumeName = pv.Name
	r.create(pv, claim)
	r.setStatus(claim, func() { claim.Status.Phase = corev1.ClaimBound })
	if node != "" {
		attachment := &storagev1.VolumeAttachment{ObjectMeta: named(name), Spec: storagev1.VolumeAttachmentSpec{
			Attacher: v1alpha1.CSIDriver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &pv.Name},
		}}
		r.create(attachment)
	}
}

func claimFor(meta metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	like := volume("", "").Spec
	return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("fast"), AccessModes: like.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: like.Capacity},
	}}
}

// answerFreeze plays the agent of the first node, and returns the volumes that it was asked to freeze.
func (r *rig) answerFreeze(thaw bool, state v1alpha1.FreezeState) []string {
	r.Helper()
	a := agent(nodes[0])
	r.await(a, func() bool {
		return len(a.Spec.Freezes) == 1 && a.Spec.Freezes[0].Thaw == thaw && (thaw || len(a.Status.Freezes) == 0 || a.Status.Freezes[0].ID != a.Spec.Freezes[0].ID)
	})
	request := a.Spec.Freezes[0]
	r.setStatus(a, func() { a.Status.Freezes = []v1alpha1.FreezeAnswer{{ID: request.ID, State: state, Message: "no luck"}} })
	return request.Volumes
}

func (r *rig) hasMade(count int) {
	r.Helper()
	apitest.Eventually(r.T, func() error {
		if made := r.everythingMade(); len(made) != count {
			return fmt.Errorf("the storage system has %v, not %d volumes and snapshots", made, count)
		}
		return nil
	})
}

func (r *rig) check(holds bool, got any) {
	r.Helper()
	if text, _ := json.Marshal(got); !holds {
		r.Fatalf("got %s", text)
	}
}

func backup(name, policy string) *v1alpha1.Backup {
	return &v1alpha1.Backup{ObjectMeta: in("shop", name), Spec: v1alpha1.BackupSpec{Policy: policy}}
}

func saved(id string) order.Result {
	return order.Result{ResticID: id, BytesRead: 10, BytesUploaded: 1}
}

// agents gives the movers their image.
func agents() *appsv1.DaemonSet {
	labels := map[string]string{"app": "agent"}
	return &appsv1.DaemonSet{ObjectMeta: ours(v1alpha1.AgentName), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod("image")},
	}}
}

// askPolicy makes a claim that names the policy nightly, and returns the PersistentVolume that it is to get.
func (r *rig) askPolicy(name string, annotations map[string]string) *corev1.PersistentVolume {
	claim := claimFor(in("shop", name))
	claim.Annotations = annotations
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "volume.kubernetes.io/storage-provisioner", v1alpha1.CSIDriver)
	claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("keelson.dev"), Kind: "BackupPolicy", Name: "nightly"}
	r.create(claim)
	return &corev1.PersistentVolume{ObjectMeta: named("pvc-" + string(claim.UID))}
}

func (r *rig) deleteClaim(name string) {
	claim := claimFor(in("shop", name))
	r.delete(claim)
	r.patch(claim, `{"metadata":{"finalizers":null}}`)
}

func TestBackups(t *testing.T) {
	r, s3 := start(t), s3mem.New()
	r.must(s3.CreateBucket("bucket"))
	server := httptest.NewServer(gofakes3.New(s3).Server())
	defer server.Close()
	labels := map[string]string{"app": "agent"}
	pool := &v1alpha1.Pool{ObjectMeta: named("fast"), Spec: v1alpha1.PoolSpec{Cluster: "main"}}
	secret := &corev1.Secret{ObjectMeta: ours("offsite"), StringData: map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "PASSWORD": "\ufeffword\r\n"}}
	target := &v1alpha1.BackupTarget{ObjectMeta: named("offsite"), Spec: v1alpha1.BackupTargetSpec{URL: server.URL + "/bucket/prefix", SecretName: "offsite"}}
	policy := &v1alpha1.BackupPolicy{ObjectMeta: in("shop", "nightly"), Spec: v1alpha1.BackupPolicySpec{Target: "offsite", Keep: v1alpha1.Keep{Last: 1}}}
	first, second, third := backup("first", "nightly"), backup("second", "nightly"), backup("third", "nightly")
	r.create(agents(), pool, policy)
	r.says(pool, ready, "True")
	r.boundClaim("data", nodes[0])
	r.boundClaim("log", nodes[0])

	r.step("a Backup waits for its target, which saves the identity", func() {
		r.create(first, target)
		r.says(first, ready, "False SecretMissing")
		r.create(secret)
		given := r.finish("identities", order.Result{})
		r.check(given.Repository.Password == "word" && strings.Contains(string(given.Identities.Files["main"]), clusterID), given.Repository.Path)
	})
	r.step("snapshots count only if the volumes were frozen throughout, and runs never overlap", func() {
		r.check(len(r.answerFreeze(false, v1alpha1.Frozen)) == 2, nil)
		r.create(second)
		r.says(second, ready, "False Queued: Waiting for Backup first")
		r.delete(second)
		r.hasMade(2)
		r.answerFreeze(true, v1alpha1.FreezeFailed)
		r.says(first, ready, "no luck")
		r.answerFreeze(false, v1alpha1.Frozen)
		r.answerFreeze(true, v1alpha1.Thawed)
		r.check(r.finish("claim data", saved("a1")).Save.Parent == "", nil)
		r.finish("claim log", saved("a2"))
		r.says(first, ready, "True Ready: Taken at")
		r.check(first.Status.BytesRead == 20 && first.Status.Items[1].Consistency == v1alpha1.TakenFrozen, first.Status)
		r.hasMade(2)
	})
	r.step("a failed mover costs no older Backup, and the next builds on that", func() {
		r.delete(&storagev1.VolumeAttachment{ObjectMeta: named("data")}, &storagev1.VolumeAttachment{ObjectMeta: named("log")})
		for _, name := range []string{"data", "log"} {
			attachment := &storagev1.VolumeAttachment{ObjectMeta: named(name)}
			r.must(client.IgnoreNotFound(r.api.Patch(r.Context(), attachment, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
		}
		r.gone(second)
		dropped := backup("dropped", "nightly")
		r.create(dropped)
		r.finish("claim data", saved("x1"))
		abandoned := string(dropped.UID)
		r.delete(dropped)
		r.gone(dropped)
		second = backup("second", "nightly")
		r.create(second)
		r.finish("claim data", order.Result{Reason: "MoverFailed", Message: "killed"})
		r.says(policy, v1alpha1.ConditionDegraded, "True MoverFailed: Backup second: Saving the claim data has failed")
		r.check(policy.Status.LastGood.Name == "first", policy.Status)
		save := r.finish("claim data", saved("b1")).Save
		r.check(save.Parent == "a1" && r.everythingMade()[save.Image.Base].Source.Name == "pvc-data", save.Parent)
		r.finish("claim log", saved("b2"))
		forget := r.finish("Erasing", order.Result{}).Forget
		r.check(slices.Equal(forget.IDs, []string{abandoned, first.Status.ID}) && forget.Prune, forget)
		r.gone(first)
		r.hasMade(2)
	})
	r.step("damage is marked, and the next Backup reads that claim afresh", func() {
		r.annotate(second, v1alpha1.AnnotationVerify, "now")
		check := r.finish("Checking", order.Result{Found: "a pack is rotten", Damaged: []string{"b1"}}).Check
		r.check(slices.Equal(check.ResticIDs, []string{"b1", "b2"}), check)
		r.check(r.finish("Verifying the claim log", order.Result{}).Restore.Original != nil, nil)
		r.says(second, ready, "False Damaged: The target has damaged data of claim data (a pack is rotten)")
		r.await(second, func() bool { return second.Status.Verification.EndedAt != nil })
		r.says(policy, v1alpha1.ConditionDegraded, "True Damaged")
		r.patch(policy, `{"spec":{"keep":{"last":2}}}`)
		r.create(third)
		r.check(r.finish("claim data", saved("c1")).Save.Parent == "", nil)
		r.check(r.finish("claim log", saved("c2")).Save.Parent == "b2", nil)
		for _, step := range []string{"Checking", "Verifying the claim data", "Verifying the claim log"} {
			r.finish(step, order.Result{})
		}
		r.says(second, ready, "True")
		r.await(policy, func() bool { return policy.Status.LastVerified != nil && policy.Status.LastVerified.Backup == "third" })
		r.hasMade(2)
	})
	r.step("a deleted Backup is listed again, without its snapshots", func() {
		r.delete(third)
		r.hasMade(0)
		r.annotate(target, "changed", "now")
		r.await(third, func() bool { return third.Spec.Found != nil && third.Status.CompletedAt != nil })
	})
	r.step("a claim is filled from the newest Backup, or starts empty if there has never been one", func() {
		r.exists(r.askPolicy("new", nil))
		older := r.askPolicy("older", map[string]string{v1alpha1.AnnotationRestore: "shop/second/log"})
		r.check(r.finish(older.Name, order.Result{}).Restore.ResticID == "b2", nil)
		r.exists(older)
		r.deleteClaim("data")
		newest := r.askPolicy("data", nil)
		r.check(r.finish(newest.Name, order.Result{}).Restore.ResticID == "c1", nil)
		r.exists(newest)
		r.check(r.everythingMade()[newest.Name].Claim.Name == "data", r.everythingMade())
	})
	r.step("a Bucket is backed up, and gets its Secret again only once it is full", func() {
		store := &v1alpha1.ObjectStore{ObjectMeta: named("s3"), Spec: v1alpha1.ObjectStoreSpec{Cluster: "main", Port: new(int32(18081))}}
		photos := func() *v1alpha1.Bucket {
			return &v1alpha1.Bucket{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "photos", Labels: labels}, Spec: v1alpha1.BucketSpec{
				Store: "s3", DataSourceRef: &v1alpha1.BackupReference{Kind: "BackupPolicy", Name: "nightly"},
			}}
		}
		bucket, keys := photos(), &corev1.Secret{ObjectMeta: in("shop", "photos")}
		r.create(store, bucket)
		r.rollOut("gateway-s3")
		service := &corev1.Service{ObjectMeta: ours("s3")}
		r.exists(service)
		gateway, err := net.Listen("tcp", service.Spec.ClusterIP+":18081")
		r.must(err)
		defer func() { r.must(gateway.Close()) }()
		r.says(bucket, ready, "True")
		r.patch(policy, `{"spec":{"keep":null,"selector":{"matchLabels":{"app":"agent"}}}}`)
		r.await(policy, func() bool { return slices.Equal(policy.Status.Unprotected, []string{"Bucket photos"}) })
		r.create(backup("fourth", "nightly"))
		r.check(r.finish("Bucket photos", saved("d1")).Save.Bucket.SecretKey == "secret", nil)
		r.says(backup("fourth", "nightly"), ready, "Copied live")
		r.delete(bucket)
		r.gone(bucket, keys)
		r.create(photos())
		r.says(bucket, ready, "False Moving: Restoring from Backup fourth")
		r.gone(keys)
		r.check(r.finish("Restoring", order.Result{}).Restore.ResticID == "d1", nil)
		r.exists(keys)
	})
	r.step("a wrong password is named, and no mover is left", func() {
		r.patch(secret, `{"stringData":{"PASSWORD":"other"}}`)
		r.annotate(target, "changed", "again")
		r.says(policy, ready, "False WrongPassword")
		var jobs batchv1.JobList
		r.must(r.api.List(r.Context(), &jobs, client.HasLabels{mover.LabelJob}))
		r.check(len(jobs.Items) == 0, jobs)
	})
}

func TestBackupsOverTime(t *testing.T) {
	r, s3 := start(t), s3mem.New()
	r.must(s3.CreateBucket("bucket"))
	server := httptest.NewTLSServer(gofakes3.New(s3).Server())
	defer server.Close()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	pool := &v1alpha1.Pool{ObjectMeta: named("fast"), Spec: v1alpha1.PoolSpec{Cluster: "main"}}
	secret := &corev1.Secret{ObjectMeta: ours("offsite"), StringData: map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "PASSWORD": "word"}}
	target := &v1alpha1.BackupTarget{ObjectMeta: named("offsite"), Spec: v1alpha1.BackupTargetSpec{URL: server.URL + "/bucket", SecretName: "offsite"}}
	policy := &v1alpha1.BackupPolicy{ObjectMeta: in("shop", "nightly"), Spec: v1alpha1.BackupPolicySpec{Target: "offsite", Keep: v1alpha1.Keep{Last: 1}}}
	first, second := backup("first", "nightly"), backup("second", "nightly")
	r.create(agents(), pool, secret, target, policy)
	r.says(pool, ready, "True")
	r.boundClaim("data", "")
	r.boundClaim("log", "")
	r.boundClaim("web", "")
	web := &corev1.Pod{ObjectMeta: in("shop", "web"), Spec: pod("image")}
	web.Spec.Volumes = []corev1.Volume{{Name: "web", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "web"}}}}
	r.create(web)
	backUp := func(b *v1alpha1.Backup) {
		r.create(b)
		for _, claim := range []string{"data", "log", "web"} {
			r.finish("Saving the claim "+claim, saved(b.Name+"-"+claim))
		}
		r.says(b, ready, "True")
	}

	r.step("a target with a private authority needs its ca.crt, which the movers get too", func() {
		r.says(target, ready, "unknown authority")
		r.patch(secret, `{"stringData":{"ca.crt":%q}}`, authority)
		r.annotate(target, "changed", "now")
		r.check(r.finish("identities", order.Result{}).Repository.Target.CA == strings.TrimSpace(authority), nil)
		backUp(first)
	})
	r.step("verifyEvery verifies at once, and again after its interval", func() {
		verify := func() {
			for _, step := range []string{"Checking", "Verifying the claim data", "Verifying the claim log", "Verifying the claim web"} {
				r.finish(step, order.Result{})
			}
			r.await(policy, func() bool {
				return policy.Status.LastVerified != nil && time.Since(policy.Status.LastVerified.Time.Time) < time.Hour
			})
		}
		r.patch(policy, `{"spec":{"verifyEvery":"24h"}}`)
		verify()
		yesterday := metav1.NewTime(time.Now().Add(-25 * time.Hour))
		r.setStatus(first, func() { first.Status.Verification.EndedAt = &yesterday })
		// The operator's cache must have that first, and a request is the time of asking, to the second.
		time.Sleep(time.Second)
		r.setStatus(policy, func() { policy.Status.LastVerified.Time = yesterday })
		r.patch(policy, `{"spec":{"verifyEvery":"23h"}}`)
		verify()
	})
	r.step("a claim that has failed for half an hour is left out, with the others of its instant", func() {
		partial := backup("partial", "nightly")
		r.create(partial)
		r.finish("Saving the claim data", order.Result{Reason: "MoverFailed", Message: "bad block"})
		r.setStatus(partial, func() {
			partial.Status.Mover.Failure.Count, partial.Status.Mover.Failure.Since = 3, metav1.NewTime(time.Now().Add(-31*time.Minute))
		})
		r.finish("Saving the claim web", saved("partial-web"))
		r.says(partial, ready, "Left out: claim data: bad block, claim log: bad block")
		r.says(policy, v1alpha1.ConditionDegraded, "True Incomplete")
		r.check(r.get(first) == nil && !first.IsErasing() && len(partial.Status.Items) == 1, partial.Status)
		r.annotate(partial, v1alpha1.AnnotationErase, string(partial.UID))
		r.finish("Erasing", order.Result{})
		r.gone(partial)
	})
	r.step("a restore shows as progress, and goes on from its Backup although a newer one finishes", func() {
		r.create(second)
		r.finish("Saving the claim data", saved("second-data"))
		r.finish("Saving the claim log", saved("second-log"))
		r.deleteClaim("data")
		r.deleteClaim("log")
		data := r.askPolicy("data", nil)
		var events corev1.EventList
		apitest.Eventually(r.T, func() error {
			r.must(r.api.List(r.Context(), &events, client.InNamespace("shop"), client.MatchingFields{"involvedObject.name": "data"}))
			if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Message == "Restoring from Backup first: starting" }) {
				return fmt.Errorf("the Events are %v", events.Items)
			}
			return nil
		})
		r.check(!slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Type != corev1.EventTypeNormal }), events)

		r.finish("Saving the claim web", saved("second-web"))
		r.await(policy, func() bool { return policy.Status.LastGood.Name == "second" })
		r.check(r.get(first) == nil && !first.IsErasing(), first.Annotations)
		r.check(r.finish(data.Name, order.Result{}).Restore.ResticID == "first-data", nil)
		r.exists(data)
		log := r.askPolicy("log", nil)
		r.check(r.finish(log.Name, order.Result{}).Restore.ResticID == "first-log", nil)
		r.exists(log)
	})
}
