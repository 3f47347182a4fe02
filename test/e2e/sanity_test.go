//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	ginkgotypes "github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// socketOn gives a node's socket an address short enough to connect to.
func socketOn(w *scenario.World, node, path string) string {
	target, err := w.Lab.HostPath(node, path)
	w.Must(err)
	dir, err := os.MkdirTemp("", "csi")
	w.Must(err)
	w.Cleanup(func() { w.Must(os.RemoveAll(dir)) })
	w.Must(os.Symlink(target, filepath.Join(dir, "socket")))
	return "unix://" + filepath.Join(dir, "socket")
}

func controllerSocket(w *scenario.World) string {
	operator := w.SystemPods(client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.OperatorName})[0]
	return socketOn(w, operator.Spec.NodeName, fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/kubernetes.io~empty-dir/csi/csi.sock", operator.UID))
}

func connect(w *scenario.World, address string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	w.Must(err)
	w.Cleanup(func() { w.Must(conn.Close()) })
	return conn
}

// sanityConfig aims the suite at the running operator and at one node's agent.
func sanityConfig(w *scenario.World, parameter, name, accessType string) *sanity.TestConfig {
	const node = "node1"
	config := sanity.NewTestConfig()
	config.ControllerAddress, config.Address = controllerSocket(w), socketOn(w, node, "/var/lib/kubelet/plugins/csi.keelson.dev/csi.sock")
	config.TestVolumeParameters, config.TestVolumeAccessType = map[string]string{parameter: name}, accessType
	config.TestVolumeSize, config.TestVolumeExpandSize, config.IdempotentCount = 32<<20, 34<<20, 3
	config.SecretsFile = filepath.Join(w.TempDir(), "secrets.yaml")
	secrets, err := yaml.Marshal(struct{ NodeStageVolumeSecret map[string]string }{w.Secret(v1alpha1.Namespace, parameter+"."+name)})
	w.Must(errors.Join(err, os.WriteFile(config.SecretsFile, secrets, 0o600)))

	root, err := w.Lab.HostPath(node, "")
	w.Must(err)
	config.TargetPath, config.StagingPath = "/var/lib/kubelet/sanity/target", "/var/lib/kubelet/sanity/staging"
	config.CreateTargetDir = func(path string) (string, error) { return path, os.MkdirAll(root+path, 0o755) }
	config.RemoveTargetPath = func(path string) error { return os.Remove(root + path) }
	config.CreateStagingDir, config.RemoveStagingPath = config.CreateTargetDir, config.RemoveTargetPath
	config.CheckPath = func(path string) (sanity.PathKind, error) { return sanity.CheckPath(root+path, &sanity.TestConfig{}) }
	return &config
}

// notAdvertised matches the reasons for which the suite may skip a check.
var notAdvertised = regexp.MustCompile(`ListVolumes|ListSnapshots|GetSnapshot|GetCapacity|(?i:Modify ?Volume)|SNAPSHOT_ACCESSIBILITY|GroupController|SnapshotMetadata|ControllerPublishVolume\.readonly|limit|VolumeHealth|StorageHealth`)

func TestCSISanity(t *testing.T) {
	w := scenario.Quickstart(t)
	withFilesystem(w)
	w.Put("Pool/sanity", "cluster: main, keepDeleted: 0s, deletionPolicy: Delete")
	w.Ready("Pool/sanity")
	var suites []*sanity.TestContext
	for name, config := range map[string]*sanity.TestConfig{
		"block": sanityConfig(w, "pool", "sanity", "mount"),
		"raw":   sanityConfig(w, "pool", "sanity", "block"),
		"file":  sanityConfig(w, "filesystem", "shared", "mount"),
	} {
		ginkgo.Describe(name, func() { suites = append(suites, sanity.GinkgoTest(config)) })
	}
	ginkgo.ReportAfterEach(func(report ginkgo.SpecReport) {
		if report.State == ginkgotypes.SpecStateSkipped && !notAdvertised.MatchString(report.Failure.Message) {
			t.Errorf("%s was skipped: %s", report.FullText(), report.Failure.Message)
		}
	})
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "csi-sanity", ginkgotypes.ReporterConfig{NoColor: true, SilenceSkips: true})
	for _, suite := range suites {
		suite.Finalize()
	}
	if !t.Failed() {
		w.Delete("Pool/sanity")
	}
}
