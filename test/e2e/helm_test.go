//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/test/scenario"
)

// TestHelm keeps one release's record in Keelson's namespace, and the other's outside it.
func TestHelm(t *testing.T) {
	for i, namespace := range []string{"default", v1alpha1.Namespace} {
		t.Run(kube.HelmVersions[i], func(t *testing.T) {
			lifeOfARelease(scenario.Bare(t, lab.Size{Nodes: 1, Disks: 1}), kube.HelmVersions[i], namespace)
		})
	}
}

func lifeOfARelease(w *scenario.World, version, namespace string) {
	program, err := supply.Helm(w.Ctx(), version)
	w.Must(err)
	helm := func(args ...string) error {
		return scenario.Failure(scenario.Output(w.Command(program, append(args, "--namespace", namespace, "--wait")...)))
	}
	chart := scenario.Path("charts", "keelson")
	system := *w
	system.Namespace, w.Cluster = v1alpha1.Namespace, "solo"
	definitions := func() string { return w.Kubectl("get", "crds", "-o", "jsonpath={.items[*].metadata.uid}") }

	w.Step("install", func(w *scenario.World) {
		w.Must(helm("install", "keelson", chart, "--create-namespace"))
		w.FieldIs("namespace/"+v1alpha1.Namespace, `.metadata.labels.pod-security\.kubernetes\.io/enforce`, "privileged")
		w.Refused(scenario.Failure(w.TryKeelson("install")), "helm upgrade keelson --namespace "+namespace)
		w.Refused(scenario.Failure(w.TryKeelson("uninstall")), "helm uninstall keelson")
		w.ApplyFile("single-node.yaml")
		w.Claim("data", "solo", "64Mi")
		w.Pod("user", "node1", "data")
	})
	installed, id, sum := definitions(), w.Field("storagecluster/solo", ".status.id"), w.Write("user", "file", 4)
	w.AsAdmin("echo kept | rados -p solo put witness -")

	w.Step("uninstalling is refused, and leaves a release that can be upgraded", func(w *scenario.World) {
		daemons := podsOf(w, "mon", "mgr", "osd")
		// The policy is in force once the API server has learnt of Keelson's kinds.
		w.Await(func() error {
			_, err := system.TryKubectl("create", "job", "keelson-check-unused", "--image", "none", "--dry-run=server")
			return scenario.Holds(fmt.Sprint(err), "keelson-release-in-use")
		})
		w.Refused(helm("uninstall", "keelson"), "StorageCluster solo needs Keelson")
		w.Must(helm("upgrade", "keelson", chart, "--set", "monitoring.labels.release=watch"))
		w.Must(scenario.Holds(system.Field("deployment/"+v1alpha1.OperatorName, ".spec.template.spec.containers[0].command"), "--monitor-label=release=watch"))
		w.Claim("later", "solo", "32Mi")
		w.Bound("later")
		w.Reads("user", "file", sum)
		scenario.Equal(w, "the daemons", podsOf(w, "mon", "mgr", "osd"), daemons)
	})
	w.Step("anything else that is left also holds it", func(w *scenario.World) {
		w.Kubectl("apply", "-f", scenario.Path("internal", "monitoring", "testdata", "crds.yaml"))
		w.Empty()
		w.Delete("pool/solo", "storagecluster/solo")
		w.Put("Pool/stray", "cluster: none")
		w.Refused(helm("uninstall", "keelson"), "keelson-check-unused")
		w.Must(scenario.Holds(system.Kubectl("logs", "job/keelson-check-unused"), "delete these first: Pool stray"))
		system.FieldIs("servicemonitor/keelson-cluster", ".metadata.labels.release", "watch")
		w.Delete("pool/stray")
	})
	w.Step("uninstalling keeps the CRDs and the data", func(w *scenario.World) {
		w.Must(helm("uninstall", "keelson"))
		w.Await(func() error {
			if left := system.Kubectl("get", "pods,deployments,daemonsets,services,servicemonitors,prometheusrules", "-o", "name"); left != "" {
				return fmt.Errorf("these are left: %s", left)
			}
			return nil
		})
		w.Must(scenario.Holds(definitions(), strings.Fields(installed)...))
		w.Must(helm("install", "keelson", chart))
		w.ApplyFile("single-node.yaml")
		w.Ready("Pool/solo")
		scenario.Equal(w, "the cluster's ID", w.Field("storagecluster/solo", ".status.id"), id)
		scenario.Equal(w, "the witness", w.AsAdmin("rados -p solo get witness -"), "kept")
	})
}
