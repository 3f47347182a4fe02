package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

const (
	// startingTime bounds how long a new cluster that could serve holds back Ready for nodes still joining.
	startingTime = 2 * time.Minute
	// crashShownFor is how long a daemon's crash makes its cluster Degraded, unless its pod is replaced first.
	crashShownFor = 24 * time.Hour
)

// observe asks the storage system for its health, and says why the cluster cannot be used. The health is nil if there
// was no answer.
func (r reconciler) observe(ctx context.Context, h *systems.Handle, seen survey, roll roll) (*driver.Health, error) {
	if err := ctx.Err(); err != nil {
		// A reconcile that has run out of time has learnt nothing about whether the cluster can be reached.
		return nil, err
	}
	health, err := r.measure(ctx, h, seen, roll)
	if err == nil {
		recordHealth(r.cluster, health, roll.notices, time.Now())
		r.Systems.NoteDeviceUse(r.cluster.Name, health.Devices)
		err = health.Unusable
	} else if r.cluster.Status.Health != "" {
		kit.SetCondition(r.cluster, v1alpha1.ConditionDegraded, true, "Unreachable", err.Error())
	}
	specIsSound := seen.topology.Invalid == nil && seen.topology.TooLarge == nil
	starting := !kit.IsTrue(r.cluster, v1alpha1.ConditionReady) && time.Since(r.cluster.CreationTimestamp.Time) < startingTime
	switch {
	case err != nil && h.Managed != nil && specIsSound && !roll.expectsDevices():
		err = seen.topology.WhyNoStorage()
	case err == nil && starting && len(roll.joining) > 0:
		err = kit.Waiting("Starting", "Waiting for %s to join", kit.Names(roll.joining))
	}
	return health, err
}

// expectsDevices reports whether the cluster has a device, or is about to get one.
func (r roll) expectsDevices() bool {
	return len(r.joining) > 0 || slices.ContainsFunc(r.nodes, func(n driver.Node) bool { return len(n.Devices) > 0 }) ||
		slices.ContainsFunc(r.storageNodes, func(s v1alpha1.StorageNode) bool { return len(s.Status.Devices) > 0 })
}

// measure tells the driver all that can explain why a daemon is down, and adds to its answer the faults that only
// Kubernetes has seen.
func (r reconciler) measure(ctx context.Context, h *systems.Handle, seen survey, roll roll) (*driver.Health, error) {
	restarting := map[string][]string{}
	for i := range seen.deployments {
		if d := &seen.deployments[i]; workload.IsRestarting(d) {
			daemon := workload.Describe(d)
			restarting[daemon.Node] = append(restarting[daemon.Node], daemon.String())
		}
	}
	nodes := withVanished(roll.nodes, roll.storageNodes)
	for i := range nodes {
		nodes[i].Restarting = restarting[nodes[i].Name]
	}
	health, err := h.System.Observe(ctx, h.Cluster, nodes)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, r.labelled(), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	reported := func(string) bool { return false }
	if reporter, ok := seen.driver.(driver.CrashReporter); ok {
		reported = reporter.ReportsCrashesOf
	}
	health.Problems = append(health.Problems, crashesOf(pods.Items, reported, time.Now())...)
	if storing := seen.driver.StorageDaemon(); health.Unusable == nil && allStopped(storing, nodes, roll.storageNodes) {
		health.Unusable = kit.Waiting("NotServing", "No %s is running. `kubectl get storagenodes` says why", storing)
	}
	return new(withKnownFaults(health, nodes, roll.storageNodes)), nil
}

// allStopped reports whether a cluster has daemons of a type, and all are known not to run. A storage system whose daemons
// report each other's failures takes long to notice that.
func allStopped(daemonType string, nodes []driver.Node, storageNodes []v1alpha1.StorageNode) bool {
	found := false
	for i := range storageNodes {
		for _, daemon := range storageNodes[i].Status.Daemons {
			if daemon.Type != daemonType {
				continue
			}
			// A daemon may go on serving on a node that Kubernetes has lost sight of.
			if found = true; daemon.Running || !slices.ContainsFunc(nodes, func(n driver.Node) bool { return n.Name == storageNodes[i].Spec.Node && n.Up }) {
				return false
			}
		}
	}
	return found
}

