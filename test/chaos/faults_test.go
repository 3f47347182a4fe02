//go:build lab

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// round is a few faults that overlap. Those that take storage away all strike one node, which three copies survive.
type round struct {
	*scenario.World
	random *rand.Rand
	node   string
}

// fault starts one, and returns what ends it, if anything must.
type fault struct {
	name  string
	start func(r round) (end func())
}

// crashes come first in a round, while their pods can be found. An outage follows, and then perhaps the API server stops.
var (
	crashes = []fault{
		{"kill a daemon", func(r round) func() {
			pods := r.running(client.MatchingLabels{v1alpha1.LabelCluster: r.Cluster})
			pod := pods[r.random.IntN(len(pods))]
			r.Log("  ", pod.Name)
			r.Kill(pod)
			return nil
		}},
		{"kill the agent", func(r round) func() {
			r.Kill(r.running(client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.AgentName})[0])
			return nil
		}},
		{"kill the operator", func(r round) func() {
			r.CrashOperator()
			return nil
		}},
	}
	outages = []fault{
		{"cut the power", func(r round) func() {
			r.Must(r.Lab.NodeOff(r.Ctx(), r.node))
			return func() { r.Must(r.Lab.NodeOn(r.Ctx(), r.node)) }
		}},
		{"cut the network", func(r round) func() {
			r.Must(r.Lab.NodeCut(r.Ctx(), r.node))
			return func() { r.Must(r.Lab.NodeHeal(r.Ctx(), r.node)) }
		}},
		{"drain", func(r round) func() {
			r.Kubectl("drain", r.node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", scenario.Patience().String())
			return func() { r.Kubectl("uncordon", r.node) }
		}},
		{"pull the disk", func(r round) func() {
			r.Must(r.Lab.DiskPull(r.Ctx(), r.node, "a"))
			return func() { r.Must(r.Lab.DiskPush(r.Ctx(), r.node, "a")) }
		}},
	}
	stopAPI = fault{"stop the API server", func(r round) func() {
		r.Must(r.Lab.StopKubernetes(r.Ctx()))
		return func() { r.Must(r.Lab.StartKubernetes(r.Ctx())) }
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

// choose returns the faults, and how long they last. One round in eight lasts long enough for pods to fail over.
func choose(random *rand.Rand) (chosen []fault, lasting time.Duration) {
	for _, crash := range crashes {
		if random.IntN(3) > 0 {
			chosen = append(chosen, crash)
		}
	}
	outage := random.IntN(len(outages))
	chosen = append(chosen, outages[outage])
	if outage < 2 && random.IntN(4) == 0 {
		return chosen, 80 * time.Second
	}
	if random.IntN(4) == 0 {
		chosen = append(chosen, stopAPI)
	}
	return chosen, time.Duration(1+random.IntN(12)) * time.Second
}
