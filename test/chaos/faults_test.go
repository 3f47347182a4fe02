//go:build lab

package chaos_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// round is a few faults that overlap. Those that take storage away all strike one node, which three copies survive.
type round struct {
	*scenario.World
	// random chooses among pods and records. That depends on timing, so it is not the generator of the schedule.
	random  *rand.Rand
	node    string
	clients *clients
	// missed counts the faults that have found nothing to strike.
	missed *int
}

// fault starts one, and returns what ends it, if anything must.
type fault struct {
	name  string
	start func(r round) (end func())
	// downsOSD is true if the node's OSD is certain to be away for as long as the fault lasts.
	downsOSD bool
	// endsLast is true if its end needs a cluster without other faults.
	endsLast bool
}

// crashes come first in a round, while their pods can be found.
var crashes = []fault{
	{name: "kill a daemon", start: func(r round) func() {
		r.signal(r.anyDaemon(), "KILL")
		return nil
	}},
	{name: "kill the agent", start: func(r round) func() {
		r.signal(r.running(client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.AgentName})[0], "KILL")
		return nil
	}},
	{name: "kill the operator", start: func(r round) func() {
		r.CrashOperator()
		return nil
	}},
}

// ailments leave the node running, so an outage can follow while one lasts.
var ailments = []fault{
	{name: "freeze a daemon", start: func(r round) func() { return r.freeze(r.anyDaemon()) }},
	{name: "freeze the operator", start: func(r round) func() { return r.freeze(r.OperatorPod()) }},
	{name: "freeze the volumes' clients", start: func(r round) func() {
		const clients = `for p in $(pgrep -f '^[^ ]*(keelsond rbd-client|ceph-fuse)'); do kill -%s $p || true; done`
		return r.script(fmt.Sprintf(clients, "STOP"), fmt.Sprintf(clients, "CONT"))
	}},
	{name: "slow the link", start: func(r round) func() {
		return r.script("tc qdisc add dev eth0 root tbf rate 256kbit burst 16k latency 2s", "tc qdisc del dev eth0 root || true")
	}},
	{name: "stop hearing a neighbour", start: func(r round) func() {
		others := slices.DeleteFunc([]string{"node1", "node2", "node3"}, func(node string) bool { return node == r.node })
		rule := " INPUT -s " + r.Field("node/"+others[r.random.IntN(len(others))], `.status.addresses[?(@.type=="InternalIP")].address`) + " -j DROP"
		return r.script("iptables -I"+rule, "iptables -D"+rule+" || true")
	}},
	{name: "fill dataDir", start: func(r round) func() {
		return r.script("fallocate -l $(df -B1 --output=avail "+dataDir+" | tail -n 1) "+dataDir+"/filler || true", "rm -f "+dataDir+"/filler")
	}},
	{name: "damage a replica", endsLast: true, start: round.damage},
}

