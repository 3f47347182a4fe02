//go:build lab

// Package bench_test measures Keelson on the lab. It prints times, and fails only if the work does.
package bench_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

const rounds = 3

// ready polls far more often than a scenario does, so that the wait adds little to a time.
func ready(w *scenario.World, object string) {
	w.Must(wait.PollUntilContextTimeout(w.Ctx(), 50*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
		return w.Check(object, v1alpha1.ConditionReady, true) == nil, nil
	}))
}

func TestTimes(t *testing.T) {
	work := []struct {
		name  string
		do    func(w *scenario.World)
		times []time.Duration
	}{
		{name: "quickstart applied, until the Pool is Ready", do: func(w *scenario.World) {
			w.ApplyFile("quickstart.yaml")
			ready(w, "Pool/fast")
		}},
		{name: "ObjectStore and Bucket applied, until the first PUT", do: func(w *scenario.World) {
			w.ApplyFile("objectstore.yaml")
			ready(w, "Bucket/photos")
			w.Must(w.OpenBucket("photos").Put("key", "value"))
		}},
		{name: "one more Bucket, until it is Ready", do: func(w *scenario.World) {
			w.Put("Bucket/more", "store: s3")
			ready(w, "Bucket/more")
		}},
	}
	for range rounds {
		w := scenario.Fresh(t, lab.DefaultSize)
		for i := range work {
			start := time.Now()
			work[i].do(w)
			work[i].times = append(work[i].times, time.Since(start).Round(10*time.Millisecond))
		}
	}
	for _, w := range work {
		slices.Sort(w.times)
		t.Logf("%-55s median %v of %v", w.name, w.times[rounds/2], w.times)
	}
}
