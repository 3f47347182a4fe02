//go:build lab

// Package scenario drives Keelson on the lab as its users do: through manifests, pods and the programs in bin/.
package scenario

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/program"
)

var keep = flag.Bool("keep", false, "start from the quickstart of a lab that is running, and leave the lab up")

// quickstartIsUp is true while the running lab holds a sound quickstart that the next test can share.
var quickstartIsUp bool

// World is one test's view of the lab.
type World struct {
	*testing.T
	Lab    *lab.Lab
	Config *rest.Config
	Client client.Client
	// Namespace holds the test's claims and pods.
	Namespace string
	// Cluster is the one that Ceph talks to.
	Cluster string

	isSiteB bool
}

// Path is that of a file in the repository. Tests run two folders below its top.
func Path(elem ...string) string {
	path, err := filepath.Abs(filepath.Join(append([]string{"..", ".."}, elem...)...))
	if err != nil {
		panic(err)
	}
	return path
}

// Main runs a package's tests and takes the lab down.
func Main(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	flag.Parse()
	quickstartIsUp = *keep
	code := m.Run()
	if !*keep {
		l, err := lab.Open(Path("bin"), io.Discard)
		if err == nil {
			err = l.Down(context.Background())
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func open(t *testing.T) *World {
	w := &World{T: t, Namespace: "default", Cluster: "main"}
	var err error
	w.Lab, err = lab.Open(Path("bin"), io.Discard)
	w.Must(err)
	return w
}

// Bare starts a new lab without Keelson.
func Bare(t *testing.T, size lab.Size) *World {
	w := open(t)
	w.up(size)
	return w
}

func (w *World) up(size lab.Size) {
	quickstartIsUp = false
	w.Must(w.Lab.Up(w.Context(), size))
	w.connect()
	w.Cleanup(w.explainFailure)
	if size.VMs > 0 {
		w.allowForMachine()
	}
}

// SiteB returns the second site of a lab that has two.
func (w *World) SiteB() *World {
	other := *w
	other.isSiteB = true
	var err error
	other.Lab, err = w.Lab.Site("b")
	w.Must(err)
	other.connect()
	w.Cleanup(other.explainFailure)
	return &other
}

// RenewSite destroys this site with its disks, and installs Keelson on a new one.
func (w *World) RenewSite() {
	w.Helper()
	w.Must(w.Lab.SiteRenew(w.Context()))
	w.connect()
	w.Keelson("install")
}

// During returns this World for use within a step of another's.
func (w *World) During(step *World) *World {
	inner := *w
	inner.T = step.T
	return &inner
}

// Fresh starts a new lab and installs Keelson.
func Fresh(t *testing.T, size lab.Size) *World {
	w := Bare(t, size)
	w.Keelson("install")
	return w
}

// Quickstart gives a lab with examples/quickstart.yaml applied and a namespace of the test's own. Tests
// share it one after another until one fails or calls Spoil, so each must leave it as it found it.
func Quickstart(t *testing.T) *World {
	w := open(t)
	if _, err := w.Lab.Kubeconfig(); err != nil || !quickstartIsUp {
		w.Must(w.Lab.Up(t.Context(), lab.DefaultSize))
		w.connect()
		w.Keelson("install")
	}
	quickstartIsUp = true
	w.connect()
	w.Namespace = "test-" + strings.ToLower(rand.Text()[:6])
	t.Cleanup(func() {
		if quickstartIsUp = quickstartIsUp && !t.Failed(); t.Failed() {
			w.explainFailure()
		} else if quickstartIsUp {
			w.Empty()
		}
	})
	w.Kubectl("create", "namespace", w.Namespace)
	w.ApplyFile("quickstart.yaml")
	w.Ready("StorageCluster/main", "Pool/fast")
	return w
}

// Spoil says that the next test needs a lab of its own.
func (w *World) Spoil() { quickstartIsUp = false }

func (w *World) connect() {
	path, err := w.Lab.Kubeconfig()
	w.Must(err)
	w.Config, err = clientcmd.BuildConfigFromFlags("", path)
	w.Must(err)
	w.Config.QPS = -1
	scheme, err := program.Scheme()
	w.Must(err)
	w.Client, err = client.New(w.Config, client.Options{Scheme: scheme})
	w.Must(err)
}

// Step runs one part of a scenario, and ends the scenario if it fails.
func (w *World) Step(name string, step func(w *World)) {
	w.Helper()
	if !w.Run(name, func(t *testing.T) {
		inner := *w
		inner.T = t
		step(&inner)
	}) {
		w.FailNow()
	}
}

// Ctx also lasts through a test's clean-up.
func (w *World) Ctx() context.Context { return context.WithoutCancel(w.Context()) }

// Must ends the test on an error.
func (w *World) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// Equal ends the test unless the two are the same.
func Equal[T comparable](w *World, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Holds returns an error unless text has every part.
func Holds(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from: %s", part, text)
		}
	}
	return nil
}

// patience is generous, for a slow machine.
var patience = flag.Duration("patience", 4*time.Minute, "how long a scenario waits for anything")

// AddPatience lengthens every wait of a package's scenarios. It is for TestMain, before the flags are read.
func AddPatience(more time.Duration) { *patience += more }

// Patience is how long a scenario waits for anything.
func Patience() time.Duration { return *patience }

// Await repeats check until it passes.
func (w *World) Await(check func() error) {
	w.Helper()
	w.Within(*patience, check)
}

// Within is Await for what the product promises to do in a set time.
func (w *World) Within(limit time.Duration, check func() error) {
	w.Helper()
	for start := time.Now(); ; time.Sleep(min(200*time.Millisecond+time.Since(start)/20, 2*time.Second)) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > limit {
			w.Fatalf("after %s: %v", limit, err)
		}
	}
}

func (w *World) explainFailure() {
	if !w.Failed() {
		return
	}
	for _, line := range []string{
		"get storageclusters,storagenodes,pools,filesystems,objectstores,buckets", "get pods,pvc -o wide", "get events -A --field-selector type=Warning",
		`get storageclusters,storagenodes -o custom-columns=NAME:.metadata.name,WORK:.status.conditions[?(@.type=="Reconciling")].message`,
		"-n keelson-system get pods -o wide", "-n keelson-system logs -l app.kubernetes.io/name=keelson-operator --tail 8",
	} {
		out, err := w.TryKubectl(strings.Fields(line)...)
		w.Logf("kubectl %s: %v\n%s", line, err, out)
	}
	// A cluster without Ceph, or without a manager, lists no crashes.
	listed, _ := w.TryCeph("crash ls-new --connect-timeout 10 --format json")
	var crashes []json.RawMessage
	if json.Unmarshal([]byte(listed), &crashes) == nil {
		for _, crash := range crashes {
			w.Logf("a daemon has crashed: %s", crash)
		}
	}
}

// Share says that this test's lab holds a sound quickstart, which the next can use.
func (w *World) Share() { quickstartIsUp = !w.Failed() }

// With starts a new lab whose image holds the programs in another folder, and installs those.
func With(t *testing.T, size lab.Size, programs string) *World {
	w := open(t)
	w.Must(os.Symlink(Path("bin", "keelson-lab"), filepath.Join(programs, "keelson-lab")))
	var err error
	w.Lab, err = lab.Open(programs, io.Discard)
	w.Must(err)
	w.up(size)
	w.Keelson("install")
	return w
}
