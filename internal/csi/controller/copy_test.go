package controller

import (
	"maps"
	"slices"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
)

// newCopy prepares the filling of the volume of the claim web/copy, in the Pool slow, from one in the Pool fast.
func newCopy(t *testing.T) (*fixture, filling, func() error) {
	f := newFixture(t)
	agents := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.AgentName}}
	agents.Spec.Template.Spec.Containers = []corev1.Container{{Image: "keelson", Command: []string{"keelsond"}}}
	f.add(agents, &v1alpha1.Pool{ObjectMeta: named("slow"), Spec: v1alpha1.PoolSpec{Cluster: "main"}},
		&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "copy", UID: "2"}})
	source, err := handle.Parse(f.create(request("pvc-1", "data")))
	must(t, err)
	parent, err := f.Systems.Parent(t.Context(), v1alpha1.BlockVolume, "slow")
	must(t, err)
	target := handle.Handle{Kind: source.Kind, Cluster: "main", Parent: "slow", Name: "pvc-2"}
	c := filling{f.Server, copier{f.Server, source, target}, target, parent}
	return f, c, func() error {
		_, err := c.advance(t.Context(), driver.VolumeRequest{
			Name: "pvc-2", Size: 1 << 30, Source: &driver.Source{Name: "pvc-1"}, Claim: driver.Claim{Namespace: "web", Name: "copy"},
		})
		return toStatus(err)
	}
}

func (f *fixture) endJob(name string, how batchv1.JobConditionType) {
	f.t.Helper()
	job := &batchv1.Job{}
	must(f.t, f.Client.Get(f.t.Context(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, job))
	job.Status.Conditions = []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue}}
	must(f.t, f.Client.Status().Update(f.t.Context(), job))
}

// expectOnly also checks that no volume is still lent to a job.
func (f *fixture) expectOnly(volumes ...string) {
	f.t.Helper()
	var lent corev1.PersistentVolumeList
	must(f.t, f.Client.List(f.t.Context(), &lent))
	if got := slices.Sorted(maps.Keys(f.stored.requests)); !slices.Equal(got, volumes) || len(lent.Items) > 0 {
		f.t.Errorf("the volumes are %v, and %d are lent; want %v", got, len(lent.Items), volumes)
	}
}

func TestACopyIsHandedOutOnlyOnceItsJobHasSucceeded(t *testing.T) {
	f, c, advance := newCopy(t)
	f.expect("at first", advance(), codes.Unavailable, "starting")
	f.expect("while it runs", advance(), codes.Unavailable, "has no pod")
	f.endJob(c.job(), batchv1.JobFailed)
	f.expect("after a failure", advance(), codes.Unavailable, "has failed, and starts again")
	f.expect("the second attempt", advance(), codes.Unavailable, "starting")
	if claim := f.stored.requests["pvc-2"].Claim; claim.Name != "" {
		t.Errorf("a partial copy belongs to %+v", claim)
	}
	f.endJob(c.job(), batchv1.JobComplete)
	f.expect("while a node has it", advance(), codes.Unavailable, "100% copied")
	for range 2 {
		must(t, advance())
		f.expectOnly("pvc-1", "pvc-2")
	}
	must(t, c.abandon(t.Context()))
	if claim := f.stored.requests["pvc-2"].Claim; claim.Name != "copy" {
		t.Errorf("the finished copy belongs to %+v", claim)
	}
}

func TestAFaultOfACopyIsNotProgress(t *testing.T) {
	f, c, _ := newCopy(t)
	expect := func(text string, progress bool) {
		t.Helper()
		_, err := c.advance(t.Context(), driver.VolumeRequest{Name: "pvc-2", Size: 1 << 30})
		if f.expect(text, toStatus(err), codes.Unavailable, text); isProgress(err) != progress {
			t.Errorf("%v counts as progress: %t", err, !progress)
		}
	}
	expect("starting", true)
	expect("has no pod", false)
	f.endJob(c.job(), batchv1.JobFailed)
	expect("has failed", false)
	expect("starting", true)
	f.endJob(c.job(), batchv1.JobComplete)
	expect("100% copied", true)
}

func TestACopyWhoseClaimIsDeletedLeavesNothing(t *testing.T) {
	f, c, advance := newCopy(t)
	f.expect("at first", advance(), codes.Unavailable, "starting")
	must(t, f.Client.Delete(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "copy"}}))
	f.expect("without its claim", advance(), codes.NotFound, "deleted")
	f.expect("while a node has it", toStatus(c.abandon(t.Context())), codes.Unavailable, "release")
	must(t, c.abandon(t.Context()))
	f.expectOnly("pvc-1")
}

func TestALimitThatWouldNotBeEnforcedIsRefused(t *testing.T) {
	f := newFixture(t)
	files := request("pvc-2", "files")
	files.Parameters = map[string]string{"filesystem": "shared"}
	block, file := f.create(request("pvc-1", "data")), f.create(files)
	modify := func(id, name string) error {
		_, err := f.ControllerModifyVolume(t.Context(), &spec.ControllerModifyVolumeRequest{VolumeId: id, MutableParameters: map[string]string{name: "100"}})
		return err
	}
	must(t, modify(block, "iops"))
	f.expect("a typo", modify(block, "iosp"), codes.InvalidArgument, `"iosp" is unknown`)
	f.expect("a file volume", modify(file, "iops"), codes.InvalidArgument, "only the volumes of a Pool")
}
