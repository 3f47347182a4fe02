//go:build lab

package chaos_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// run plays a seed's rounds against clients.
type run struct {
	*scenario.World
	clients *clients
	next    func(*rand.Rand) plan
	// schedule has been asked for the rounds so far, which had planned faults, counting those before -from.
	schedule, details *rand.Rand
	planned, missed   int
	counts            map[string]int
	began             time.Time
	audited           bool
}

func newRun(w *scenario.World, c *clients, next func(*rand.Rand) plan) *run {
	r := &run{
		World: w, clients: c, next: next, counts: map[string]int{}, began: time.Now(),
		schedule: rand.New(rand.NewPCG(*seed, 0)), details: rand.New(rand.NewPCG(*seed, 1)),
	}
	for r.planned < *from {
		r.planned += len(next(r.schedule).faults)
	}
	c.goOn(w)
	// After a failure, it matters most whether data is lost.
	w.Cleanup(func() {
		if !r.audited {
			r.explain()
			r.audit()
		}
	})
	return r
}

// hasRoom is true until the run has had its faults, or its time.
func (r *run) hasRoom() bool {
	return r.planned < *from+*faults && (*limit == 0 || time.Since(r.began) < *limit)
}

// round ends when every client writes again, and every replica is back in place.
func (r *run) round() {
	p := r.next(r.schedule)
	if p.snapshot {
		r.clients.snapshot(r.World)
	}
	var ends []func()
	for _, f := range p.faults {
		r.planned++
		r.counts[f.name]++
		r.Logf("%s, fault %d, %s: %s", time.Since(r.began).Round(time.Second), r.planned, p.node, f.name)
		if end := f.start(round{r.World, r.details, p.node, r.clients, &r.missed}); end != nil && f.endsLast {
			ends = append(ends, end)
		} else if end != nil {
			ends = slices.Insert(ends, 0, end)
		}
	}
	r.wait(p)
	for _, end := range ends {
		end()
	}
	r.clients.goOn(r.World)
	whole(r.World)
	r.clients.awaitSnapshots(r.World)
	r.renewAgents()
}

// renewAgents replaces the agents that have been killed often. A kubelet doubles its pause before each restart, up
// to five minutes, which a run would spend without a fault.
func (r *run) renewAgents() {
	for _, pod := range r.SystemPods(client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.AgentName}) {
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount >= 3 }) {
			r.Delete("pod/"+pod.Name, "--namespace", v1alpha1.Namespace)
		}
	}
}

// longestLie is how long the status may go on saying Healthy of a cluster that has lost an OSD.
const longestLie = 30 * time.Second

// wait lets the faults last.
func (r *run) wait(p plan) {
	over := time.Now().Add(p.lasting)
	for time.Sleep(min(p.lasting, longestLie)); time.Now().Before(over); time.Sleep(5 * time.Second) {
		// The command fails while the cluster has a problem, and without an API server.
		if out, _ := r.TryKeelson("status", "--request-timeout=3s"); p.downsOSD() && strings.Contains(out, "main: Healthy") {
			r.Errorf("%s into the outage, the status is:\n%s", (p.lasting - time.Until(over)).Round(time.Second), out)
		}
	}
}

// pastTrouble are the warnings that tell of what has happened, and stay for minutes or until somebody has read them.
var pastTrouble = []string{"OSD_SLOW_PING_TIME_BACK", "OSD_SLOW_PING_TIME_FRONT", "RECENT_CRASH", "OSD_TOO_MANY_REPAIRS", "BLUESTORE_SLOW_OP_ALERT"}

// oldKeyType are the warnings that clients cause which have mounted before an upgrade from Ceph 18, or with an older kernel.
var oldKeyType = []string{
	"AUTH_INSECURE_CLIENT_KEY_TYPE", "AUTH_INSECURE_KEYS_ALLOWED", "AUTH_INSECURE_KEYS_CREATABLE", "AUTH_INSECURE_ROTATING_SERVICE_KEY_TYPE",
}

// finish checks that the cluster has healed by itself, and that nothing acknowledged is lost.
func (r *run) finish(objects ...string) {
	r.Healthy(slices.Concat(pastTrouble, oldKeyType)...)
	r.Settled(objects...)
	r.audit()
}

// explain logs what Ceph has to say, since the next lab takes the place of this one.
func (r *run) explain() {
	for _, line := range []string{"health detail", "pg dump_stuck unclean", "log last 60 warn"} {
		out, err := r.TryCeph(line)
		r.Logf("ceph %s: %v\n%s", line, err, out)
	}
}

func (r *run) audit() {
	r.audited = true
	r.clients.stop(r.World)
	for kind, err := range r.clients.audit(r.World) {
		writers := map[string]bool{}
		for _, a := range r.clients.acknowledged(kind) {
			writers[a.writer] = true
		}
		r.Logf("%s: %d writes were acknowledged, to %d writers in turn", kind, len(r.clients.acknowledged(kind)), len(writers))
		r.Must(err)
	}
	r.Must(r.clients.auditSnapshots(r.World))
	r.Logf("faults: %v, of which %d found nothing to strike. To go on, give SEED=%d FROM=%d", r.counts, r.missed, *seed, r.planned)
}

// whole waits until the cluster could take the next round: every monitor in quorum, and every copy in place.
func whole(w *scenario.World) {
	w.Helper()
	w.Await(func() error {
		out, err := w.TryCeph("status --format json")
		var status struct {
			Quorum []int
			MonMap struct {
				Monitors int `json:"num_mons"`
			}
			OSDMap struct {
				Up int `json:"num_up_osds"`
				In int `json:"num_in_osds"`
			}
			PGMap struct {
				States []struct {
					Name string `json:"state_name"`
				} `json:"pgs_by_state"`
			}
		}
		if err = cmp.Or(err, json.Unmarshal([]byte(out), &status)); err == nil && (len(status.Quorum) != status.MonMap.Monitors || status.OSDMap.Up < status.OSDMap.In) {
			err = fmt.Errorf("%d monitors and %d OSDs are up", len(status.Quorum), status.OSDMap.Up)
		}
		for _, state := range status.PGMap.States {
			if !strings.HasPrefix(state.Name, "active+clean") {
				err = errors.New("placement groups are " + state.Name)
			}
		}
		return err
	})
}
