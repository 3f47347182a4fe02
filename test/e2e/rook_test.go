//go:build lab

package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

var (
	rookFolder = flag.String("rook", "", "a folder with the real Rook: images.tar for the nodes, and the manifests of its CRDs and its operator")
	rookCeph   = flag.String("rook-ceph-image", "keelson.local/ceph:20", "the image of Ceph that Rook is to run")
)

const (
	rookNamespace = "rook-ceph"
	bucketClaim   = `---
{apiVersion: objectbucket.io/v1alpha1, kind: ObjectBucketClaim, metadata: {name: photos, namespace: default}, spec: {bucketName: photos, storageClassName: buckets}}`
)

// inRook returns the World with Rook's namespace as its own.
func inRook(w *scenario.World) *scenario.World {
	inner := *w
	inner.Namespace = rookNamespace
	return &inner
}

func rookData(w *scenario.World, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", "rook", name))
	w.Must(err)
	return string(text)
}

// applyEverywhere applies manifests that name their own namespaces.
func applyEverywhere(w *scenario.World, text string) {
	w.Helper()
	kubectl, err := w.Lab.Kubectl()
	w.Must(err)
	cmd := w.Command(kubectl, "apply", "--server-side", "-f", "-")
	cmd.Stdin = strings.NewReader(text)
	w.Must(scenario.Failure(scenario.Output(cmd)))
}

func rookResources(w *scenario.World, provider string) string {
	return strings.NewReplacer("$IMAGE", *rookCeph, "$PROVIDER", provider).Replace(rookData(w, "cluster.yaml"))
}

// startRook returns once testdata/rook/cluster.yaml serves. The provider is that of its network.
func startRook(w *scenario.World, provider string) {
	if *rookFolder == "" {
		w.Log("Running against the fixture. For the real Rook, give -rook.")
		layOutLikeRook(w, provider)
		return
	}
	w.Log("Running against the real Rook in", *rookFolder)
	for _, node := range []string{"node1", "node2", "node3"} {
		images, err := os.Open(filepath.Join(*rookFolder, "images.tar"))
		w.Must(err)
		w.Must(w.Lab.Exec(w.Ctx(), node, lab.Streams{In: images, Err: w.Output()}, "ctr", "--namespace", "k8s.io", "images", "import", "-"))
		w.Must(images.Close())
		// Rook and ceph-volume ask udev about every device, and these nodes run none.
		w.On(node, `mkdir -p /run/udev/data; for dev in /sys/class/block/*/dev; do echo "E:ID_TYPE=disk" >/run/udev/data/b$(cat $dev); done
			for link in /dev/disk/by-id/*; do echo "S:${link#/dev/}" >>/run/udev/data/b$(stat -Lc %Hr:%Lr $link); done`)
	}
	files, err := filepath.Glob(filepath.Join(*rookFolder, "*.yaml"))
	w.Must(err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		w.Must(err)
		applyEverywhere(w, string(text))
		w.Kubectl("wait", "--for=condition=Established", "crds", "--all")
	}
	applyEverywhere(w, rookResources(w, provider))
	for _, object := range []string{"cephblockpool/coded", "cephfilesystem/files", "cephobjectstore/objects", "cephclient/app"} {
		w.Within(15*time.Minute, func() error { return scenario.Holds(inRook(w).Field(object, ".status.phase"), "Ready") })
	}
	// Rook tries a claim ever more seldom, so it is made once the store serves.
	applyEverywhere(w, bucketClaim)
	w.FieldIs("objectbucketclaim/photos", ".status.phase", "Bound")
}

// askRooksCeph works as long as Rook runs mon.a.
func askRooksCeph(w *scenario.World, line string) string {
	w.Helper()
	return inRook(w).Kubectl("exec", "deploy/rook-ceph-mon-a", "-c", "mon", "--", "sh", "-c",
		`CEPH_ARGS="--mon-host $ROOK_CEPH_MON_HOST --keyring /etc/ceph/keyring-store/keyring" ceph `+line)
}

func secretEntry(secret, key string) *corev1.EnvVarSource {
	return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}}
}

// startRooksClient starts testdata/rook/client.py, with the key of the CephClient.
func startRooksClient(w *scenario.World) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node1", RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
		Name: "client", Image: *rookCeph, Command: []string{"python3", "-c", rookData(w, "client.py")},
		Env: []corev1.EnvVar{{Name: "MONITORS", ValueFrom: secretEntry("rook-ceph-config", "mon_host")}, {Name: "KEY", ValueFrom: secretEntry("rook-ceph-client-app", "app")}},
	}}}}
	pod.Namespace, pod.Name = rookNamespace, "client"
	w.Must(w.Client.Create(w.Ctx(), pod))
	rooksClientGoesOn(w)
}

// rooksClientSays waits for one of the numbers that the client notes.
func rooksClientSays(w *scenario.World, name string, least int) (number int) {
	w.Helper()
	rook := inRook(w)
	w.Await(func() error {
		if rook.Field("pod/client", ".status.phase") == string(corev1.PodFailed) {
			w.Fatal(rook.Kubectl("logs", "client"))
		}
		text, err := rook.TryIn("client", "cat /tmp/"+name)
		if number, _ = strconv.Atoi(text); err == nil && number < least {
			err = fmt.Errorf("the client's %s is still %d", name, number)
		}
		return err
	})
	return number
}

func rooksClientGoesOn(w *scenario.World) {
	w.Helper()
	rooksClientSays(w, "count", rooksClientSays(w, "count", 0)+2)
}
