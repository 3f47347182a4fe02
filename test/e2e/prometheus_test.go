//go:build lab

package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/test/scenario"
)

// serveOnNode1 runs one of the lab's tools in node1's network until the test ends.
func serveOnNode1(w *scenario.World, tool string, args ...string) {
	program, err := supply.Tool(w.Ctx(), tool)
	w.Must(err)
	var log strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	w.Must(w.Lab.InNetwork("node1", cmd.Start))
	w.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		if err := cmd.Wait(); w.Failed() {
			w.Logf("%s: %v\n%s", tool, err, log.String()[max(0, log.Len()-2000):])
		}
	})
}

func monitoringFile(w *scenario.World, name string) string {
	text, err := os.ReadFile(scenario.Path("internal", "monitoring", name))
	w.Must(err)
	return string(text)
}

// prometheus is a real one, with Keelson's scrape configuration and rules.
type prometheus struct{ client *http.Client }

const prometheusAddress = "127.0.0.1:9090"

func startPrometheus(w *scenario.World) prometheus {
	dir := w.TempDir()
	path, err := w.Lab.Kubeconfig()
	w.Must(err)
	kubeconfig, err := clientcmd.LoadFromFile(path)
	w.Must(err)
	for _, server := range kubeconfig.Clusters {
		server.Server = w.Lab.APIServer()
	}
	w.Must(clientcmd.WriteToFile(*kubeconfig, filepath.Join(dir, "kubeconfig")))
	// It runs in no pod, so it has no service account.
	config := strings.Replace(monitoringFile(w, "scrape.yaml"), "- role:", "- kubeconfig_file: "+filepath.Join(dir, "kubeconfig")+"\n        role:", 1) +
		fmt.Sprintf("global: {scrape_interval: 3s, evaluation_interval: 3s}\nrule_files: [%q]\n", scenario.Path("internal", "monitoring", "alerts.yaml"))
	w.Must(os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(config), 0o600))
	serveOnNode1(w, "prometheus", "--config.file", filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", prometheusAddress)
	p := prometheus{&http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return w.Lab.Dial(ctx, "node1", address)
		},
	}}}
	w.Cleanup(func() {
		if w.Failed() {
			var answer struct {
				Data struct {
					ActiveTargets []struct{ ScrapeURL, Health, LastError string }
				}
			}
			err := p.get("targets", &answer)
			w.Logf("targets: %+v %v", answer.Data.ActiveTargets, err)
		}
	})
	return p
}

func (p prometheus) get(path string, answer any) error {
	response, err := p.client.Get("http://" + prometheusAddress + "/api/v1/" + path)
	if err != nil {
		return err
	}
	return errors.Join(json.NewDecoder(response.Body).Decode(answer), response.Body.Close())
}

// values returns those of a query's series, and an error if it has none or one that is no number.
func (p prometheus) values(query string) ([]string, error) {
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	if err := p.get("query?query="+url.QueryEscape(query), &answer); err != nil {
		return nil, err
	}
	var values []string
	for _, series := range answer.Data.Result {
		values = append(values, strings.Trim(string(series.Value[1]), `"`))
	}
	if all := strings.Join(values, " "); all == "" || strings.Contains(all, "NaN") || strings.Contains(all, "Inf") {
		return nil, fmt.Errorf("%s gives [%s] %s", query, all, answer.Error)
	}
	return values, nil
}

// shows waits until each query has data.
func (p prometheus) shows(w *scenario.World, queries ...string) {
	w.Helper()
	w.Await(func() error {
		var errs []error
		queries = slices.DeleteFunc(slices.Clone(queries), func(query string) bool {
			_, err := p.values(query)
			errs = append(errs, err)
			return err == nil
		})
		return errors.Join(errs...)
	})
}

// dashboardQueries fills in the variables as Grafana does.
func dashboardQueries(w *scenario.World, storageCluster string) []string {
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	w.Must(json.Unmarshal([]byte(monitoringFile(w, "dashboard.json")), &board))
	var queries []string
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$cluster", storageCluster, "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	scenario.Equal(w, "queries found in the dashboard", len(queries), strings.Count(monitoringFile(w, "dashboard.json"), `"expr"`))
	return queries
}
