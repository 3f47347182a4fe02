package program

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	tick = 10 * time.Second
	// From thriftyFrom on, garbage is kept to a third of what is in use, not a half. overhead is what Go needs beside its heap.
	thriftyFrom, overhead = 200 << 20, 24 << 20
	// startLasts covers filling the caches.
	startLasts = 20 * time.Second
	// collectEvery takes the place of the collection that Go forces every two minutes.
	collectEvery = 110 * time.Second
)

// SpareMemory collects garbage sooner than Go would, unless GOGC and GOMEMLIMIT say otherwise, and gives back what a burst of work has left unused.
func SpareMemory(ctx context.Context) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for age := time.Duration(0); ctx.Err() == nil; age += tick {
		if os.Getenv("GOMEMLIMIT") == "" {
			live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
			metrics.Read(live)
			debug.SetMemoryLimit(max(thriftyFrom, int64(live[0].Value.Uint64())/3*4+overhead))
		}
		if age%collectEvery == startLasts {
			debug.FreeOSMemory()
		}
		if age == startLasts {
			releaseProgram()
		}
		select {
		case <-ctx.Done():
		case <-ticks.C:
		}
	}
}

// releaseProgram gives back the pages of the program and its libraries, many of which were read only to start.
// Those in use come back by themselves, and nothing depends on any of this succeeding.
func releaseProgram() {
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, region := range unchangedFiles(string(smaps)) {
		// The first frees the pages that no other process has, and the second lets go of the rest.
		for _, advice := range []uintptr{unix.MADV_PAGEOUT, unix.MADV_DONTNEED} {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, region.start, region.end-region.start, advice)
		}
	}
}

type region struct{ start, end uintptr }

// unchangedFiles lists the read-only mappings of files that have no page of their own. The loader writes to some before it protects them.
func unchangedFiles(smaps string) (regions []region) {
	var last region
	var isFile bool
	for line := range strings.Lines(smaps) {
		var r region
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &r.start, &r.end, &rights); err == nil {
			last, isFile = r, (rights == "r--p" || rights == "r-xp") && strings.Contains(line, " /")
		} else if fields := strings.Fields(line); isFile && len(fields) == 3 && (fields[0] == "Anonymous:" || fields[0] == "Swap:") {
			if isFile = fields[1] == "0"; isFile && fields[0] == "Swap:" {
				regions = append(regions, last)
			}
		}
	}
	return regions
}
