package mover

import (
	"context"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
)

// slowBinder binds a claim only once it has been changed a number of times, and counts the claims that a Job finds bound.
type slowBinder struct {
	client.Client
	needs, bound, boundBeforeJob int
	changes                      map[string]int
}

func (b *slowBinder) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		object.Status.Phase = corev1.ClaimPending
	case *batchv1.Job:
		b.boundBeforeJob = b.bound
	}
	return b.Client.Create(ctx, object, options...)
}

func (b *slowBinder) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	if change, err := patch.Data(object); err != nil || string(change) == "{}" {
		return err
	} else if err := b.Client.Patch(ctx, object, patch, options...); err != nil {
		return err
	}
	b.changes[object.GetName()]++
	if claim, ok := object.(*corev1.PersistentVolumeClaim); ok && b.changes[claim.Name] == b.needs {
		b.bound++
		claim.Status.Phase = corev1.ClaimBound
		return b.Status().Update(ctx, claim)
	}
	return nil
}

func TestAJobFindsItsClaimsBound(t *testing.T) {
	for name, c := range map[string]struct{ needs, want int }{
		"the first try fails":                     {needs: 1, want: 2},
		"several tries fail":                      {needs: 4, want: 2},
		"claims that stay unbound hold up no Job": {needs: 100, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				agents := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.AgentName}}
				agents.Spec.Template.Spec.Containers = []corev1.Container{{Command: []string{"keelsond"}}}
				kube := &slowBinder{Client: fake.NewClientBuilder().WithObjects(agents).Build(), needs: c.needs, changes: map[string]int{}}
				runner, block := Runner{Reader: kube, Writer: kube}, handle.Handle{Kind: v1alpha1.BlockVolume}
				job := Job{Name: "copy", Command: Copy, Volumes: []Volume{{Role: Source, Handle: block}, {Role: Target, Handle: block}}}
				if err := runner.Start(t.Context(), job); err != nil {
					t.Fatal(err)
				}
				if state, err := runner.State(t.Context(), "copy"); err != nil || state.Phase != Running || kube.boundBeforeJob != c.want {
					t.Errorf("got %+v, %v, after %d claims were bound; want a running job after %d", state, err, kube.boundBeforeJob, c.want)
				}
			})
		})
	}
}
