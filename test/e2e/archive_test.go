//go:build lab

package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/match"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/crypto/bcrypt"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/test/scenario"
)

var archive = flag.String("archive", "", "what make dist wrote, for TestArchive (default: make one, without the CLI's other platforms)")

// unpack returns the archive's top folder.
func unpack(w *scenario.World) string {
	path := *archive
	if path == "" {
		// This has no time limit, since the first build for another architecture is long.
		if out, err := exec.Command("make", "-C", scenario.Path(), "dist", "VERSION=dev", "PLATFORMS=").CombinedOutput(); err != nil {
			w.Fatalf("make dist: %v: %s", err, out)
		}
		path = scenario.Path("dist", "keelson-dev-linux-"+runtime.GOARCH+".tar.gz")
	}
	dir := w.TempDir()
	w.Must(scenario.Failure(scenario.Output(exec.Command("tar", "-xf", path, "-C", dir))))
	tops, err := os.ReadDir(dir)
	w.Must(err)
	scenario.Equal(w, "top folders", len(tops), 1)
	return filepath.Join(dir, tops[0].Name())
}

// TestArchive follows docs/install.md with nothing but the archive.
func TestArchive(t *testing.T) {
	// This lab only gives the scenario its handle. The archive's own program replaces it.
	w := scenario.Bare(t, lab.Size{Nodes: 1, Disks: 1})
	top := unpack(w)
	kubectl, err := w.Lab.Kubectl()
	w.Must(err)
	helm, err := supply.Helm(w.Ctx(), kube.HelmVersions[0])
	w.Must(err)
	shell := func(w *scenario.World, script string) *exec.Cmd {
		cmd := w.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = top, append(cmd.Env, "PATH="+strings.Join([]string{filepath.Join(top, "bin"), filepath.Dir(kubectl), filepath.Dir(helm), os.Getenv("PATH")}, ":"))
		return cmd
	}
	do := func(w *scenario.World, script string) string {
		w.Helper()
		out, err := scenario.Output(shell(w, script))
		w.Must(err)
		return out
	}

	w.Step("the image starts on each architecture", func(w *scenario.World) {
		for architecture, processor := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
			root := extractImage(w, filepath.Join(top, "images"), architecture)
			out := do(w, "chroot "+root+` sh -ec 'uname -m; keelsond --version; glusterfs --version; keelson-helper 2>&1 || true'`)
			w.Log(out)
			w.Must(scenario.Holds(out, processor, "keelsond version", "glusterfs 1", "run by the pods"))
		}
	})
	w.Step("the quickstart", func(w *scenario.World) {
		do(w, "sha256sum --check --quiet SHA256SUMS; keelson-lab up; kubectl keelson install; kubectl apply -f examples/quickstart.yaml -f examples/writer.yaml")
		w.FieldIs("pod/writer", ".status.phase", "Succeeded")
		do(w, "kubectl apply -f examples/reader.yaml")
		w.FieldIs("pod/reader", ".status.phase", "Succeeded")
		w.Must(scenario.Holds(w.Kubectl("logs", "reader"), w.Kubectl("logs", "writer"), "/data/file"))
	})
	w.Step("the plain manifests", func(w *scenario.World) {
		do(w, "keelson-lab up --nodes 1; kubectl apply --server-side -f manifests/snapshot-crds -f manifests/keelson.yaml")
		do(w, "kubectl -n keelson-system rollout status deployment/keelson-operator --timeout 2m; keelson uninstall")
	})
	w.Step("a node pulls what was pushed", func(w *scenario.World) {
		// In node1's network, where containerd too reaches it without TLS.
		const registry, password = "127.0.0.1:5000", "correct horse"
		startRegistry(w, registry, "admin", password)
		var out []byte
		w.Await(func() error {
			push := shell(w, "keelson push "+registry+"/storage --username admin --password-stdin")
			push.Stdin = strings.NewReader(password)
			if err := w.Lab.InNetwork("node1", func() (err error) { out, err = push.CombinedOutput(); return err }); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
		w.Logf("%s", out)
		image := string(regexp.MustCompile(`\S+/keelson:\S+@sha256:\w+`).Find(out))
		do(w, "kubectl create namespace keelson-system")
		secret := shell(w, "kubectl -n keelson-system create secret generic registry --type kubernetes.io/dockerconfigjson --from-file .dockerconfigjson=/dev/stdin")
		secret.Stdin = strings.NewReader(fmt.Sprintf(`{"auths": {%q: {"username": "admin", "password": %q}}}`, registry, password))
		w.Must(scenario.Failure(scenario.Output(secret)))
		do(w, "helm install keelson charts/keelson --namespace keelson-system --wait --set 'imagePullSecrets[0].name=registry' --set image="+image)
		_, digest, _ := strings.Cut(image, "@")
		w.Must(scenario.Holds(w.On("node1", "ctr -n k8s.io images ls -q"), registry+"/storage/keelson@"+digest))
		w.Await(func() error { return scenario.Holds(do(w, "keelson disks"), "Available") })
		// The node already had these layers unpacked, and may not have read them.
		index, err := layout.ImageIndexFromPath(filepath.Join(top, "images"))
		w.Must(err)
		w.Must(validate.Index(index))
	})
}

// extractImage unpacks Keelson's image for one architecture.
func extractImage(w *scenario.World, dir, architecture string) (root string) {
	index, err := layout.ImageIndexFromPath(dir)
	w.Must(err)
	indexes, err := partial.FindIndexes(index, match.Name("keelson:dev"))
	w.Must(err)
	scenario.Equal(w, "indexes of keelson:dev", len(indexes), 1)
	images, err := partial.FindImages(indexes[0], match.Platforms(v1.Platform{OS: "linux", Architecture: architecture}))
	w.Must(err)
	scenario.Equal(w, "images for "+architecture, len(images), 1)
	root = w.TempDir()
	unpack := exec.Command("tar", "-x", "-C", root)
	unpack.Stdin = mutate.Extract(images[0])
	w.Must(scenario.Failure(scenario.Output(unpack)))
	return root
}

func startRegistry(w *scenario.World, address, user, password string) {
	dir := w.TempDir()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	w.Must(err)
	w.Must(os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%s:%s\n", user, hash), 0o600))
	w.Must(os.WriteFile(filepath.Join(dir, "config.yaml"), fmt.Appendf(nil,
		"{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}, auth: {htpasswd: {realm: test, path: %q}}}",
		address, filepath.Join(dir, "data"), filepath.Join(dir, "users")), 0o600))
	serveOnNode1(w, "docker-registry", "serve", filepath.Join(dir, "config.yaml"))
}
