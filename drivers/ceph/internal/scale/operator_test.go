//go:build apiserver

package scale_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	runtimemetrics "runtime/metrics"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"keelson.dev/keelson/drivers/ceph"
	cephclient "keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/sim/simlink"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/operator"
)

// The operator is this program again, so that its memory is its own. These tell it where to go.
const envKubeconfig, envCeph = "KEELSON_SCALE_KUBECONFIG", "KEELSON_SCALE_CEPH"

// envProfile may hold the address at which it serves Go's profiles.
const envProfile = "KEELSON_SCALE_PROFILE"

// account is what the operator says of itself.
type account struct {
	// Writes are those to Kubernetes since the last account.
	Writes []string
	// Passes counts by controller.
	Passes map[string]int
	// Live is how many bytes of the heap the last collection found in use.
	Live uint64
}

// beOperator gives an account for each line of its input, and ends with that.
func beOperator() error {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv(envKubeconfig))
	if err != nil {
		return err
	}
	config, writes := apitest.RecordWrites(config)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
			runtimemetrics.Read(live)
			a := account{Writes: writes.Take(), Passes: map[string]int{}, Live: live[0].Value.Uint64()}
			// What could be gathered will do.
			families, _ := metrics.Registry.Gather()
			for _, family := range families {
				for _, m := range family.Metric {
					if family.GetName() == "controller_runtime_reconcile_total" {
						a.Passes[m.Label[0].GetValue()] += int(m.Counter.GetValue())
					}
				}
			}
			fmt.Printf("%s\n", encoded(a))
		}
	}()
	simulated := remote{os.Getenv(envCeph), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	return operator.Run(ctx, operator.Config{Kubernetes: config, ProfileAddress: os.Getenv(envProfile)}, ceph.Driver{Dial: func() cephclient.Connection { return simlink.New(simulated) }})
}

// process is a running operator.
type process struct {
	*exec.Cmd
	t      *testing.T
	input  io.Writer
	output *json.Decoder
	stop   func()
}

func startOperator(t *testing.T, kubeconfig, ceph string) *process {
	p := &process{Cmd: exec.Command(os.Args[0]), t: t}
	p.Env, p.Stderr = append(os.Environ(), envKubeconfig+"="+kubeconfig, envCeph+"="+ceph), os.Stderr
	input, inputErr := p.StdinPipe()
	output, outputErr := p.StdoutPipe()
	must(t, errors.Join(inputErr, outputErr, p.Start()))
	p.input, p.output = input, json.NewDecoder(output)
	p.stop = sync.OnceFunc(func() { must(t, errors.Join(input.Close(), p.Wait())) })
	t.Cleanup(p.stop)
	return p
}

func (p *process) account() (a account) {
	_, err := fmt.Fprintln(p.input)
	must(p.t, errors.Join(err, p.output.Decode(&a)))
	return a
}

// memory returns a field of the kernel's status of the process, in MiB.
func (p *process) memory(field string) (mebibytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	_, scanErr := fmt.Sscan(rest, &mebibytes)
	must(p.t, errors.Join(err, scanErr))
	return mebibytes / 1024
}