var (
	powerCut = fault{name: "cut the power", downsOSD: true, start: func(r round) func() {
		r.Must(r.Lab.NodeOff(r.Ctx(), r.node))
		return func() { r.Must(r.Lab.NodeOn(r.Ctx(), r.node)) }
	}}
	networkCut = fault{name: "cut the network", downsOSD: true, start: func(r round) func() {
		r.Must(r.Lab.NodeCut(r.Ctx(), r.node))
		return func() { r.Must(r.Lab.NodeHeal(r.Ctx(), r.node)) }
	}}
	pulledDisk = fault{name: "pull the disk", downsOSD: true, start: func(r round) func() {
		r.Must(r.Lab.DiskPull(r.Ctx(), r.node, "a"))
		return func() { r.Must(r.Lab.DiskPush(r.Ctx(), r.node, "a")) }
	}}
	// drain waits for the cluster to allow it, so it goes with no ailment.
	drain = fault{name: "drain", downsOSD: true, start: func(r round) func() {
		r.Kubectl("drain", r.node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", scenario.Patience().String())
		return func() { r.Kubectl("uncordon", r.node) }
	}}
	stopAPI = fault{name: "stop the API server", start: func(r round) func() {
		r.Must(r.Lab.StopKubernetes(r.Ctx()))
		return func() { r.Must(r.Lab.StartKubernetes(r.Ctx())) }
	}}
	// clockJump is only for a virtual machine: the other nodes have the host's clock.
	clockJump = fault{name: "move the clock", start: func(r round) func() {
		setClock := func(off time.Duration) { r.On(r.node, fmt.Sprint("date -s @", time.Now().Add(off).Unix())) }
		setClock([]time.Duration{-2 * time.Hour, -time.Minute, time.Minute, 2 * time.Hour}[r.random.IntN(4)])
		return func() { setClock(0) }
	}}
)

// running waits for pods on the round's node.
func (r round) running(labels client.MatchingLabels) (pods []corev1.Pod) {
	r.Await(func() error {
		pods = slices.DeleteFunc(r.SystemPods(labels), func(p corev1.Pod) bool {
			return p.Spec.NodeName != r.node || p.Status.ContainerStatuses[0].State.Running == nil
		})
		if len(pods) == 0 {
			return fmt.Errorf("no pod with %v runs on %s", labels, r.node)
		}
		return nil
	})
	return pods
}

func (r round) anyDaemon() corev1.Pod {
	pods := r.running(client.MatchingLabels{v1alpha1.LabelCluster: r.Cluster})
	pod := pods[r.random.IntN(len(pods))]
	r.Log("  ", pod.Name)
	return pod
}

// signal lets it pass if another fault, or Keelson, has ended the process first.
func (r round) signal(pod corev1.Pod, signal string) {
	if err := r.TrySignal(pod, signal); err != nil {
		r.Logf("   %s has missed the signal %s: %v", pod.Name, signal, err)
		if signal != "CONT" {
			*r.missed++
		}
	}
}

func (r round) freeze(pod corev1.Pod) (thaw func()) {
	r.signal(pod, "STOP")
	return func() { r.signal(pod, "CONT") }
}

// script runs one in the node, and returns what runs another. The node may have lost its power in between.
func (r round) script(start, undo string) (end func()) {
	r.On(r.node, start)
	return func() { r.On(r.node, undo) }
}

// damage changes a byte of one of the block client's records on the node's disk. The end is the scrub that would come within a week.
func (r round) damage() (end func()) {
	path, err := r.Lab.HostPath(r.node, r.On(r.node, "readlink -f "+lab.DiskPath(r.node, "a")))
	r.Must(err)
	disk, err := os.OpenFile(path, os.O_RDWR|os.O_SYNC, 0)
	r.Must(err)
	defer func() { r.Must(disk.Close()) }()
	acks := r.clients.acknowledged("block")
	record := []byte(acks[r.random.IntN(len(acks))].contents())
	// Only a whole, aligned block is a replica. Anything else lies in the log of the OSD's database.
	chunk := make([]byte, 4<<20)
	for start := int64(0); start < 2<<30; start += int64(len(chunk)) {
		_, err := io.ReadFull(disk, chunk)
		r.Must(err)
		for at := 0; at < len(chunk); at += recordSize {
			if bytes.Equal(chunk[at:][:recordSize], record) {
				_, err := disk.WriteAt([]byte("R"), start+int64(at))
				r.Must(err)
				return r.scrub
			}
		}
	}
	r.Log("   the record has yet to leave the OSD's log, so nothing is damaged")
	*r.missed++
	return nil
}

func (r round) scrub() {
	whole(r.World)
	// A placement group's stamp is by the clock of its OSD, which is the host's.
	asked := time.Now().UTC().Format("2006-01-02T15:04:05")
	// The manager refuses until each OSD has connected to it again.
	r.Await(func() error { return scenario.Failure(r.TryCeph("osd pool deep-scrub fast")) })
	askAgain := time.Now().Add(45 * time.Second)
	r.Await(func() error {
		for _, pg := range scenario.CephJSON[struct {
			Stats []struct {
				ID       string `json:"pgid"`
				State    string
				Scrubbed string `json:"last_deep_scrub_stamp"`
			} `json:"pg_stats"`
		}](r.World, "pg ls-by-pool fast").Stats {
			// Ceph does not keep a request for a placement group that is changing its OSDs.
			if pg.Scrubbed < asked && time.Now().After(askAgain) {
				out, _ := r.TryCeph("pg deep-scrub " + pg.ID)
				r.Logf("   %s is %s, and has not been scrubbed: %s", pg.ID, pg.State, out)
				askAgain = time.Now().Add(5 * time.Second)
			}
			if pg.Scrubbed < asked || strings.Contains(pg.State, "inconsistent") {
				return errors.New("a placement group is " + pg.State + ", and was last scrubbed at " + pg.Scrubbed)
			}
		}
		return nil
	})
}
