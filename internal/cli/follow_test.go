//go:build apiserver

package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/cli"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/kit"
)

// started runs a command that goes on until it is interrupted, which must end it well.
func started(t *testing.T, args ...string) io.Reader {
	ctx, interrupt := context.WithCancel(context.Background())
	said, out := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, args, cli.Streams{Out: out, Err: out})
		out.CloseWithError(nil)
	}()
	t.Cleanup(func() {
		interrupt()
		if rest, _ := io.ReadAll(said); <-code != 0 {
			t.Errorf("%s ended badly: %s", args[0], rest)
		}
	})
	return said
}

func clusterViewer(t *testing.T, server *apitest.Server) string {
	return server.User(t, rbacv1.PolicyRule{Verbs: []string{"list"}, APIGroups: []string{"keelson.dev"}, Resources: []string{"storageclusters"}}).Impersonate.UserName
}

func TestWatchFollowsAdviceAndActivity(t *testing.T) {
	server, cluster := connect(t), newCluster("main")
	server.Create(t, cluster)
	reports := json.NewDecoder(started(t, "status", "-w", "-o", "json"))
	var before, after report.Report
	must(t, reports.Decode(&before))

	cluster.Status.Problems = []v1alpha1.Problem{{Code: "CLOCK", Message: "Run NTP"}, {Code: "DOWN", Message: "Put it back", DataAtRisk: true}}
	cluster.Status.Activity = &v1alpha1.Activity{Time: metav1.Now(), WriteBytesPerSecond: 2 << 20, WritesPerSecond: 7, Copies: 90, CopiesBehind: 30}
	kit.SetCondition(cluster, v1alpha1.ConditionDegraded, true, "Unhealthy", "CLOCK: Run NTP | DOWN: Put it back")
	must(t, server.Client.Status().Update(t.Context(), cluster))
	must(t, reports.Decode(&after))
	if len(before.Clusters[0].Items) != 0 || len(after.Clusters[0].Items) != 2 {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
	run(t, nil, "status").prints("Problem: DOWN Put it back Warning: CLOCK Run NTP", "write 2 MiB/s, 7 operations/s", "30 of 90 copies behind")

	cluster.Status.Health = v1alpha1.HealthUnknown
	kit.SetCondition(cluster, v1alpha1.ConditionMeasured, false, "NoAnswer", "")
	kit.SetCondition(cluster, v1alpha1.ConditionDegraded, true, "Unreachable", "No answer")
	kit.SetCondition(cluster, v1alpha1.ConditionReconciling, true, "Echo", "No answer")
	must(t, server.Client.Status().Update(t.Context(), cluster))
	run(t, nil, "status").prints("Problem: Unreachable No answer. `keelson doctor`", "last ones known", "30 GiB raw").omits("operations/s", "Echo")
}

func TestKubectlsFlagsAndCompletion(t *testing.T) {
	server := withDisks(t)
	server.Create(t, newCluster("main"))
	run(t, nil, "status", "--as", clusterViewer(t, server), "-n", "any").prints("StorageCluster main: Ready", "You may not list ClientKeys, Filesystems")
	run(t, nil, "disks", "--as", "nobody").fails(`User "nobody" cannot list`)
	run(t, nil, "__complete", "status", "").prints("main :4")
	run(t, nil, "__complete", "status", "main", "").omits("main")
	run(t, nil, "__complete", "status", "-o", "").prints("json yaml")
	run(t, nil, "__complete", "status", "--context", "").prints("envtest")
	run(t, nil, "__complete", "disk", "wipe", "lvm", "").prints("ext4").omits("lvm", "osd")
}

func TestConsoleAPI(t *testing.T) {
	server := withDisks(t)
	server.Create(t, newCluster("main"))
	server.Create(t, newMember("node1"))
	server.Create(t, newPool("fast", "main"))
	server.Create(t, newPool("stray", "gone"))
	open := func(args ...string) string {
		line, err := bufio.NewReader(started(t, append(args, "ui", "--port", "0")...)).ReadString('\n')
		must(t, err)
		return regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(line)
	}
	admin, viewer := open(), open("--as", clusterViewer(t, server))
	for _, c := range []struct {
		method, url, host string
		code              int
		body              string
	}{
		{"GET", admin + "/", "", 200, "<title>Keelson"},
		{"GET", admin + "/api/v1/status", "localhost:8080", 200, `"format":1`},
		{"GET", admin + "/api/v1/nodes", "[::1]:1", 200, `"name":"node1","clusters":[{"cluster":"main"`},
		{"GET", admin + "/api/v1/disks", "", 200, `"path":"/dev/sdd"`},
		{"GET", admin + "/api/v1/pools", "", 200, `"name":"stray","cluster":"gone"`},
		{"GET", admin + "/api/v1/filesystems", "", 200, "[]"},
		{"GET", admin + "/api/v1/stores", "", 200, "[]"},
		{"GET", admin + "/api/v1/volumes", "", 200, "[]"},
		{"GET", admin + "/api/v1/buckets", "", 200, "[]"},
		{"GET", admin + "/api/v1/secrets", "", 404, `"error"`},
		{"POST", admin + "/api/v1/pools", "", 405, "read-only"},
		{"GET", admin + "/", "example.com", 403, "only as localhost"},
		{"GET", admin + "/api/v1/status", "127.0.0.1.example.com:80", 403, "only as localhost"},
		{"GET", viewer + "/api/v1/status", "", 200, "You may not list"},
		{"GET", viewer + "/api/v1/disks", "", 403, "cannot list"},
		{"GET", viewer + "/api/v1/pools", "", 403, "cannot list"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), c.method, c.url, nil)
		must(t, err)
		request.Host = c.host
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != c.code || !strings.Contains(string(body), c.body) || response.Header.Get("Content-Security-Policy") == "" {
			t.Errorf("%+v: got %s: %s", c, response.Status, body)
		}
	}
	run(t, nil, "ui", "--port", admin[strings.LastIndex(admin, ":")+1:]).fails("give another --port")
}
