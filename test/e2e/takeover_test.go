//go:build lab

package e2e_test

import (
	"bufio"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestTakeoverOnThePodNetwork(t *testing.T)  { takeOver(t, "") }
func TestTakeoverOnTheHostNetwork(t *testing.T) { takeOver(t, "host") }

// takeoverUntil runs `keelson takeover rook`, and kills it a moment after it has said a text. Without one it must finish.
func takeoverUntil(w *scenario.World, text string, args ...string) {
	w.Helper()
	cmd := w.Command(scenario.Path("bin", "keelson"), append([]string{"takeover", "rook", "--yes", "--timeout", scenario.Patience().String()}, args...)...)
	said, err := cmd.StderrPipe()
	w.Must(errors.Join(err, cmd.Start()))
	killed := false
	for lines := bufio.NewScanner(said); lines.Scan(); {
		w.Log(time.Now().Format(time.TimeOnly), lines.Text())
		if text != "" && !killed && strings.Contains(lines.Text(), text) {
			killed = true
			time.AfterFunc(6*time.Second, func() { _ = cmd.Process.Kill() })
		}
	}
	if err := cmd.Wait(); !killed {
		w.Must(err)
		scenario.Equal(w, "what it never said", text, "")
	}
}

// placementOf lists the OSDs that each placement group belongs on.
func placementOf(table string) string {
	var groups []string
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 2 && strings.HasPrefix(fields[2], "[") {
			groups = append(groups, fields[0]+fields[2])
		}
	}
	return strings.Join(slices.Sorted(slices.Values(groups)), " ")
}

// rooksObjects lists all in Rook's namespace that a takeover changes, and the way back must restore.
func rooksObjects(w *scenario.World) string {
	return inRook(w).Kubectl("get", "cephclusters,cephblockpools,cephfilesystems,cephobjectstores,secrets,configmaps,services,deployments", "-o",
		"custom-columns=:.metadata.name,:.metadata.finalizers,:.metadata.ownerReferences[*].uid,:.spec.replicas,:.spec.clusterIP,:.spec.cleanupPolicy.confirmation")
}

