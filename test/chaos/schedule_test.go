//go:build lab

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"keelson.dev/keelson/test/scenario"
)

// plan is what a seed says of one round. It never depends on what has happened, so a run can start at any round.
type plan struct {
	node    string
	faults  []fault
	lasting time.Duration
	// snapshot asks for snapshots of the volumes, just before the faults.
	snapshot bool
}

// longEnough is an outage in which pods fail over, frozen daemons are restarted, and the status has to tell the truth.
const longEnough = 50 * time.Second

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func newPlan(random *rand.Rand, node string) plan {
	p := plan{node: node, lasting: time.Duration(1+random.IntN(12)) * time.Second, snapshot: random.IntN(4) == 0}
	if random.IntN(5) == 0 {
		p.lasting = longEnough
	}
	for _, crash := range crashes {
		if random.IntN(3) > 0 {
			p.faults = append(p.faults, crash)
		}
	}
	return p
}

// anyFaults plans some crashes, and then a drain, or up to two ailments with or without an outage. The API server may stop too.
func anyFaults(random *rand.Rand) plan {
	p := newPlan(random, fmt.Sprint("node", 1+random.IntN(3)))
	if random.IntN(8) == 0 {
		p.faults = append(p.faults, drain)
		return p
	}
	for _, i := range random.Perm(len(ailments))[:random.IntN(3)] {
		p.faults = append(p.faults, ailments[i])
	}
	if random.IntN(3) > 0 {
		p.faults = append(p.faults, pick(random, powerCut, networkCut, pulledDisk))
	}
	if random.IntN(6) == 0 {
		p.faults = append(p.faults, stopAPI)
	}
	return p
}

// outagesOnly is for a cluster that is at work on a job, where a drain would wait for the job.
func outagesOnly(random *rand.Rand) plan {
	p := newPlan(random, fmt.Sprint("node", 1+random.IntN(3)))
	p.faults = append(p.faults, pick(random, powerCut, networkCut, stopAPI, ailments[0]))
	return p
}

// machineFaults strike the virtual machine.
func machineFaults(random *rand.Rand) plan {
	p := newPlan(random, scenario.Machine)
	p.faults = append(p.faults, pick(random, clockJump, clockJump, powerCut, networkCut, ailments[0]))
	return p
}

func (p plan) downsOSD() bool {
	return slices.ContainsFunc(p.faults, func(f fault) bool { return f.downsOSD })
}
