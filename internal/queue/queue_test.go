package queue_test

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/internal/queue"
)

func TestOnlyPassesThatAreDueCount(t *testing.T) {
	q := queue.Workers(1).NewQueue("pool", nil)
	defer q.ShutDown()
	for name, after := range map[string]time.Duration{"a": 0, "b": 0, "later": time.Hour} {
		q.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}, after)
	}
	if got := testutil.ToFloat64(queue.Depths); got != 2 {
		t.Errorf("got %v, want 2", got)
	}
}
