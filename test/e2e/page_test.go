//go:build lab || browser

package e2e_test

import (
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/kit"
)

const markup = `<img src="x" onerror="document.title='run'"><b>bold</b>`

func ready[T kit.Object](obj T) T {
	obj.CommonStatus().ObservedGeneration = 1
	kit.SetCondition(obj, v1alpha1.ConditionReady, true, kit.ReasonReady, "")
	return obj
}

// largeCluster writes the objects of 25 nodes with 20 disks each, which no lab could hold.
func largeCluster(t *testing.T, server *apitest.Server) *v1alpha1.StorageCluster {
	amount := resource.MustParse
	named := func(format string, args ...any) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: fmt.Sprintf(format, args...)}
	}
	for n := range 25 {
		node := fmt.Sprintf("node%02d", n)
		member := ready(&v1alpha1.StorageNode{ObjectMeta: named("big.%s", node), Spec: v1alpha1.StorageNodeSpec{Cluster: "big", Node: node}})
		for d := range 20 {
			disk := &v1alpha1.Disk{ObjectMeta: named("%s.d%d", node, d), Status: v1alpha1.DiskStatus{
				Node: node, Path: fmt.Sprintf("/dev/sd%c", 'a'+d), Size: amount("4Ti"), State: v1alpha1.DiskInUse, Serial: fmt.Sprint("S", n, "-", d, "Z"),
			}}
			switch osd := n*20 + d; d {
			case 0:
				disk.Status.State, disk.Status.Reason, disk.Status.Model, disk.Status.Message = v1alpha1.DiskUnavailable, "Filesystem", markup, markup
			case 19:
				disk.Status.State = v1alpha1.DiskAvailable
			default:
				member.Status.Daemons = append(member.Status.Daemons, v1alpha1.DaemonStatus{Type: "osd", ID: fmt.Sprint(osd), Running: osd != 147})
				member.Status.Devices = append(member.Status.Devices, v1alpha1.Device{
					ID: disk.Name, Disk: disk.Name, Path: disk.Status.Path, Size: disk.Status.Size,
					Use: &v1alpha1.DeviceUse{Daemon: fmt.Sprint("osd.", osd), Up: osd != 147, Percent: int32(45 + osd*7%41)},
				})
			}
			server.Create(t, disk)
		}
		server.Create(t, member)
	}
	for i := range 60 {
		server.Create(t, &corev1.PersistentVolume{ObjectMeta: named("pvc-%d", i), Spec: corev1.PersistentVolumeSpec{
			Capacity: corev1.ResourceList{corev1.ResourceStorage: amount("1Ti")}, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: fmt.Sprintf("data-%02d", i)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.CSIDriver, VolumeHandle: fmt.Sprint("1:b:big:fast:pvc-", i)}},
		}})
	}
	server.Create(t, ready(&v1alpha1.Pool{ObjectMeta: named("fast"), Spec: v1alpha1.PoolSpec{Cluster: "big"}, Status: v1alpha1.PoolStatus{StorageClass: "fast", DataStatus: v1alpha1.DataStatus{
		Replicas: 3, Protection: "3 copies by host", Capacity: &v1alpha1.Capacity{Total: amount("570Ti"), Used: amount("390Ti"), Available: amount("180Ti")},
	}}}))
	cluster := ready(&v1alpha1.StorageCluster{ObjectMeta: named("big"), Spec: v1alpha1.StorageClusterSpec{Driver: "ceph", Image: "ceph"}, Status: v1alpha1.StorageClusterStatus{
		Health: "HEALTH_WARN", Capacity: &v1alpha1.Capacity{Total: amount("1800Ti"), Used: amount("1170Ti"), Available: amount("630Ti")},
		Daemons:    []v1alpha1.DaemonCount{{Type: "osd", Up: 449, Total: 450}},
		Problems:   []v1alpha1.Problem{{Code: "OSD_DOWN", Message: "osd.147 is down; run `keelson disks`. " + markup, DataAtRisk: true}},
		Activity:   &v1alpha1.Activity{Time: metav1.Now(), WriteBytesPerSecond: 3 << 30, WritesPerSecond: 900, Copies: 1000, CopiesBehind: 250, RecoveryBytesPerSecond: 1 << 30},
		MeasuredAt: new(metav1.Now()),
		Retained:   &v1alpha1.Retained{Count: 3, Items: []v1alpha1.RetainedItem{{Kind: "Pool", Name: "old", Size: new(amount("2Ti"))}}},
	}})
	kit.SetCondition(cluster, v1alpha1.ConditionMeasured, true, "Measured", "")
	server.Create(t, cluster)
	return cluster
}

