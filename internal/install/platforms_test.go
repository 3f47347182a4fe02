//go:build apiserver

package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/csi/snapshotcrds"
	"keelson.dev/keelson/internal/install"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/kit"
)

func must(t *testing.T, err error) {
	t.Helper()
	succeeds(0, err)(t)
}

func ours(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name}
}

// helm runs the newest Helm against a server.
func helm(t *testing.T, server *apitest.Server, args ...string) string {
	t.Helper()
	program := succeeds(supply.Helm(t.Context(), kube.HelmVersions[len(kube.HelmVersions)-1]))(t)
	cmd := exec.Command(program, append(args, "--kubeconfig", server.Kubeconfig(t))...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("helm %s: %v: %s", args[0], err, out)
	}
	return string(out)
}

// The server refuses a CRD or a policy whose CEL it cannot compile.
func TestInstallingOnTheOldestKubernetes(t *testing.T) {
	server := apitest.StartWith(t, apitest.Options{Version: kube.Oldest})
	running := succeeds(discovery.NewDiscoveryClientForConfigOrDie(server.Config).ServerVersion())(t)
	if !strings.HasPrefix(running.GitVersion, "v"+kit.MinKubernetes+".") {
		t.Fatalf("the server runs %s, but Keelson accepts %s", running.GitVersion, kit.MinKubernetes)
	}
	must(t, install.Apply(t.Context(), server.Config, install.Options{}))
	helm(t, server, "upgrade", "--install", "keelson", "../../charts/keelson", "--take-ownership", "--force-conflicts")
}

