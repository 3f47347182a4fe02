package disks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// watch is the loop's memory of one group.
type watch struct {
	found findings
	// shape and written are the group's when its last job started.
	shape   string
	written uint64
	started time.Time
	// running is nil unless a job is out.
	running chan outcome
	// request is that of the last job, if it had one.
	request *request
}

// silence is how long the job that is out has gone without an answer from the disk.
func (w *watch) silence() time.Duration {
	silence := time.Since(w.started)
	if w.request != nil {
		silence = min(silence, time.Since(time.Unix(0, w.request.answered.Load())))
	}
	return silence
}

type outcome struct {
	found findings
	// request, if there was one, ended with err.
	request *request
	err     error
}

// attempt is the last try at a request. It spaces the tries out, and keeps the Disk saying why one failed.
type attempt struct {
	uid        types.UID
	generation int64
	err        error
	at         time.Time
}

func (p *Publisher) collect() {
	for _, w := range p.watches {
		select {
		case done := <-w.running:
			w.found, w.running = done.found, nil
			if r := done.request; r != nil {
				p.attempts[r.disk.Name] = attempt{r.disk.UID, r.disk.Generation, done.err, time.Now()}
			}
		default:
		}
	}
}

// findings returns what is known of the devices, and whether that covers all of them.
func (p *Publisher) findings(groups []group) (all findings, complete bool) {
	all, complete = findings{}, true
	for _, g := range groups {
		w := p.watches[g.key]
		if w == nil {
			complete = false
			continue
		}
		for _, d := range g.devices {
			f, ok := w.found.about(d)
			if w.running != nil && w.silence() > p.pace.hung {
				f, ok = finding{of: d.Device, label: f.label, err: fmt.Errorf("no answer within %s", p.pace.hung)}, true
			}
			if ok {
				all[d.Name] = f
			}
			complete = complete && ok
		}
	}
	return all, complete
}

// dispatch starts a job for each group that has a request or needs reading, unless it has one.
func (p *Publisher) dispatch(ctx context.Context, groups []group, clusters storageNodes, requests map[string]*request) {
	maps.DeleteFunc(p.watches, func(key string, w *watch) bool {
		return w.running == nil && !slices.ContainsFunc(groups, func(g group) bool { return g.key == key })
	})
	for _, g := range groups {
		w := p.watches[g.key]
		if w == nil {
			w = &watch{}
			p.watches[g.key] = w
		}
		shape, written := stamp(scene{g, w.found, clusters})
		r := requests[g.key]
		if w.running != nil || r == nil && shape == w.shape && time.Since(w.started) < p.interval(w, written) {
			continue
		}
		done, before := make(chan outcome, 1), w.found
		w.shape, w.written, w.started, w.running, w.request = shape, written, time.Now(), done, r
		p.jobs.Go(func() {
			result := outcome{request: r}
			if r != nil {
				result.err = p.carryOut(ctx, r)
				before = withoutSurveys(before)
				// A wipe takes the partitions away, and its result must not be judged by the old list.
				if now, err := p.relist(g.key); err == nil {
					g = now
				}
			}
			result.found = p.probe(g, clusters, before)
			done <- result
			p.Wake()
		})
	}
}

// interval is the time between reads of a group whose shape stays the same.
func (p *Publisher) interval(w *watch, written uint64) time.Duration {
	interval := p.pace.refresh
	for _, f := range w.found {
		switch {
		case written != w.written && f.label != nil && !f.label.Formatted:
			// A new cluster waits to hear that formatting is over.
			return p.pace.poll / 2
		case written != w.written || f.busy || f.err != nil:
			interval = p.pace.again
		}
	}
	return interval
}

// stamp sums up what would make a finding stale.
func stamp(s scene) (shape string, written uint64) {
	for _, d := range s.devices {
		shape += fmt.Sprintln(d.Name, d.Number, d.Sequence, d.Start, d.Size, d.ReadOnly, d.Partitions, d.Holders,
			d.mount, d.loop, s.clusters.owner(s.finding(d).label) != nil)
		written += d.Written
	}
	return shape, written
}

func withoutSurveys(found findings) findings {
	found = maps.Clone(found)
	for name, f := range found {
		f.survey = nil
		found[name] = f
	}
	return found
}
