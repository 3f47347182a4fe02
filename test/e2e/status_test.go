//go:build lab

package e2e_test

import (
	"bufio"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// statusSays waits until `keelson status` matches every pattern, and then requires that it matches none that starts with "!".
func statusSays(w *scenario.World, patterns ...string) {
	w.Helper()
	var out string
	w.Await(func() (err error) {
		out, err = w.TryKeelson("status")
		for _, pattern := range patterns {
			if !strings.HasPrefix(pattern, "!") && !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(out), " ")) {
				err = errors.Join(err, fmt.Errorf("%q is missing", pattern))
			}
		}
		if err != nil {
			return fmt.Errorf("%w from:\n%s", err, out)
		}
		return nil
	})
	w.Log("\n" + out)
	for _, pattern := range patterns {
		if banned, ok := strings.CutPrefix(pattern, "!"); ok && regexp.MustCompile(banned).MatchString(strings.Join(strings.Fields(out), " ")) {
			w.Errorf("the status says %q", banned)
		}
	}
}

const allWell = `main: Ready Health HEALTH_OK \(measured \d+s ago\).* 3 of 3 nodes ready.* pool/fast yes 3 copies by host`

func TestStatusNamesTheCause(t *testing.T) {
	w := scenario.Quickstart(t)
	statusSays(w, allWell)

	w.Step("hosts that were about to join were not asked for", func(w *scenario.World) {
		if w.Told("fast", "Add ", "host") == nil {
			w.Error(w.Kubectl("events", "-A", "--for", "pool/fast"))
		}
	})
	w.Step("half a byte is refused, and ignored where it is stored", func(w *scenario.World) {
		w.Refused(w.TryPut("Pool/tiny", "cluster: main, quota: 500m"), "spec.quota", "such as 500Mi")
		const rules = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/quota/x-kubernetes-validations"
		kept := w.Field("crd/pools.keelson.dev", ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.quota.x-kubernetes-validations")
		w.Kubectl("patch", "crd/pools.keelson.dev", "--type", "json", "-p", `[{"op": "remove", "path": "`+rules+`"}]`)
		w.Await(func() error { return w.TryPut("Pool/tiny", "cluster: main, quota: 500m") })
		w.Kubectl("patch", "crd/pools.keelson.dev", "--type", "json", "-p", `[{"op": "add", "path": "`+rules+`", "value": `+kept+`}]`)
		w.Stalled("Pool/tiny", "spec.quota is 500m", "ignored")
		w.Ready("Pool/tiny")
		w.Must(scenario.Holds(w.Ceph("osd pool get-quota tiny --format json"), `"quota_max_bytes":0`))
		scenario.Equal(w, "the stored quota", w.Field("pool/tiny", ".spec.quota"), "500m")
	})
	w.Step("retained data is listed", func(w *scenario.World) {
		w.Delete("pool/tiny")
		w.Claim("kept", "fast", "1Gi")
		w.Pod("writer", "node1", "kept")
		w.Write("writer", "file", 16)
		volume := w.Bound("kept")
		w.Patch("pv/"+volume, "persistentVolumeReclaimPolicy: Retain")
		w.Delete("pod/writer", "pvc/kept")
		statusSays(w, `RETAINED DATA .* pool/tiny .*apply the Pool again`, "persistentvolume/"+volume+" 1 GiB .*"+w.Namespace+"/kept")
		w.Patch("pv/"+volume, "persistentVolumeReclaimPolicy: Delete")
		w.Put("Pool/tiny", "cluster: main, deletionPolicy: Delete")
		w.Ready("Pool/tiny")
		w.Delete("pool/tiny")
	})
	w.Step("a pulled disk", func(w *scenario.World) {
		disk := lab.DiskPath("node2", "a")
		w.Must(w.Lab.DiskPull(w.Ctx(), "node2", "a"))
		statusSays(w, "OSD_DOWN .*Put back node2:"+disk, "also reports this as OSD_HOST_DOWN", "!Problem: OSD_HOST_DOWN", "!Problem: PG_DEGRADED", "2 of 3 nodes ready", `node2 no [^A-Z]*osd 0/1 1 \(1 missing\)`,
			`pool/fast yes degraded: 2 copies of 3 .* I/O stops`, "!Start node", "!node remove", "!3 copies")
		w.Must(scenario.Holds(w.Field("storagenode/main.node2", ".status.devices[0].link"), disk))
		w.Log(w.Ceph("osd pool stats --format json"))
		w.Must(w.Lab.DiskPush(w.Ctx(), "node2", "a"))
		statusSays(w, allWell)
	})
	w.Step("a planned restart", func(w *scenario.World) {
		// No node has this much, so the restart lasts for as long as the test needs.
		w.Patch(cluster, "resources: {osd: {requests: {memory: 1Pi}}}")
		statusSays(w, `Progress: OSD_DOWN .*Keelson is restarting osd\.\d`, "!Problem: PG_", "!disk replace", "!node remove", "!Start node")
		w.Patch(cluster, "resources: null")
		statusSays(w, allWell)
	})
}

func TestStatusOfGlusterFSWithAPulledDisk(t *testing.T) {
	w := scenario.Fresh(t, lab.DefaultSize)
	w.Put("StorageCluster/gluster", "driver: glusterfs, image: keelson.local/glusterfs:11, profile: Small, storage: [{disks: {pathRegex: 'lab-.*-a$'}}]")
	w.Put("Filesystem/gluster", "cluster: gluster, replicas: 3")
	statusSays(w, `Health Healthy \(measured \d+s ago\)`, "(yes glusterd 1/1 .*){3}", "filesystem/gluster yes 3 copies")
	w.Must(w.Lab.DiskPull(w.Ctx(), "node2", "a"))
	statusSays(w, "BRICK_DOWN .*Put back node2:"+lab.DiskPath("node2", "a"), "2 of 3 nodes ready", "degraded: 2 copies of 3 .* I/O stops", "!Start node", "!node remove")
}

func TestStatusHasAnAge(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	console := w.Command(scenario.Path("bin", "keelson"), "ui", "--port", "0")
	said, err := console.StdoutPipe()
	w.Must(errors.Join(err, console.Start()))
	t.Cleanup(func() { _, _ = console.Process.Kill(), console.Wait() })
	line, err := bufio.NewReader(said).ReadString('\n')
	w.Must(err)
	p := openTab(t, regexp.MustCompile(`http://\S+/`).FindString(line))
	const healthy, unknown = `main Healthy Measured \d+ s ago`, `main Unknown Last known figures, from \d+ (s|min) ago`
	p.shows("#clusters", healthy)
	p.picture("measured")

	t.Log("the console's own server hangs")
	w.Must(console.Process.Signal(syscall.SIGSTOP))
	p.shows("#clusters", unknown, "Not known")
	p.shows("#failure", "Not up to date")
	p.shows("#holders", "fast Pool Unknown")
	p.picture("console-hung")
	w.Must(console.Process.Signal(syscall.SIGCONT))
	p.shows("#clusters", healthy)

	t.Log("a paused cluster is still measured, and says when no manager gives figures")
	w.Kubectl("annotate", cluster, v1alpha1.AnnotationPaused+"=true")
	w.Is(cluster, v1alpha1.ConditionReconciling, false, "Paused")
	w.Kubectl("-n", v1alpha1.Namespace, "scale", "deploy", "-l", v1alpha1.LabelDaemon+"=mgr", "--replicas", "0")
	statusSays(w, "main: Unknown", "no active manager", "last ones known, from", "mgr 0/2", "!HEALTH_OK")
	p.shows("#clusters", unknown)
	w.Kubectl("annotate", cluster, v1alpha1.AnnotationPaused+"-")
	statusSays(w, allWell)

	t.Log("the operator hangs, and has no standby")
	w.ScaleOperator(1)
	operator := w.OperatorPod()
	w.Signal(operator, "STOP")
	statusSays(w, "main: Unknown Health Unknown", "NotMeasured|OperatorDown", "pool/fast unknown", "!HEALTH_OK", "!nodes ready")
	w.Log("\n" + w.Kubectl("get", "storageclusters"))
	p.shows("#clusters", unknown)
	p.picture("operator-hung")
	w.CrashOperator()
	statusSays(w, allWell)

	t.Log("the operator's node loses power")
	node := w.OperatorPod().Spec.NodeName
	w.Must(w.Lab.NodeOff(w.Ctx(), node))
	p.shows("#map", node+" Down")
	// The overview is read apart from the map, and must not wait for the next operator.
	w.Within(8*time.Second, func() error {
		text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](`document.querySelector("#clusters").innerText`))
		if strings.Contains(text, "Healthy") || strings.Contains(text, "3 of 3") {
			return errors.New("beside a node that is down, the console says: " + text)
		}
		return err
	})
	statusSays(w, node+" no", "!HEALTH_OK", "!3 of 3 nodes")
	p.picture("node-off")
	statusSays(w, `measured \d+s ago`, "Start "+node+", or run `keelson node remove`", "degraded: 2 copies of 3 .* I/O stops", "!disk replace")
	p.shows("#holders", "fast Pool Degraded degraded: 2 copies of 3 .* I/O stops without")
	p.picture("node-off-noticed")

	t.Log("Kubernetes cannot be reached")
	w.Must(w.Lab.StopKubernetes(w.Ctx()))
	p.shows("#clusters", unknown)
	p.shows("#failure", "Not up to date")
}
