package heartbeat_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/kit"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// ago gives the zero time for zero.
func ago(seconds int) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return noon.Add(-time.Duration(seconds) * time.Second)
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		inStatus, inLease, want int
		failing                 bool
		attended, current       bool
	}{
		"at rest":                         {inStatus: 280, inLease: 8, want: 8, attended: true, current: true},
		"the operator has stopped":        {inStatus: 100, inLease: 31, want: 31},
		"the status is ahead of it":       {inStatus: 1, inLease: 60, want: 1, attended: true, current: true},
		"the operator cannot measure":     {inStatus: 900, inLease: 2, failing: true, want: 900, attended: true},
		"no Lease, and a recent status":   {inStatus: 310, want: 310, attended: true, current: true},
		"no Lease, and an old status":     {inStatus: 331, want: 331},
		"written by an earlier release":   {failing: true},
		"the operator's clock is far off": {inStatus: -3600, inLease: -3600, want: -3600},
	} {
		cluster := &v1alpha1.StorageCluster{}
		if c.inStatus != 0 {
			cluster.Status.MeasuredAt = &metav1.Time{Time: ago(c.inStatus)}
			kit.SetCondition(cluster, v1alpha1.ConditionMeasured, !c.failing, "Any", "")
		}
		if got, want := heartbeat.Judge(cluster, ago(c.inLease), noon), (heartbeat.Age{MeasuredAt: ago(c.want), Attended: c.attended, Current: c.current}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestABusyClusterRenewsItsLeaseEveryFiveSeconds(t *testing.T) {
	api := fake.NewClientBuilder().Build()
	keeper, cluster := &heartbeat.Keeper{Reader: api, Writer: api}, &v1alpha1.StorageCluster{ObjectMeta: metav1.ObjectMeta{Name: "main"}}
	for _, step := range []struct{ confirmed, want int }{{20, 20}, {19, 20}, {16, 20}, {15, 15}, {4, 4}} {
		if err := keeper.Confirm(t.Context(), cluster, ago(step.confirmed)); err != nil {
			t.Fatal(err)
		}
		if got, err := heartbeat.Read(t.Context(), api, "main"); err != nil || !got.Equal(ago(step.want)) || keeper.Last("main") != ago(step.confirmed) {
			t.Errorf("%+v: the Lease has %v (%v), and the keeper %v", step, got, err, keeper.Last("main"))
		}
	}
}
