//go:build lab

package e2e_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// readBundle has `keelson report` write a bundle, and returns its files by name.
func readBundle(w *scenario.World) map[string]string {
	path := filepath.Join(w.TempDir(), "bundle.tar.gz")
	w.Log(w.Keelson("report", path))
	file, err := os.Open(path)
	w.Must(err)
	defer func() { w.Must(file.Close()) }()
	plain, err := gzip.NewReader(file)
	w.Must(err)
	files := map[string]string{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		w.Must(err)
		text, err := io.ReadAll(archive)
		w.Must(err)
		files[strings.TrimPrefix(header.Name, "keelson-report/")] = string(text)
	}
}

// terminalCommand runs keelson on a terminal of 80 by 24.
func terminalCommand(w *scenario.World, line string) *exec.Cmd {
	cmd := w.Command("script", "-qec", "stty cols 80 rows 24; exec "+scenario.Path("bin", "keelson")+" "+line, os.DevNull)
	cmd.Env = append(cmd.Env, "TERM=xterm", "CI=", "NO_COLOR=")
	return cmd
}

// onTerminal returns all that keelson drew.
func onTerminal(w *scenario.World, line string) string {
	cmd := terminalCommand(w, line)
	out, err := scenario.Output(cmd)
	w.Must(err)
	return out
}

func TestDoctorAndReport(t *testing.T) {
	const password = "correct-horse-battery"
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Put("Filesystem/shared", "cluster: main, storageClass: {reclaimPolicy: Retain}")
	w.ApplyFile("objectstore.yaml")
	w.ApplyFile("clientkey.yaml")
	w.Patch("StorageCluster/main", "ceph: {config: {client.other: {rgw_keystone_admin_password: "+password+"}}}")

	w.Step("kubectl finds the plugin and its completions", func(w *scenario.World) {
		folder := w.TempDir()
		for _, name := range []string{"kubectl-keelson", "kubectl_complete-keelson"} {
			w.Must(os.Symlink(scenario.Path("bin", "keelson"), filepath.Join(folder, name)))
		}
		kubectl, err := w.Lab.Kubectl()
		w.Must(err)
		for line, want := range map[string]string{
			"keelson status main --request-timeout 30s": "StorageCluster main: Ready",
			"keelson disk --help":                       "kubectl keelson disk [command]",
			"__complete keelson status m":               "main\n",
		} {
			cmd := w.Command(kubectl, strings.Fields(line)...)
			cmd.Env = append(cmd.Env, "PATH="+folder)
			out, err := scenario.Output(cmd)
			w.Must(errors.Join(err, scenario.Holds(out, want)))
		}
	})

	w.Step("doctor writes through each class and leaves nothing", func(w *scenario.World) {
		w.Ready("Filesystem/shared")
		out := onTerminal(w, "doctor")
		w.Log(out[strings.LastIndex(out, "\x1b[K"):])
		w.Must(scenario.Holds(out, "Checking █", "3 of 3", "0 problems"))
		scenario.Equal(w, "writes", strings.Count(out, "read it back"), 2)
		scenario.Equal(w, "unfinished clean-ups", strings.Count(out, "clean-up"), 0)
		scenario.Equal(w, "leftovers", w.Kubectl("get", "pods,pvc", "-A", "-l", "keelson.dev/doctor", "-o", "name")+w.Kubectl("get", "pv", "-o", "name"), "")
		w.Await(func() error { return scenario.Holds(w.Keelson("volume", "trash"), "is empty") })
	})

	w.Step("a bundle holds no key", func(w *scenario.World) {
		w.Must(w.OpenBucket("photos").Put("a", "b"))
		w.Ready("ClientKey/backup")
		w.CephSays("config dump", password)
		var secrets corev1.SecretList
		w.Must(w.Client.List(w.Ctx(), &secrets))
		bucket := w.Secret(w.Namespace, "photos")
		keys := []string{password, bucket["AWS_SECRET_ACCESS_KEY"], bucket["AWS_ACCESS_KEY_ID"]}
		for _, secret := range secrets.Items {
			for _, value := range secret.Data {
				keys = append(keys, regexp.MustCompile(`[A-Za-z0-9+/]{30,}=`).FindAllString(string(value), -1)...)
			}
		}
		files := readBundle(w)
		w.Logf("looking for %d keys in %d files", len(keys), len(files))
		scenario.Equal(w, "there are keys to look for", len(keys) > 10, true)
		for name, text := range files {
			for _, key := range keys {
				scenario.Equal(w, "a key is in "+name, strings.Contains(text, key), false)
			}
		}
		w.Must(errors.Join(
			scenario.Holds(files["ceph/main/config-dump.yaml"], "rgw_keystone_admin_password", "REDACTED"),
			scenario.Holds(files["ceph/main/osd-df-tree.txt"], "osd.2"), scenario.Holds(files["doctor.yaml"], "3 of 3"),
			scenario.Holds(files["logs/"+w.Daemons("mon")[0].Name+"/mon.log"], "mon."), scenario.Holds(files["objects/pools.yaml"], "name: fast"),
		))
		scenario.Equal(w, "missing parts in "+files["index.yaml"], strings.Contains(files["index.yaml"], "missing:"), false)
	})
}

