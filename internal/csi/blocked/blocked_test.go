package blocked

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestAPodCountsAsStoppedAfterItsGracePeriod(t *testing.T) {
	now := time.Now()
	onNode := []metav1.PartialObjectMetadata{
		{ObjectMeta: metav1.ObjectMeta{UID: "runs"}},
		{ObjectMeta: metav1.ObjectMeta{UID: "in-grace", DeletionTimestamp: &metav1.Time{Time: now.Add(time.Second)}}},
		{ObjectMeta: metav1.ObjectMeta{UID: "overdue", DeletionTimestamp: &metav1.Time{Time: now.Add(-time.Second)}}},
		{ObjectMeta: metav1.ObjectMeta{UID: "not-blocked", DeletionTimestamp: &metav1.Time{Time: now.Add(-time.Second)}}},
		{ObjectMeta: metav1.ObjectMeta{UID: "successor", Name: "web-0"}},
	}
	blocked := []v1alpha1.BlockedPod{{UID: "runs"}, {UID: "in-grace"}, {UID: "overdue"}, {UID: "forced", Name: "web-0"}}
	if got, want := stoppedOf(blocked, onNode, now), []types.UID{"overdue", "forced"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
