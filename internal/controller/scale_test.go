package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

func TestCheckSize(t *testing.T) {
	cluster := &v1alpha1.StorageCluster{Spec: v1alpha1.StorageClusterSpec{Storage: []v1alpha1.Storage{{Disks: &v1alpha1.DiskSelector{All: true}}}}}
	entries, err := compileStorage(&cluster.Spec)
	if err != nil {
		t.Fatal(err)
	}
	for size, want := range map[[2]int]string{
		{1000, 10}: "", {1, 256}: "", {1001, 0}: "1001 nodes, and the limit is 1000",
		{1, 257}: "257 devices on node0, and the limit is 256", {101, 100}: "10100 devices, and the limit is 10000",
	} {
		disks := slices.Repeat([]v1alpha1.Disk{{Status: v1alpha1.DiskStatus{State: v1alpha1.DiskAvailable, Type: v1alpha1.DiskLocal, Size: resource.MustParse("1Ti")}}}, size[1])
		var sites []site
		for i := range size[0] {
			sites = append(sites, site{node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node", i)}}, entry: &entries[0], disks: disks})
		}
		if err := checkSize(cluster, "osd", sites); kit.IsStalled(err) != (want != "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d nodes with %d disks: got %v, want %q", size[0], size[1], err, want)
		}
	}
}

func TestRoutinePassesMeet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct{ sleep, asked, want time.Duration }{
			{0, 30 * time.Second, 30 * time.Second},
			{3 * time.Second, 30 * time.Second, 27 * time.Second},
			{0, 9 * time.Second, 9 * time.Second},
			{0, 0, 0},
			// Zero would end the passes for good.
			{7*time.Second - 1, 10 * time.Second, 1},
			{1, 10 * time.Second, 10 * time.Second},
		} {
			time.Sleep(c.sleep)
			if got := onBeat(c.asked); got != c.want {
				t.Errorf("%+v: got %s", c, got)
			}
		}
	})
}

func TestOnlyFewPassesMeet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := pace(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{RequeueAfter: routineFrom}, nil
		}), perBucket)
		together := 0
		for i := range 5000 {
			result, err := loop.Reconcile(t.Context(), request(fmt.Sprint(i))[0])
			if err != nil {
				t.Fatal(err)
			}
			if result.RequeueAfter%beat == 0 {
				together++
			}
		}
		if together < 100 || together > 130 {
			t.Errorf("%d of 5000 passes are on a beat", together)
		}
	})
}

// The bubble's clock stands still, on a beat.
func TestPace(t *testing.T) { synctest.Test(t, testPace) }

func testPace(t *testing.T) {
	var asked, got time.Duration
	loop := pace(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{RequeueAfter: asked}, nil
	}), perSettled)
	for _, c := range []struct {
		objects           int
		asked, from, upTo time.Duration
	}{
		{20, routineFrom, routineFrom, routineFrom},
		{1000, time.Second, 10 * time.Second, 10 * time.Second},
		{1000, routineFrom, longestRoutine / 2, longestRoutine},
		{1, time.Second, time.Second, time.Second},
		{1000, 0, 0, 0},
		{1, routineFrom, routineFrom, routineFrom},
	} {
		asked = c.asked
		for i := range c.objects {
			result, err := loop.Reconcile(t.Context(), request(fmt.Sprint(i))[0])
			if got = result.RequeueAfter; err != nil {
				t.Fatal(err)
			}
		}
		if got < c.from || got > c.upTo {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestGatewayConnectionsAreSharedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gateways gatewayClient
		first := gateways.client()
		if time.Sleep(connectionsLast / 2); gateways.client() != first {
			t.Error("two passes that follow each other do not share connections")
		}
		if time.Sleep(connectionsLast); gateways.client() == first {
			t.Error("connections that are in steady use are never given up")
		}
	})
}