// TestConsolePage needs no lab: the tag browser runs it alone.
func TestConsolePage(t *testing.T) {
	const focused, background = "document.activeElement.ariaLabel ?? document.activeElement.innerText", "getComputedStyle(document.body).backgroundColor"
	server := apitest.Start(t)
	url, stop := startConsole(t, server.Kubeconfig(t))
	p := openTab(t, url)
	p.shows("#clusters", "no StorageCluster yet")

	cluster := largeCluster(t, server)
	p.do(chromedp.Reload())
	p.holds("#map .tile", "500")
	p.holds("#map .tile.available", "25")
	p.shows("#clusters", "big Needs attention", "Data at risk OSD_DOWN osd.147 is down", "3 GiB/s 900 writes/s", "75% in place", "Usable free space 180 TiB in fast .*1.1 PiB of 1.8 PiB")
	p.shows("#holders", "fast Pool Ready 3 copies by host 180 TiB 390 TiB of 570 TiB 156 TiB free")
	p.shows("#retained-part", "old Pool 2 TiB apply the Pool again", "And 2 others")
	p.shows("#detail", "node07 /dev/sdh, 4 TiB, down", "osd.147")
	p.holds("#volumes tbody tr", "20")
	p.picture("large-light")

	t.Log("the keyboard reaches every control, and the map is one stop")
	for _, stop := range []string{"Skip", "Overview", "Nodes", "Storage", "Claims", "Backups", "Sites", "Filter", "Dark", "node07 /dev/sdh", "Show all 60"} {
		p.press(kb.Tab)
		p.has(focused, "^"+stop)
	}
	p.press(kb.Enter)
	p.holds("#volumes tbody tr", "60")
	p.has(focused, "Show the first 20")
	p.do(chromedp.Focus(chromedp.CSS(`#map [tabindex="0"]`)))
	for _, move := range [][2]string{{kb.ArrowRight, "node07 /dev/sdi"}, {kb.ArrowDown, "node08 /dev/sda"}, {kb.End, "node24 /dev/sdt"}, {kb.Home, "node00 /dev/sda"}} {
		p.press(move[0])
		p.has(focused, "^"+move[1])
	}

	t.Log("names stay text")
	p.shows("#detail", regexp.QuoteMeta(markup))
	p.shows("#clusters", regexp.QuoteMeta(markup))
	p.holds("main img, main p b", "0")

	t.Log("the other site is shown, with its lag")
	peer := &v1alpha1.Peer{ObjectMeta: metav1.ObjectMeta{Name: "b"}, Spec: v1alpha1.PeerSpec{Cluster: "big", SecretName: "b"}}
	mirror := &v1alpha1.Mirror{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Spec: v1alpha1.MirrorSpec{Peer: "b", Role: v1alpha1.RolePrimary}}
	kit.SetCondition(peer, v1alpha1.ConditionReady, false, "PeerUnreachable", "10.0.0.1:3300 does not answer")
	kit.SetCondition(mirror, v1alpha1.ConditionReady, true, "Ready", "")
	kit.SetCondition(mirror, v1alpha1.ConditionDegraded, true, "Lagging", "It is behind with data")
	mirror.Status.State, mirror.Status.LastSync = v1alpha1.MirrorPrimary, new(metav1.NewTime(time.Now().Add(-time.Hour)))
	server.Create(t, peer)
	server.Create(t, mirror)
	p.shows("#peers", "b Not ready 10.0.0.1:3300 does not answer big")
	p.shows("#mirrors", `default/shop Lagging It is behind with data Primary b 0 6\d minutes ago`)
	p.must(errors.Join(server.Client.Delete(t.Context(), peer), server.Client.Delete(t.Context(), mirror)))

	t.Log("a change arrives by itself, and the focus stays")
	cluster.Status.Problems, cluster.Status.Activity, cluster.Status.Daemons[0].Up = nil, nil, 450
	p.must(server.Client.Status().Update(t.Context(), cluster))
	member := &v1alpha1.StorageNode{ObjectMeta: metav1.ObjectMeta{Name: "big.node07"}}
	server.Refresh(t, member)
	member.Status.Daemons[6].Running = true
	p.must(server.Client.Status().Update(t.Context(), member))
	disk := &v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Name: "node00.d0"}}
	server.Refresh(t, disk)
	disk.Status.State = v1alpha1.DiskAvailable
	p.must(server.Client.Status().Update(t.Context(), disk))
	p.shows("#clusters", `big Healthy Measured \d+ (s|min) ago`, "Peak 3 GiB/s")
	p.has(focused, "^node00 /dev/sda, 4 TiB, available")

	t.Log("the filter")
	p.slash()
	p.press("s12-7z")
	p.holds("#map .tile", "1")
	p.shows("#detail", "node12 /dev/sdh")
	p.shows("#volumes", "None matches")
	p.press(kb.Escape)
	p.holds("#map .tile", "500")
	took, err := chromedp.Run(p.ctx, chromedp.Evaluate[float64](`{
		const filter = document.getElementById("filter"), type = (text) => { filter.value = text; filter.dispatchEvent(new Event("input")); return document.body.offsetHeight; };
		Math.min(...[1, 2, 3].map(() => { type("nothing"); const start = performance.now(); type(""); return performance.now() - start; }));
	}`))
	p.must(err)
	if t.Logf("500 disks are drawn and laid out in %.0f ms", took); time.Duration(took)*time.Millisecond > 5*time.Second {
		t.Error("that is too slow")
	}

	t.Log("dark follows the system, and the button overrides it")
	p.has(background, `rgb\(243`)
	p.prefer("dark")
	p.has(background, `rgb\(15,`)
	p.picture("large-dark")
	p.do(chromedp.Focus(chromedp.CSS("#theme")))
	p.press(kb.Enter)
	p.has(background, `rgb\(243`)

	t.Log("a narrow window needs no sideways scrolling")
	p.do(chromedp.EmulateViewport(390, 800))
	p.has("document.documentElement.scrollWidth <= innerWidth", "true")
	p.has(`[...document.querySelectorAll(".table")].every((table) => table.scrollWidth <= table.clientWidth)`, "true")
	p.slash()
	p.press("node07")
	p.picture("narrow")
	p.hadNoFault()

	t.Log("the page says when it is out of date")
	stop()
	p.shows("#failure", "Not up to date.*keelson ui does not answer")
	p.holds("#failure p", "1")
	p.shows("#clusters", "big Unknown Last known figures")
}
