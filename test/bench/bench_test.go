//go:build lab

// Package bench_test measures Keelson on the lab, beside the floor: the same work on Ceph with no operator. It
// prints figures, and fails only if the work does.
package bench_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

var (
	rounds = flag.Int("rounds", 3, "how often to measure everything")
	idle   = flag.Duration("idle", 5*time.Minute, "how long to watch the idle operator, in the last round")
)

func TestMain(m *testing.M) { scenario.Main(m) }

// The rows that the floor has too.
const (
	firstPool     = "Apply to a Ready pool, s"
	tenPools      = "Ten more pools, s"
	twentyKeys    = "Twenty ClientKeys, s"
	hundredClaims = "A hundred claims, s"
)

// table holds each row's figures, in the order in which the rows first came.
type table struct {
	rows           []string
	keelson, floor map[string][]float64
}

func (t *table) add(column map[string][]float64, row string, value float64) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	column[row] = append(column[row], value)
}

func seconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// newTable logs the medians when the test ends.
func newTable(t *testing.T) *table {
	figures := &table{keelson: map[string][]float64{}, floor: map[string][]float64{}}
	t.Cleanup(func() { t.Log("medians:\n" + figures.String()) })
	return figures
}

func (t *table) time(row string, work func()) { t.add(t.keelson, row, seconds(work)) }

func (t *table) String() string {
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	text := "| Work | Keelson | Range | Floor | Ratio |\n|---|---|---|---|---|\n"
	for _, row := range t.rows {
		ours, floor := t.keelson[row], t.floor[row]
		if len(ours) == 0 {
			continue
		}
		text += fmt.Sprintf("| %s | %.4g | %.4g-%.4g |", row, median(ours), slices.Min(ours), slices.Max(ours))
		if len(floor) > 0 {
			text += fmt.Sprintf(" %.4g | %.2f |\n", median(floor), median(ours)/median(floor))
		} else {
			text += " | |\n"
		}
	}
	return text
}

func TestFigures(t *testing.T) {
	figures := newTable(t)
	for round := 1; round <= *rounds; round++ {
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
			measureFloor(w, figures)
			measureWork(w, figures)
			measureMemory(w, figures, "straight after all the work")
			if round == *rounds {
				addOtherKinds(w)
				measureMemory(w, figures, "with a hundred of each kind")
				measureIdle(w, figures)
				measureMemory(w, figures, "after idling")
			}
		})
	}
}
