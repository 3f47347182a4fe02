//go:build lab

package e2e_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// bystanders measures how work that has nothing to do with a burst fares during it.
type bystanders struct {
	// leaseGap is the longest time between two renewals of the operator's lease, and poolEdit the longest that an
	// edit of the Pool has waited for its reconcile.
	leaseGap, poolEdit time.Duration
}

// watchBystanders edits the Pool fast again and again, and follows the lease, until stop is called.
func watchBystanders(w *scenario.World) (stop func() bystanders) {
	ctx, cancel := context.WithCancel(w.Context())
	var seen bystanders
	var running sync.WaitGroup
	running.Go(func() {
		var last time.Time
		for lease := (coordinationv1.Lease{}); ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			if w.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.OperatorName}, &lease) != nil {
				continue
			}
			if !last.IsZero() {
				seen.leaseGap = max(seen.leaseGap, lease.Spec.RenewTime.Sub(last))
			}
			last = lease.Spec.RenewTime.Time
		}
	})
	running.Go(func() {
		for hours := 25; ctx.Err() == nil; hours++ {
			pool, start := &v1alpha1.Pool{ObjectMeta: metav1.ObjectMeta{Name: "fast"}}, time.Now()
			err := w.Client.Patch(ctx, pool, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"keepDeleted":"%dh"}}`, hours)))
			for err == nil && pool.Status.ObservedGeneration != pool.Generation {
				time.Sleep(250 * time.Millisecond)
				err = w.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool)
			}
			seen.poolEdit = max(seen.poolEdit, time.Since(start))
			time.Sleep(2 * time.Second)
		}
	})
	return func() bystanders {
		cancel()
		running.Wait()
		return seen
	}
}

var requestCount = regexp.MustCompile(`(?m)^apiserver_request_total\{code="(\d+)".*,resource="(\w+)".*verb="(\w+)".*\} (\d+)$`)

// apiRequests counts what the API server has answered, by verb, resource and code.
func apiRequests(w *scenario.World) map[string]int {
	counts := map[string]int{}
	for _, line := range requestCount.FindAllStringSubmatch(w.Kubectl("get", "--raw", "/metrics"), -1) {
		n, err := strconv.Atoi(line[4])
		w.Must(err)
		counts[line[3]+" "+line[2]+" "+line[1]] += n
	}
	return counts
}

// undisturbed runs a burst, and checks that the operator went on with its other work.
func undisturbed(w *scenario.World, burst func()) {
	operator, before, start := w.OperatorPod(), apiRequests(w), time.Now()
	stop := watchBystanders(w)
	burst()
	seen, took := stop(), time.Since(start)
	var busiest []string
	for kind, n := range apiRequests(w) {
		if n -= before[kind]; n >= 100 {
			busiest = append(busiest, fmt.Sprintf("%s: %d", kind, n))
		}
	}
	w.Logf("took %s; longest gap in the lease %s; slowest edit of the Pool %s\nAPI requests: %s\noperator: %s", took.Round(time.Second), seen.leaseGap, seen.poolEdit,
		strings.Join(busiest, ", "), w.On(operator.Spec.NodeName, "ps -eo nlwp,rss,time,args | grep '[k]eelsond operator' | cut -c1-50"))
	now := w.OperatorPod()
	if now.UID != operator.UID || now.Status.ContainerStatuses[0].RestartCount != operator.Status.ContainerStatuses[0].RestartCount {
		w.Errorf("the operator has restarted:\n%s", w.Kubectl("-n", v1alpha1.Namespace, "logs", now.Name, "--previous", "--tail", "30"))
	}
	if seen.leaseGap > 10*time.Second || seen.poolEdit > 15*time.Second {
		w.Error("the burst has held up other work")
	}
}

func TestSnapshotBurst(t *testing.T) {
	const count = 100
	w := scenario.Quickstart(t)
	w.Claim("data", "fast", "64Mi")
	volume := w.Bound("data")
	w.Snapshot("first", "fast", "data")

	undisturbed(w, func() {
		for i := range count {
			w.Must(w.Client.Create(w.Ctx(), &snapshotv1.VolumeSnapshot{
				ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: fmt.Sprint("burst-", i)},
				Spec: snapshotv1.VolumeSnapshotSpec{
					VolumeSnapshotClassName: new("fast"), Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")},
				},
			}))
		}
		// The volume that is being snapshotted can be attached meanwhile.
		w.Pod("user", "node1", "data")
		w.Await(func() error {
			if ready := strings.Count(w.Field("volumesnapshots", ".items[*].status.readyToUse"), "true"); ready <= count {
				return fmt.Errorf("%d snapshots are ready", ready)
			}
			return nil
		})
	})
	undisturbed(w, func() {
		w.Must(w.Client.DeleteAllOf(w.Ctx(), &snapshotv1.VolumeSnapshot{}, client.InNamespace(w.Namespace)))
		w.FieldIs("volumesnapshots", ".items[*].metadata.name", "")
		w.Await(func() error {
			if left := w.AsAdmin("rbd snap ls --all fast/" + volume + " | wc -l"); left != "0" {
				return fmt.Errorf("the volume's list of snapshots has %s lines", left)
			}
			return nil
		})
	})
	w.Patch("Pool/fast", "keepDeleted: 24h")
}
