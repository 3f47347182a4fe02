package cli_test

import (
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"keelson.dev/keelson/internal/cli"
	"keelson.dev/keelson/internal/version"
)

type result struct {
	t        *testing.T
	out, err string
	code     int
}

func run(t *testing.T, in io.Reader, args ...string) result {
	var out, errOut strings.Builder
	code := cli.Run(t.Context(), args, cli.Streams{In: in, Out: &out, Err: &errOut})
	return result{t, out.String(), errOut.String(), code}
}

// prints ignores how far apart words are.
func (r result) prints(texts ...string) result {
	r.t.Helper()
	if r.code != 0 {
		r.t.Fatalf("exit code %d: %s", r.code, r.err)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(r.out), " "), text) {
			r.t.Errorf("%q is missing from:\n%s", text, r.out)
		}
	}
	return r
}

func (r result) omits(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.out, text) {
			r.t.Errorf("%q is in:\n%s", text, r.out)
		}
	}
	return r
}

func (r result) fails(text string) {
	r.t.Helper()
	if r.code != 1 || strings.Count(r.err, "\n") != 1 || !strings.Contains(r.err, text) {
		r.t.Errorf("want one line with %q; got exit code %d and %q", text, r.code, r.err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withoutCluster keeps a test from finding the developer's own.
func withoutCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

func TestVersion(t *testing.T) {
	run(t, nil, "version").prints("keelson " + version.Version)
}

func TestBadCommandLines(t *testing.T) {
	withoutCluster(t)
	for line, message := range map[string]string{
		"statsu":                         "Did you mean this? status",
		"disk erase":                     "unknown command",
		"status -o xml":                  "json or yaml",
		"status --kubeconfig /nowhere/x": "/nowhere/x",
		"status --context other":         "other",
		"status":                         "no Kubernetes cluster is configured",
		"status --request-timeout soon":  "--request-timeout",
		"install -n storage":             "always keelson-system",
		"ui --port 70000":                "--port",
		"doctor --timeout 0s":            "--timeout",
		"report --log-lines 0":           "--log-lines",
		"report /nowhere/x":              "/nowhere/x",
		"disk wipe":                      "at least 1",
		"ceph main":                      "give a cluster and a command",
		"ceph -- osd tree":               "give a cluster and a command",
		"install --toleration a:Never":   "NoSchedule",
		"install --timeout 0s":           "--timeout",
	} {
		run(t, nil, strings.Fields(line)...).fails(message)
	}
}

func TestUnreachableCluster(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"gone": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"gone": {Cluster: "gone"}},
	}, path))
	t.Setenv("KUBECONFIG", path)
	for _, line := range []string{"status", "disks", "disk wipe a --yes", "ceph main -- status", "install", "doctor", "report -", "ui", "status --watch"} {
		run(t, nil, strings.Fields("--context gone "+line)...).fails("cannot reach Kubernetes at " + server.URL)
	}
}

func TestDryRunNeedsNoCluster(t *testing.T) {
	withoutCluster(t)
	run(t, nil, "install", "--dry-run", "--image", "example.com/keelson:1", "--kubelet-dir", "/var/lib/k0s/kubelet",
		"--image-pull-secret", "first", "--image-pull-secret", "second", "--toleration", "role=storage:NoSchedule",
	).prints("kind: CustomResourceDefinition", "kind: Deployment", "kind: DaemonSet", "image: example.com/keelson:1",
		"/var/lib/k0s/kubelet", "- name: first - name: second", "effect: NoSchedule key: role operator: Equal value: storage")
}
