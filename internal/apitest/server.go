// Package apitest gives tests a real API server, on loopback, with no nodes and no controllers.
// Tests that use it carry the build tag apiserver.
package apitest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/api/crds"
	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/kit"
)

// Server is a running API server.
type Server struct {
	// Config and Client are an administrator's. The client has no cache.
	Config *rest.Config
	Client client.WithWatch

	env *envtest.Environment
}

var shared struct {
	once   sync.Once
	inMain bool
	server *Server
	err    error
}

// Main is the body of TestMain in a package that uses Shared.
func Main(m *testing.M) {
	shared.inMain = true
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.env.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the API server:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Shared returns the one server of this package's tests, with Keelson's CRDs.
func Shared(t testing.TB) *Server {
	t.Helper()
	if !shared.inMain {
		t.Fatal("apitest.Shared needs apitest.Main in TestMain, which stops the server")
	}
	shared.once.Do(func() {
		if shared.server, shared.err = start(Options{}); shared.err == nil {
			shared.err = shared.server.registerCRDs()
		}
	})
	if shared.err != nil {
		t.Fatalf("starting the API server: %v", shared.err)
	}
	return shared.server
}

// Start returns a server of the test's own, with Keelson's CRDs.
func Start(t testing.TB) *Server {
	t.Helper()
	s := StartEmpty(t)
	if err := s.registerCRDs(); err != nil {
		t.Fatal(err)
	}
	return s
}

// StartEmpty returns a server of the test's own that knows nothing of Keelson.
func StartEmpty(t testing.TB) *Server {
	t.Helper()
	return StartWith(t, Options{})
}

// Options make a server resemble that of a distribution.
type Options struct {
	// Version is a release of Kubernetes, such as kube.Oldest. The default is the lab's.
	Version string
	// Flags are kube-apiserver's, without the dashes.
	Flags map[string]string
}

// StartWith is StartEmpty for a server that differs from the usual one.
func StartWith(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := start(options)
	if err != nil {
		t.Fatalf("starting the API server: %v", err)
	}
	t.Cleanup(func() {
		if err := s.env.Stop(); err != nil {
			t.Errorf("stopping the API server: %v", err)
		}
	})
	return s
}

func start(options Options) (*Server, error) {
	// Only the first call counts, so a test that has set a logger keeps it.
	log.SetLogger(logr.Discard())
	apiServer, etcd, err := supply.APIServerPrograms(context.Background(), options.Version)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	server := &envtest.APIServer{Path: apiServer}
	// Whatever a test's subject sends to a Service stays on loopback.
	server.Configure().Set("service-cluster-ip-range", "127.77.0.0/16")
	for name, value := range options.Flags {
		server.Configure().Set(name, value)
	}
	s := &Server{env: &envtest.Environment{
		ControlPlane: envtest.ControlPlane{APIServer: server, Etcd: &envtest.Etcd{Path: etcd}},
		// Left unset, an environment variable could turn the tests on the developer's own cluster.
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}}
	if s.Config, err = s.env.Start(); err != nil {
		return nil, err
	}
	if s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: scheme}); err != nil {
		return nil, errors.Join(err, s.env.Stop())
	}
	return s, nil
}

func (s *Server) registerCRDs() error {
	all, err := crds.All()
	if err != nil {
		return err
	}
	if err := kit.RegisterCRDs(context.Background(), s.Config, all); err != nil {
		return err
	}
	// Discovery lists a kind a moment after its CRD is established.
	return wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		for _, crd := range all {
			if _, err := s.Client.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(crd.Spec.Names.Kind).GroupKind(), v1alpha1.GroupVersion.Version); err != nil {
				return false, nil
			}
		}
		return true, nil
	})
}

// Kubeconfig returns the path of a file with an administrator's credentials.
func (s *Server) Kubeconfig(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, s.env.KubeConfig, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
