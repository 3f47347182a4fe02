//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func tryDrain(w *scenario.World, node string, timeout time.Duration) error {
	return scenario.Failure(w.TryKubectl("drain", node, "--force", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", timeout.String()))
}

// budgetAllows waits until a node's budget has this maxUnavailable.
func budgetAllows(w *scenario.World, node, want string) {
	w.Helper()
	start := time.Now()
	w.Await(func() error {
		if got := w.Kubectl("-n", v1alpha1.Namespace, "get", "pdb", "main."+node, "-o", "jsonpath={.spec.maxUnavailable}"); got != want {
			return fmt.Errorf("the budget of %s allows %s", node, got)
		}
		return nil
	})
	w.Logf("the budget of %s allowed %s after %s", node, want, time.Since(start).Round(time.Second))
}

func TestDrainIsAskedAgain(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Settled(cluster)
	home := w.OperatorPod().Spec.NodeName
	others := slices.DeleteFunc([]string{"node1", "node2", "node3"}, func(n string) bool { return n == home })
	cordoned, member := others[0], "StorageNode/main."+others[0]
	w.Kubectl("cordon", cordoned)
	budgetAllows(w, cordoned, "100%")

	w.Step("an agent can close only its own budget, and open none", func(w *scenario.World) {
		asAgentOf := func(node string, allow intstr.IntOrString) error {
			live := &policyv1.PodDisruptionBudget{}
			w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "main." + home}, live))
			config := rest.CopyConfig(w.Config)
			config.Impersonate = rest.ImpersonationConfig{
				UserName: "system:serviceaccount:keelson-system:keelson-agent", Extra: map[string][]string{"authentication.kubernetes.io/node-name": {node}},
			}
			agent, err := client.New(config, client.Options{})
			w.Must(err)
			live.Spec.MaxUnavailable = &allow
			return agent.Update(w.Ctx(), live, client.DryRunAll)
		}
		w.Must(asAgentOf(home, intstr.FromInt32(0)))
		w.Refused(asAgentOf(home, intstr.FromString("100%")), "may only close its own")
		w.Refused(asAgentOf(cordoned, intstr.FromInt32(0)), "may only close its own")
	})
	w.Step("another node is lost after the cordon", func(w *scenario.World) {
		w.Must(w.Lab.NodeOff(w.Ctx(), others[1]))
		budgetAllows(w, cordoned, "0")
		w.Is(member, v1alpha1.ConditionDrainable, false, "no quorum")
		w.Refused(tryDrain(w, cordoned, 12*time.Second), "disruption budget")
		w.Must(w.Lab.NodeOn(w.Ctx(), others[1]))
		w.CephSays("osd stat", "3 up")
		budgetAllows(w, cordoned, "100%")
	})
	w.Step("the operator is lost with its node", func(w *scenario.World) {
		w.Must(w.Lab.NodeOff(w.Ctx(), home))
		// No other operator leads so soon.
		w.Within(35*time.Second, func() error {
			return scenario.Holds(w.Kubectl("-n", v1alpha1.Namespace, "get", "pdb", "main."+cordoned, "-o", "jsonpath=({.spec.maxUnavailable})"), "(0)")
		})
		w.Refused(tryDrain(w, cordoned, 12*time.Second), "disruption budget")
		w.Must(w.Lab.NodeOn(w.Ctx(), home))
	})
	w.Step("the drain goes through once it is safe", func(w *scenario.World) {
		w.Must(tryDrain(w, cordoned, scenario.Patience()))
		w.CephSays("osd stat", "2 up")
		w.Is(member, v1alpha1.ConditionDrainable, true)
	})
}

func TestDrainOfTwoNodes(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 2, Disks: 2})
	w.Put(cluster, small+"storage: [{disks: {all: true}}]")
	w.Put("Pool/fast", "cluster: main, replicas: 2")
	w.Put("Pool/bydisk", "cluster: main, failureDomain: disk, deletionPolicy: Delete")
	w.Put("Pool/single", "cluster: main, replicas: 1, allowNoRedundancy: true, failureDomain: disk")
	w.Settled(cluster, "Pool/fast", "Pool/bydisk", "Pool/single")
	finish := loaded(w, "fast", "node2")
	scenario.Equal(w, "the monitor's node", w.Daemons("mon")[0].Spec.NodeName, "node1")

	w.Step("a pool whose copies share a node holds the drain up", func(w *scenario.World) {
		w.Kubectl("cordon", "node1")
		w.Is("StorageNode/main.node1", v1alpha1.ConditionDrainable, false, "the pool bydisk would stop", "failureDomain: host")
		w.Refused(tryDrain(w, "node1", 12*time.Second), "disruption budget")
		w.CephSays("osd stat", "4 up")
	})
	w.Step("a pool with one copy does not, and the only monitor has moved", func(w *scenario.World) {
		w.Kubectl("uncordon", "node1")
		loaded(w, "single", "node1")
		w.Delete("Pool/bydisk")
		w.Kubectl("cordon", "node1")
		w.Is("StorageNode/main.node1", v1alpha1.ConditionDrainable, false, "volumes of single are mounted here")
		w.Must(tryDrain(w, "node1", scenario.Patience()))
		w.CephSays("osd stat", "2 up")
		scenario.Equal(w, "the monitor's node", w.Daemons("mon")[0].Spec.NodeName, "node2")
	})
	finish()
}

// The cluster is the release's, whose daemons do not tolerate a cordon.
func TestDrainOfASingleNode(t *testing.T) {
	w := scenario.Released(t, lab.Size{Nodes: 1, Disks: 1})
	w.Put(cluster, small+firstDisks)
	w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true")
	w.Put("Filesystem/shared", "cluster: main, replicas: 1, allowNoRedundancy: true")
	sums := map[string]string{}
	for _, class := range []string{"fast", "shared"} {
		w.Claim(class, class, "128Mi")
		w.Pod(class, "node1", class)
		sums[class] = w.Write(class, "file", 4)
		w.StartLoad(class)
	}
	w.Settled(cluster, "Filesystem/shared")
	types := []string{"mon", "mgr", "osd", "mds"}
	before := podsOf(w, types...)

	w.Step("the upgrade restarts no daemon", func(w *scenario.World) {
		w.UpgradeKeelson()
		w.Await(func() error {
			for line := range strings.Lines(w.Kubectl("-n", v1alpha1.Namespace, "get", "deployments", "-l", v1alpha1.LabelDaemon, "-o",
				`jsonpath={range .items[*]}{.metadata.name} {.spec.template.spec.tolerations[*].key}{"\n"}{end}`)) {
				if !strings.Contains(line, corev1.TaintNodeUnschedulable) {
					return errors.New("the tolerations are those of the release: " + line)
				}
			}
			return nil
		})
		w.Settled(cluster, "Filesystem/shared")
		scenario.Equal(w, "the daemons", podsOf(w, types...), before)
	})
	w.Step("the drain finishes", func(w *scenario.World) {
		start := time.Now()
		w.Must(tryDrain(w, "node1", scenario.Patience()))
		w.Logf("it took %s", time.Since(start).Round(time.Second))
		w.Await(func() error { return scenario.Holds("("+w.On("node1", "grep -c pvc- /proc/mounts || true")+")", "(0)") })
	})
	w.Step("the data is whole afterwards", func(w *scenario.World) {
		w.Kubectl("uncordon", "node1")
		for class, sum := range sums {
			w.Pod(class, "node1", class)
			w.Reads(class, "file", sum)
		}
	})
}
