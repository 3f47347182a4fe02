//go:build lab

package e2e_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestConsoleOnTheLab(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Namespace = "shop"
	w.Kubectl("create", "namespace", w.Namespace)
	w.ApplyFile("filesystem.yaml")
	w.ApplyFile("objectstore.yaml")
	w.Patch("StorageCluster/main", `storage: [{disks: {pathRegex: "lab-.*-a$|lab-node2-b$"}}]`)
	kubeconfig, err := w.Lab.Kubeconfig()
	w.Must(err)
	url, _ := startConsole(t, kubeconfig)
	p := openTab(t, url)

	w.Claim("database", "fast", "4Gi")
	w.Claim("huge", "fast", "2Pi")
	w.Claim("uploads", "shared", "2Gi", scenario.Mode(corev1.ReadWriteMany))
	w.Launch("web", "node3", "uploads")
	w.Pod("postgres", "node1", "database")
	w.Must(w.OpenBucket("photos").Put("cat", "a picture"))
	w.Write("postgres", "table", 256)
	load := w.StartLoad("postgres")

	p.shows("#clusters", `main Healthy`, `osd 4/4`, `[1-9][\d.]* [KM]iB/s [1-9]\d* writes?/s`)
	p.shows("#holders", `fast Pool Ready 3 copies by host \S+ GiB \S+ MiB of \S+ GiB \S+ GiB free, with less protection`, "shared Filesystem Ready", "s3 ObjectStore Ready")
	p.shows("#volumes", "shop/database Bound 4 GiB RWO Pool fast postgres on node1", "shop/uploads Bound 2 GiB RWX Filesystem shared web on node3")
	p.shows("#volumes", `^Claim .*? I/O Last backup shop/huge Pending a volume has at most 1Pi.* postgres on node1 [2-9]\d\d(\.\d)? MiB (read .*)?write \d+/s`)
	p.shows("#buckets", "Last backup shop/photos Ready .* None")
	p.holds("#map .tile.available", "2")
	p.shows("#detail", `% full.*osd\.\d`)
	status := onTerminal(w, "status")
	w.Log(status)
	w.Must(scenario.Holds(status, "Clients", "GiB degraded", "objectstore/s3"))
	p.picture("healthy")

	w.Must(w.Lab.DiskPull(w.Ctx(), "node2", "b"))
	p.shows("#clusters", "Needs attention", "OSD_DOWN", "Data at risk", `\d+% in place`)
	p.holds("#map .tile.faulty", "1")
	p.shows("#detail", "node2 .* missing.*by-id/lab-node2-b")
	p.slash()
	p.press("node2:" + lab.DiskPath("node2", "b"))
	p.holds("#map .tile", "1")
	p.press(kb.Escape + "pending")
	p.holds("#volumes tbody tr", "1")
	p.press(kb.Escape)
	w.Log(onTerminal(w, "status"))
	w.Ready("ObjectStore/s3", "Bucket/photos")
	p.shows("#buckets", "shop/photos Ready")
	p.picture("degraded")
	p.prefer("dark")
	p.picture("degraded-dark")
	p.hadNoFault()

	w.Must(w.Lab.DiskPush(w.Ctx(), "node2", "b"))
	load.Stop()
	w.CephSays("osd stat", "4 up")
	w.Must(scenario.Holds(onTerminal(w, "disk remove --yes "+lab.DiskPath("node2", "b")), "Moving data █", "%", "Done."))
}

func TestConsoleOnTheLabWithOtherDrivers(t *testing.T) {
	w := scenario.Fresh(t, lab.DefaultSize)
	w.ApplyFile("glusterfs.yaml")
	w.Put("StorageCluster/nfs", nfsServer)
	w.Put("Filesystem/nfs", "cluster: nfs")
	kubeconfig, err := w.Lab.Kubeconfig()
	w.Must(err)
	url, _ := startConsole(t, kubeconfig)
	p := openTab(t, url)
	w.Ready("Filesystem/gluster", "Filesystem/nfs")
	w.Log(w.Keelson("status"))
	p.shows("#holders", "gluster Filesystem in gluster Ready 3 copies .* with less protection", "Data is lost with node1")
	p.holds("#map .tile.used", "4")
	p.picture("drivers")
	p.hadNoFault()

	// Whether the NFS volume can be mounted depends on this machine's kernel.
	out, _ := w.TryKeelson("doctor", "--timeout", "25s")
	w.Log(out)
	w.Must(scenario.Holds(strings.Join(strings.Fields(out), " "), "4 of 4", "gluster wrote 4 MiB"))
}
