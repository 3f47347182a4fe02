//go:build lab

package e2e_test

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestCephDashboard(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Patch(cluster, "ceph: {dashboard: {enabled: true}}")
	w.Settled(cluster)
	login := w.Secret(v1alpha1.Namespace, "main-dashboard")
	client := w.ServiceClient(nil)
	transport := client.Transport.(*http.Transport)
	transport.TLSClientConfig, transport.DisableKeepAlives = &tls.Config{InsecureSkipVerify: true}, true
	address := &url.URL{Scheme: "https", Host: "main-dashboard.keelson-system.svc"}
	call := func(method, path, token, body string) (string, error) {
		request, err := http.NewRequest(method, address.String()+path, strings.NewReader(body))
		w.Must(err)
		request.Header = http.Header{"Accept": {"application/vnd.ceph.api.v1.0+json"}, "Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		text, err := io.ReadAll(response.Body)
		if response.StatusCode >= http.StatusMultipleChoices {
			err = fmt.Errorf("%s: %.200s", response.Status, text)
		}
		return string(text), errors.Join(err, response.Body.Close())
	}
	logIn := func() string {
		var answer struct{ Token string }
		w.Await(func() error {
			text, err := call("POST", "/api/auth", "", fmt.Sprintf(`{"username": %q, "password": %q}`, login["username"], login["password"]))
			return cmp.Or(err, json.Unmarshal([]byte(text), &answer))
		})
		return answer.Token
	}

	w.Step("the login only reads", func(w *scenario.World) {
		token := logIn()
		w.Must(scenario.Failure(call("GET", "/api/pool/fast", token, "")))
		w.Refused(scenario.Failure(call("DELETE", "/api/pool/fast", token, "")), "403")
		scenario.Equal(w, "the password is in Ceph's log", strings.Contains(w.AsAdmin("ceph log last 10000 debug audit"), login["password"]), false)
	})
	w.Step("the Service follows the active manager, and Chromium shows the cluster", func(w *scenario.World) {
		const selected = `.spec.selector.keelson\.dev/daemon-id`
		system := *w
		system.Namespace = v1alpha1.Namespace
		other := map[string]string{"a": "b", "b": "a"}[system.Field("service/main-dashboard", selected)]
		w.CephSays("mgr stat", `"num_standby": 1`)
		w.Ceph("mgr fail")
		system.FieldIs("service/main-dashboard", selected, other)
		logIn()
		proxy := httputil.NewSingleHostReverseProxy(address)
		proxy.Transport = transport
		front := httptest.NewServer(proxy)
		defer front.Close()
		p := openTab(w.T, front.URL)
		p.holds("#username", "1")
		p.do(chromedp.Focus(chromedp.CSS("#username")))
		p.press(login["username"])
		p.do(chromedp.Focus(chromedp.CSS("#password")))
		p.press(login["password"] + kb.Enter)
		p.shows("body", w.Field(cluster, ".status.id"), `20\.2`)
		p.picture("ceph-dashboard")
	})
	w.Step("it is turned off again", func(w *scenario.World) {
		w.Patch(cluster, "ceph: null")
		w.Await(func() error {
			_, err := w.TryKubectl("-n", v1alpha1.Namespace, "get", "secret", "main-dashboard")
			return scenario.Holds(fmt.Sprint(err), "NotFound")
		})
		w.Await(func() error {
			if services := w.Ceph("mgr services"); strings.Contains(services, "dashboard") {
				return errors.New("the managers still serve " + services)
			}
			return nil
		})
	})
}

func TestActiveServers(t *testing.T) {
	w := scenario.Fresh(t, scenario.TwoNodes)
	w.CephOnNode1()
	w.Settled("Filesystem/shared")
	w.CephSays("mds stat", "shared:1 ", "1 up:standby-replay")
	w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	w.Pod("files", "node2", "files")
	load := w.StartLoad("files")
	for _, active := range []int{2, 1} {
		w.Patch("Filesystem/shared", fmt.Sprint("activeServers: ", active))
		w.Settled("Filesystem/shared")
		w.CephSays("mds stat", fmt.Sprintf("shared:%d ", active), fmt.Sprint(active, " up:standby-replay"))
		w.FieldIs("Filesystem/shared", ".status.servers.total", fmt.Sprint(2*active))
		if load.GoesOn(); active > 1 {
			w.CephSays("tell mds.shared:0 get subtrees", `"distributed_ephemeral_pin": true`)
		}
	}
	w.Step("the servers restart in turn", func(w *scenario.World) {
		// Two edits, so that one of them is likely to begin with the active server.
		for edit := range 2 {
			before := podsOf(w, "mds")
			w.Patch(cluster, fmt.Sprintf("annotations: {mds: {edit: '%d'}}", edit))
			restarted(w, before, "mds")
			w.Settled("Filesystem/shared")
			// A restarted daemon runs for five seconds before the next may stop.
			servers := w.Daemons("mds")
			if apart := servers[0].CreationTimestamp.Sub(servers[1].CreationTimestamp.Time).Abs(); apart < 5*time.Second {
				w.Errorf("the servers have restarted %s apart", apart)
			}
			load.GoesOn()
		}
	})
	load.Stop()
	w.Healthy()
}

func TestPlanOfALossComesTrue(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 4, Disks: 1})
	w.ApplyFile("quickstart.yaml")
	w.Patch(cluster, `ceph: {config: {mon: {mon_osd_down_out_interval: "20"}}}`)
	w.Settled(cluster, "Pool/fast")
	lost := w.NodeWithoutOperator()
	w.Claim("stops", "fast", "1Gi")
	w.Claim("goes-on", "fast", "1Gi")
	w.Launch("stops", lost, "stops")
	w.Pod("goes-on", "node1", "goes-on")
	w.Running("stops")
	w.Write("goes-on", "file", 400)
	var outage report.Outage
	w.Await(func() error {
		w.Must(json.Unmarshal([]byte(w.Keelson("plan", "--lose", lost, "-o", "json")), &outage))
		if data := outage.Clusters[0].Data[0]; data.Rebuilt < 280<<20 {
			return fmt.Errorf("the plan is %+v", data)
		}
		return nil
	})
	w.Log("\n" + w.Keelson("plan", "--lose", lost))
	predicted := outage.Clusters[0].Data[0]
	scenario.Equal(w, "what stops", fmt.Sprintln(predicted.Outcome, len(outage.Claims), outage.Claims[0].Pods), "Protected 1 [{stops "+lost+"}]\n")

	var moved float64
	osd := strings.TrimPrefix(w.Field("storagenode/main."+lost, ".status.devices[0].use.daemon"), "osd.")
	for _, group := range scenario.CephJSON[struct {
		Groups []struct {
			Sum struct {
				Bytes float64 `json:"num_bytes"`
			} `json:"stat_sum"`
		} `json:"pg_stats"`
	}](w, "pg ls-by-osd "+osd).Groups {
		moved += group.Sum.Bytes
	}
	load := w.StartLoad("goes-on")
	w.Must(w.Lab.NodeOff(w.Ctx(), lost))
	w.CephSays("osd stat", "3 up", "3 in")
	w.FieldIs("Pool/fast", ".status.protection", "3 copies by host")
	load.Stop()
	var pool v1alpha1.Pool
	w.Must(json.Unmarshal([]byte(w.Kubectl("get", "pool", "fast", "-o", "json")), &pool))
	for what, figures := range map[string][2]float64{
		"data to move": {float64(predicted.Rebuilt), moved}, "free space": {float64(predicted.Available), pool.Status.Capacity.Available.AsApproximateFloat64()},
	} {
		if w.Logf("%s: predicted %.0f MiB, really %.0f MiB", what, figures[0]/(1<<20), figures[1]/(1<<20)); math.Abs(figures[0]-figures[1]) > figures[1]*0.3 {
			t.Errorf("the plan's %s is off by more than 30%%", what)
		}
	}
}
