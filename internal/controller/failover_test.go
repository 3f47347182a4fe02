//go:build apiserver

package controller_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/apitest"
)

// renewLease plays a node's kubelet, which is to renew its Lease every second, until stop is called.
func (r *rig) renewLease(node string) (stop func()) {
	lease := &coordinationv1.Lease{ObjectMeta: in(corev1.NamespaceNodeLease, node), Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(4))}}
	r.must(client.IgnoreAlreadyExists(r.api.Create(r.Context(), lease)))
	ctx, cancel := context.WithCancel(r.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			before := client.MergeFrom(lease.DeepCopy())
			lease.Spec.RenewTime = new(metav1.NowMicro())
			// The next renewal makes up for one that fails.
			_ = r.api.Patch(ctx, lease, before)
		}, 200*time.Millisecond)
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

// isHeld waits for an Event that says why a pod stays.
func (r *rig) isHeld(p *corev1.Pod, why string) {
	r.Helper()
	apitest.Eventually(r.T, func() error {
		var events corev1.EventList
		r.must(r.api.List(r.Context(), &events, client.InNamespace(p.Namespace)))
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.Name == p.Name && strings.Contains(e.Message, why) }) {
			return errors.New("no Event says: " + why)
		}
		return nil
	})
	r.must(r.get(p))
}

func TestFailover(t *testing.T) {
	r := start(t)
	pool := &v1alpha1.Pool{ObjectMeta: named("fast"), Spec: v1alpha1.PoolSpec{Cluster: "main", Failover: v1alpha1.AutomaticFailover}}
	r.create(pool)
	r.says(pool, ready, "True")
	user := func(name, ownerKind string) *corev1.Pod {
		r.boundClaim(name, "")
		p := &corev1.Pod{ObjectMeta: in("shop", name), Spec: pod("image")}
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Name: name, UID: "uid", Controller: new(true)}}
		p.Spec.NodeName, p.Spec.Volumes = "n1", []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}}}
		r.create(p)
		return p
	}
	moves, pinned := user("moves", "StatefulSet"), user("pinned", "DaemonSet")
	const others = "kubernetes.io/csi/other^volume"
	node := &corev1.Node{ObjectMeta: named("n1")}
	r.setStatus(node, func() {
		node.Status.VolumesInUse = []corev1.UniqueVolumeName{"kubernetes.io/csi/" + v1alpha1.CSIDriver + "^1:b:main:fast:pvc-moves", others}
	})
	isTainted := func() bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1alpha1.TaintSilent })
	}
	r.set(func() { r.client = driver.ClientAnswers })
	stop := r.renewLease("n1")
	defer r.renewLease("n2")()
	defer r.renewLease("n3")()
	time.Sleep(time.Second)

	t.Log("a pod that still writes stays")
	stop()
	r.patch(node, `{"metadata":{"labels":{"look":"now"}}}`)
	r.isHeld(moves, "still in touch")

	t.Log("a dead node loses the pods that can start elsewhere, and only the Pool's volumes")
	r.set(func() { r.client = driver.ClientSilent })
	r.gone(moves)
	r.await(node, func() bool {
		return isTainted() && slices.Equal(node.Status.VolumesInUse, []corev1.UniqueVolumeName{others})
	})
	r.must(r.get(pinned))

	t.Log("it takes pods again when it is back")
	defer r.renewLease("n1")()
	r.await(node, func() bool { return !isTainted() })
}
