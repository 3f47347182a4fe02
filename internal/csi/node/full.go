package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Writes to a full pool wait, and a process that waits for a block device cannot be killed. So its pod never
// stops, and its claim, whose deletion would make room, is never released. The agent ends that: once every
// pod of such a volume is meant to have stopped, it ends the volume's client, as a power cut would. Whatever
// the pods had flushed is in the pool.

const (
	// stalledAfter is how long writes must have waited before the agent asks why.
	stalledAfter = 5 * time.Second
	// diagnosisLasts is how long the answer for one pool is used before the agent asks again.
	diagnosisLasts = 10 * time.Second
	// roomAfter is how long a pod must have failed to stop before the agent asks for room.
	roomAfter = 8 * time.Second
)

// remedy is what to do about a volume whose writes wait for a full pool.
type remedy int

const (
	keepWaiting remedy = iota
	// endClient fails the writes. The kernel's client cannot do that by itself, and needs room for a moment too.
	endClient
	// letWritesThrough is for a volume that other pods still use, whose writes must not fail.
	letWritesThrough
)

func remedyFor(pods map[string]pod, stopped []types.UID) remedy {
	var running, stopping int
	for _, p := range pods {
		switch {
		case p.Stale:
		case slices.Contains(stopped, p.UID):
			stopping++
		default:
			running++
		}
	}
	switch {
	case running == 0:
		return endClient
	case stopping > 0:
		return letWritesThrough
	}
	return keepWaiting
}

// stall is a time in which a device has had writes in flight and has finished none.
type stall struct {
	finished string
	since    time.Time
	// told is true once the pods have had an Event.
	told bool
	// holdingUp is the time since which the stall has kept something from stopping.
	holdingUp time.Time
}

type diagnosis struct {
	cause error
	at    time.Time
}

// fullPools is what checkFullPools remembers from one check to the next.
type fullPools struct {
	*Server
	// writes is writesOf, outside tests.
	writes    func(device string) (finished string, inFlight bool)
	stalls    map[string]*stall
	diagnoses map[string]diagnosis
	// stopped holds the pods that, by the operator's last answer, are meant to have stopped.
	stopped []types.UID
	// ending holds the IDs of the volumes whose clients are being ended.
	ending sync.Map
}

// checkFullPools lets pods stop and volumes be released although their pool is full.
func (s *Server) checkFullPools() check {
	f := &fullPools{Server: s, writes: writesOf, diagnoses: map[string]diagnosis{}}
	return func(ctx context.Context, volumes []*volume) {
		report := f.tend(ctx, volumes)
		var err error
		if f.stopped, err = s.ReportFullPools(ctx, report); err != nil {
			log.FromContext(ctx).Error(err, "Reporting the pods that wait for a full pool")
		}
	}
}

// tend checks every block volume once, ends the clients that no pod needs, and returns what the operator must know.
func (f *fullPools) tend(ctx context.Context, volumes []*volume) (report v1alpha1.FullPoolReport) {
	earlier := f.stalls
	f.stalls = map[string]*stall{}
	for _, v := range volumes {
		finished, waiting := f.writes(v.Device)
		if !waiting {
			continue
		}
		st := earlier[v.ID]
		if st == nil || st.finished != finished {
			st = &stall{finished: finished, since: time.Now()}
		}
		if f.stalls[v.ID] = st; time.Since(st.since) < stalledAfter {
			continue
		}
		cause := f.causeFor(ctx, v)
		if !errors.Is(cause, driver.ErrFull) {
			continue
		}
		for _, p := range v.Pods {
			if p.Stale || p.Name == "" {
				continue
			}
			report.BlockedPods = append(report.BlockedPods, v1alpha1.BlockedPod{Namespace: p.Namespace, Name: p.Name, UID: p.UID})
			if !st.told {
				f.warn(p, "VolumeFull", fmt.Sprintf("Writes to volume %s wait, because %v", v.Mount.Name, cause))
			}
		}
		st.told = true
		remedy := remedyFor(v.Pods, f.stopped)
		if remedy == keepWaiting {
			st.holdingUp = time.Time{}
			continue
		}
		if remedy == endClient {
			f.startEnding(ctx, v.ID, finished)
		}
		if st.holdingUp = cmp.Or(st.holdingUp, time.Now()); time.Since(st.holdingUp) > roomAfter {
			report.NeedRoom = append(report.NeedRoom, v.Mount.Parent)
		}
	}
	return report
}

func (f *fullPools) causeFor(ctx context.Context, v *volume) error {
	if last := f.diagnoses[v.Mount.Parent]; time.Since(last.at) > diagnosisLasts {
		f.diagnoses[v.Mount.Parent] = diagnosis{cause: v.diagnose(ctx), at: time.Now()}
	}
	return f.diagnoses[v.Mount.Parent].cause
}

// startEnding ends a volume's client in the background, unless something has changed during the diagnosis.
func (f *fullPools) startEnding(ctx context.Context, id, finished string) {
	v, err := f.load(f.dirOf(id))
	if err != nil || v == nil || remedyFor(v.Pods, f.stopped) != endClient {
		return
	}
	if now, waiting := f.writes(v.Device); !waiting || now != finished {
		return
	}
	if _, busy := f.ending.LoadOrStore(id, true); busy {
		return
	}
	f.Events.Eventf(&corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: v.Mount.Name}, nil, corev1.EventTypeWarning, "ReleasedWhileFull", "Unmount",
		"Pool %s is full, so node %s has released the volume without a clean unmount. What its pods had flushed is kept; any other recent writes are lost", v.Mount.Parent, f.Node)
	go func() {
		defer f.ending.Delete(id)
		if err := f.endClient(ctx, v); err != nil {
			log.FromContext(ctx).Error(err, "Ending the client of a volume in a full pool", "volume", v.Mount.Name)
		}
	}()
}

// writesOf returns a block device's count of finished writes, and whether others are in flight. See the
// kernel's Documentation/block/stat.rst.
func writesOf(device string) (finished string, inFlight bool) {
	var node unix.Stat_t
	if device == "" || unix.Stat(device, &node) != nil {
		return "", false
	}
	field := func(file string, index int) string {
		// A device that has gone has no writes.
		text, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/%s", unix.Major(node.Rdev), unix.Minor(node.Rdev), file))
		if fields := strings.Fields(string(text)); index < len(fields) {
			return fields[index]
		}
		return "0"
	}
	if field("inflight", 1) == "0" {
		return "", false
	}
	return field("stat", 4), true
}