// lookWhilePaused keeps the health of a paused cluster true, and with it the alerts. It changes nothing.
func (r reconciler) lookWhilePaused(ctx context.Context) (health *driver.Health) {
	if r.cluster.Status.ID == "" {
		return nil
	}
	seen, err := r.survey(ctx)
	if err == nil {
		// The registry's error quotes the condition Ready, which must not come to quote itself.
		err = errors.New("its identity cannot be read")
		if h, unopened := r.Systems.Get(ctx, r.cluster.Name); unopened == nil {
			health, err = r.observe(ctx, h, seen, roll{nodes: seen.topology.DriverNodes(r.cluster.Status.ID), storageNodes: seen.storageNodes})
		}
	}
	if err == nil {
		kit.SetCondition(r.cluster, v1alpha1.ConditionReady, true, kit.ReasonReady, summary(r.cluster))
	} else {
		kit.SetCondition(r.cluster, v1alpha1.ConditionReady, false, kit.ReasonPaused, "It is paused, and cannot be used: "+err.Error())
	}
	return health
}

// withKnownFaults keeps a cluster from passing for healthy while a node, a device or a daemon is known to be down.
// A storage system takes a while to notice some of these, and does not warn of others, such as a standby manager.
func withKnownFaults(health driver.Health, nodes []driver.Node, storageNodes []v1alpha1.StorageNode) driver.Health {
	if slices.ContainsFunc(health.Problems, func(p driver.Problem) bool { return !p.Expected }) {
		return health
	}
	up := map[string]bool{}
	for _, node := range nodes {
		up[node.Name] = node.Up
	}
	var down []string
	for i := range storageNodes {
		node, status := storageNodes[i].Spec.Node, &storageNodes[i].Status
		if !up[node] && len(status.Daemons) > 0 {
			down = append(down, "node "+node)
		}
		for _, device := range status.Devices {
			if device.Missing {
				down = append(down, device.Name()+" on "+node)
			} else if device.Incomplete() {
				down = append(down, "the database of "+device.Name()+" on "+node)
			}
		}
	}
	for _, count := range health.Daemons {
		if count.Up < count.Total {
			down = append(down, fmt.Sprintf("%d of %d %s", count.Total-count.Up, count.Total, count.Type))
		}
	}
	if len(down) > 0 {
		health.Word = v1alpha1.HealthDegraded
		health.Problems = append(slices.Clone(health.Problems), driver.Problem{
			Code: "NotServing", Message: "These do not serve: " + kit.Names(down) + ". `kubectl get storagenodes` says why",
		})
	}
	return health
}

// crashSignals are those with which a program ends through a fault of its own.
var crashSignals = []syscall.Signal{syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV}

// crashesOf leaves out the crashes of the reported types of daemon. No daemon can report being killed for its memory.
func crashesOf(pods []corev1.Pod, reported func(daemonType string) bool, now time.Time) (problems []driver.Problem) {
	var killed, crashed []string
	for i := range pods {
		pod := &pods[i]
		for _, c := range pod.Status.ContainerStatuses {
			ended, daemonType := c.LastTerminationState.Terminated, pod.Labels[v1alpha1.LabelDaemon]
			if ended == nil || pod.DeletionTimestamp != nil || now.Sub(ended.FinishedAt.Time) > crashShownFor {
				continue
			}
			name := fmt.Sprintf("%s.%s on %s", daemonType, pod.Labels[v1alpha1.LabelDaemonID], pod.Spec.NodeName)
			if ended.Reason == "OOMKilled" {
				killed = append(killed, name)
			} else if slices.Contains(crashSignals, syscall.Signal(ended.ExitCode-128)) && !reported(daemonType) {
				crashed = append(crashed, fmt.Sprintf("%s (pod %s)", name, pod.Name))
			}
		}
	}
	const ends = "The warning ends after a day, or when the pod is replaced"
	if slices.Sort(killed); len(killed) > 0 {
		problems = append(problems, driver.Problem{Code: "DAEMON_OUT_OF_MEMORY", Message: fmt.Sprintf(
			"Recently killed for lack of memory: %s. Raise the limit in spec.resources, or free memory on the node. %s", kit.Names(killed), ends)})
	}
	if slices.Sort(crashed); len(crashed) > 0 {
		problems = append(problems, driver.Problem{Code: "DAEMON_CRASHED", Message: fmt.Sprintf(
			"Recently crashed: %s. `kubectl -n %s logs --previous POD` shows the end of its log. %s", kit.Names(crashed), v1alpha1.Namespace, ends)})
	}
	return problems
}