func TestDiagnosisOfABrokenCluster(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Step("an interrupted doctor leaves nothing", func(w *scenario.World) {
		doctor := w.Command(scenario.Path("bin", "keelson"), "doctor", "-n", w.Namespace)
		w.Must(doctor.Start())
		w.Await(func() error { return scenario.Holds(w.Kubectl("get", "pods"), "keelson-doctor-") })
		w.Must(doctor.Process.Signal(os.Interrupt))
		w.Refused(doctor.Wait(), "exit status 130")
		scenario.Equal(w, "leftovers", w.Kubectl("get", "pods,pvc,pv", "-o", "name"), "")
		w.Await(func() error { return scenario.Holds(w.Keelson("volume", "trash"), "is empty") })
	})

	w.Step("doctor finds a firewall", func(w *scenario.World) {
		const rule = " OUTPUT -p tcp -d 10.200.0.13 --dport 3300 --syn -j REJECT"
		w.On("node2", "iptables -A"+rule)
		_, err := w.TryKeelson("doctor", "--write=false")
		w.On("node2", "iptables -D"+rule)
		w.Refused(err, "Problem: Node node2 (reach)", "10.200.0.13:3300", "1 check failed")
	})

	w.Step("without a quorum", func(w *scenario.World) {
		var drawn strings.Builder
		watch := terminalCommand(w, "status --watch")
		watch.Stdout = &drawn
		keys, err := watch.StdinPipe()
		w.Must(errors.Join(err, watch.Start()))
		for _, monitor := range w.Daemons("mon")[:2] {
			w.Signal(monitor, "STOP")
		}
		w.Is("StorageCluster/main", v1alpha1.ConditionDegraded, true, "Unreachable")
		status := onTerminal(w, "status")
		w.Log(status)
		w.Must(scenario.Holds(status, "Not ready", "Unreachable", "last ones known", "GiB raw", "pool/fast"))
		scenario.Equal(w, "the status fits the terminal", strings.Count(status, "\n") < 23, true)

		out, err := w.TryKeelson("doctor", "--timeout", "10s", "--node", "node3", "-n", w.Namespace)
		w.Log(out)
		w.Refused(err, "says nothing", "1 of 3", "Problem: StorageClass fast (write)", "the claim has no volume")
		var pods corev1.PodList
		w.Must(w.Client.List(w.Ctx(), &pods, client.InNamespace(w.Namespace)))
		scenario.Equal(w, "the trial's pod is left", len(pods.Items) > 0 && pods.Items[0].DeletionTimestamp == nil, false)

		files := readBundle(w)
		w.Must(errors.Join(scenario.Holds(files["index.yaml"], "file: ceph/main/status.txt"), scenario.Holds(files["status.yaml"], "Unreachable")))

		_, err = io.WriteString(keys, "\x03")
		w.Must(errors.Join(err, watch.Wait()))
		frames := strings.Split(drawn.String(), "\x1b[H")
		w.Must(errors.Join(scenario.Holds(frames[1], "HEALTH_OK"), scenario.Holds(frames[len(frames)-1], "Unreachable")))
	})

	// It comes last, since it also hides the monitor's store from the agent.
	w.Step("doctor finds a full folder", func(w *scenario.World) {
		w.On("node1", "mount -t tmpfs -o size=1m full /var/lib/keelson; head -c 1040000 /dev/zero >/var/lib/keelson/filler")
		w.Refused(scenario.Failure(w.TryKeelson("doctor", "--write=false")), "Problem: Node node1 (space)")
	})
}
