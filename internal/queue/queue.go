// Package queue makes the operator's work queues. The usual ones each wake twice a second to update their
// metrics, even in an idle operator. These are measured when they are scraped.
package queue

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Workers returns the options of a controller that makes so many passes at once.
func Workers(count int) controller.Options {
	return controller.Options{MaxConcurrentReconciles: count, NewQueue: Depths.newQueue}
}

// Depths is the collector of every queue's length.
var Depths = &depths{queues: map[string]queue{}}

var depth = prometheus.NewDesc("keelson_queued_passes", "Passes that are due and wait for a worker.", []string{"controller"}, nil)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type depths struct {
	mu     sync.Mutex
	queues map[string]queue
}

func (d *depths) newQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) queue {
	// A queue without a name keeps no metrics.
	made := priorityqueue.New("", func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queues[name] = made
	return made
}

func (*depths) Describe(out chan<- *prometheus.Desc) { out <- depth }

func (d *depths) Collect(out chan<- prometheus.Metric) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, q := range d.queues {
		out <- prometheus.MustNewConstMetric(depth, prometheus.GaugeValue, float64(q.Len()), name)
	}
}