func takeOver(t *testing.T, provider string) {
	const groups, service = "pg dump pgs_brief", "rook-ceph-rgw-objects"
	w := scenario.Bare(t, lab.Size{Nodes: 3, Disks: 1})
	startRook(w, provider)
	w.Keelson("install")
	// With three hosts, the erasure-coded pool can spare a chunk only if it is told to.
	askRooksCeph(w, "osd pool set coded min_size 2")
	startRooksClient(w)
	photos := w.OpenClaimedBucket("photos", inRook(w).Field("service/"+service, ".spec.clusterIP"))
	w.Must(photos.Put("first", "a picture"))
	stopPhotos := photos.StartLoad()
	var placement, objects, manifests string

	w.Step("the check names obstacles, and writes nothing", func(w *scenario.World) {
		w.Await(func() (err error) {
			manifests, err = w.TryKeelson("takeover", "rook", "--check")
			return err
		})
		w.Must(scenario.Holds(manifests, "existing: coded", "existingMetadataPool: headers", "existing: files", "existing: objects"))
		placement, objects = placementOf(askRooksCeph(w, groups)), rooksObjects(w)
		w.Must(scenario.Holds(placement, "1.0["))
		inRook(w).Kubectl("label", "deployment/rook-ceph-operator", "helm.toolkit.fluxcd.io/name=rook")
		w.Refused(scenario.Failure(w.TryKeelson("takeover", "rook", "--yes")), "Flux's HelmRelease rook", "nothing has been changed")
		inRook(w).Kubectl("label", "deployment/rook-ceph-operator", "helm.toolkit.fluxcd.io/name-")
		scenario.Equal(w, "Rook's objects", rooksObjects(w), objects)
		scenario.Equal(w, "Keelson's objects", w.Kubectl("get", "storageclusters", "-o", "name"), "")
	})
	w.Step("a takeover that is killed gives the cluster back", func(w *scenario.World) {
		takeoverUntil(w, "Replacing osd.")
		takeoverUntil(w, "", "--back")
		w.Await(func() error { return scenario.Holds(rooksObjects(w), objects) })
		scenario.Equal(w, "Keelson's objects", w.Kubectl("get", "storageclusters,storagenodes,pools", "-o", "name"), "")
		rooksClientGoesOn(w)
	})
	w.Step("it goes on after each kill", func(w *scenario.World) {
		w.Await(func() error { return scenario.Failure(w.TryKeelson("takeover", "rook", "--check")) })
		for _, step := range []string{"Making Keelson's objects", "Replacing mds.", "Replacing mon."} {
			takeoverUntil(w, step)
			if strings.HasPrefix(step, "Making") {
				inRook(w).Patch("CephCluster/main", "cleanupPolicy: {confirmation: yes-really-destroy-data}")
			}
		}
		w.Refused(scenario.Failure(w.TryKeelson("takeover", "rook", "--back")), "point of no return")
		takeoverUntil(w, "")
		w.Settled(cluster, "Pool/blocks", "Pool/coded", "Filesystem/files", "ObjectStore/objects")
		// A manager that has just started lists no OSDs.
		w.Await(func() error { return scenario.Holds(placementOf(w.Ceph(groups)), placement) })
		rooksClientGoesOn(w)
	})
	w.Step("Rook is removed, and the manifests are applied as from Git", func(w *scenario.World) {
		inRook(w).Delete("deployment/rook-ceph-operator")
		for name := range strings.FieldsSeq(w.Kubectl("get", "crds", "-o", "name")) {
			if strings.HasSuffix(name, ".ceph.rook.io") || strings.HasSuffix(name, ".objectbucket.io") {
				w.Delete(name)
			}
		}
		applyEverywhere(w, manifests)
		scenario.Equal(w, "what runs in Rook's namespace", inRook(w).Kubectl("get", "pods,pdb", "-o", "name"), "pod/client")
		inRook(w).In("client", "python3 -c 'import urllib.request; urllib.request.urlopen(\"http://"+service+".rook-ceph.svc\")'")
		w.Must(w.OpenClaimedBucket("photos", w.Kubectl("-n", v1alpha1.Namespace, "get", "service", service, "-o", "jsonpath={.spec.clusterIP}")).Has("first", "a picture"))
		w.Log("S3 requests that failed:", stopPhotos(w))
		w.Log("The longest round of block and file I/O took", rooksClientSays(w, "longest", 0), "s")
		readsAgain(w, useBothKinds(w, "node1", ""))
	})
	w.Step("a drain, a new disk and a new key work as on any cluster", func(w *scenario.World) {
		w.Must(tryDrain(w, "node2", scenario.Patience()))
		rooksClientGoesOn(w)
		w.Kubectl("uncordon", "node2")
		// Until node2 has caught up, some chunks of the erasure-coded pool cannot do without node3.
		osdOn(w, "node2", "a")
		w.Is("StorageNode/main.node3", v1alpha1.ConditionDrainable, true)
		w.Is("Pool/coded", v1alpha1.ConditionDegraded, false)
		osd, device := osdOn(w, "node3", "a")
		w.Must(w.Lab.DiskPull(w.Ctx(), "node3", "a"))
		w.CephSays("osd tree down", "host node3")
		w.Keelson("disk", "replace", "--yes", device)
		w.Must(w.Lab.DiskAdd(w.Ctx(), "node3", "b"))
		w.Patch(cluster, "storage: [{disks: {all: true}}]")
		successor, _ := osdOn(w, "node3", "b")
		scenario.Equal(w, "the new disk's OSD", successor, osd)
		w.Apply("{apiVersion: keelson.dev/v1alpha1, kind: Bucket, metadata: {name: new}, spec: {store: objects}}")
		old := w.OpenBucket("new")
		w.Must(old.Put("cat", "a picture"))
		w.Patch("Bucket/new", "rotation: 1")
		w.Must(w.OpenBucket("new").Has("cat", "a picture"))
		w.Refused(old.Has("cat", "a picture"), "InvalidAccessKeyId")
		w.Settled(cluster)
	})
	w.Step("the client finds all that it wrote", func(w *scenario.World) {
		inRook(w).In("client", ": >/tmp/stop")
		w.Log("Rounds checked:", rooksClientSays(w, "checked", 10))
	})
}
