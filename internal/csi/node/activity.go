package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

const (
	measureEvery = 10 * time.Second
	// These are the longest lists that the API accepts.
	mostBusy, mostUnmeasured = 256, 4096
)

// watchActivity reports the volumes' I/O.
func (s *Server) watchActivity(ctx context.Context) {
	var last map[string]driver.IOCount
	var lastAt time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// The patrol reports the records that cannot be read.
		volumes, _ := s.all()
		report, counts := &v1alpha1.NodeIO{Time: metav1.Now()}, map[string]driver.IOCount{}
		for _, v := range volumes {
			if count, err := v.countIO(); err == nil {
				sum := counts[v.handleText()]
				counts[v.handleText()] = driver.IOCount{
					Reads: sum.Reads + count.Reads, ReadBytes: sum.ReadBytes + count.ReadBytes,
					Writes: sum.Writes + count.Writes, WrittenBytes: sum.WrittenBytes + count.WrittenBytes,
				}
			} else if v.Ready && v.ID == v.handleText() && len(report.Unmeasured) < mostUnmeasured {
				report.Unmeasured = append(report.Unmeasured, v.ID)
			}
		}
		if report.Volumes = busiest(last, counts, report.Time.Sub(lastAt)); last != nil {
			if err := s.Traffic.Report(ctx, report); err != nil {
				log.FromContext(ctx).Error(err, "Reporting the volumes' I/O")
			}
		}
		last, lastAt = counts, report.Time.Time
	}, measureEvery)
}

// busiest leaves out the volumes that were idle, and those whose client is new.
func busiest(before, now map[string]driver.IOCount, took time.Duration) (volumes []v1alpha1.VolumeIO) {
	for id, count := range now {
		was, known := before[id]
		if !known || count.Reads < was.Reads || count.Writes < was.Writes || count.Reads+count.Writes == was.Reads+was.Writes {
			continue
		}
		rate := func(from, to int64) int64 { return int64(math.Ceil(float64(max(to-from, 0)) / took.Seconds())) }
		volumes = append(volumes, v1alpha1.VolumeIO{Volume: id, IORates: v1alpha1.IORates{
			ReadsPerSecond: rate(was.Reads, count.Reads), ReadBytesPerSecond: rate(was.ReadBytes, count.ReadBytes),
			WritesPerSecond: rate(was.Writes, count.Writes), WriteBytesPerSecond: rate(was.WrittenBytes, count.WrittenBytes),
		}})
	}
	slices.SortFunc(volumes, func(a, b v1alpha1.VolumeIO) int {
		return cmp.Or(cmp.Compare(b.Load(), a.Load()), cmp.Compare(a.Volume, b.Volume))
	})
	return volumes[:min(len(volumes), mostBusy)]
}

// countIO reads a block device's counters as the kernel's Documentation/block/stat.rst describes them.
func (v *volume) countIO() (count driver.IOCount, _ error) {
	if counter, ok := v.files.(driver.IOCounter); ok {
		return counter.CountIO(v.Mount, v.Staging)
	} else if v.block == nil {
		return count, errors.ErrUnsupported
	}
	number, err := deviceNumber(v.Device)
	if err != nil {
		return count, err
	}
	text, err := os.ReadFile("/sys/dev/block/" + number + "/stat")
	if err != nil {
		return count, err
	}
	const sector = 512
	var other int64
	_, err = fmt.Sscan(string(text), &count.Reads, &other, &count.ReadBytes, &other, &count.Writes, &other, &count.WrittenBytes)
	count.ReadBytes, count.WrittenBytes = count.ReadBytes*sector, count.WrittenBytes*sector
	return count, err
}
