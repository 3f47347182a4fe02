//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	ginkgotypes "github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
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
	operator := w.OperatorPod()
	return socketOn(w, operator.Spec.NodeName, fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/kubernetes.io~empty-dir/csi/csi.sock", operator.UID))
}

func connect(w *scenario.World, address string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	w.Must(err)
	w.Cleanup(func() { w.Must(conn.Close()) })
	return conn
}

// relayTo gives an address to a socket in the virtual machine.
func relayTo(w *scenario.World, path string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.Must(err)
	w.Cleanup(func() { w.Must(listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				// The client reports a connection that ends too early.
				_ = w.Lab.Exec(w.Context(), machine, lab.Streams{In: conn, Out: conn}, "socat", "-", "UNIX-CONNECT:"+path)
				_ = conn.Close()
			}()
		}
	}()
	return "dns:///" + listener.Addr().String()
}

// sanityConfig aims the suite at the running operator and at one node's agent.
func sanityConfig(w *scenario.World, node, agent, parameter, name, accessType string) *sanity.TestConfig {
	config := sanity.NewTestConfig()
	config.ControllerAddress, config.Address = controllerSocket(w), agent
	config.TestVolumeParameters, config.TestVolumeAccessType = map[string]string{parameter: name}, accessType
	config.TestVolumeSize, config.TestVolumeExpandSize, config.IdempotentCount = 32<<20, 34<<20, 3
	if parameter == "pool" {
		config.TestVolumeMutableParameters = map[string]string{"iops": "1000"}
	}
	config.SecretsFile = filepath.Join(w.TempDir(), "secrets.yaml")
	secrets, err := yaml.Marshal(struct{ NodeStageVolumeSecret map[string]string }{w.Secret(v1alpha1.Namespace, parameter+"."+name)})
	w.Must(errors.Join(err, os.WriteFile(config.SecretsFile, secrets, 0o600)))

	run := func(args ...string) (string, error) { return w.Lab.Output(w.Ctx(), node, args...) }
	config.TargetPath, config.StagingPath = "/var/lib/kubelet/sanity/target", "/var/lib/kubelet/sanity/staging"
	config.CreateTargetDir = func(path string) (string, error) { return path, scenario.Failure(run("mkdir", "-p", path)) }
	config.RemoveTargetPath = func(path string) error { return scenario.Failure(run("rm", "-d", path)) }
	config.CreateStagingDir, config.RemoveStagingPath = config.CreateTargetDir, config.RemoveTargetPath
	config.CheckPath = func(path string) (sanity.PathKind, error) {
		kind, err := run("sh", "-c", `[ -f "$0" ] && echo file || { [ -d "$0" ] && echo directory; } ||
{ [ -e "$0" ] && echo other; } || echo not_found`, path)
		return sanity.PathKind(strings.TrimSpace(kind)), err
	}
	return &config
}

// notAdvertised matches the reasons for which the suite may skip a check.
var notAdvertised = regexp.MustCompile(`ListVolumes|ListSnapshots|GetSnapshot|GetCapacity|SNAPSHOT_ACCESSIBILITY|GroupController|SnapshotMetadata|ControllerPublishVolume\.readonly|limit|VolumeHealth|StorageHealth`)

// TestCSISanity covers the userspace clients and the kernel's, since a process can run Ginkgo only once.
func TestCSISanity(t *testing.T) {
	w := scenario.WithMachine(t, "")
	w.CephOnNode1()
	w.Patch("Pool/fast", "keepDeleted: 0s")
	w.Settled(cluster, "Pool/fast", "Filesystem/shared")
	// The suite repeats no call, and a file volume needs a manager.
	w.CephSays("mgr stat", `"available": true`)
	w.Await(func() error {
		return scenario.Holds(w.Secret(v1alpha1.Namespace, "pool.fast")["aesUserID"]+w.Secret(v1alpha1.Namespace, "filesystem.shared")["aesUserID"],
			"fast.aes", "shared.aes")
	})
	const socket = "/var/lib/kubelet/plugins/csi.keelson.dev/csi.sock"
	var suites []*sanity.TestContext
	for node, agent := range map[string]string{"node1": socketOn(w, "node1", socket), machine: relayTo(w, socket)} {
		for name, config := range map[string]*sanity.TestConfig{
			"block": sanityConfig(w, node, agent, "pool", "fast", "mount"),
			"raw":   sanityConfig(w, node, agent, "pool", "fast", "block"),
			"file":  sanityConfig(w, node, agent, "filesystem", "shared", "mount"),
		} {
			ginkgo.Describe(node+" "+name, func() { suites = append(suites, sanity.GinkgoTest(config)) })
		}
	}
	// Only the checks of the node's service depend on the node.
	const repeated = machine + ` \w+ (Controller|GroupController|Identity|\w*Snapshot|ExpandVolume|ModifyVolume)`
	isRepeated := regexp.MustCompile(repeated).MatchString
	ginkgo.ReportAfterEach(func(report ginkgo.SpecReport) {
		if report.State == ginkgotypes.SpecStateSkipped && !isRepeated(report.FullText()) && !notAdvertised.MatchString(report.Failure.Message) {
			t.Errorf("%s was skipped: %s", report.FullText(), report.Failure.Message)
		}
	})
	gomega.RegisterFailHandler(ginkgo.Fail)
	config, _ := ginkgo.GinkgoConfiguration()
	config.SkipStrings = []string{repeated}
	ginkgo.RunSpecs(t, "csi-sanity", config, ginkgotypes.ReporterConfig{NoColor: true, SilenceSkips: true})
	for _, suite := range suites {
		suite.Finalize()
	}
}
