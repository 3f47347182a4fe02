// Package segments backs up a block volume as files, each of which holds 4 MiB of it, and puts the volume together again.
//
// restic reads a file only if its time differs from that in the parent snapshot. So a segment keeps its time until its
// contents change, and a backup costs only what has changed. Segments that have never been written are left out, except the
// last, which gives the volume's size. The segment at 4 MiB x 1234 is the file 000001/000001234.
package segments

import (
	"fmt"
	"strconv"
	"time"

	"keelson.dev/keelson/internal/mover/device"
)

// perFolder bounds what restic holds in memory, and what it stores again when one segment has changed.
const perFolder = 1000

func folderName(folder int64) string { return fmt.Sprintf("%06d", folder) }
func fileName(segment int64) string  { return fmt.Sprintf("%09d", segment) }

// Number reads the name of a segment's file.
func Number(name string) (int64, error) {
	segment, err := strconv.ParseUint(name, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the backup holds a file %q, which is no segment of a volume", name)
	}
	return int64(segment), nil
}

// Times holds, for each segment that a backup has, the Unix time of the backup that last read it.
type Times map[int64]int64

// Marker returns a function that gives the segments in a range a time that none has had, whatever the clock says.
func (t Times) Marker(now time.Time) func(offset, length int64) {
	changed := now.Unix()
	for _, earlier := range t {
		changed = max(changed, earlier+1)
	}
	return func(offset, length int64) {
		for segment := offset / device.ChunkSize; length > 0 && segment*device.ChunkSize < offset+length; segment++ {
			t[segment] = changed
		}
	}
}