// gkeAdmission is how GKE limits the critical priority classes.
const gkeAdmission = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
`

func TestPodsAreAdmittedOnGKEAndOpenShift(t *testing.T) {
	admission := filepath.Join(t.TempDir(), "admission.yaml")
	must(t, os.WriteFile(admission, []byte(gkeAdmission), 0o600))
	server := apitest.StartWith(t, apitest.Options{Flags: map[string]string{"admission-control-config-file": admission}})
	must(t, install.Apply(t.Context(), server.Config, install.Options{}))

	t.Run("the quota covers critical pods", func(t *testing.T) {
		operator, agents := &appsv1.Deployment{ObjectMeta: ours(v1alpha1.OperatorName)}, &appsv1.DaemonSet{ObjectMeta: ours(v1alpha1.AgentName)}
		server.Refresh(t, operator)
		server.Refresh(t, agents)
		for _, spec := range []corev1.PodSpec{operator.Spec.Template.Spec, agents.Spec.Template.Spec} {
			admit := func(namespace string) error {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pod"}, Spec: spec}
				return server.Client.Create(t.Context(), pod, client.DryRunAll)
			}
			apitest.Eventually(t, func() error { return admit(v1alpha1.Namespace) })
			if err := admit("default"); !strings.Contains(fmt.Sprint(err), "insufficient quota to match these scopes") {
				t.Errorf("without the quota, a pod of %s gets %v", spec.PriorityClassName, err)
			}
		}
	})

	// OpenShift's admission asks the authorizer just this.
	t.Run("each ServiceAccount may use its SecurityContextConstraint and no other", func(t *testing.T) {
		for account, own := range map[string]string{"keelson-operator": "nonroot-v2", "keelson-agent": "privileged", "default": "privileged"} {
			for _, constraint := range []string{"nonroot-v2", "privileged"} {
				apitest.Eventually(t, func() error {
					review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
						User: "system:serviceaccount:keelson-system:" + account,
						ResourceAttributes: &authorizationv1.ResourceAttributes{
							Namespace: v1alpha1.Namespace, Verb: "use", Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: constraint,
						},
					}}
					if err := server.Client.Create(t.Context(), review); err != nil || review.Status.Allowed == (constraint == own) {
						return err
					}
					return fmt.Errorf("%s may use %s: %t", account, constraint, review.Status.Allowed)
				})
			}
		}
	})
}

func TestTheOperatorKnowsWhichNodesGetAnAgent(t *testing.T) {
	objects := succeeds(install.Objects(install.Options{Architecture: "amd64", Agent: install.Pod{NodeSelector: map[string]string{"pool": ""}}}))(t)
	var agent corev1.Pod
	told := map[string]string{}
	for _, object := range objects {
		switch o := object.(type) {
		case *appsv1.DaemonSet:
			agent.Spec = o.Spec.Template.Spec
		case *appsv1.Deployment:
			for _, arg := range o.Spec.Template.Spec.Containers[0].Command {
				if pair, ok := strings.CutPrefix(arg, "--agent-node-selector="); ok {
					key, value, _ := strings.Cut(pair, "=")
					told[key] = value
				}
			}
		}
	}
	for label, want := range map[[2]string]bool{
		{"eks.amazonaws.com/compute-type", "ec2"}: true, {"eks.amazonaws.com/compute-type", "fargate"}: false, {"type", "virtual-kubelet"}: false,
		{corev1.LabelOSStable, "windows"}: false, {corev1.LabelArchStable, "arm64"}: false, {"pool", "other"}: false,
	} {
		node := &corev1.Node{}
		node.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", "pool": ""}
		node.Labels[label[0]] = label[1]
		scheduled := succeeds(nodeaffinity.GetRequiredNodeAffinity(&agent).Match(node))(t)
		if expected := topology.GetsAgent(node, told); scheduled != want || expected != want {
			t.Errorf("with %v, a node gets an agent: %t; the operator expects one: %t", label, scheduled, expected)
		}
	}
}

// Argo CD runs `helm template` with the cluster's API versions, and applies all that is not a hook.
func TestTheChartUnderArgoCD(t *testing.T) {
	const snapshots = "CustomResourceDefinition volumesnapshots.snapshot.storage.k8s.io"
	for _, version := range kube.HelmVersions {
		first := decodeAll(t, succeeds(helmTemplate(t, version, "", "--namespace", "argocd"))(t))
		later := decodeAll(t, succeeds(helmTemplate(t, version, "", "--namespace", "argocd", "--api-versions", "snapshot.storage.k8s.io/v1",
			"--api-versions", "groupsnapshot.storage.k8s.io/v1beta1"))(t))
		if first[snapshots] == nil || later[snapshots] != nil || later["Namespace keelson-system"] == nil || len(first) != len(later)+6 {
			t.Errorf("Helm %s must render the six snapshot CRDs only while the cluster lacks them", version)
		}
		for name, object := range first {
			annotations := object.GetAnnotations()
			kept := annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false" &&
				annotations["argocd.argoproj.io/compare-options"] == "IgnoreExtraneous"
			if holdsData := strings.HasPrefix(name, "CustomResourceDefinition ") || strings.HasPrefix(name, "Namespace "); kept != holdsData {
				t.Errorf("Argo CD keeps %s: %t", name, kept)
			}
			// Any other hook would run at each sync.
			if hook := annotations["helm.sh/hook"]; hook != "" && hook != "pre-delete" {
				t.Errorf("%s is a %s hook", name, hook)
			}
		}
	}
}

// Flux runs Helm itself against the cluster, by default for a release in its own namespace.
func TestTheChartUnderFlux(t *testing.T) {
	for _, platformHasSnapshots := range []bool{true, false} {
		server := apitest.StartEmpty(t)
		if platformHasSnapshots {
			must(t, kit.EnsureCRDs(t.Context(), server.Config, succeeds(snapshotcrds.All())(t)))
		}
		for range 2 {
			helm(t, server, "upgrade", "--install", "keelson", "../../charts/keelson", "--namespace", "flux-system", "--create-namespace")
			inRelease := strings.Contains(helm(t, server, "get", "manifest", "keelson", "--namespace", "flux-system"), "name: volumesnapshots.snapshot")
			definition := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "volumesnapshots.snapshot.storage.k8s.io"}}
			server.Refresh(t, definition)
			server.Refresh(t, &appsv1.DaemonSet{ObjectMeta: ours(v1alpha1.AgentName)})
			if taken := definition.Annotations["meta.helm.sh/release-name"] != ""; inRelease == platformHasSnapshots || taken != inRelease {
				t.Errorf("the platform has the snapshot CRDs: %t; the release has them: %t, and marks them: %t", platformHasSnapshots, inRelease, taken)
			}
		}
	}
}

// Flux drops the symbolic links of a Git repository.
func TestAChartWithoutItsLinksIsRefused(t *testing.T) {
	chart := t.TempDir()
	must(t, os.CopyFS(chart, os.DirFS("../../charts/keelson")))
	for _, link := range []string{"definitions/keelson", "definitions/snapshots", "templates/install"} {
		must(t, os.Remove(filepath.Join(chart, link)))
	}
	out, err := exec.Command(succeeds(supply.Helm(t.Context(), slices.Max(kube.HelmVersions)))(t), "template", chart).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "make dist") {
		t.Errorf("got %v: %.300s", err, out)
	}
}
